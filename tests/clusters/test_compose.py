"""deploy/compose/compose.yaml, on an image that deploy/Dockerfile builds from this checkout."""

import os
import shutil
import subprocess
import uuid

import pytest
import trials
from support import images
from support.common import ROOT, cache_lock, docker, wait_until

IMAGE = "boxfleet-test-image:1"


@pytest.fixture(scope="module")
def program():
    """Compose 2 or later where it can be had, and otherwise Debian's Compose 1."""
    if docker("compose", "version", check=False):
        return ["docker", "compose"]
    if not shutil.which("micromamba"):
        return ["docker-compose"]
    with cache_lock("compose") as folder:
        if not folder.exists():
            create = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge"]
            subprocess.run([*create, "docker-compose"], check=True)
    return [folder / "bin/docker-compose"]


@pytest.fixture
def compose(boxfleet, program):
    project = f"boxfleet-test-{uuid.uuid4().hex[:8]}"
    env = os.environ | {
        "BOXFLEET_BASE": images.minimal(),
        "BOXFLEET_IMAGE": IMAGE,
        "BOXFLEET_PUBLISH": "127.0.0.1:",
        "BOXFLEET_WORKERS_HOME": str(boxfleet.home / "workers"),
        "BOXFLEET_WORKER_CPUS": "1",
        "BOXFLEET_WORKER_MEMORY": "256m",
    }

    def call(*args):
        command = [*program, "-p", project, "-f", ROOT / "deploy/compose/compose.yaml", *args]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-6000:]
        return done.stdout.strip()

    yield call
    call("down", "--volumes")


def hosts_up(boxfleet):
    return {host["name"] for host in boxfleet.json("hosts")["hosts"] if host["state"] == "up"}


def start(boxfleet, compose):
    compose("up", "--detach")
    boxfleet.env |= {
        "BOXFLEET_SCHEDULER": "https://" + compose("port", "scheduler", "7878"),
        "BOXFLEET_TOKEN": compose(
            "exec", "-T", "scheduler", "cat", "/var/lib/boxfleet/client.token"
        ),
    }
    wait_until(lambda: hosts_up(boxfleet) == {"worker-1", "worker-2"}, "both workers to join")


@pytest.mark.timeout(3000)
def test_a_run_completes_on_two_workers_through_down_and_up(boxfleet, compose):
    compose("build")
    start(boxfleet, compose)
    trials.submit(boxfleet, "run", 6, environment={"memory_mb": 192})
    trials.await_boxes(boxfleet, 2)
    token = boxfleet.env["BOXFLEET_TOKEN"]

    compose("down")
    assert not boxfleet.containers()

    start(boxfleet, compose)
    assert boxfleet.env["BOXFLEET_TOKEN"] == token
    trials.await_boxes(boxfleet, 2)
    done = trials.finish(boxfleet, "run")
    assert sorted(trial["attempts"] for trial in done) == [1, 1, 1, 1, 2, 2]
    assert {trial["host"] for trial in done} == {"worker-1", "worker-2"}
    # Only a worker that sees the host's cgroups knows this.
    assert all(trial["peak_memory_bytes"] for trial in done)
