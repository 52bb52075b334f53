"""Adds a release's state folder to releases/, where test_stored_state.py finds it.

    tests/run.sh keep-state

It writes VERSION.tar.xz, the folder, and VERSION.json, what that release printed about it.
BOXFLEET_PROGRAM may name the released program. Only the model provider is scripted.
"""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

from support.common import PROGRAM, ROOT, wait_until
from support.program import Boxfleet
from support.provider import Provider
from support.results import import_counts
from support.tasks import ASK_MODEL, SOLVE, make_harness, make_stepped_task, make_task

RELEASES = Path(__file__).parent / "releases"
# A run stores where its tasks were, so this is the same on every machine.
STAGE = Path("/var/tmp/boxfleet-release")
KEY = "sk-not-to-be-stored"


def finish_runs(boxfleet):
    make_task(STAGE / "tasks/shared")
    make_task(STAGE / "tasks/separate", separate=True)
    make_task(STAGE / "tasks/no-reward", verify="echo the verifier forgot")
    make_stepped_task(STAGE / "tasks/steps", {"first": {}, "second": {}})
    asks = make_harness(STAGE, "asks", f"{ASK_MODEL}; echo asked; {SOLVE}", api="openai-chat")
    with Provider() as provider:
        boxfleet(
            *["run", "tasks", "--name", "finished", "--harness", asks, "--harness", "nop"],
            *["--model", "openai/scripted", "--base-url", provider.url, "--price", "1,2,0.5"],
            env={"OPENAI_API_KEY": KEY},
            code=1,
        )
    boxfleet("regrade", "finished", "--task", "separate", code=1)
    import_counts(boxfleet, "imported", a=[4, 3, 4, 2] * 2, b=[1, 0, 2, 2] * 2)


def interrupt_a_run(boxfleet):
    """Leaves one trial's result with the worker, and another trial queued."""
    slow = make_harness(STAGE, "slow", f"echo begun; sleep 3; {SOLVE}")
    options = ["--name", "interrupted", "--repeats", 2, "--parallel", 1, "--detach"]
    boxfleet("run", "tasks/shared", "--harness", slow, *options)
    log = boxfleet.start("logs", "interrupted/shared/slow/1", "--agent", "-f")
    assert log.stdout.readline() == "begun\n"
    log.kill()
    [scheduler] = boxfleet.daemons("scheduler")
    os.kill(scheduler, signal.SIGKILL)
    wait_until(lambda: not boxfleet.daemons(), "the worker to finish its box")


def record(boxfleet):
    runs = {
        run: {command: boxfleet.json(command, run) for command in ("results", "report")}
        for run in ("finished", "imported")
    }
    trial = "finished/separate/asks/1"
    commands = [f"patch {trial}", f"logs {trial} --agent", f"logs {trial} --requests"]
    commands.append("logs finished/no-reward/nop/1 --verifier")
    printed = {line: boxfleet(*line.split()).stdout for line in commands}
    recorded = [trial, "finished/steps/asks/1"]
    trajectories = {name: boxfleet.json("trajectory", name) for name in recorded}
    return {"runs": runs, "printed": printed, "trajectories": trajectories}


def is_state(path):
    """All but logs, locks, sockets and the copy of the init that each worker writes anew."""
    passing = path.suffix in (".log", ".lock") or path.name.endswith("-shm")
    return path.is_file() and not passing and not path.read_bytes().startswith(b"\x7fELF")


def pack(home, archive):
    private = [KEY, str(ROOT), str(PROGRAM), f"{Path.home()}/", f'"{socket.gethostname()}"']
    files = sorted(filter(is_state, home.rglob("*")))
    for path in files:
        found = [text for text in private if text.encode() in path.read_bytes()]
        assert not found, f"{path} holds {found}"
    with tarfile.open(archive, "w:xz") as tar:
        for path in files:
            entry = tar.gettarinfo(path, str(path.relative_to(home)))
            entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
            with path.open("rb") as file:
                tar.addfile(entry, file)


def main():
    version = subprocess.check_output([PROGRAM, "--version"], text=True).split()[-1]
    archive = RELEASES / f"{version}.tar.xz"
    if archive.exists():
        sys.exit(f"{archive} is kept as it was written; give this release a version of its own")
    STAGE.mkdir()
    try:
        with contextlib.closing(Boxfleet(STAGE, BOXFLEET_WORKER_NAME="host")) as boxfleet:
            finish_runs(boxfleet)
            printed = record(boxfleet)
            interrupt_a_run(boxfleet)
            pack(boxfleet.home, archive)
    finally:
        shutil.rmtree(STAGE)
    (RELEASES / f"{version}.json").write_text(json.dumps(printed, sort_keys=True) + "\n")
    print(f"Commit {archive} and {version}.json beside it.")


if __name__ == "__main__":
    main()
