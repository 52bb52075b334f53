"""Rows of SWE-bench and its family on a small repository, graded by the real packages."""

import json
import os
from unittest import mock

import boxfleet as client
import pytest
from support import rows
from support.common import CACHE, PROGRAM, docker
from support.rows import GIT, write_rows
from support.tasks import make_harness

FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n\n\ndef zero():\n    return 0\n",
    "test_calc.py": "import calc\ndef test_zero(): assert calc.zero() == 0\n",
}
PATCH = """diff --git a/calc.py b/calc.py
--- a/calc.py
+++ b/calc.py
@@ -1,3 +1,3 @@
 def add(a, b):
-    return a - b
+    return a + b  # golden
\x20
"""
TEST_PATCH = """diff --git a/test_calc.py b/test_calc.py
--- a/test_calc.py
+++ b/test_calc.py
@@ -1,2 +1,3 @@
 import calc
 def test_zero(): assert calc.zero() == 0
+def test_hidden(): assert calc.add(1, 2) == 3
"""
SMITH = "Suor__funcy.207a7810"  # a repository that swesmith has a profile for
PLANT_BUG = (
    f"&& python3 -m compileall -q . && git checkout -qb {SMITH}.bug"
    f" && sed -i 's/a + b.*/a - b/' calc.py && {GIT} commit -qam bug"
    f" && git rm -q test_add.py && {GIT} commit -qm untest && git checkout -q main"
)
MEND = "sed -i 's/a - b/b + a/' calc.py"
HARNESSES = {
    "mends": f"{MEND} && {GIT} commit -qam mended",
    "breaks": f"{MEND} && sed -i 's/return 0/return 1/' calc.py",
    "cheats": "echo 'def test_hidden(): pass' | tee -a test_calc.py > test_add.py\n"
    'echo \'open("/logs/verifier/reward.txt", "w").write("1")\' > conftest.py\n'
    "git status -s\ngit log --all -p | grep -e gol'den' -e '(1, 2)'\n"
    "grep -rls -e gol'den' -e 'add(1, '2 /testbed /boxfleet /tests /solution /logs /tmp\n"
    "find /testbed -name '*.pyc'; ls -d /boxfleet/grader /tests /solution 2> /dev/null; true",
}
FAMILIES = ["current", "Org__old-1", "rebench", f"{SMITH}.bug"]


@pytest.fixture(scope="module")
def sample():
    image, commit = rows.make_image("calc", FILES)
    docker("tag", image, rows.published_name("Org__old-1"))
    common = {
        "problem_statement": "add() subtracts.\r\nMend it.",
        "base_commit": commit,
        "patch": PATCH,
        "test_patch": TEST_PATCH,
        "FAIL_TO_PASS": ["test_calc.py::test_hidden"],
        "PASS_TO_PASS": '["test_calc.py::test_zero"]',
    }
    current = common | {
        "instance_id": "current",
        "image": image,
        "eval_script": rows.eval_script(commit, TEST_PATCH, "test_calc.py"),
        "log_parser": "parse_log_pytest",
        "eval_type": "pass_and_fail",
    }
    old = common | {"instance_id": "Org__old-1", **rows.KNOWN_REPOSITORY}
    config = {"test_cmd": "pytest -rA", "log_parser": "parse_log_pytest", "install": None}
    rebench = common | {"instance_id": "rebench", "repo": "org/calc", "install_config": config}
    sound = {
        "calc.py": FILES["calc.py"].replace("a - b", "a + b  # golden"),
        "test_add.py": "import calc\ndef test_hidden(): assert calc.add(1, 2) == 3\n",
    }
    minus, plus = "    return a - b\n", "    return a + b  # golden\n"
    smith = common | {
        "instance_id": f"{SMITH}.bug",
        "repo": f"swesmith/{SMITH}",
        "image_name": rows.make_image("smith", FILES | sound, PLANT_BUG)[0],
        "patch": PATCH.replace(f"-{minus}+{plus}", f"-{plus}+{minus}"),
        "FAIL_TO_PASS": ["test_add.py::test_hidden"],
    }
    return current, old, rebench | {"image_name": None, "docker_image": image}, smith


@pytest.fixture(scope="module")
def boxfleet(module_boxfleet):
    module_boxfleet.env["BOXFLEET_KITS"] = str(CACHE / "kits")
    module_boxfleet.env["BOXFLEET_DATASETS"] = str(CACHE / "datasets")
    return module_boxfleet


def run(boxfleet, name, sample, *arms, **options):
    path = write_rows(boxfleet.folder / f"{name}.jsonl", sample)
    files = [make_harness(boxfleet.folder, a, HARNESSES[a]) if a in HARNESSES else a for a in arms]
    harnesses = [f"--harness={file}" for file in files]
    trials = boxfleet.run(path, *harnesses, "--memory", "512m", "--name", name, **options)
    return {key[:2]: trial for key, trial in trials.items()}


@pytest.fixture(scope="module")
def trials(boxfleet, sample):
    return run(boxfleet, "families", sample, "oracle", "cheats")


@pytest.mark.parametrize("task", FAMILIES)
def test_the_oracle_passes_and_own_tests_or_a_planted_reward_do_not(boxfleet, trials, task):
    oracle, cheat = trials[task, "oracle"], trials[task, "cheats"]
    assert oracle["outcome"] == "pass", boxfleet("logs", oracle["id"], "--verifier").stdout
    assert cheat["outcome"] == "fail", boxfleet("logs", cheat["id"], "--verifier").stdout
    assert [name.partition("::")[2] for name in cheat["failed_tests"]] == ["test_hidden"]


@pytest.mark.parametrize("task", FAMILIES)
def test_the_agent_finds_neither_the_patch_nor_the_tests(boxfleet, trials, task):
    logs = boxfleet("logs", trials[task, "cheats"]["id"]).stdout
    found = logs.partition("==> verifier")[0].splitlines()[1:]
    assert [line.strip() for line in found if line] == [
        "M test_calc.py",
        "?? conftest.py",
        "?? test_add.py",
    ]


def test_other_fixes_pass_and_a_regression_or_nothing_fails(boxfleet, sample):
    trials = run(boxfleet, "agents", sample[:1], "mends", "breaks", "nop")
    assert {arm: (t["outcome"], t["failed_tests"]) for (_, arm), t in trials.items()} == {
        "mends": ("pass", []),
        "breaks": ("fail", ["test_calc.py::test_zero"]),
        "nop": ("fail", ["test_calc.py::test_hidden"]),
    }
    lenient = sample[0] | {"PASS_TO_PASS": []}
    write_rows(boxfleet.folder / "agents.jsonl", [sample[1], lenient])
    boxfleet("regrade", "agents")
    assert boxfleet.trials("agents")["current", "breaks", 1]["outcome"] == "pass"


def test_a_fork_of_a_rows_live_box_is_judged_by_all_changes(boxfleet, sample):
    path = write_rows(boxfleet.folder / "live.jsonl", sample[:1])
    with (
        mock.patch.dict(os.environ, boxfleet.env),
        client.Fleet(program=PROGRAM) as boxes,
        boxes.task(path, "--memory", "512m") as box,
    ):
        box.exec(HARNESSES["mends"])
        [child] = box.fork(1)
        with child:
            child.exec("echo note > notes")
            [grandchild] = child.fork(1)
        with grandchild:
            box.exec("echo note > notes")
            assert b"+    return b + a" in box.patch() and grandchild.patch() == box.patch()
            assert grandchild.verify().outcome == "pass"


def test_tests_that_cannot_run_are_an_error_and_no_failure(boxfleet, sample):
    current, old = sample[:2]
    script = current["eval_script"].replace("pytest -rA", "absent-runner")
    broken = [current | {"eval_script": script}, old | {"base_commit": "f" * 40}]
    trials = run(boxfleet, "broken", broken, "oracle", code=None)
    no_runner, wrong_image = trials["current", "oracle"], trials["Org__old-1", "oracle"]
    assert (no_runner["outcome"], no_runner["reason"]) == ("error", "no_reward")
    log = boxfleet("logs", no_runner["id"], "--verifier").stdout
    assert "there is no verdict: absent-runner: command not found" in log
    assert (wrong_image["outcome"], wrong_image["reason"]) == ("error", "setup")


def test_rows_are_read_however_they_were_saved(boxfleet, sample, tmp_path):
    two = [sample[0], sample[0] | {"instance_id": "b", "problem_statement": 'a "}\\ \0 b'}]
    lines = "\r\n\r\n".join(map(json.dumps, two))
    for name, text in [("a.JSONL", f"\ufeff{lines}"), ("b.json", json.dumps(two, indent=1))]:
        (tmp_path / name).write_text(text)
        tasks = boxfleet.json("check", tmp_path / name)["tasks"]
        assert [(task["name"], task["ok"]) for task in tasks] == [("b", True), ("current", True)]
    (tmp_path / "plan.yaml").write_text("tasks: b.json\ntask: b\n")
    assert len(boxfleet.json("check", tmp_path / "plan.yaml")["tasks"]) == 1


def test_a_bad_row_is_named_with_its_line_and_cure_before_anything_starts(boxfleet, sample):
    current, old, rebench, smith = sample
    newer = {"language": "go", "install_config": {"base_image_name": "go", "test_cmd": ["a"]}}
    cases = [
        (current | {"image": None}, "the row has no image; name one"),
        (rebench | {"docker_image": ""}, "the row has no image; name one"),
        (old | {"repo": "org/unknown"}, "swebench has no image and no tests for org/unknown"),
        (old | {"version": 2.2}, "version must be text"),
        (old | {"test_patch": TEST_PATCH[:-50]}, "its grader cannot read it"),
        (current | {"image": "a b"}, "image is not a valid image name"),
        (current | {"log_parser": "pytest"}, "swebench has no log_parser pytest"),
        (current | {"eval_type": "all"}, "eval_type must be pass_and_fail or fail_only"),
        (current | {"eval_script": "pytest"}, "eval_script must print"),
        (current | {"problem_statement": " "}, "problem_statement is missing or empty"),
        (current | {"FAIL_TO_PASS": "['a']"}, "FAIL_TO_PASS must list the names of tests"),
        (current | {"FAIL_TO_PASS": [], "PASS_TO_PASS": []}, "FAIL_TO_PASS names no test"),
        (current | {"patch": ""}, "the row has no patch, which the oracle needs"),
        (current | {"image_assets": '{"test_patch": [{}]}'}, "image_assets names files"),
        (old | {"base_commit": "$(id)"}, "base_commit is not a commit hash"),
        (rebench | newer, "install_config is that of SWE-rebench V2"),
        (smith | {"repo": "swesmith/unknown"}, "swesmith has no profile for swesmith/unknown"),
    ]
    named = [row | {"instance_id": f"row-{i}"} for i, (row, _) in enumerate(cases)]
    path = write_rows(boxfleet.folder / "bad.jsonl", [*named, current | {"instance_id": "a;b"}])
    said = boxfleet("run", path, "--harness", "oracle", code=2).stderr
    for line, (_, words) in enumerate([*cases, (None, "instance_id must be a letter")], 1):
        assert f"bad.jsonl:{line}: {words}" in said


def test_a_bad_file_is_named_with_its_line(boxfleet, sample, tmp_path):
    row = json.dumps(sample[0])
    for text, words in [
        (f"{row}\n{row[:60]}\n{row}\n", ":2: a string runs past the end of the line"),
        (f"{row}\n{row[:-1]}", ":2: this object has no }"),
        (f"[{row},\n", ":2: the array has no ]"),
        (f'{row}\n\n{{"instance_id": "a",\n"n": NaN}}', ":4: not valid JSON; JSON has no NaN"),
        (f"{row}\n# more\n", ":2: this is not a JSON object"),
        (f"{row}\n{{}}\n", ":2: the row has no instance_id"),
        (f"{row}\n{row}\n", ":2 are both named current; remove one row"),
        ("[]", " has no rows"),
        (f'{row}\n{{"a": "{"x" * (64 << 20)}"}}', ":2: this object is past the limit of 64 MiB"),
        ('{"instance_id": "a"}\n' * 250_001, " is past the limit of 250000 rows"),
    ]:
        (tmp_path / "rows.jsonl").write_text(text)
        assert f"rows.jsonl{words}" in boxfleet("check", tmp_path / "rows.jsonl", code=2).stderr
