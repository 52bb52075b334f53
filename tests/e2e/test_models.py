"""Whole runs with a model: a small harness in real boxes, and the scripted provider."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from support.common import docker, wait_until
from support.gateway import KEY, REPLY_COST
from support.provider import USAGE, Provider, Reply
from support.tasks import SOLVE, make_harness, make_task

PRICE = ["--price", "2,10,0.5,4"]
VERIFIER_WITH_A_ROUTE = {"network_mode": "allowlist", "allowed_hosts": ["example.invalid"]}
# `ask WHO` makes one request, and fails unless a whole reply comes.
ASK = r"""
ask() {
  wget -qO- --header "Authorization: Bearer $BOXFLEET_API_KEY" \
    --post-data "{\"model\":\"${2:-$BOXFLEET_MODEL}\",\"stream\":true,\"user\":\"$1\"}" \
    "$BOXFLEET_BASE_URL/chat/completions" | grep -q DONE
}
"""


@pytest.fixture(autouse=True)
def key(boxfleet):
    boxfleet.env |= {"OPENAI_API_KEY": KEY, "BOXFLEET_WORKER_PATIENCE": "3"}


def arguments(boxfleet, provider, agents, **task):
    """For a run named r of one task, with an arm for each of {name: script}."""
    words = [make_task(boxfleet.folder / "task", **task), "--name", "r"]
    for name, script in agents.items():
        words += ["--harness", make_harness(boxfleet.folder, name, ASK + script, api="openai-chat")]
    return [*words, "--model", "openai/m", "--base-url", provider.url]


def by_arm(trials):
    return {arm: trial for (_, arm, _), trial in trials.items()}


def fields(trial, *names):
    return tuple(trial[name] for name in names)


def request_log(boxfleet, trial):
    return list(map(json.loads, boxfleet("logs", trial["id"], "--requests").stdout.splitlines()))


def files_holding_the_key(folder):
    found = []
    for path in Path(folder).rglob("*"):
        with contextlib.suppress(OSError):
            data = path.read_bytes() if path.is_file() else b""
            if data.startswith(b"\x28\xb5\x2f\xfd"):
                data = subprocess.run(["zstd", "-dc"], input=data, capture_output=True).stdout
            if KEY.encode() in data:
                found.append(path)
    return found


def processes_holding_the_key(part, pids):
    found = []
    for pid in pids:
        with contextlib.suppress(OSError):
            if KEY.encode() in Path(f"/proc/{pid}/{part}").read_bytes():
                found.append(pid)
    return found


def test_the_key_reaches_the_provider_and_nothing_else(boxfleet):
    gate = threading.Event()

    def script(request):
        if request.number == 1:
            return Reply(status=400, error={"message": f"no such field for the key {request.key}"})
        return Reply(text=f"Your key is {request.key}", gate=gate)

    snoop = f"env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; ask; ask && {SOLVE}"
    with Provider(script=script, key=KEY) as provider:
        words = arguments(boxfleet, provider, {"snoop": snoop})
        run = boxfleet.start("run", *words, "--keep-bodies", "--json")
        wait_until(lambda: len(provider.requests) == 2, "the second request")

        [box] = boxfleet.containers()
        assert KEY not in docker("inspect", box)
        export = subprocess.run(["docker", "export", box], capture_output=True, check=True)
        assert KEY.encode() not in export.stdout
        everyone = [path.name for path in Path("/proc").glob("[0-9]*")]
        assert processes_holding_the_key("cmdline", everyone) == []
        assert processes_holding_the_key("environ", [run.pid, *boxfleet.daemons()]) == [run.pid]
        [secrets_file] = files_holding_the_key(boxfleet.home)
        assert secrets_file.stat().st_mode & 0o777 == 0o600

        gate.set()
        out, errors = run.communicate(timeout=300)
    [trial] = json.loads(out)["trials"]
    assert trial["outcome"] == "pass" and provider.requests[1].key == KEY
    agent_log = boxfleet("logs", trial["id"], "--agent").stdout
    log = request_log(boxfleet, trial)
    assert "BOXFLEET_API_KEY=" in agent_log and "Your key is ***" in log[1]["reply_body"]
    assert KEY not in out + errors + agent_log + str(log)
    wait_until(lambda: not files_holding_the_key(boxfleet.folder), "the key to be gone", 30)


def test_only_the_providers_own_trouble_is_retried(boxfleet):
    def script(request):
        who = request.body["user"]
        tries = sum(r.body["user"] == who for r in provider.requests)
        if who == "too-long":
            return Reply(status=400, error={"code": "context_length_exceeded", "message": "long"})
        return Reply(broken=who == "broken" or (who == "once" and tries == 1))

    agents = {
        "broken": f"{SOLVE}; ask broken",
        "once": f"ask once && {SOLVE}",
        "too-long": f"ask too-long && {SOLVE}",
        "forbidden": f"ask forbidden other-model && {SOLVE}",
        "silent": SOLVE,
    }
    with Provider(script=script) as provider:
        words = arguments(boxfleet, provider, agents)
        trials = by_arm(boxfleet.run(*words, "--retries", 1, *PRICE, code=1))
    assert {arm: fields(t, "outcome", "reason", "attempts") for arm, t in trials.items()} == {
        "broken": ("error", "provider", 2),
        "once": ("pass", None, 2),
        "too-long": ("fail", None, 1),
        "forbidden": ("fail", None, 1),
        "silent": ("error", "harness", 1),
    }
    assert trials["broken"]["cost_usd"] is trials["broken"]["tokens"]["input"] is None
    assert trials["once"]["tokens"] == USAGE
    assert trials["once"]["cost_usd"] == pytest.approx(REPLY_COST)
    assert [line["outcome"] for line in request_log(boxfleet, trials["forbidden"])] == ["refused"]


def test_a_broken_stream_is_not_blamed_for_an_agent_that_went_on(boxfleet):
    """Nor when the verifier, which has a route of its own, then exits."""
    with Provider(script=lambda _: Reply(broken=True)) as provider:
        agents = {"a": f"{SOLVE}; ask; ask"}
        words = arguments(boxfleet, provider, agents, verifier=VERIFIER_WITH_A_ROUTE)
        [trial] = boxfleet.run(*words, "--max-trial-requests", 1).values()
    assert fields(trial, "outcome", "agent_end", "attempts") == ("pass", "budget", 1)


def test_a_wait_for_the_provider_is_not_the_agents_time(boxfleet):
    busy = Reply(status=429, headers={"Retry-After": "12"})
    with Provider(script=lambda request: request.number == 1 and busy) as provider:
        words = arguments(boxfleet, provider, {"a": f"ask && {SOLVE}"}, agent={"timeout_sec": 10})
        done = boxfleet("run", *words, "--json")
    [trial] = json.loads(done.stdout)["trials"]
    assert fields(trial, "outcome", "agent_end", "attempts") == ("pass", "exited", 1)
    assert trial["tokens"] == USAGE and trial["cost_usd"] is None
    assert "never called a tool" in done.stderr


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
    agents = {"spends": f"{SOLVE}; {forever.format('')}", "loops": forever.format("x other-model")}
    with Provider() as provider:
        caps = ["--max-trial-cost", 2.5 * REPLY_COST, "--max-trial-requests", 6]
        trials = by_arm(boxfleet.run(*arguments(boxfleet, provider, agents), *PRICE, *caps))
    assert fields(trials["spends"], "outcome", "agent_end", "requests") == ("pass", "budget", 4)
    assert trials["spends"]["cost_usd"] == pytest.approx(3 * REPLY_COST)
    assert fields(trials["loops"], "outcome", "agent_end", "requests") == ("fail", "budget", 6)
    assert len(provider.requests) == 3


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


def test_allowed_hosts_are_the_only_way_out(boxfleet):
    with Provider() as provider, Provider() as allowed, Provider() as other:
        # BusyBox's wget ignores no_proxy, so the third shows that the model is reached either way.
        agent = f"""set -e; [ $no_proxy = localhost ]
            wget -O- {allowed.url}; wget -O- {other.url} && exit
            wget -O- $BOXFLEET_BASE_URL/files 2>&1 | grep 404; unset http_proxy; ask; {SOLVE}"""
        words = arguments(boxfleet, provider, {"a": agent})
        [trial] = boxfleet.run(*words, "--allow", f"127.0.0.1:{allowed.port}").values()
    assert trial["outcome"] == "pass"
    assert [(line["kind"], line["outcome"]) for line in request_log(boxfleet, trial)] == [
        ("proxy", "allowed"),
        ("proxy", "refused"),
        ("model", "refused"),
        ("model", "ok"),
    ]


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
