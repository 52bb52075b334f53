"""Boxes with no cgroup, whose init holds them to their limits."""

import json
import re

import pytest
from support.jobs import Jobs, run
from support.tasks import make_task

ENGINES = ["direct-one-id"]


def hog(megabytes, seconds=600):
    """The pipe fills, so dd keeps its buffer."""
    return f"dd if=/dev/zero bs={megabytes}M count=1 2> /dev/null | sleep {seconds}"


@pytest.fixture(scope="module")
def jobs(module_boxfleet):
    return Jobs(module_boxfleet)


def test_past_its_memory_the_largest_process_is_killed_and_the_next_step_goes_on(jobs):
    job = jobs.finish(
        run("within", hog(30, 2)),
        run("own", "mkfifo /tmp/f; sleep 600 < /tmp/f & exec dd if=/dev/zero bs=99M of=/tmp/f"),
        run("child", "(dd if=/dev/zero bs=99M; echo $? > /tmp/code) | sh -c 'until cat /tmp/code; "
            "do sleep 0.2; done 2> /dev/null'"),
        memory_mb=64,
    )  # fmt: skip
    ends = [(step["end"], step.get("oom_kills", 0)) for step in job.steps.values()]
    assert ends == [("exited", 0), ("oom", 1), ("exited", 1)]
    assert job.log("child").endswith("137\n")
    assert job.result["use"]["peak_memory_bytes"] > 64 << 20
    assert not job.result.get("fault", {}).get("kind")


def test_a_box_that_offers_its_init_loses_its_own_process_and_earns_no_retry(jobs):
    """Under a cgroup the kernel takes the offer, as test_promises.py shows."""
    offer = "echo 1000 > /proc/1/oom_score_adj && mkfifo /tmp/f || exit; sleep 600 < /tmp/f &"
    job = jobs.finish(
        run("agent", f"{offer} exec dd if=/dev/zero bs=99M of=/tmp/f"),
        run("verifier", "cat /proc/1/oom_score_adj"),
        memory_mb=32,
        job={"max_attempts": 2},
    )
    ends = [(step["end"], step.get("oom_kills", 0)) for step in job.steps.values()]
    assert ends == [("oom", 1), ("exited", 0)], job.log("agent")
    assert job.log("verifier") == "1000\n"
    assert not job.result.get("fault", {}).get("kind")


def test_pages_that_forks_share_count_once(jobs):
    forks = "x=$(head -c 16000000 /dev/zero | tr '\\0' x); for i in $(seq 12); do "
    forks += "(sleep 2; echo ${#x}) & done; wait"
    job = jobs.finish(run("forks", forks), memory_mb=96)
    assert job.log("forks").split() == ["16000000"] * 12
    assert not job.steps["forks"].get("oom_kills")


def test_past_its_cpus_a_box_is_suspended_and_its_shell_does_not_notice(jobs):
    """A shell that saw its job stop would go on with another code. The limit is high enough that
    the box keeps within twice of it even if every look of the init comes a whole second late."""
    burn = "sh -c 'ulimit -t 3; while :; do :; done'; echo code $?"
    limits = {"cpus": 0.3, "memory_bytes": 64 << 20}
    job = jobs.finish(run("burn", f"set -m; {burn}", terminal=True), limits=limits)
    assert re.search(r"code (137|152)\b", job.log("burn")), job.log("burn")
    used = job.result["use"]["cpu_seconds"]
    assert 1.5 < used < 4.5
    assert used / job.steps["burn"]["seconds"] < 2 * limits["cpus"]


def test_past_its_processes_the_newest_are_killed(jobs):
    many = 'for i in $(seq 12); do (exec sleep 4) & p="$p $!"; done; for i in $p; do wait $i; '
    job = jobs.finish(run("many", many + "echo $?; done 2> /dev/null"), processes=9)
    assert job.log("many").split() == ["0"] * 8 + ["137"] * 4


def test_a_trial_says_how_it_was_held_and_the_report_warns_where_arms_differ(jobs, tmp_path):
    boxfleet = jobs.boxfleet
    [trial] = boxfleet.run(make_task(tmp_path / "task"), "--harness", "oracle").values()
    assert (trial["outcome"], trial["engine"], trial["limits"]) == ("pass", "direct", "watched")

    def warnings(name, **arms):
        rows = [
            {"arm": arm, "task": f"t{number}", "outcome": "pass", "engine": "direct", "limits": how}
            for arm, ways in arms.items()
            for number, how in enumerate(ways)
        ]
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        boxfleet("import", tmp_path / f"{name}.jsonl", "--name", name)
        return [text for text in boxfleet.json("report", name)["warnings"] if "engines" in text]

    assert not warnings("even", a=["watched", "enforced"], b=["enforced", "watched"])
    [warning] = warnings("uneven", a=["watched", "enforced"], b=["enforced", "enforced"])
    assert "b (2 × direct with enforced limits)" in warning
