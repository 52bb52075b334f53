"""Kits are tried on a run's first images before any trial starts."""

import signal
import sqlite3
from contextlib import closing

import pytest
from support.common import wait_until
from support.provider import Provider
from support.tasks import ASK_MODEL, SOLVE, make_harness, make_task


def group_kinds(boxfleet):
    [database] = boxfleet.home.rglob("boxfleet.db")
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as connection:
        return [kind for (kind,) in connection.execute("SELECT kind FROM groups")]


def test_a_kit_that_cannot_run_keeps_every_arm_from_starting(boxfleet):
    task = make_task(boxfleet.folder / "task")
    good = make_harness(boxfleet.folder, "good", SOLVE, probe="true")
    bad = make_harness(boxfleet.folder, "bad", SOLVE, probe="echo wrong libc; exit 7")
    said = boxfleet("run", task, "--harness", good, "--harness", bad, code=2).stderr
    assert "wrong libc\n" in said and "exited with 7" in said
    assert "the kit of bad cannot run on the image boxfleet-" in said
    assert group_kinds(boxfleet) == []

    [trial] = boxfleet.run(task, "--harness", good).values()
    assert trial["outcome"] == "pass" and group_kinds(boxfleet) == ["run"]


def test_a_fault_of_the_task_is_left_for_the_run_to_report(boxfleet):
    task = make_task(boxfleet.folder / "task", agent={"user": "no-such-user"})
    harness = make_harness(boxfleet.folder, "good", SOLVE, probe="true")
    [trial] = boxfleet.run(task, "--harness", harness, code=1).values()
    assert trial["outcome"] == "error"


def test_a_verifiers_image_that_cannot_be_built_is_found_before_any_agent_runs(boxfleet):
    task = make_task(boxfleet.folder / "task", separate=True)
    with (task / "tests/Dockerfile").open("a") as dockerfile:
        dockerfile.write("RUN exit 7\n")
    agent = make_harness(boxfleet.folder, "a", f"{ASK_MODEL}; {SOLVE}", api="openai-chat")
    with Provider() as model:
        arm = ["--harness", agent, "--model", "local/m", "--base-url", model.url]
        said = boxfleet("run", task, *arm, code=2).stderr
    assert "cannot get the image for the verifier of task" in said
    assert model.requests == [] and group_kinds(boxfleet) == []


@pytest.mark.slow
def test_a_probe_that_hangs_does_not_hold_up_a_detached_run(boxfleet):
    task = make_task(boxfleet.folder / "task")
    harness = make_harness(boxfleet.folder, "slow", SOLVE, probe="sleep 100")
    said = boxfleet("run", task, "--harness", harness, "--detach", "--name", "r").stderr
    boxfleet("cancel", "r")
    assert "the run starts without it" in said and "run" in group_kinds(boxfleet)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_during_the_probe_leaves_no_group_and_starts_no_run(boxfleet, number):
    task = make_task(boxfleet.folder / "task")
    harness = make_harness(boxfleet.folder, "slow", SOLVE, probe="sleep 100")
    run = boxfleet.start(
        "run", task, "--harness", harness, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    wait_until(lambda: "a kit's probe" in boxfleet("ps").stdout, "the probe's box")
    run.send_signal(number)
    assert run.wait(120) == -number
    assert group_kinds(boxfleet) == []
    wait_until(lambda: not boxfleet.containers(), "the probe's box to go")
