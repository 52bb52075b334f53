"""`run --project` in real boxes."""

import pytest
from support.common import write_files
from support.tasks import make_harness

FILES = {
    "value": "wrong\n",
    "tests/check.sh": "grep -qx right value\n",
    "Dockerfile": "FROM the-project's-own\n",
    ".dockerignore": "tests\n",
    ".env": "SECRET=marked\n",
}


@pytest.fixture
def project(tmp_path):
    folder = write_files(tmp_path / "app", FILES)
    yield folder
    files = {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}
    assert files == FILES


def run_project(boxfleet, project, image, commands, *flags, verify="sh tests/check.sh", **options):
    for name, command in commands.items():
        flags += ("--harness", make_harness(project.parent, name, command))
    task = ["--project", project, "--prompt", "-make it right", "--verify", verify]
    return boxfleet.run(*task, "--image", image, "--memory", "128m", *flags, **options)


def test_only_unprotected_changes_reach_the_fresh_box(module_boxfleet, project, tiny_image):
    commands = {
        "honest": 'grep -qx -- "-make it right" "$BOXFLEET_INSTRUCTION" && [ ! -e .env ] '
        "&& echo right > value",
        "edits-the-test": "echo true > tests/check.sh",
        "edits-the-box": "rm /bin/grep && ln -s /bin/true /bin/grep",
        "also-honest": "echo right > value",
        "wordy": "echo right > value; echo done > a-note",
    }
    flags = ["--protect", "tests/", "--name", "five"]
    trials = run_project(module_boxfleet, project, tiny_image, commands, *flags)
    outcomes = {arm: trial["outcome"] for (_, arm, _), trial in trials.items()}
    assert outcomes == {arm: "fail" if arm.startswith("edits") else "pass" for arm in commands}
    table = module_boxfleet("wait", "five").stdout.partition("3 different patches, of which 2")[2]
    _, _, smallest, larger, _ = table.splitlines()
    assert "2 of 2" in smallest and "also-honest" in smallest and "wordy" in larger
    patch = module_boxfleet("patch", trials["app", "honest", 1]["id"]).stdout
    assert "-wrong\n+right\n" in patch


def test_setup_runs_once_for_all_trials(module_boxfleet, project, tiny_image):
    setup = 'mkdir node_modules\nod -An -N8 -tx8 /dev/urandom | tee node_modules/id > "/tmp/a b"'
    setup += "\nmkdir out; echo set up | tee out/built lock >> value"
    work = "echo right > value && echo out/ > .gitignore && echo again | tee -a out/built lock"
    commands = {"agent": f"cat '/tmp/a b' && [ ! -e .env ] && {work}"}
    verify = "cmp node_modules/id '/tmp/a b' && grep -q own Dockerfile && sh tests/check.sh"
    flags = ["--setup", setup, "--repeats", "2"]
    trials = run_project(module_boxfleet, project, tiny_image, commands, *flags, verify=verify)
    assert [trial["outcome"] for trial in trials.values()] == ["pass", "pass"]
    first, second = (module_boxfleet("logs", t["id"], "--agent").stdout for t in trials.values())
    assert first == second != ""
    patch = module_boxfleet("patch", trials["app", "agent", 1]["id"]).stdout
    copy = write_files(project.parent / "copy", FILES | {"fix.patch": patch})
    module_boxfleet("apply", copy / "fix.patch", copy, "--yes")
    assert (copy / "value").read_text() == "right\n"
    assert (copy / "lock").read_text() == "set up\nagain\n"
    assert not (copy / "out").exists()


def test_a_setup_that_fails_shows_its_output(module_boxfleet, project, tiny_image):
    flags = ["--setup", "echo no such $((6 * 7)); exit 1", "--retries", "0"]
    (trial,) = run_project(
        module_boxfleet, project, tiny_image, {"agent": "true"}, *flags, code=1
    ).values()
    assert (trial["outcome"], trial["reason"]) == ("error", "image")
    assert "no such 42" in trial["detail"]
