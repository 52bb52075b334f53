"""Paths, waiting, and a cache that parallel tests share."""

import contextlib
import fcntl
import os
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = Path(os.environ.get("BOXFLEET_PROGRAM", ROOT / "build" / "boxfleet"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "boxfleet-tests"


def process_files(name):
    """/proc/PID/NAME for each process. Path.glob would raise if a process ended meanwhile."""
    return [Path("/proc", pid, name) for pid in os.listdir("/proc") if pid.isdigit()]


def shared(*parts):
    """A path under ../shared; skips the test where that is absent."""
    path = ROOT.parent.joinpath("shared", *parts)
    if not path.exists():
        pytest.skip(f"../shared/{'/'.join(parts)} is absent")
    return path


@contextlib.contextmanager
def cache_lock(name):
    """Lets one test process at a time make the cached thing of this name."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield CACHE / name


def wait_until(condition, what, seconds=120):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    pause = 0.05
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 1)
    return value


def docker(*args, check=True, **options):
    """Runs the docker program and returns its stdout."""
    done = subprocess.run(["docker", *map(str, args)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, f"docker {args}: {done.stderr}"
    return done.stdout.strip()


def write_files(folder, files):
    """Writes {relative path: text or bytes}, and returns the folder."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder)


def holders(folder, value):
    """The files under the folder that hold the value, also when they are compressed."""
    found = []
    for path in Path(folder).rglob("*"):
        try:
            data = path.read_bytes()
        except OSError:
            continue
        if data.startswith(b"\x28\xb5\x2f\xfd"):
            data = subprocess.run(["zstd", "-dc"], input=data, capture_output=True).stdout
        if value.encode() in data:
            found.append(path)
    return found
