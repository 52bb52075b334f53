"""Whole runs with a model: a small harness in real boxes, and the scripted provider."""

import json
import os
import signal
import threading
import time

import pytest
from support.agents import ASK, arguments, by_arm, fields
from support.common import wait_until
from support.fleet import unix_http
from support.gateway import KEY, REPLY_COST
from support.provider import USAGE, Provider, Reply
from support.tasks import SOLVE, make_harness, make_task

PRICE = ["--price", "2,10,0.5,4"]
VERIFIER_WITH_A_ROUTE = {"network_mode": "allowlist", "allowed_hosts": ["example.invalid"]}


@pytest.fixture(autouse=True)
def key(boxfleet):
    boxfleet.env |= {"OPENAI_API_KEY": KEY, "BOXFLEET_WORKER_PATIENCE": "3"}


def test_a_broken_stream_earns_no_retry_for_an_agent_that_went_on(boxfleet):
    """Nor when the verifier, which has a route of its own, then exits."""
    with Provider(script=lambda _: Reply(broken=True)) as provider:
        agents = {"a": f"{SOLVE}; ask; ask"}
        words = arguments(boxfleet, provider, agents, verifier=VERIFIER_WITH_A_ROUTE)
        [trial] = boxfleet.run(*words, "--max-trial-requests", 1, code=1).values()
    assert fields(trial, "outcome", "agent_end", "attempts") == ("error", "budget", 1)


def test_a_wait_for_the_provider_is_not_the_agents_time(boxfleet):
    busy = Reply(status=429, headers={"Retry-After": "12"})
    with Provider(script=lambda request: request.number == 1 and busy) as provider:
        words = arguments(boxfleet, provider, {"a": f"ask && {SOLVE}"}, agent={"timeout_sec": 10})
        done = boxfleet("run", *words, "--json")
    [trial] = json.loads(done.stdout)["trials"]
    assert fields(trial, "outcome", "agent_end", "attempts") == ("pass", "exited", 1)
    assert trial["tokens"] == USAGE and trial["cost_usd"] is None
    assert "never called a tool" in done.stderr


def test_only_a_harness_that_offers_tools_is_expected_to_get_tool_calls(boxfleet):
    with Provider() as provider:
        words = arguments(boxfleet, provider, {"caller": "ask"})
        reader = make_harness(
            boxfleet.folder, "reader", ASK + "ask", api="openai-chat", tools=False
        )
        done = boxfleet("run", *words, "--harness", reader)
    for printed in (done.stderr, done.stdout):
        [warning] = [line for line in printed.splitlines() if "never called a tool" in line]
        assert "caller" in warning and "reader" not in warning


def test_a_provider_that_stays_down_is_an_error(boxfleet):
    with Provider(script=lambda _: Reply(status=503, error={"message": "on fire"})) as provider:
        words = arguments(boxfleet, provider, {"a": f"ask; {SOLVE}"})
        [trial] = boxfleet.run(*words, "--retries", 1, code=1).values()
    assert fields(trial, "outcome", "reason", "attempts") == ("error", "provider", 2)
    assert "on fire" in trial["detail"]


def test_a_refused_key_stops_the_run_and_fails_no_trial(boxfleet):
    with Provider(key="the-right-key") as provider:
        words = arguments(boxfleet, provider, {"a": f"ask && {SOLVE}"})
        done = boxfleet("run", *words, "--repeats", 4, "--parallel", 2, "--json", code=1)
        results = json.loads(done.stdout)
        assert results["state"] == "stopped" and "Incorrect API key" in done.stderr
        assert {fields(trial, "outcome", "reason") for trial in results["trials"]} == {
            ("cancelled", "provider_refused")
        }
        assert len(provider.requests) <= 2 and KEY not in done.stdout + done.stderr
        boxfleet("resume", "r", env={"OPENAI_API_KEY": "the-right-key"})
    assert [trial["outcome"] for trial in boxfleet.trials("r").values()] == ["pass"] * 4


def test_a_trials_caps_end_the_agent_and_its_work_is_judged(boxfleet):
    forever = "while :; do ask {}; done"
    agents = {
        "spends": f"{SOLVE}; {forever.format('')}",
        "loops": "ask; " + forever.format("x other-model"),
    }
    with Provider() as provider:
        caps = ["--max-trial-cost", 2.5 * REPLY_COST, "--max-trial-requests", 6]
        trials = by_arm(boxfleet.run(*arguments(boxfleet, provider, agents), *PRICE, *caps))
    assert fields(trials["spends"], "outcome", "agent_end", "requests") == ("pass", "budget", 4)
    assert trials["spends"]["cost_usd"] == pytest.approx(3 * REPLY_COST)
    assert fields(trials["loops"], "outcome", "agent_end", "requests") == ("fail", "budget", 6)
    assert len(provider.requests) == 4


def test_the_runs_cap_stops_it_and_resume_can_raise_it(boxfleet):
    with Provider() as provider:
        words = arguments(boxfleet, provider, {"a": f"ask && ask && {SOLVE}"})
        words += [*PRICE, "--repeats", 6, "--parallel", 2]
        trials = boxfleet.run(*words, "--max-cost", 6.5 * REPLY_COST, code=1).values()
        assert {fields(trial, "outcome", "reason") for trial in trials} == {
            ("pass", None),
            ("cancelled", "max_cost"),
        }
        assert len(provider.requests) <= 6.5 + 2
        boxfleet("resume", "r", "--max-cost", 1)
    trials = boxfleet.trials("r").values()
    assert [trial["outcome"] for trial in trials] == ["pass"] * 6
    assert sum(t["cost_usd"] for t in trials) == pytest.approx(len(provider.requests) * REPLY_COST)


def test_resume_adds_a_cap_that_counts_what_was_spent(boxfleet):
    gate = threading.Event()
    with Provider(script=lambda r: Reply(gate=gate if r.number == 3 else None)) as provider:
        words = arguments(boxfleet, provider, {"a": f"ask && {SOLVE}"})
        boxfleet("run", *words, *PRICE, "--repeats", 7, "--parallel", 1, "--detach")
        wait_until(lambda: len(provider.requests) == 3, "the third trial")
        cap = ["--max-cost", 4.5 * REPLY_COST]
        assert "cancel r" in boxfleet("resume", "r", *cap, code=None).stderr
        with unix_http(boxfleet.home) as http:
            http.post("/v1/runs/r/hold").raise_for_status()
        gate.set()
        boxfleet("wait", "r", code=1)
        boxfleet("resume", "r", *cap, code=1)
        ends = [fields(trial, "outcome", "reason") for trial in boxfleet.trials("r").values()]
        assert ends == [("pass", None)] * 4 + [("cancelled", "max_cost")] * 3
        boxfleet("resume", "r", "--max-cost", 1)
    trials = boxfleet.trials("r").values()
    assert [fields(trial, "outcome", "attempts") for trial in trials] == [("pass", 1)] * 7
    assert len(provider.requests) == 7


def test_one_endless_agent_cannot_pass_the_runs_cap(boxfleet):
    with Provider() as provider:
        words = arguments(boxfleet, provider, {"a": "while :; do ask; done"})
        [trial] = boxfleet.run(*words, *PRICE, "--max-cost", 9.5 * REPLY_COST, code=1).values()
    assert fields(trial, "outcome", "reason") == ("cancelled", "max_cost")
    assert len(provider.requests) == 10


def test_totals_and_caps_outlast_a_killed_worker(boxfleet):
    gate = threading.Event()
    with Provider(script=lambda r: Reply(gate=gate if r.number == 2 else None)) as provider:
        words = arguments(boxfleet, provider, {"a": f"{SOLVE}; while :; do ask; done"})
        caps = ["--max-cost", 1, "--max-requests", 2, "--max-trial-cost", 2.5 * REPLY_COST]
        run = boxfleet.start("run", *words, *PRICE, *caps, "--json")

        def saved():
            return [json.loads(path.read_text()) for path in boxfleet.home.rglob("totals.json")]

        wait_until(lambda: len(provider.requests) == 2, "the second request")
        wait_until(lambda: saved() and saved()[0]["traffic"]["requests"] == 2, "its record")
        [worker] = boxfleet.daemons("worker")
        os.kill(worker, signal.SIGKILL)
        [trial] = json.loads(run.communicate(timeout=300)[0])["trials"]
        gate.set()
    assert fields(trial, "outcome", "agent_end", "attempts") == ("pass", "budget", 1)
    assert trial["unmetered_requests"] == 1 and len(provider.requests) == 4
    assert trial["cost_usd"] == pytest.approx(3 * REPLY_COST)


def test_a_harness_that_gives_up_when_the_worker_dies_is_tried_again(boxfleet):
    gate = threading.Event()
    with Provider(script=lambda r: Reply(gate=gate if r.number == 1 else None)) as provider:
        words = arguments(boxfleet, provider, {"a": f"ask && {SOLVE}"})
        run = boxfleet.start("run", *words, "--json")
        wait_until(lambda: provider.requests, "the request")
        wait_until(lambda: list(boxfleet.home.rglob("totals.json")), "its record")
        [worker] = boxfleet.daemons("worker")
        os.kill(worker, signal.SIGKILL)
        [trial] = json.loads(run.communicate(timeout=300)[0])["trials"]
        gate.set()
    assert fields(trial, "outcome", "attempts") == ("pass", 2)


def test_max_requests_holds_across_boxes(boxfleet):
    def slow(_):
        time.sleep(0.3)
        return Reply()

    with Provider(script=slow) as provider:
        words = arguments(boxfleet, provider, {"a": f"ask & ask & ask && wait && {SOLVE}"})
        trials = boxfleet.run(*words, "--repeats", 3, "--max-requests", 1, "--max-rpm", 100)
    assert [trial["outcome"] for trial in trials.values()] == ["pass"] * 3
    starts = sorted(request.started for request in provider.requests)
    assert len(starts) == 9 and min(b - a for a, b in zip(starts, starts[1:], strict=False)) >= 0.3


def test_bad_model_input_is_named_before_anything_starts(boxfleet):
    task = make_task(boxfleet.folder / "task")
    with Provider() as provider:
        at_provider = ["--model", "openai/m", "--base-url", provider.url]
        for words, env, message in [
            (at_provider, {"OPENAI_API_KEY": ""}, "OPENAI_API_KEY is not set"),
            ([*at_provider, "--max-cost", 5], {}, "needs the price"),
            ([*at_provider, "--max-trial-cost", 5], {}, "needs the price"),
            ([*at_provider, "--allow", "https://example.com"], {}, "is not a host"),
            (["--model", "anthropic/m", "--dry-run"], {}, "offers only anthropic"),
        ]:
            done = boxfleet("run", task, "--harness", "codex", *words, env=env, code=2)
            assert message in done.stderr and "installing" not in done.stderr
    assert boxfleet.daemons() == []
