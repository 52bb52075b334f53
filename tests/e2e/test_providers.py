"""Providers' addresses and headers, and the try before a run. The provider is scripted."""

import json
import socket

import pytest
from support.common import write_files
from support.provider import Provider, Reply
from support.tasks import SOLVE, make_harness, make_task

ABSENT_IMAGE = {"docker_image": "127.0.0.1:1/never-pulled:1"}
PATHS = {
    "openai-chat": "chat/completions",
    "openai-responses": "responses",
    "anthropic": "v1/messages?beta=true",
}
KEYS = {
    "AZURE_OPENAI_API_KEY": "azure-key",
    "AWS_BEARER_TOKEN_BEDROCK": "bedrock-key",
    "GEMINI_API_KEY": "gemini-key",
    "AZURE_OPENAI_ENDPOINT": "https://lab.openai.azure.com/",
    "AWS_REGION": "eu-west-1",
}


def asker(boxfleet, api, name=None, **keys):
    """It makes one request as Claude Code would, without a [1m], and passes if that is served."""
    command = (
        'wget -qO- --header "User-Agent: harness" --post-data '
        f'"{{\\"model\\": \\"${{BOXFLEET_MODEL%\\[*}}\\"}}" "$BOXFLEET_BASE_URL/{PATHS[api]}"'
    )
    return make_harness(boxfleet.folder, name or api, f"{command} && {SOLVE}", api=api, **keys)


def experiment(boxfleet, arms, task=None, **keys):
    task = make_task(boxfleet.folder / "task", **(task or {}))
    arms = [{"name": name, **arm, "harness": str(arm["harness"])} for name, arm in arms.items()]
    text = json.dumps({"name": "r", "tasks": [str(task)], "arms": arms, **keys}, indent=1)
    return write_files(boxfleet.folder, {"run.yaml": text}) / "run.yaml"


def key_headers(request):
    names = ("authorization", "api-key", "x-api-key", "x-corp-key")
    return {name: request.headers[name] for name in names if name in request.headers}


def test_a_dry_run_shows_each_arms_endpoint_and_price(boxfleet):
    chat, messages = asker(boxfleet, "openai-chat"), asker(boxfleet, "anthropic")
    arms = {
        "a": {"harness": chat, "model": "azure/d", "price": [1, 2, 0.5]},
        "b": {"harness": chat, "model": "bedrock/openai.m"},
        "c": {"harness": messages, "model": "bedrock/anthropic.m"},
        "d": {"harness": chat, "model": "gemini/m"},
    }
    file = experiment(boxfleet, arms)
    shown = boxfleet("run", file, "--dry-run", env=KEYS).stdout
    bedrock = "https://bedrock-mantle.eu-west-1.api.aws"
    assert [" ".join(line.split()) for line in shown.splitlines() if "https" in line] == [
        "a openai-chat https://lab.openai.azure.com/openai/v1 AZURE_OPENAI_API_KEY $1, $2, $0.5",
        f"b openai-chat {bedrock}/openai/v1 AWS_BEARER_TOKEN_BEDROCK unknown",
        f"c anthropic {bedrock}/anthropic/v1 AWS_BEARER_TOKEN_BEDROCK unknown",
        "d openai-chat https://generativelanguage.googleapis.com/v1beta/openai "
        "GEMINI_API_KEY unknown",
    ]
    no_region = KEYS | {"AWS_REGION": "", "AWS_DEFAULT_REGION": ""}
    assert (
        "AWS_REGION is not set" in boxfleet("run", file, "--dry-run", env=no_region, code=2).stderr
    )
    file = experiment(boxfleet, {"a": {"harness": messages, "model": "gemini/m"}})
    said = boxfleet("run", file, "--dry-run", env=KEYS, code=2).stderr
    assert "offers only openai-chat" in said and "LiteLLM" in said


def test_each_provider_gets_its_path_and_only_its_header(boxfleet):
    chat, responses, messages = (asker(boxfleet, api) for api in PATHS)
    secrets = KEYS | {"CORP_KEY": "corp-key", "CORP_TOKEN": "a-token-of-the-corporation"}
    with Provider(script=lambda r: Reply(text=r.headers.get("x-token", "none"))) as provider:
        root = provider.url.removesuffix("/v1")
        deployment = f"{root}/openai/deployments/d?api-version=2025-04-01-preview"
        arms = {
            "a": {"harness": chat, "model": "azure/a", "base_url": deployment},
            "b": {"harness": responses, "model": "azure/b", "base_url": deployment},
            "c": {"harness": messages, "model": "bedrock/anthropic.c[1m]", "base_url": root},
            "d": {"harness": chat, "model": "gemini/d", "base_url": root},
            "e": {"harness": chat, "model": "corp/e"},
        }
        corp = {
            "base_url": {"openai-chat": f"{root}/one", "anthropic": f"{root}/two?api-version=1"},
            "key": "${CORP_KEY}",
            "key_header": "X-Corp-Key",
            "headers": {"User-Agent": "evals", "X-Token": "${CORP_TOKEN}"},
        }
        file = experiment(boxfleet, arms, providers={"corp": corp})
        trials = boxfleet.run(file, env=secrets)
        boxfleet("resume", "r", "--harness", messages, "--model", "corp/e", env=secrets)
    assert {trial["outcome"] for trial in boxfleet.trials("r").values()} == {"pass"}
    version = "?api-version=2025-04-01-preview"
    expected = [
        ("a", f"/openai/deployments/d/chat/completions{version}", {"api-key": "azure-key"}),
        (
            "anthropic.c",
            "/anthropic/v1/messages?beta=true",
            {"authorization": "Bearer bedrock-key"},
        ),
        ("b", f"/openai/responses{version}", {"api-key": "azure-key"}),
        ("d", "/v1beta/openai/chat/completions", {"authorization": "Bearer gemini-key"}),
        ("e", "/one/chat/completions", {"x-corp-key": "corp-key"}),
        ("e", "/two/v1/messages?api-version=1&beta=true", {"x-corp-key": "corp-key"}),
    ]
    assert sorted((r.body["model"], r.path, key_headers(r)) for r in provider.requests) == expected
    assert sorted((r.body["model"], r.path, key_headers(r)) for r in provider.tries) == [
        (model, path.removesuffix("beta=true").rstrip("?&"), key) for model, path, key in expected
    ]
    own = [r.headers for r in provider.requests if r.body["model"] == "e"]
    assert {(h["user-agent"], h["x-token"]) for h in own} == {("evals", secrets["CORP_TOKEN"])}
    echoed = boxfleet("logs", trials["task", "e", 1]["id"], "--agent").stdout
    assert "*****" in echoed and secrets["CORP_TOKEN"] not in echoed
    assert (
        secrets["CORP_TOKEN"]
        not in boxfleet("export", "r", "--format", "jsonl", "--out", "-").stdout
    )

    with Provider() as moved:
        address = moved.url.replace("/v1", "/openai/deployments/new")
        boxfleet("resume", "r", "--arm", "a", "--base-url", address, env=secrets)
    assert (
        f"{address}{version}" in boxfleet("export", "r", "--format", "jsonl", "--out", "-").stdout
    )


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({}, "providers.corp.base_url is missing"),
        ({"base_url": "http://h/v1?key=k"}, "no password or query"),
        ({"base_url": "http://h", "api": "gemini"}, "may list only openai-chat"),
        ({"base_url": "http://h", "key": "sk-123"}, "must name a variable"),
        ({"base_url": "http://h", "headers": {"Api-Key": "k"}}, "would be stored with the run"),
        ({"base_url": "http://h", "headers": {"Host": "other"}}, "is not a header"),
        ({"base_url": "http://h", "headers": {"X-A": "a\r\nX-B: b"}}, "on one line"),
        ({"base_url": "http://h", "headers": {f"X-{n}": "v" for n in range(33)}}, "limit of 32"),
        (None, "limit of 100 providers"),
    ],
)
def test_a_bad_provider_is_named_with_its_line(boxfleet, row, words):
    rows = {f"p{n}": {} for n in range(101)} if row is None else {"corp": row}
    arms = {"a": {"harness": asker(boxfleet, "openai-chat"), "model": "corp/m"}}
    said = boxfleet("run", experiment(boxfleet, arms, providers=rows), "--dry-run", code=2).stderr
    assert any(words in line and "run.yaml:" in line for line in said.splitlines()), said


def test_each_refusal_is_named_before_any_image_is_pulled(boxfleet):
    refusals = {
        "bad-key": Reply(status=401, error={"message": "Incorrect API key: the-real-key"}),
        "no-effort": Reply(status=400, error={"message": "reasoning.effort is not supported"}),
        "no-api": Reply(status=404, error={"message": "Not Found"}),
        "no-tools": Reply(status=400, error={"message": "needs --enable-auto-tool-choice"}),
    }

    def refuse(request):
        model = request.body["model"]
        return refusals.get(model) if model != "no-tools" or "tools" in request.body else None

    chat, responses = asker(boxfleet, "openai-chat"), asker(boxfleet, "openai-responses")
    plain = asker(boxfleet, "openai-chat", "plain", tools=False)
    arms = {
        "bad-key": {"harness": chat, "model": "openai/bad-key"},
        "same-request": {"harness": chat, "model": "openai/bad-key", "timeout": 5},
        "no-effort": {"harness": responses, "model": "openai/no-effort", "effort": "max"},
        "no-api": {"harness": responses, "model": "openai/no-api"},
        "no-tools": {"harness": chat, "model": "openai/no-tools"},
        "needs-none": {"harness": plain, "model": "openai/no-tools"},
        "sound": {"harness": chat, "model": "openai/m", "sampling": {"temperature": 0.3}},
    }
    with Provider(script=refuse, on_try=refuse) as provider:
        file = experiment(boxfleet, arms, {"environment": ABSENT_IMAGE}, base_url=provider.url)
        said = boxfleet("run", file, code=2, env={"OPENAI_API_KEY": "the-real-key"}).stderr
    told = {
        line.split("the preflight request for ")[1].split(" was rejected")[0]: line
        for line in said.splitlines()
        if "the preflight request for" in line
    }
    assert sorted(told) == ["bad-key, same-request", "no-api", "no-effort", "no-tools"]
    assert "Check OPENAI_API_KEY" in told["bad-key, same-request"] and "the-real-key" not in said
    assert "lacks the openai-responses API, put LiteLLM" in told["no-api"]
    assert "reasoning.effort" in told["no-effort"] and "auto-tool-choice" in told["no-tools"]
    sent = {request.body["model"]: request.body for request in provider.tries}
    assert len(provider.tries) == 6 and sent["no-effort"]["reasoning"] == {"effort": "max"}
    assert sent["m"]["temperature"] == 0.3 and sent["m"]["tools"]
    assert boxfleet.json("ls")["runs"] == [] and boxfleet.containers() == []


def test_a_provider_that_is_busy_or_down_does_not_keep_a_run_from_starting(boxfleet):
    troubles = {
        "busy": Reply(status=429),
        "down": Reply(status=503),
        "silent": Reply(hang_up=True),
        "picky": Reply(status=400, error={"message": "Extra input: max_completion_tokens"}),
    }
    chat = asker(boxfleet, "openai-chat")
    arms = {name: {"harness": chat, "model": f"local/{name}"} for name in [*troubles, "off"]}
    with Provider(on_try=lambda r: troubles[r.body["model"]]) as provider, socket.socket() as shut:
        shut.bind(("127.0.0.1", 0))
        arms["off"]["base_url"] = f"http://127.0.0.1:{shut.getsockname()[1]}"
        file = experiment(boxfleet, arms, {"environment": ABSENT_IMAGE}, base_url=provider.url)
        said = boxfleet("run", file, "--detach").stderr
        assert all(f"the preflight request for {name} failed, but" in said for name in arms), said
        boxfleet("cancel", "r")
        tried = len(provider.tries)
        boxfleet("run", file, "--detach", "--name", "untried", "--no-try")
        boxfleet("cancel", "untried")
    assert len(provider.tries) == tried
