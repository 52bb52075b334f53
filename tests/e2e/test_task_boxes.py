"""The task format in real boxes. Each task's verifier checks one feature from the inside."""

import socket
import uuid

import pytest
from support import images
from support.common import write_files
from support.tasks import SOLVE, VERIFY, make_harness, make_task, requires

HAS_ROUTE = "grep -q '^[a-z0-9]*.00000000' /proc/net/route"


def built(dockerfile, **more):
    return {
        "environment": {"docker_image": None, **more.pop("environment", {})},
        "files": {"environment/Dockerfile": dockerfile, **more.pop("files", {})},
        **more,
    }


def features(image):
    return {
        "users": {
            "agent": {"user": "agent"},
            "verifier": {"user": 1234},
            "solve": "id -un > who",
            "verify": requires("grep -qx agent who", "[ $(id -u) = 1234 ]"),
        },
        "variables": {
            "environment": {"workdir": "/tmp", "env": {"ALL": "a b", "KEY": "${TOKEN}"}},
            "solution": {"env": {"OWN": "solution"}},
            "verifier": {"env": {"OWN": "verifier", "UNPASSED": "${OTHER:-usual}"}},
            "solve": 'echo "$ALL $OWN $KEY" > seen',
            "verify": requires(
                "grep -qx 'a b solution passed' /tmp/seen",
                '[ "$ALL $OWN $KEY $UNPASSED $PWD" = "a b verifier passed usual /tmp" ]',
            ),
        },
        "hooks": {
            "files": {
                "pre_artifacts.sh": "[[ -e answer ]] && echo pre > /logs/artifacts/order\r\n"
            },
            "verifier": {
                "collect": [
                    {"command": "echo first >> /logs/artifacts/order; exit 3"},
                    {"command": "sleep 600", "timeout_sec": 0.2},
                    {"command": "id -un > /logs/artifacts/who", "user": "agent"},
                ]
            },
            "separate": True,
            "verify": requires(
                "[ \"$(xargs < /logs/artifacts/order)\" = 'pre first' ]",
                "grep -qx agent /logs/artifacts/who",
            ),
        },
        "artifacts": {
            "separate": True,
            "artifacts": [
                {"source": "/app", "destination": "work", "exclude": ["*.tmp"]},
                "/deep/er/file",
                "/absent",
            ],
            "solve": "rm README; mkdir -p /deep/er; touch kept left.tmp /deep/er/file /tmp/stays "
            "/logs/agent/note",
            "verify": requires(
                '[ "$(ls /app)" = kept ]',
                "[ -f /deep/er/file -a ! -e /tmp/stays -a ! -e /logs/agent/note ]",
                "[ ! -e /solution ]",
            ),
        },
        "private-artifacts": {
            "separate": True,
            "artifacts": ["/app/own"],
            "verifier": {"user": 1234},
            "solve": "umask 077; mkdir own; echo done | tee own/key /logs/artifacts/key",
            "verify": requires(
                "grep -qx done own/key && grep -qx done /logs/artifacts/key",
                "[ $(stat -c %u:%a own/key) = 1234:600 ]",
            ),
        },
        "private-artifacts-image-user": {
            "separate": True,
            "files": {"tests/Dockerfile": f"FROM {image}\nCOPY test.sh /tests/\nUSER agent\n"},
            "solve": f"umask 077; {SOLVE}",
            "verify": requires("[ $(id -un) = agent ]", "grep -qx done answer"),
        },
        "server": built(
            f'FROM {image}\nCOPY start /start\nENTRYPOINT ["sh", "/start"]\n',
            files={"environment/start": '(sleep 1; touch /tmp/ready) &\nexec "$@"\n'},
            environment={
                "healthcheck": {
                    "command": "test -e /tmp/ready",
                    "interval_sec": 0.2,
                    "retries": 999,
                }
            },
            solve="cp /tmp/ready was-ready",
            verify=requires("[ -e was-ready ]"),
        ),
        "image-user": built(
            f"FROM {image}\nENV FROM_IMAGE=yes\nUSER agent\nWORKDIR /home/agent\n",
            solve="id -un > who",
            verify=requires("grep -qx agent /home/agent/who", "[ $FROM_IMAGE = yes ]"),
        ),
        "built-verifier": {
            "separate": True,
            "files": {"tests/Dockerfile": f"FROM {image}\nCOPY test.sh /tests/\nENV BUILT=yes\n"},
            "verify": requires("[ $BUILT = yes ]", "grep -qx done answer"),
        },
        "tests-in-the-image": built(
            f"FROM {image}\nRUN mkdir /tests && echo old | tee /tests/data $(printf 'caf\\351')\n",
            separate=True,
            files={"tests/Dockerfile": None},
            solve="echo new >> caf?",
            verify=requires("[ -e /tests/data ]"),
        ),
        "shared-tests-in-the-image": built(
            f"FROM {image}\nRUN mkdir -p /tests/in && cd /tests && echo old | tee in/a b test.sh\n",
            solve="cd /tests; echo new > in/a; rm b; touch planted in/planted",
            verify=requires(
                "grep -qx old /tests/in/a && grep -qx old /tests/b",
                "[ ! -e /tests/planted -a ! -e /tests/in/planted ]",
            ),
        ),
        "agent-online": {
            "agent": {"network_mode": "public"},
            "solve": f"{HAS_ROUTE} && touch online",
            "verify": requires("[ -e online ]", f"! {HAS_ROUTE}"),
        },
        "verifier-online": {
            "verifier": {"network_mode": "public"},
            "solve": f"{HAS_ROUTE} || touch offline",
            "verify": requires("[ -e offline ]", HAS_ROUTE),
        },
        "from-windows": {
            "files": {
                "solution/solve.sh": "\ufeff#!/bin/sh\r\n/solution/more.sh\r\n",
                "solution/more.sh": f"#!/bin/sh\r\n{SOLVE}\r\n",
                "tests/test.sh": f"#!/usr/bin/env bash\r\n{VERIFY}\r\n",
            }
        },
        "no-shebang": {"files": {"solution/solve.sh": SOLVE, "tests/test.sh": VERIFY}},
    }


@pytest.fixture(scope="module")
def oracle_run(module_boxfleet):
    folder = module_boxfleet.folder / "features"
    for name, options in features(images.tiny()).items():
        make_task(folder / name, **options)
    flags = ["--harness", "oracle", "--env", "TOKEN", "--name", "features"]
    return module_boxfleet.run(folder, *flags, env={"TOKEN": "passed", "OTHER": "x"}, code=None)


@pytest.mark.parametrize("name", features(""))
def test_feature(module_boxfleet, oracle_run, name):
    trial = oracle_run[name, "oracle", 1]
    assert trial["outcome"] == "pass", (trial, module_boxfleet("logs", trial["id"], code=None))


def test_a_file_whose_name_is_not_utf8_is_patched_as_changed(module_boxfleet, oracle_run):
    patch = module_boxfleet("patch", oracle_run["tests-in-the-image", "oracle", 1]["id"]).stdout
    assert patch.endswith('"b/caf\\351"\n@@ -1 +1,2 @@\n old\n+new\n')


def test_artifacts_come_back_under_their_destinations(module_boxfleet, oracle_run, tmp_path):
    module_boxfleet("artifacts", oracle_run["artifacts", "oracle", 1]["id"], tmp_path / "out")
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert any(path.match("work/kept") for path in files)
    assert any(path.match("deep/er/file") for path in files)
    assert not any(path.name == "left.tmp" for path in files)


def test_a_verifier_is_built_on_a_named_image_that_had_to_be_built(module_boxfleet, tmp_path):
    with socket.socket() as no_registry:
        no_registry.bind(("127.0.0.1", 0))
        name = f"127.0.0.1:{no_registry.getsockname()[1]}/{uuid.uuid4().hex}:local"
        files = {
            "environment/Dockerfile": f"FROM {images.tiny()}\nENV OWN=yes\n",
            "tests/Dockerfile": f"FROM {name}\nCOPY test.sh /tests/\nENV BUILT=yes\n",
        }
        verify = 'echo "own=$OWN built=$BUILT"\n' + VERIFY
        box = {"docker_image": name}
        task = make_task(tmp_path / "t", separate=True, verify=verify, files=files, environment=box)
        for flags, own in [(["--build"], "yes"), (["--image", images.tiny()], "")]:
            (trial,) = module_boxfleet.run(task, "--harness", "oracle", *flags).values()
            log = module_boxfleet("logs", trial["id"], "--verifier").stdout
            assert (trial["outcome"], log) == ("pass", f"own={own} built=yes\n")
        assert not images.has_image(name)


def test_check_with_the_oracle_finds_what_only_boxes_show(boxfleet, tmp_path):
    make_task(tmp_path / "set/sound")
    make_task(tmp_path / "set/wrong-solution", solve="true")
    make_task(tmp_path / "set/too-easy", verify="echo 1 > /logs/verifier/reward.txt")
    (make_task(tmp_path / "set/unsolved") / "solution/solve.sh").unlink()
    tasks = boxfleet.json("check", tmp_path / "set", "--oracle", code=1)["tasks"]
    problems = {task["name"]: " ".join(task["problems"]) for task in tasks}
    assert problems["sound"] == ""
    assert "the solution (oracle) fails; see `boxfleet logs" in problems["wrong-solution"]
    assert "doing nothing (nop) passes" in problems["too-easy"]
    assert "solve.sh: is missing" in problems["unsolved"]

    assert "1 of 1 task ok" in boxfleet("check", tmp_path / "set/sound", "--oracle").stdout
    assert len(boxfleet.json("ls")["runs"]) == 1


def test_run_names_a_size_that_its_hosts_cannot_hold(module_boxfleet, tmp_path):
    task = make_task(tmp_path / "large", environment={"memory_mb": 1 << 20})
    errors = module_boxfleet("run", task, "--harness", "oracle", code=2).stderr
    assert "override it with --memory" in errors
    trials = module_boxfleet.run(task, "--harness", "oracle", "--memory", "128m")
    assert trials["large", "oracle", 1]["outcome"] == "pass"


def test_an_export_runs_again_on_a_machine_that_has_the_same_tasks(module_boxfleet, boxfleet):
    here = boxfleet.folder
    make_task(here / "set/one")
    write_files(here, {"kit/go.sh": SOLVE})
    agent = make_harness(here, "agent", 'sh "$BOXFLEET_KIT/go.sh"', kit="kit")
    module_boxfleet.run(here / "set", "--harness", agent, "--cpus", "0.25", "--name", "first")
    module_boxfleet("export", "first", "--format", "jsonl", "--out", here / "run.jsonl")
    assert "arms cannot be changed" in boxfleet("run", "run.jsonl", "--cpus", "1", code=2).stderr

    (here / "set").rename(here / "moved")
    assert "is gone or has changed" in boxfleet("run", "run.jsonl", code=2).stderr
    trials = boxfleet.run("run.jsonl", "moved", "--harness", agent, "--repeats", "2")
    assert [trial["outcome"] for trial in trials.values()] == ["pass", "pass"]

    assert "not a harness that" in boxfleet("run", "run.jsonl", "--harness", "nop", code=2).stderr
    write_files(here, {"kit/go.sh": "false"})
    assert "has changed since" in boxfleet("run", "run.jsonl", "--harness", agent, code=2).stderr
    assert (
        "for a run on a project" in module_boxfleet("regrade", "first", "--verify=x", code=2).stderr
    )
