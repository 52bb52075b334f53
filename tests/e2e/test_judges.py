"""Verifiers that call a model through the gateway. The provider is scripted."""

import json
import threading

import pytest
from support.agents import by_arm, fields, request_log
from support.common import wait_until, write_files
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
        (PROVOKE, Reply(status=503), "1s", 1),
        (f"timeout 5 {PROVOKE}", Reply(status=503), "1m", 1),
        (f"{ASK.replace('strict', 'first')}; {PROVOKE}", Reply(status=503), "1s", 2),
    ],
    ids=[
        "rate-limit",
        "abandoned-wait",
        "broken-stream",
        "dead-model",
        "left-dead-model",
        "outage",
    ],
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

    def only_first(request):
        return reply if request.is_check or request.body["model"] != "first" else None

    with Provider() as model, Provider(script=only_first) as judge:
        arm = ["--harness", agent, "--model", "local/m", "--base-url", model.url]
        [trial] = boxfleet.run(task, *arm, *judged_by(judge), "--retries", 1, code=1).values()
    assert fields(trial, "outcome", "reason", "attempts") == ("error", "judge", attempts)
    assert len(model.requests) == attempts


@pytest.mark.parametrize("trouble", ["known-model", "no-connection"])
def test_an_outage_before_a_shared_verifiers_first_answer_is_retried(boxfleet, trouble):
    boxfleet.env["BOXFLEET_WORKER_PATIENCE"] = "1s"
    task = make_task(boxfleet.folder / "task", verify=JUDGED, verifier=WITH_KEY)
    agent = make_harness(boxfleet.folder, "a", ASK_MODEL, api="openai-chat")
    judge = Provider(
        script=lambda request: request.number > 1 and Reply(status=503),
        on_try=lambda _: Reply(headers={"Connection": "close"}),
    )

    def unplug(_):
        if trouble == "no-connection":
            judge.__exit__()

    with judge, Provider(script=unplug) as model:
        words = ["--harness", agent, "--model", "local/m", "--base-url", model.url, "--retries", 1]
        words += ["--repeats", 2 if trouble == "known-model" else 1, "--parallel", 1]
        trials = boxfleet.run(task, *words, *judged_by(judge), code=None).values()
    ends = [fields(trial, "reason", "attempts") for trial in trials if trial["outcome"] != "pass"]
    assert ends == [("judge", 2)]


def test_a_rejection_after_an_answer_is_no_fail(boxfleet):
    """Agents' code could send the same requests, but these verifiers are honest."""
    seconds = {"second-model": "stirct", "second-form": 'strict", "seed": "1'}
    for name, words in seconds.items():
        verify = f"{ASK}; {JUDGED.replace('strict', words)}"
        make_task(boxfleet.folder / "tasks" / name, verify=verify, verifier=WITH_KEY)

    def picky(request):
        if request.body["model"] != "strict":
            return Reply(status=404, error={"code": "model_not_found", "message": "No such model"})
        return "seed" in request.body and Reply(status=400, error={"message": "Unsupported: seed"})

    with Provider(script=picky) as judge:
        for name in seconds:
            words = [f"tasks/{name}", "--harness", "nop", *judged_by(judge)[:-1], name]
            [trial] = boxfleet.run(*words, code=1).values()
            assert fields(trial, "outcome", "reason", "judge_requests") == ("error", "judge", 2)


@pytest.mark.parametrize(("status", "outcome"), [(200, "fail"), (404, "error")])
def test_a_count_of_tokens_is_the_judges_failure_only_if_it_fails(boxfleet, status, outcome):
    count = ASK.replace("OPENAI", "ANTHROPIC").replace(
        "chat/completions", "v1/messages/count_tokens"
    )
    env = {"env": {"ANTHROPIC_API_KEY": "${ANTHROPIC_API_KEY}"}}
    verify = f"{count}; echo 0 > /logs/verifier/reward.txt"
    task = make_task(boxfleet.folder / "task", verify=verify, verifier=env)
    reply = Reply(status=status, raw='{"input_tokens": 9}', stream_type="application/json")
    with Provider(script=lambda _: reply) as judge:
        words = ["--harness", "nop", "--env", "ANTHROPIC_API_KEY", "--judge-url", judge.url]
        [trial] = boxfleet.run(task, *words, env={"ANTHROPIC_API_KEY": KEY}, code=None).values()
    assert fields(trial, "outcome", "judge_requests") == (outcome, 1)


def test_status_counts_what_a_running_agent_and_its_judge_have_spent(boxfleet):
    task = make_task(boxfleet.folder / "task", verify=f"{ASK}; {JUDGED}", verifier=WITH_KEY)
    agent = make_harness(boxfleet.folder, "a", ASK_MODEL, api="openai-chat")
    gate = threading.Event()

    def spent():
        return boxfleet.json("status", "r")["spent_usd"]

    with (
        Provider() as model,
        Provider(script=lambda r: r.number == 2 and Reply(gate=gate)) as judge,
    ):
        arm = ["--harness", agent, "--model", "local/m", "--base-url", model.url]
        boxfleet("run", task, *arm, "--price", PRICE[1], *judged_by(judge), *PRICE, "--detach")
        wait_until(lambda: spent() == pytest.approx(2 * COST), "both replies to be counted")
        assert "0 of 1 trials finished, $2.10 spent" in boxfleet("status", "r").stdout
        gate.set()
        boxfleet("wait", "r")
    assert spent() == pytest.approx(3 * COST)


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
