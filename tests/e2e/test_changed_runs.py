"""`resume` changes a run's arms, addresses and limits. The model provider is scripted."""

import itertools
import threading

import pytest
from support.agents import ASK, arguments, fields
from support.common import wait_until
from support.gateway import KEY, REPLY_COST
from support.provider import Provider, Reply
from support.tasks import SOLVE, make_harness, make_task

PRICE = ["--price", "2,10,0.5,4"]


@pytest.fixture(autouse=True)
def key(boxfleet):
    boxfleet.env["OPENAI_API_KEY"] = KEY


def callers(provider):
    return sorted(request.body["user"] for request in provider.requests if not request.is_check)


def test_arms_come_and_go_and_nothing_is_paid_for_twice(boxfleet):
    with Provider() as provider:
        words = arguments(boxfleet, provider, {"a": f"ask a && {SOLVE}", "b": "ask broken"})
        boxfleet("run", *words, *PRICE, "--repeats", 2, "--max-cost", 1)
        fixed = make_harness(boxfleet.folder, "b", f"{ASK}ask fixed && {SOLVE}", api="openai-chat")
        added = boxfleet("resume", "r", "--harness", fixed, "--drop-arm", "b")
        assert "The new arm is b-2" in added.stderr
        assert "has this arm already" in boxfleet("resume", "r", "--harness", fixed).stderr
        boxfleet("resume", "r", "--repeats", 3)
    assert callers(provider) == ["a"] * 3 + ["broken"] * 2 + ["fixed"] * 3

    report = boxfleet.json("report", "r")
    assert [(arm["arm"], arm["passes"]) for arm in report["arms"]] == [("a", 3), ("b-2", 3)]
    assert report["arms"][1]["cost_usd"] == pytest.approx(3 * REPLY_COST)
    assert report["pairs"][0]["side_by_side"] is False
    notes = " ".join(report["notes"])
    assert "did not run at the same time" in notes and "--drop-arm: b." in notes
    assert boxfleet.json("report", "r", "--arm", "b")["arms"][0]["trials"] == 2

    for flags, message in [
        ("--drop-arm c", 'no arm "c"'),
        ("--drop-arm a --drop-arm b-2", "with no arm"),
        ("--model openai/other", "name its harness"),
        (f"--harness {fixed} --model openai/other", "needs the price of openai/other"),
        ("--base-url gpu:8000", "is not a URL"),
    ]:
        assert message in boxfleet("resume", "r", *flags.split(), code=2).stderr
    assert len(boxfleet.trials("r")) == 8


def test_a_running_run_follows_its_server_and_takes_new_limits(boxfleet):
    """The two boxes that were at work keep what they have done, and go on at the new address."""
    down = Reply(status=503, error={"message": "the job was preempted"})
    gate = threading.Event()
    agent = f"ask first && ask second && {SOLVE}"
    with (
        Provider(script=lambda request: request.body.get("user") != "first" and down) as old,
        Provider(script=lambda request: Reply(gate=None if request.is_check else gate)) as new,
    ):
        words = arguments(boxfleet, old, {"a": agent}, environment={"cpus": 2})
        boxfleet("run", *words, "--repeats", 5, "--detach")
        wait_until(lambda: callers(old).count("first") == 2, "two boxes to be at work")
        limits = ["--parallel", 1, "--max-rpm", 600, "--max-requests", 4]
        boxfleet("resume", "r", "--base-url", new.url, *limits, "--detach")
        wait_until(lambda: len(callers(new)) == 2, "both boxes to follow")
        gate.set()
        boxfleet("wait", "r")
    assert callers(new) == ["first"] * 3 + ["second"] * 5
    trials = sorted(boxfleet.trials("r").values(), key=lambda trial: trial["position"])
    assert {fields(trial, "outcome", "attempts") for trial in trials} == {("pass", 1)}
    for earlier, later in itertools.pairwise(trials[2:]):
        assert earlier["finished_at"] <= later["started_at"]


def test_a_dropped_arm_stops_at_once_and_can_come_back(boxfleet):
    gate = threading.Event()
    slow = Reply(gate=gate)
    with Provider(script=lambda request: request.body["user"] == "b" and slow) as provider:
        agents = {name: f"ask {name} && {SOLVE}" for name in "ab"}
        words = arguments(boxfleet, provider, agents)
        boxfleet("run", *words, "--repeats", 3, "--parallel", 1, "--detach")
        wait_until(lambda: "b" in callers(provider), "a trial of b")
        boxfleet("resume", "r", "--drop-arm", "b")
        assert {fields(t, "arm", "outcome", "reason") for t in boxfleet.trials("r").values()} == {
            ("a", "pass", None),
            ("b", "cancelled", "dropped"),
        }
        assert callers(provider) == ["a", "a", "a", "b"]
        gate.set()
        boxfleet("resume", "r", "--harness", "b.yaml")
    assert [trial["outcome"] for trial in boxfleet.trials("r").values()] == ["pass"] * 6


def test_an_arm_comes_back_at_the_address_that_is_given(boxfleet):
    with Provider() as old, Provider() as new:
        boxfleet("run", *arguments(boxfleet, old, {"a": "ask a", "b": "ask b"}))
        boxfleet("resume", "r", "--drop-arm", "b", "--repeats", 2)
        boxfleet("resume", "r", "--harness", "b.yaml", "--base-url", new.url)
    assert (callers(old), callers(new)) == (["a", "a", "b"], ["b"])


def test_the_errors_of_a_dropped_arm_need_no_look(boxfleet):
    make_task(boxfleet.folder / "task")
    broken = make_harness(boxfleet.folder, "broken", ["no-such-program"])
    boxfleet("run", "task", "--name", "r", "--harness", "nop", "--harness", broken, code=1)
    assert "--errors" not in boxfleet("resume", "r", "--drop-arm", "broken").stderr
    boxfleet("wait", "r", "--json")


def test_an_arm_that_cannot_do_the_tasks_is_not_added(boxfleet):
    server = {"name": "notes", "transport": "stdio", "command": "true"}
    environment = {"mcp_servers": [server]}
    make_task(boxfleet.folder / "task", files={"solution/solve.sh": None}, environment=environment)
    boxfleet("run", "task", "--name", "r", "--harness", "nop")
    plain = make_harness(boxfleet.folder, "plain", SOLVE)
    for harness, message in [(plain, "the MCP server notes"), ("oracle", "has no solution")]:
        assert message in boxfleet("resume", "r", "--harness", harness, code=2).stderr
    assert len(boxfleet.trials("r")) == 1


def test_an_oracle_that_is_added_has_its_variables(boxfleet):
    make_task(
        boxfleet.folder / "t", solve="echo $WORD > answer", solution={"env": {"WORD": "done"}}
    )
    boxfleet("run", "t", "--harness", "nop", "--name", "r")
    boxfleet("resume", "r", "--harness", "oracle")
    assert boxfleet.trials("r")["t", "oracle", 1]["outcome"] == "pass"
