"""The commands of docs/guides/, taken from the pages and run in order.

Each test lists what it puts in place of the page's words: a scripted model provider, small tasks
and images, and smaller numbers. The slow tests keep the real harnesses. test_demo.py follows
the guide that starts with the demo.
"""

import os
import signal
import socket
import subprocess

import pytest
from support import images
from support.common import CACHE, PROGRAM, ROOT, docker, wait_until, write_files
from support.fleet import Fleet
from support.manual import FENCED, follow
from support.provider import Provider
from support.tasks import ASK_MODEL, SOLVE, make_harness, make_task

REAL_OR_NOT = pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.slow)])


@pytest.fixture
def provider(boxfleet):
    boxfleet.env["BOXFLEET_KITS"] = str(CACHE / "kits")
    with Provider([SOLVE]) as provider:
        yield provider


def stand_in(boxfleet, name, work=SOLVE):
    return make_harness(boxfleet.folder, name, f"{ASK_MODEL}; {work}", api="openai-chat")


def test_every_guide_is_followed_by_a_test():
    source = "".join(path.read_text() for path in ROOT.glob("tests/e2e/test_*.py"))
    guides = [page.name for page in (ROOT / "docs/guides").glob("*.md")]
    assert guides and [name for name in guides if f'"{name}"' not in source] == []


@REAL_OR_NOT
@pytest.mark.timeout(1800)
def test_deepswe(boxfleet, provider, real):
    box = {"cpus": 2, "memory_mb": 1024} if real else {}
    for name in ["katex-a", "b", "c"]:
        make_task(boxfleet.folder / "deep-swe/tasks" / name, environment=box)
    sometimes = f'[ "$BOXFLEET_REPEAT" = 2 ] || {SOLVE}'  # a plan needs outcomes that vary
    provider.commands = [sometimes]
    instead = {
        "git clone": ": git clone",
        "effort: high": f"effort: high\nbase_url: {provider.url}",
        "--sample 20": "--sample 2",
        "--sample 113 --repeats 4": "--sample 3 --repeats 2",
    }
    if not real:
        arms = stand_in(boxfleet, "codex"), stand_in(boxfleet, "mini-swe-agent", sometimes)
        instead["[codex, mini-swe-agent]"] = f"[{arms[0]}, {arms[1]}]"
    printed = follow(boxfleet, "deepswe.md", instead)

    scores = {arm["arm"]: arm["score"] for arm in boxfleet.json("report", "duel")["arms"]}
    assert scores == {"codex": 0.5 if real else 1, "mini-swe-agent": 0.5}
    assert len((boxfleet.folder / "duel.jsonl").read_text().splitlines()) == 12
    assert "1 of 1 task ok: the solution passes" in printed
    assert (boxfleet.folder / "duel.html").exists()


def test_ablation(boxfleet, provider):
    for number, language in enumerate(["Go", "go", "Rust"]):
        make_task(boxfleet.folder / f"tasks/t{number}", metadata={"language": language})
    tell = ASK_MODEL.replace(
        "[]", '[{\\"role\\": \\"user\\", \\"content\\": \\"$(tail -n 1 $BOXFLEET_INSTRUCTION)\\"}]'
    )
    helped = "if [ -e AGENTS.md ]; then [ $BOXFLEET_REPEAT = 1 ]; else"
    work = f"{helped} grep -q tests $BOXFLEET_INSTRUCTION; fi && {SOLVE}"
    harness = make_harness(boxfleet.folder, "codex", f"{tell}; {work}; true", api="openai-chat")
    boxfleet.env["OPENAI_API_KEY"] = "sk-test"
    instead = {
        "harness: codex": f"harness: {harness}\nbase_url: {provider.url}",
        "--sample 100": "--sample 3",
        "--sample 10": "--sample 2",
    }
    printed = follow(boxfleet, "ablation.md", instead)
    report = boxfleet.json("report", "ablation", "--by", "language")
    assert {arm["arm"]: arm["score"] for arm in report["arms"]} == {
        "codex:files=none,instruction=plain": 0,
        "codex:files=none,instruction=tests": 1,
        "codex:files=notes,instruction=plain": 0.5,
        "codex:files=notes,instruction=tests": 0.5,
    }
    assert sorted(report["differs"]) == ["files", "instruction"] and "what differs" in printed
    groups = {group["value"]: group["arms"][0]["tasks"] for group in report["by"]["groups"]}
    assert groups == {"go": 2, "rust": 1}


def test_ci(boxfleet, provider):
    for number in range(6):
        make_task(boxfleet.folder / f"tasks/t{number}")
    stand_in(boxfleet, "my-agent")
    boxfleet.env["OPENAI_API_KEY"] = "sk-test"
    instead = {
        "repeats: 4": f"repeats: 1\nbase_url: {provider.url}",
        "$(mktemp -d)": "$BOXFLEET_HOME",  # where the test ends the daemons
    }
    assert "The gate passes" in follow(boxfleet, "ci.md", instead)

    def gate(work):
        boxfleet("rm", "change")
        stand_in(boxfleet, "my-agent", work)
        env = boxfleet.env | {"PATH": f"{PROGRAM.parent}:{boxfleet.env['PATH']}"}
        job = subprocess.Popen(
            ["sh", "gate.sh"], cwd=boxfleet.folder, env=env, start_new_session=True
        )
        boxfleet.children.append(job)
        return job

    assert gate("true").wait(400) == 1
    assert "The gate fails" in (boxfleet.folder / "gate.md").read_text()

    job = gate("sleep 100")
    wait_until(lambda: "change/" in boxfleet("ps").stdout, "a trial to run")
    os.killpg(job.pid, signal.SIGTERM)
    assert job.wait(120) != 0
    wait_until(lambda: boxfleet.json("results", "change")["state"] == "stopped", "the run to stop")


@pytest.fixture
def app(boxfleet):
    """A project whose `npm` is a script, since the tiny image has none."""
    npm = '#!/bin/sh\n[ "$1" = ci ] || exec sh test/run.sh\n'
    files = {".env": "KEY=1\n", "node_modules/left/index.js": "", "test/run.sh": "test ! -e .env\n"}
    folder = write_files(boxfleet.folder / "app", files)
    with_npm = "boxfleet-test-npm-script:1"
    if not images.has_image(with_npm):
        dockerfile = f"FROM {images.tiny()}\nCOPY npm /bin/\nRUN chmod +x /bin/npm\n"
        context = write_files(boxfleet.folder / "image", {"Dockerfile": dockerfile, "npm": npm})
        docker("build", "-q", "-t", with_npm, context)
    return folder, with_npm


@REAL_OR_NOT
@pytest.mark.timeout(1800)
def test_project(boxfleet, provider, app, real):
    folder, image = app
    work = "echo fixed >> login"
    provider.commands = [work]
    boxfleet.env["npm_config_registry"] = provider.url  # this machine may have no npm to ask
    instead = {
        "node:22": image,
        "openai/gpt-5": f"openai/gpt-5 --base-url {provider.url}",
        "boxfleet apply": "boxfleet apply --yes",
        "--repeats 5": "--repeats 2",
    }
    if not real:
        instead["--harness codex"] = f"--harness {stand_in(boxfleet, 'codex', work)}"
    printed = follow(boxfleet, "project.md", instead)
    assert (folder / "login").read_text() == "fixed\nfixed\n" and "(.env)" in printed
    assert [trial["outcome"] for trial in boxfleet.trials("login").values()] == ["pass"] * 2


# The page has three machines. Here its daemons go into the background, and answer before the next
# command starts.
ONE_MACHINE = """
scp() { cp "$HOME/${1#head:}" "$2"; }
up() { command boxfleet hosts --scheduler "$HEAD" --token-file "$HOME/fleet/client.token"; }
boxfleet() {
    case $1 in
    scheduler) command boxfleet "$@" & awaited=. ;;
    worker) command boxfleet "$@" & awaited='node1 *up' ;;
    *) command boxfleet "$@"; return ;;
    esac
    daemons="$! ${daemons:-}"
    until up 2>&1 | grep -v '^boxfleet:' | grep "$awaited"; do kill -0 $!; sleep 0.1; done
}
trap 'for pid in $daemons; do kill $pid; wait $pid; done' EXIT
"""


def test_fleet(boxfleet):
    make_task(boxfleet.folder / "tasks/one")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    instead = {"0.0.0.0:7878": address, "https://head:7878": f"http://{address}"}
    printed = follow(boxfleet, "fleet.md", instead, f"HEAD=http://{address}{ONE_MACHINE}")
    assert "100.0%" in printed and "draining" in printed
    assert "alice:smoke" in printed and "0 of 20" in printed and "blobs are intact" in printed


def test_switching(boxfleet, app):
    folder, image = app
    make_task(boxfleet.folder / "tasks/one")
    printed = follow(boxfleet, "switching.md", {"node:22": image})
    assert "Imported 2 trials of 1 arm" in printed and (folder / "NOTES").read_text() == "ok\n"


@pytest.mark.slow
def test_the_batch_of_jobs_on_the_page_of_the_api(boxfleet):
    Fleet(boxfleet).add_worker("node1")
    write_files(boxfleet.folder / "inputs", {"a.txt": "one two three\n", "b.txt": "four\n"})
    instead = {"debian:12": images.tiny(), "-k --pinnedpubkey": ":"}  # loopback has no certificate
    assert "3 /in/a.txt\n" in follow(boxfleet, "../api.md", instead)


@pytest.mark.slow
def test_the_smallest_task_on_the_page_of_tasks(boxfleet):
    text = (ROOT / "docs/tasks.md").read_text().replace("debian:12-slim", images.tiny())
    [listing] = [block for _, block in FENCED.findall(text) if block.startswith("--- task.toml")]
    files = dict(part.split("\n", 1) for part in listing.split("--- ")[1:])
    task = write_files(boxfleet.folder / "smallest", files)
    assert "1 of 1 task ok: the solution passes" in boxfleet("check", task, "--oracle").stdout
