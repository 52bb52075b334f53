"""The built-in harnesses' real programs, from PyPI, in boxes with no network, Node or Python.
Only the model is scripted."""

import json
import re
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest
from support import images
from support.common import CACHE, cache_lock, docker, write_files
from support.provider import Provider
from support.tasks import SOLVE, make_harness, make_task

GLIBC = "boxfleet-test-glibc:1"
GLIBC_LIBRARIES = r"(/\S+/(?:ld-linux\S*|lib(?:c|m|dl|rt|pthread|util|gcc_s|stdc\+\+)\.so\.\d))$"
INSTRUCTION = "- Write \"done\" into the file 'answer';\n$(not a command) `nor this` ünïcödé\n"
OFFLINE = '[ "$(ls /sys/class/net)" = lo ] && ! command -v node python python3'


@pytest.fixture(scope="module")
def glibc_image():
    """The tiny image with this machine's C and C++ libraries."""
    with cache_lock("glibc"), tempfile.TemporaryDirectory() as folder:
        if not images.has_image(GLIBC):
            listing = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
            loader = re.findall(r"^\t(/\S+)", subprocess.getoutput("ldd /bin/sh"), re.M)
            for path in {*re.findall(GLIBC_LIBRARIES, listing, re.M), *loader}:
                Path(folder, "root" + path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, f"{folder}/root{path}")
            write_files(folder, {"Dockerfile": f"FROM {images.tiny()}\nCOPY root /\n"})
            docker("build", "-q", "-t", GLIBC, folder)
    return GLIBC


@pytest.fixture
def with_kits(boxfleet):
    boxfleet.env["BOXFLEET_KITS"] = str(CACHE / "kits")
    return boxfleet


def task_on(boxfleet, image, **config):
    environment = {"docker_image": image, "cpus": 2, "memory_mb": 2048}
    files = {"instruction.md": INSTRUCTION}
    agent = {"timeout_sec": 300} | config
    return make_task(boxfleet.folder / "task", files=files, environment=environment, agent=agent)


@pytest.mark.parametrize(
    ("harness", "model", "glibc", "user", "own_log"),
    [
        ("codex", "openai/gpt-6-sol", False, "agent", "rollout-*.jsonl"),
        ("claude-code", "anthropic/scripted", True, "root", "*.jsonl"),
        ("dsh", "deepseek/scripted", True, "agent", "session*.zstd"),
        # Making its kit takes two minutes of CPU.
        pytest.param(
            "mini-swe-agent",
            "deepseek/scripted",
            False,
            "agent",
            "traj*.json",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "codex", "deepseek/scripted", True, "root", "rollout-*.jsonl", marks=pytest.mark.slow
        ),
        pytest.param(
            "mini-swe-agent", "anthropic/scripted", True, "root", "*.json", marks=pytest.mark.slow
        ),
    ],
)
def test_solves_a_task(with_kits, glibc_image, harness, model, glibc, user, own_log):
    boxfleet = with_kits
    task = task_on(boxfleet, glibc_image if glibc else images.tiny(), user=user)
    key = {model.split("/")[0].upper() + "_API_KEY": "the-real-key"}
    with Provider(["ls", f"{OFFLINE} && {SOLVE}"], key="the-real-key") as provider:
        options = ["--model", model, "--base-url", provider.url, "--effort", "high"]
        options += ["--max-trial-requests", 10, "--retries", 0]
        trials = boxfleet.run(
            task, "--harness", harness, *options, env=key, code=None, timeout=1200
        )
    [trial] = trials.values()
    output = boxfleet("logs", trial["id"], "--agent", code=None).stdout
    ending = (trial["outcome"], trial["agent_end"], trial["agent_exit_code"])
    assert ending == ("pass", "exited", 0), f"{trial}\n{output[-3000:]}"
    assert trial["tokens"] == provider.tokens() and trial["requests"] == len(provider.requests)
    assert trial["tool_calls"] >= 2 and trial["effort"] == "high"
    assert json.dumps(INSTRUCTION.strip())[1:-1] in json.dumps(provider.requests[0].body)
    boxfleet("artifacts", trial["id"], boxfleet.folder / "kept")
    assert list((boxfleet.folder / "kept").rglob(own_log))


def test_a_kit_that_cannot_run_on_the_image_is_named_and_costs_nothing(with_kits):
    with Provider() as provider:
        words = [task_on(with_kits, images.tiny()), "--harness", "claude-code", "--json"]
        words += ["--model", "local/m", "--base-url", provider.url]
        done = with_kits("run", *words, code=2, timeout=1200)
    assert "cannot run on the image" in done.stderr and provider.requests == []
    assert "glibc" in done.stderr


def make_wheel(folder, version):
    info = f"own_agent-{version}.dist-info"
    with zipfile.ZipFile(folder / f"own_agent-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("own_agent/run.sh", f"[ {version} = 2.0 ] && {SOLVE}")
        wheel.writestr("own_agent/manual.txt", "not needed")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: own-agent\nVersion: {version}\n"
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/RECORD", "")


def test_a_users_own_kit_is_installed_once_and_two_versions_are_two_arms(boxfleet):
    folder = boxfleet.folder
    boxfleet.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}
    boxfleet.env["BOXFLEET_KITS"] = str(folder / "kits")
    make_wheel(folder, "1.0")
    make_wheel(folder, "2.0")
    command = '[ ! -e "$BOXFLEET_KIT/own_agent/manual.txt" ] && sh "$BOXFLEET_KIT/own_agent/run.sh"'
    install = {"pypi": "own-agent", "remove": ["own_agent/*.txt"]}
    harness = make_harness(folder, "own", command, install=install)

    assert "own-agent" in boxfleet("harness", "install", f"{harness}@9.9", code=2).stderr
    first = boxfleet("harness", "install", harness, "--json").stdout
    elsewhere = {"BOXFLEET_KITS": str(folder / "other-kits")}
    assert '"2.0"' in first
    assert boxfleet("harness", "install", harness, "--json", env=elsewhere).stdout == first

    (folder / "own_agent-2.0-py3-none-any.whl").unlink()
    arms = ["--harness", f"{harness}@1.0", "--harness", f"{harness}@2.0"]
    trials = boxfleet.run(make_task(folder / "task"), *arms)
    assert {arm: t["outcome"] for (_, arm, _), t in trials.items()} == {
        "own@1.0": "fail",
        "own@2.0": "pass",
    }
