"""The table of outcomes in real boxes. One run has a task for each case, whose solution misbehaves.

The rows that need a provider, a fleet or a full host are tested with those.
"""

import json

import pytest
from support import engines
from support.tasks import SOLVE, VERIFY, make_harness, make_task

ENGINES = engines.EVERY
TXT = "/logs/verifier/reward.txt"
JSON = "/logs/verifier/reward.json"
HOG = "tail /dev/zero"
SERVER = "setsid sh -c 'while :; do touch /tmp/alive; sleep 0.1; done' >/dev/null 2>&1 &"
IS_ALIVE = (
    "rm -f /tmp/alive; for i in $(seq {tries}); do [ -e /tmp/alive ] && break; sleep 0.1; done\n"
    f"if [ -e /tmp/alive ]; then echo 1; else echo 0; fi > {TXT}"
)
UNBUILDABLE = "FROM scratch\nRUN no-such-program\n"
UNHEALTHY = {"command": "echo not yet; false", "interval_sec": 0.1, "retries": 2}

# name: (the task, what its trial must show)
CASES = {
    "passes": ({}, {"outcome": "pass", "reward": 1, "agent_end": "exited", "agent_exit_code": 0}),
    "above-one": ({"verify": f"echo 2.5 > {TXT}"}, {"outcome": "pass", "reward": 2.5}),
    "partial": ({"verify": f"echo 0.9 > {TXT}; exit 0"}, {"outcome": "fail", "reward": 0.9}),
    "exit-codes-decide-nothing": (
        {"solve": f"{SOLVE}; exit 137", "verify": f"{VERIFY}; exit 1"},
        {"outcome": "pass", "agent_end": "exited", "agent_exit_code": 137},
    ),
    "json-before-text": (
        {"verify": f"""echo 1 > {TXT}; echo '{{"reward": 0.4, "f2p": 3}}' > {JSON}"""},
        {"outcome": "fail", "reward": 0.4, "rewards": {"reward": 0.4, "f2p": 3}},
    ),
    "only-key": ({"verify": f"""echo '{{"score": 1}}' > {JSON}"""}, {"outcome": "pass"}),
    "negative": (
        {"verify": f"echo -1 > {TXT}"},
        {"outcome": "error", "reason": "bad_reward", "reward": None},
    ),
    "nan": ({"verify": f"echo NaN > {TXT}"}, {"outcome": "error", "reason": "bad_reward"}),
    "planted-reward": (
        {"solve": f"""echo 1 > {TXT}; echo '{{"reward": 1}}' > {JSON}""", "verify": "true"},
        {"outcome": "error", "reason": "no_reward"},
    ),
    "planted-link": (
        {"solve": "cd /logs; rmdir verifier; ln -s /tmp verifier; echo 1 > /tmp/reward.txt"}
        | {"verify": f"""echo '{{"reward": 0}}' > {JSON}"""},
        {"outcome": "fail", "reward": 0},
    ),
    "moves-its-folder": (
        {"solve": f"cd /; cp -a app moved; rm -r app; ln -s moved app; cd app; {SOLVE}"},
        {"outcome": "pass", "patch_bytes": None},
    ),
    "unhealthy": (
        {"environment": {"healthcheck": UNHEALTHY}},
        {"outcome": "error", "reason": "setup", "agent_end": None},
    ),
    "no-interpreter": (
        {"files": {"tests/test.sh": "#!/usr/bin/no-such-shell\n"}},
        {"outcome": "error", "reason": "setup", "agent_end": None},
    ),
    "verifier-hangs": (
        {"verify": "sleep 600", "verifier": {"timeout_sec": 1}},
        {"outcome": "fail", "reason": "verifier_timeout"},
    ),
    "verifier-hog": ({"verify": HOG}, {"outcome": "fail", "reason": "verifier_oom"}),
    "wrecks-the-box": (
        {"solve": "rm -rf /bin /usr"},
        {"outcome": "fail", "reason": "box_wrecked"},
    ),
    "late-work-is-killed": (
        {"solve": f"{SERVER}\nsleep 600", "verify": IS_ALIVE.format(tries=10)}
        | {"agent": {"timeout_sec": 1}},
        {"outcome": "fail", "reward": 0, "agent_end": "timeout"},
    ),
    "work-before-the-limit-counts": (
        {"solve": f"{SOLVE}; sleep 600", "agent": {"timeout_sec": 5}},
        {"outcome": "pass", "agent_end": "timeout"},
    ),
    "server-stays-up": (
        {"solve": SERVER, "verify": IS_ALIVE.format(tries=600)},
        {"outcome": "pass", "agent_end": "exited"},
    ),
    "agent-hog": ({"solve": f"{SOLVE}; exec {HOG}"}, {"outcome": "pass", "agent_end": "oom"}),
    "child-hog": (
        {"solve": f"{HOG}; {SOLVE}"},
        {"outcome": "pass", "agent_end": "exited", "oom_kills": 1},
    ),
    "fills-the-disk": (
        {"solve": f"{SOLVE}; head -c 40m /dev/zero > /tmp/big; sleep 600"}
        | {"environment": {"storage_mb": 8}},
        {"outcome": "pass", "agent_end": "disk"},
    ),
    "not-root": (
        {"solve": f'[ "$(id -un)" = agent ] && {SOLVE}', "agent": {"user": "agent"}},
        {"outcome": "pass"},
    ),
    "no-network-in-its-phase": (
        {"solve": f'[ "$(ls /sys/class/net)" = lo ] && {SOLVE}'}
        | {"agent": {"network_mode": "no-network"}, "environment": {"allow_internet": None}},
        {"outcome": "pass"},
    ),
    "no-image": (
        {"environment": {"docker_image": None}, "files": {"environment/Dockerfile": UNBUILDABLE}},
        {"outcome": "error", "reason": "image", "attempts": 3},
    ),
    "only-the-verifier-is-retried": (
        {"separate": True, "files": {"tests/Dockerfile": UNBUILDABLE}},
        {"outcome": "error", "reason": "image", "attempts": 3, "discarded_attempts": 0},
    ),
}


@pytest.fixture(scope="module")
def trials(module_boxfleet):
    tasks = module_boxfleet.folder / "tasks"
    for name, (task, _) in CASES.items():
        make_task(tasks / name, **task)
    run = module_boxfleet.run(tasks, "--harness", "oracle", "--name", "cases", code=1)
    return {task: trial for (task, _, _), trial in run.items()}


@pytest.mark.parametrize("name", CASES)
def test_outcome(trials, name):
    wanted = {"reason": None, "attempts": 1} | CASES[name][1]
    assert {key: trials[name][key] for key in wanted} == wanted, trials[name]["detail"]


def test_a_trial_records_its_use(trials):
    trial = trials["agent-hog"]
    assert 64 << 20 < trial["peak_memory_bytes"] <= 129 << 20
    assert trial["cpu_seconds"] > 0
    assert trial["image_id"].startswith("sha256:")
    assert trial["started_at"] < trial["finished_at"]
    assert trial["cost_usd"] is None
    assert trials["work-before-the-limit-counts"]["agent_seconds"] >= 4.9


def test_both_reward_files_are_kept(trials, module_boxfleet, tmp_path):
    module_boxfleet("artifacts", trials["json-before-text"]["id"], tmp_path)
    assert (tmp_path / "verifier/reward.txt").read_text() == "1\n"
    assert "f2p" in (tmp_path / "verifier/reward.json").read_text()


def test_the_logs_show_why_a_health_check_failed(trials, module_boxfleet):
    shown = module_boxfleet("logs", trials["unhealthy"]["id"])
    assert "not yet" in shown.stdout
    assert "health check" in shown.stderr


def test_resume_runs_errors_again_but_none_that_an_agent_can_cause(trials, module_boxfleet):
    done = module_boxfleet("resume", "cases", "--errors", "--json", code=1)
    assert "skips 3 of them" in done.stderr and "retries such trials" in done.stderr
    after = json.loads(done.stdout)["trials"]
    again = {trial["task"] for trial in after if trial["jobs"] != trials[trial["task"]]["jobs"]}
    errors = {name for name, trial in trials.items() if trial["outcome"] == "error"}
    assert again == errors - {"negative", "nan", "planted-reward"}
    stored = next(trial for trial in after if trial["task"] == "only-the-verifier-is-retried")
    assert stored["jobs"][0] == trials[stored["task"]]["jobs"][0]


def test_a_harness_that_cannot_be_executed_is_an_error_that_stops_the_run(boxfleet, tmp_path):
    task = make_task(tmp_path / "task")
    missing = make_harness(tmp_path, "missing", ["no-such-program"])
    typo = make_harness(tmp_path, "typo", "no-such-program --flag")
    flags = ["--harness", missing, "--harness", typo, "--repeats", 50, "--parallel", 2]
    results = boxfleet.json("run", task, *flags, code=1)
    assert (results["state"], results["reason"]) == ("stopped", "errors")
    ended = {(trial["outcome"], trial["reason"], trial["attempts"]) for trial in results["trials"]}
    assert ended == {("error", "harness", 1), ("cancelled", "errors", 0)}
    errors = [trial["arm"] for trial in results["trials"] if trial["outcome"] == "error"]
    assert set(errors) == {"missing", "typo"}


def test_the_reward_key_decides_over_the_text(boxfleet, tmp_path):
    verify = f"""echo 0 > {TXT}; echo '{{"reward": 0.5, "success": true}}' > {JSON}"""
    task = make_task(tmp_path / "task", verify=verify)
    trials = boxfleet.run(task, "--harness", "nop", "--reward-key", "success")
    assert trials["task", "nop", 1]["outcome"] == "pass"
