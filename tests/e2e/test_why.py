"""From a verdict to its cause, in real boxes whose agents talk to the scripted provider."""

import json
import os
import subprocess

import pytest
from support import images
from support.box import Box
from support.manual import follow
from support.provider import Provider, Reply
from support.tasks import VERIFY, make_harness, make_task
from support.terminal import Terminal

AGENT = """python3 - <<'END'
import json, os, subprocess, urllib.request as web
tools = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
messages = [{"role": "system", "content": "NAME"}, {"role": "user", "content": "Do it."}]
while True:
    body = json.dumps({"model": "m", "tools": tools, "messages": messages}).encode()
    reply = web.urlopen(os.environ["BOXFLEET_BASE_URL"] + "/chat/completions", body)
    messages.append(json.load(reply)["choices"][0]["message"])
    print("raw", json.dumps(messages[-1]), flush=True)
    if "tool_calls" not in messages[-1]:
        break
    [call] = messages[-1]["tool_calls"]
    output = subprocess.getoutput(json.loads(call["function"]["arguments"])["command"])
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
json.dump({"messages": messages}, open("/logs/agent/trajectory.json", "w"))
END"""
COMMIT = "git -c user.name=a -c user.email=a@b commit -qam"
WAIT = "echo waiting; until [ -e /tmp/go ]; do sleep 0.1; done; echo went"
COMMANDS = {
    "codex": ["git log --all --oneline", "git show later:answer > answer", f"{COMMIT} done"],
    "mini-swe-agent": ["cat answer", "echo done > answer"],
    "waiter": [WAIT],
    "greeter": ["printf 'hello\\033[2J'"],
}
HISTORY = f"""git init -q -b main --template= . && echo no > answer && git add . && {COMMIT} base &&
git tag base && git checkout -qb later && echo done > answer && {COMMIT} fix &&
git checkout -q main"""


def script(request):
    commands = COMMANDS[request.body["messages"][0]["content"]]
    if request.body.get("return_token_ids"):
        choice = {"index": 0, "message": {"role": "assistant", "content": "Done."}}
        choice |= {"token_ids": [7, 8], "logprobs": {"content": [{"logprob": -0.5}] * 2}}
        usage = {"prompt_tokens": 3, "completion_tokens": 2}
        whole = {"choices": [choice], "prompt_token_ids": [1, 2, 3], "usage": usage}
        return Reply(raw=json.dumps(whole), stream_type="application/json")
    return Reply(command=commands[request.turn]) if request.turn < len(commands) else Reply()


@pytest.fixture(scope="module")
def model():
    with Provider(script=script) as provider:
        yield ["--model", "local/m", "--base-url", provider.url]


def harness(program, name):
    command = AGENT.replace("NAME", name)
    return ["--harness", make_harness(program.folder, name, command, api="openai-chat")]


def make_task_that_grades_commits(folder):
    """Its history holds the fix."""
    files = {
        "environment/Dockerfile": None,
        "environment/answer": "",
        "tests/Dockerfile": None,
        "pre_artifacts.sh": "git diff base HEAD > /logs/artifacts/model.patch\n",
    }
    task = make_task(
        folder,
        solve=f"echo done > answer; {COMMIT} solution",
        verify=f"git apply /logs/artifacts/model.patch; {VERIFY}",
        separate=True,
        files=files,
        artifacts=[],
        environment={"docker_image": images.debian()},
        verifier={"environment": None},
    )
    own_settings = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(["sh", "-c", HISTORY], cwd=task / "environment", env=own_settings, check=True)
    return task


def test_the_guide(boxfleet, model):
    task = make_task_that_grades_commits(boxfleet.folder / "deep-swe/tasks/katex-spans")
    arms = [*harness(boxfleet, "codex"), *harness(boxfleet, "mini-swe-agent")]
    trials = boxfleet.run(task, *arms, *model, "--name", "duel")
    assert {arm: trial["outcome"] for (_, arm, _), trial in trials.items()} == {
        "codex": "pass",
        "mini-swe-agent": "fail",
    }
    printed = follow(boxfleet, "why.md")
    for finding in [
        "empty patch, uncommitted_work",
        "  $ cat answer\n  | no\n",
        "  flag uncommitted_work",
        "model.patch is empty, but the agent changed files",
        "  codex: 1 of 1 trial\n",
        "  mini-swe-agent: 0 of 1 trial\n",
        f"duel/katex-spans/codex/1 turn 3 command: {COMMIT} done",
        "\n0\n",
        "future_commits",
        "holds 1 commit past",
    ]:
        assert finding in printed, printed

    flagged = boxfleet.json("results", "duel", "--flag", "uncommitted_work")["trials"]
    assert [trial["arm"] for trial in flagged] == ["mini-swe-agent"]
    lines = (boxfleet.folder / "duel-chats.jsonl").read_text().splitlines()
    chats = {chat["arm"]: chat for chat in map(json.loads, lines)}
    assert [repr(chats[arm]["reward"]) for arm in COMMANDS if arm in chats] == ["1.0", "0.0"]
    assert [arm for arm in chats if chats[arm]["suspected_cheating"]] == ["codex"]
    folders = list(boxfleet.folder.glob("jobs/duel/*/agent"))
    assert len(folders) == 2
    for folder in folders:
        atif = json.loads((folder / "trajectory.json").read_text())
        own = json.loads((folder / "trajectory.harness.json").read_text())
        replies = [message for message in own["messages"] if message["role"] == "assistant"]
        assert len(replies) == sum(step["source"] == "agent" for step in atif["steps"])


def test_following_prints_each_part_once_as_it_comes(boxfleet, model, debian_image):
    task = make_task(boxfleet.folder / "t", environment={"docker_image": debian_image})
    boxfleet("run", task, *harness(boxfleet, "waiter"), *model, "--name", "r", "--detach")
    follower = boxfleet.start("trajectory", "-f", "r/t")
    assert f"  $ {WAIT}\n" in iter(follower.stdout.readline, "")
    boxfleet("exec", "r/t", "--", "touch", "/tmp/go")
    rest = follower.stdout.read()
    assert rest.startswith("  | waiting\n  | went\n\nturn 2"), rest
    assert "    Done.\n\nr/t/waiter/1: fail, 2 turns" in rest and follower.wait() == 0


def test_a_box_shows_its_harness_turn_by_turn(boxfleet, model, debian_image):
    box = Box(boxfleet, boxfleet.folder)
    options = ["--image", debian_image, *model, "--prompt", "Do it."]
    piped = box(None, *options, *harness(boxfleet, "greeter"))
    assert piped.stdout.count("raw {") == 2
    assert "  | hello\\x1b[2J\n" in piped.stderr and piped.stderr.count("Done.") == 1

    with Terminal(boxfleet, *box.words(None, *options, *harness(boxfleet, "waiter"))) as screen:
        screen.expect("$ echo waiting")
        screen.type("\x03")
        screen.expect("The harness's own output ended with:\r\nraw {")
        assert screen.wait() != 0


def test_every_way_out_carries_token_ids(boxfleet, model, debian_image):
    task = make_task(boxfleet.folder / "t", environment={"docker_image": debian_image})
    boxfleet.run(task, *harness(boxfleet, "codex"), *model, "--token-ids", "--name", "r")
    boxfleet("export", "r", "--format", "harbor", "--out", "job")
    [atif] = boxfleet.folder.glob("job/*/agent/trajectory.json")
    chat = json.loads(boxfleet("export", "r", "--format", "messages", "--out", "-").stdout)
    ids = {"prompt_token_ids": [1, 2, 3], "completion_token_ids": [7, 8], "logprobs": [-0.5, -0.5]}
    for carrier in [
        chat["messages"][-1],
        json.loads(atif.read_text())["steps"][-1]["metrics"],
        boxfleet.json("trajectory", "r/t")["steps"][-1]["metrics"],
    ]:
        assert {key: carrier[key] for key in ids} == ids
