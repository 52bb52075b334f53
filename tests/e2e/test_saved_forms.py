"""The files that users write, in the forms that editors and Windows save them in."""

import pytest
from support.common import write_files

FILES = {
    "e.yaml": "name: x\ntasks: t\nmodel: openai/m\nprices: p.json\narms:\n  - ./agent.yaml\n",
    "agent.yaml": "name: mine\napi: openai-chat\ncommand: |\n  cd /app\n  exec agent\n",
    "p.json": '{"m": {\n  "input_cost_per_token": 3e-6,\n  "output_cost_per_token": 1e-5\n}}\n',
    "t/task.toml": '[agent]\ntimeout_sec = 90\n[environment]\ndocker_image = "base"\n',
    "t/instruction.md": "<!-- canary -->\n\nMend the café.\nThen stop.\n",
    "t/tests/test.sh": "#!/bin/bash\ntrue\n",
}


def plan(boxfleet, files, code=0):
    write_files(boxfleet.folder, FILES | files)
    return boxfleet("run", "e.yaml", "--dry-run", "--json", env={"OPENAI_API_KEY": "k"}, code=code)


@pytest.mark.parametrize(("mark", "line_end"), [("\ufeff", "\n"), ("", "\r\n"), ("\ufeff", "\r")])
def test_a_byte_order_mark_and_line_ends_change_nothing(boxfleet, mark, line_end):
    plain = plan(boxfleet, {}).stdout
    assert '"instruction":"Mend the café.\\nThen stop.\\n"' in plain
    saved = {name: mark + text.replace("\n", line_end) for name, text in FILES.items()}
    assert plan(boxfleet, saved).stdout == plain


@pytest.mark.parametrize("name", [name for name in FILES if not name.endswith(".sh")])
def test_utf16_is_named(boxfleet, name):
    refusal = plan(boxfleet, {name: FILES[name].encode("utf-16")}, code=2).stderr
    assert f"{name} is not UTF-8 text (is it UTF-16?); save it as UTF-8" in refusal


@pytest.mark.parametrize(
    ("name", "text", "cure"),
    [
        ("p.json", f"```json\n{FILES['p.json']}```\n", "line 1: not valid JSON; remove the lines"),
        ("p.json", f"// mine\n{FILES['p.json']}", "line 1: not valid JSON; JSON has no comments"),
        ("p.json", '{\n  // mine\n  "m": {}\n}', "line 2: not valid JSON; JSON has no comments"),
        (
            "p.json",
            '{"m": {\n  "a": 1,\n}}',
            "line 3: not valid JSON; look for an extra or missing",
        ),
        ("p.json", '{"m": {"a": NaN}}', "write null"),
        ("agent.yaml", 'name: a\ncommand: "C:\\0agent"\n', "agent.yaml:2: an escape makes a NUL"),
        ("t/task.toml", 'agent.user = "a\\u0000b"\n', "task.toml:1: an escape makes a NUL"),
    ],
)
def test_a_slip_gets_its_line_and_its_cure(boxfleet, name, text, cure):
    assert cure in plan(boxfleet, {name: text}, code=2).stderr


STEPPED = {
    "t/task.toml": '[environment]\ndocker_image = "base"\n[[steps]]\nname = "a"\n',
    "t/steps/a/instruction.md": "Do it.\n",
}
SIDECAR = "services: {db: {image: db, env_file: db.env}}\n"


@pytest.mark.parametrize(
    "name", ["t/tests/test.sh", "t/tests/.harborignore", "t/steps/a/workdir/setup.sh"]
)
def test_a_script_or_ignore_file_in_utf16_is_named(boxfleet, name):
    refusal = plan(boxfleet, STEPPED | {name: "notes\n".encode("utf-16")}, code=2).stderr
    assert f"{name} is not UTF-8 text (is it UTF-16?); save it as UTF-8" in refusal


@pytest.mark.parametrize(
    ("name", "proper", "code"),
    [
        ("t/environment/Docker-Compose.yaml", "docker-compose.yaml", 2),
        ("t/tests/.harborignore.txt", ".harborignore", 2),
        ("t/steps/a/workdir/Setup.sh", "setup.sh", 2),
        ("t/environment/compose.yaml", "docker-compose.yaml", 0),
    ],
)
def test_an_optional_file_under_a_near_name_is_named(boxfleet, name, proper, code):
    said = plan(boxfleet, STEPPED | {name: "\n"}, code=code).stderr
    assert f"{name}: is not read" in said and f"rename it to {proper}" in said


@pytest.mark.parametrize(
    ("line", "cause"),
    [("B=café", "the value of B is not UTF-8"), ("B\xc2\xa0=1", "the variable's name has a no-br")],
)
def test_a_slip_in_a_file_of_variables_gets_its_line(boxfleet, line, cause):
    files = {"t/environment/docker-compose.yaml": SIDECAR}
    files["t/environment/db.env"] = f"A=1\r\n{line}\r\n".encode("latin-1")
    assert f"db.env:2: {cause}" in plan(boxfleet, files, code=2).stderr


def test_rows_may_each_have_a_mark_but_must_be_utf8(boxfleet):
    rows = [f'{{"instance_id": "r{n}", "problem_statement": "café"}}\r\n' for n in range(2)]

    def checked(*parts):
        write_files(boxfleet.folder, {"rows.jsonl": b"".join(parts)})
        done = boxfleet("check", "rows.jsonl", code=None)
        return done.stdout + done.stderr

    plain = checked(*(row.encode() for row in rows))
    assert "rows.jsonl:2" in plain and checked(*(row.encode("utf-8-sig") for row in rows)) == plain
    said = checked(rows[0].encode(), rows[1].encode("cp1252"))
    assert "rows.jsonl:2: this line is not UTF-8" in said
