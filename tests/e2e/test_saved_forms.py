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
