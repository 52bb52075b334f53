"""Harness files that extend others, and `harness show`. No box starts."""

import pytest
import yaml
from support.common import write_files
from support.tasks import write_task


def shown(boxfleet, spec):
    return yaml.safe_load(boxfleet("harness", "show", spec).stdout)


def test_extends_changes_only_what_it_names(boxfleet):
    changes = "extends: claude-code@0.2.0\nenv: {LEVEL: 2, DISABLE_AUTOUPDATER: null}\n"
    write_files(boxfleet.folder, {"mine.yaml": changes + "interactive: null\nargs: [--bare]\n"})
    expected = shown(boxfleet, "claude-code")
    expected |= {"name": "mine", "version": "0.2.0", "args": ["--bare"]}
    expected["env"]["LEVEL"] = 2
    del expected["env"]["DISABLE_AUTOUPDATER"], expected["interactive"]
    assert shown(boxfleet, "mine.yaml") == expected
    assert boxfleet.json("harness", "show", "mine.yaml") == expected


def test_what_show_prints_makes_the_same_arm(boxfleet):
    write_files(boxfleet.folder, {"mine.yaml": "extends: codex\nargs: [-c, 'a=\"b c\"']\n"})
    write_files(boxfleet.folder, {"copy.yaml": boxfleet("harness", "show", "mine.yaml").stdout})
    task = write_task(boxfleet.folder / "task")

    def arm(harness):
        words = [task, "--harness", harness, "--model", "openai/m", "--dry-run"]
        return boxfleet.json("run", *words, env={"OPENAI_API_KEY": "k"})["manifest"]["arms"][0]

    assert arm("mine.yaml") == arm("copy.yaml")
    assert arm("mine.yaml")["command"] == [*arm("codex")["command"][:3], "mine", "-c", 'a="b c"']


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: codx", "a.yaml:2: extends cannot be read: unknown harness codx; did you mean"),
        ("extends: gone.yaml", "a.yaml:2: extends cannot be read: unknown harness"),
        ("extends: a.yaml", "a.yaml:2: extends forms a cycle"),
        ("extends: 1.yaml", "past the limit of 8 files"),
        ("extends: broken.yaml", "broken.yaml:2: "),
        ("extends: oracle", "command is missing"),
        ("extends: codex\ncomand: x", "a.yaml:3: "),
        ("extends: codex\nenv: {PATH: '/opt:${PATH}'}", "a.yaml:3: env.PATH would hold its $"),
        ("extends: codex\nargs: -c x", "a.yaml:3: args must be a list"),
        ("extends: codex\nmcp: [http2]", 'a.yaml:3: mcp cannot be "http2"'),
    ],
)
def test_a_fault_has_its_file_and_line(boxfleet, text, message):
    files = {f"{number}.yaml": f"extends: {number + 1}.yaml\n" for number in range(1, 8)}
    files |= {"8.yaml": "extends: codex\n", "broken.yaml": "name: a\nname: b\n"}
    write_files(boxfleet.folder, files | {"a.yaml": f"name: a\n{text}\n"})
    assert message in boxfleet("harness", "show", "a.yaml", code=2).stderr
