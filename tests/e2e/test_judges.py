"""Verifiers that call a model through the gateway. The provider is scripted."""

import json

import pytest
from support.agents import by_arm, fields, request_log
from support.common import write_files
from support.provider import USAGE, Provider, Reply
from support.tasks import ASK_MODEL, SOLVE, make_harness, make_stepped_task, make_task

KEY = "sk-the-judges-real-key"
WITH_KEY = {"env": {"OPENAI_API_KEY": "${OPENAI_API_KEY}"}}
ASK = """wget -qO- --header "Authorization: Bearer $OPENAI_API_KEY" \
  --post-data '{"model": "strict"}' "$OPENAI_BASE_URL/chat/completions" """
# Like many real ones, it scores 0 when its judge does not answer.
JUDGED = (
    f"""env; if {ASK} | grep -q Done; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"""
)
PRICE = ["--judge-price", "1000,1000,1000,1000"]
COST = (USAGE["input"] + USAGE["output"]) / 1000


@pytest.fixture(autouse=True)
def with_key(boxfleet):
    boxfleet.env["OPENAI_API_KEY"] = KEY


def judged_by(provider):
    return ["--env", "OPENAI_API_KEY", "--judge-url", provider.url, "--name", "r"]


def test_a_judge_is_metered_apart_and_only_the_verifier_reaches_it(boxfleet):
    # What the agent leaves behind knocks at every route while the verifier runs, with each key
    # that it can find. The verifier waits until the gateway has turned it away.
    knock = """while sleep 0.1; do for port in 29461 29462; do
      found=$(cat /proc/*/environ | tr '\\0' '\\n' | grep -o 'boxfleet-judge-.*')
      for key in boxfleet-stand-in $found; do
        wget -qO- --header "Authorization: Bearer $key" --post-data '{"model": "stolen"}' \
          http://127.0.0.1:$port/v1/chat/completions; done; done; done >> /tmp/knocks 2>&1 &"""
    agent = make_harness(
        boxfleet.folder, "a", f"env; {ASK_MODEL}; {SOLVE}; sleep 0.2\n{knock}", api="openai-chat"
    )
    wait = "until [ $(grep -c ' 401 ' /tmp/knocks) -ge 3 ]; do sleep 0.1; done"
    make_task(boxfleet.folder / "tasks/shared", verify=f"{wait}; {JUDGED}", verifier=WITH_KEY)
    make_task(boxfleet.folder / "tasks/separate", verify=JUDGED, separate=True, verifier=WITH_KEY)
    with Provider() as model, Provider(key=KEY) as judge:
        arm = [
            "--harness",
            agent,
            "--model",
            "local/m",
            "--base-url",
            model.url,
            "--price",
            "1,1,1",
        ]
        trials = boxfleet.run("tasks", *arm, *judged_by(judge), *PRICE, "--max-cost", 100)
        assert [request.body["model"] for request in judge.requests] == ["strict"] * 2
        for trial in trials.values():
            assert fields(trial, "outcome", "judge_requests", "judge_input_tokens") == (
                "pass",
                1,
                1000,
            )
            assert trial["judge_cost_usd"] == pytest.approx(COST) and trial["tokens"] == USAGE
            assert trial["cost_usd"] == pytest.approx(COST / 1000)
            logs = boxfleet("logs", trial["id"]).stdout
            assert "OPENAI_API_BASE=http://127.0.0.1" in logs and KEY not in logs
            assert "OPENAI" not in boxfleet("logs", trial["id"], "--agent").stdout
            assert request_log(boxfleet, trial)[0]["kind"] == "model"
        assert request_log(boxfleet, trials["shared", "a", 1])[-1]["kind"] == "judge"
        boxfleet("artifacts", trials["separate", "a", 1]["id"], "kept")
        assert (
            json.loads((boxfleet.folder / "kept/verifier-requests.jsonl").read_text())["model"]
            == "strict"
        )
        assert "judges cost $2.10 for 2 requests" in boxfleet("report", "r").stdout
        boxfleet("regrade", "r", "--task", "separate")
    assert fields(boxfleet.trials("r")["separate", "a", 1], "outcome", "judge_requests") == (
        "pass",
        2,
    )


def test_the_key_never_enters_the_box(boxfleet):
    """Logs are blanked, so the verifier itself looks. Under another name, the key is there."""
    check = f'[ "$OPENAI_API_KEY" != {KEY[:5]}"{KEY[5:]}" ]'
    check += "; echo $((1 - $?)) > /logs/verifier/reward.txt"
    make_task(boxfleet.folder / "tasks/judged", verify=check, verifier=WITH_KEY)
    make_task(
        boxfleet.folder / "tasks/control",
        verify=check,
        verifier={"env": {"OPENAI_API_KEY": "${RAW}"}},
    )
    with Provider() as judge:
        trials = boxfleet.run(
            "tasks", "--harness", "nop", *judged_by(judge), "--env", "RAW", env={"RAW": KEY}
        )
    assert {task: trial["outcome"] for (task, *_), trial in trials.items()} == {
        "judged": "pass",
        "control": "fail",
    }


def test_an_outage_is_retried_without_the_agent_and_is_never_a_fail(boxfleet):
    boxfleet.env["BOXFLEET_WORKER_PATIENCE"] = "1s"
    task = make_task(boxfleet.folder / "task", verify=JUDGED, separate=True, verifier=WITH_KEY)
    agent = make_harness(boxfleet.folder, "a", f"{ASK_MODEL}; {SOLVE}", api="openai-chat")
    with Provider() as model, Provider(script=lambda _: Reply(status=503)) as judge:
        arm = ["--harness", agent, "--model", "local/m", "--base-url", model.url]
        [trial] = boxfleet.run(task, *arm, *judged_by(judge), "--retries", 1, code=1).values()
        assert fields(trial, "outcome", "reason", "attempts") == ("error", "judge", 2)
        assert "the verifier's judge at" in trial["detail"]
        judge.script = None
        boxfleet("resume", "r", "--errors")
    assert by_arm(boxfleet.trials("r"))["a"]["outcome"] == "pass" and len(model.requests) == 1


def test_each_step_has_its_judge_and_a_rejected_request_is_no_fail(boxfleet):
    steps = {name: {"verify": JUDGED, "verifier": WITH_KEY} for name in ("one", "two")}
    task = make_stepped_task(boxfleet.folder / "task", steps)
    agent = make_harness(boxfleet.folder, "a", "env")
    rejection = Reply(status=400, error={"message": "temperature is not supported"})
    with Provider(script=lambda request: rejection if request.number == 2 else None) as judge:
        [trial] = boxfleet.run(task, "--harness", agent, *judged_by(judge), code=1).values()
    assert [fields(step, "outcome", "reason") for step in trial["steps"]] == [
        ("pass", None),
        ("error", "judge"),
    ]
    assert "temperature" in trial["steps"][1]["detail"] and trial["judge_requests"] == 2
    assert "OPENAI" not in boxfleet("logs", trial["id"], "--agent").stdout


def test_max_cost_counts_the_judge(boxfleet):
    task = make_task(boxfleet.folder / "task", verify=JUDGED, separate=True, verifier=WITH_KEY)
    with Provider() as judge:
        words = ["run", task, "--harness", "oracle", *judged_by(judge), "--max-cost", 2.5 * COST]
        assert "give --judge-price" in boxfleet(*words, code=2).stderr
        boxfleet(*words, *PRICE, "--repeats", 8, "--parallel", 1, code=None)
    assert boxfleet.json("status", "r", code=None)["reason"] == "max_cost"
    assert 1 <= len(judge.requests) <= 3


def test_a_judge_that_could_not_work_is_refused_before_the_run(boxfleet):
    with Provider(on_try=lambda _: Reply(status=401)) as judge:
        task = make_task(boxfleet.folder / "task", verify=JUDGED, verifier=WITH_KEY)
        said = boxfleet("run", task, "--harness", "nop", *judged_by(judge), code=2).stderr
    assert (
        "preflight request for the verifiers' judge was rejected" in said
        and "Check OPENAI_API_KEY" in said
    )

    dry = ["--harness", "nop", "--env", "OPENAI_API_KEY", "--dry-run"]
    fixed = JUDGED.replace("$OPENAI_BASE_URL", "https://api.openai.com/v1")
    task = make_task(boxfleet.folder / "fixed", verify=fixed, verifier=WITH_KEY)
    assert "test.sh: calls api.openai.com itself" in boxfleet("run", task, *dry, code=2).stderr

    elsewhere = {"env": WITH_KEY["env"] | {"OPENAI_BASE_URL": "${OPENAI_BASE_URL:-http://its.own}"}}
    task = make_task(boxfleet.folder / "elsewhere", verify=JUDGED, verifier=elsewhere)
    assert "add --judge-url http://its.own" in boxfleet("run", task, *dry, code=2).stderr
    mine = {"OPENAI_BASE_URL": "http://my.own/v1"}
    assert "http://my.own/v1" in boxfleet("run", task, *dry, "--env", *mine, env=mine).stdout


def test_no_providers_key_enters_the_box(boxfleet):
    """Each verifier calls as its provider's clients do, and passes only with a stand-in."""
    bearer, chat = "Authorization: Bearer", "chat/completions"
    calls = {
        "AZURE_OPENAI_API_KEY": ("api-key:", f"$AZURE_OPENAI_ENDPOINT/openai/deployments/d/{chat}"),
        "AWS_BEARER_TOKEN_BEDROCK": (bearer, f"$BEDROCK_BASE_URL/{chat}"),
        "GEMINI_API_KEY": (bearer, f"$GEMINI_BASE_URL/{chat}"),
        "CORP_TOKEN": ("x-corp-key:", f"$OPENAI_BASE_URL/{chat}"),
        "OPENAI_API_KEY": (bearer, f"$OPENAI_BASE_URL/{chat}"),
    }
    keys = {name: f"real-{name.lower()}" for name in calls}
    for name, (header, url) in calls.items():
        verify = f"""case ${name} in boxfleet-judge-*) wget -qO- --header "{header} ${name}" \
          --post-data '{{"model": "d"}}' "{url}?api-version=1";; esac | grep -c Done \
          > /logs/verifier/reward.txt"""
        env = {"env": {name: f"${{{name}}}"}}
        make_task(boxfleet.folder / "tasks" / name.lower(), verify=verify, verifier=env)
    with Provider() as judge:
        own = {"base_url": judge.url, "key": "${CORP_TOKEN}", "key_header": "X-Corp-Key"}
        own["headers"] = {"X-Proxy": "${PROXY_TOKEN}"}
        file = {"tasks": ["tasks"], "arms": [{"harness": "nop"}], "env": list(keys)}
        write_files(boxfleet.folder, {"e.yaml": json.dumps(file | {"providers": {"openai": own}})})
        env = keys | {"PROXY_TOKEN": "proxy-token"}
        trials = boxfleet.run("e.yaml", "--judge-url", judge.url, env=env)
    assert [trial["outcome"] for trial in trials.values()] == ["pass"] * len(calls)
    names = ("api-key", "x-corp-key", "authorization", "x-proxy")
    assert {tuple(filter(None, map(sent.headers.get, names))) for sent in judge.requests} == {
        (keys["AZURE_OPENAI_API_KEY"],),
        (f"Bearer {keys['AWS_BEARER_TOKEN_BEDROCK']}",),
        (f"Bearer {keys['GEMINI_API_KEY']}",),
        (keys["CORP_TOKEN"], "proxy-token"),
        (f"Bearer {keys['OPENAI_API_KEY']}",),
    }


def test_a_judge_of_azure_or_gemini_that_could_not_work_is_refused(boxfleet):
    def run(name, verify, *words, asks=True, code=2):
        verifier = {"env": {name: f"${{{name}}}"} if asks else {}}
        folder = boxfleet.folder / f"task-{len(list(boxfleet.folder.iterdir()))}"
        task = make_task(folder, verify=verify, verifier=verifier)
        words = ["--harness", "nop", "--env", name, *words]
        return boxfleet("run", task, *words, env={name: KEY}, code=code).stderr

    assert "set AZURE_OPENAI_ENDPOINT" in run("AZURE_OPENAI_API_KEY", "true", "--dry-run")
    run("AZURE_OPENAI_API_KEY", "echo 1 > /logs/verifier/reward.txt", asks=False, code=0)
    assert "does not serve" in run("GEMINI_API_KEY", "models.generate_content()", "--dry-run")
    invalid = Reply(status=400, error={"message": "API key not valid."})
    with Provider(on_try=lambda _: invalid) as judge:
        assert "Check GEMINI_API_KEY" in run("GEMINI_API_KEY", "true", "--judge-url", judge.url)


def test_a_path_that_the_gateway_lacks_is_no_fail_even_after_a_served_request(boxfleet):
    verify = f"{ASK}; {JUDGED.replace('chat/completions', 'embeddings')}"
    task = make_task(boxfleet.folder / "task", verify=verify, verifier=WITH_KEY)
    with Provider() as judge:
        [trial] = boxfleet.run(task, "--harness", "nop", *judged_by(judge), code=1).values()
    assert fields(trial, "outcome", "reason", "attempts") == ("error", "judge", 1)
    assert "/v1/embeddings" in trial["detail"] and len(judge.requests) == 1


def test_a_mistyped_judge_model_stops_the_run_at_its_first_trial(boxfleet):
    def only_strict(request):
        unknown = {"code": "model_not_found", "message": "The model does not exist"}
        return None if request.body["model"] == "strict" else Reply(status=404, error=unknown)

    verify = JUDGED.replace("strict", "'$JUDGE_MODEL'")
    env = WITH_KEY["env"] | {"JUDGE_MODEL": "${JUDGE_MODEL}"}
    task = make_task(boxfleet.folder / "task", verify=verify, verifier={"env": env})
    with Provider(script=only_strict) as judge:
        words = [task, "--harness", "nop", *judged_by(judge), "--env", "JUDGE_MODEL"]
        words += ["--repeats", 4, "--parallel", 1]
        said = boxfleet("run", *words, env={"JUDGE_MODEL": "stirct"}, code=None).stderr
        assert "the judge failed on task" in said and "The model does not exist" in said
        outcomes = [trial["outcome"] for trial in boxfleet.trials("r").values()]
        assert set(outcomes) == {"error", "cancelled"}
        boxfleet("resume", "r", "--errors", env={"JUDGE_MODEL": "strict"})
    assert [trial["outcome"] for trial in boxfleet.trials("r").values()] == ["pass"] * 4


PROVOKE = ASK.replace("strict", "provoked")
BUSY = Reply(status=429, error={"message": "Rate limit reached"})


@pytest.mark.parametrize(
    ("code", "reply", "patience", "attempts"),
    [
        (PROVOKE, BUSY, "1s", 1),
        (f"timeout 3 {PROVOKE}", BUSY, "1m", 1),
        (PROVOKE.replace('"}', '", "stream": true}'), Reply(broken=True), "1m", 1),
        (PROVOKE, Reply(status=503), "1s", 2),
    ],
    ids=["rate-limit", "abandoned-wait", "broken-stream", "outage"],
)
def test_only_a_judges_outage_gives_the_agent_another_attempt(
    boxfleet, code, reply, patience, attempts
):
    """The verifier runs what the agent wrote, which calls the judge."""
    boxfleet.env["BOXFLEET_WORKER_PATIENCE"] = patience
    verify = "sh /app/answer; echo 0 > /logs/verifier/reward.txt"
    task = make_task(boxfleet.folder / "task", verify=verify, verifier=WITH_KEY)
    work = f"{ASK_MODEL}; cat > /app/answer <<'END'\n{code}\nEND"
    agent = make_harness(boxfleet.folder, "a", work, api="openai-chat")
    with Provider() as model, Provider(script=lambda _: reply) as judge:
        arm = ["--harness", agent, "--model", "local/m", "--base-url", model.url]
        [trial] = boxfleet.run(task, *arm, *judged_by(judge), "--retries", 1, code=1).values()
    assert fields(trial, "outcome", "reason", "attempts") == ("error", "judge", attempts)
    assert len(model.requests) == attempts


@pytest.mark.parametrize("provider", ["local", "vllm"])
def test_the_key_of_a_local_server_never_enters_the_box(boxfleet, provider):
    name = f"{provider.upper()}_API_KEY"
    boxfleet.env[name] = KEY
    verify = f"case $OPENAI_API_KEY in boxfleet-judge-*) {JUDGED};; esac"
    env = {"env": {"OPENAI_API_KEY": f"${{{name}}}"}}
    task = make_task(boxfleet.folder / "task", verify=verify, verifier=env)
    agent = make_harness(boxfleet.folder, "a", ASK_MODEL, api="openai-chat")
    with Provider(key=KEY) as server:
        arm = ["--harness", agent, "--model", f"{provider}/m", "--base-url", server.url]
        [trial] = boxfleet.run(task, *arm, "--env", name).values()
    assert trial["outcome"] == "pass"
    assert [request.body["model"] for request in server.requests] == ["m", "strict"]
    if provider == "local":
        refused = boxfleet("run", task, "--harness", "nop", "--env", name, "--dry-run", code=2)
        assert "give --judge-url" in refused.stderr
