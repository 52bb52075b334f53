"""The scheduler on a small file system that really fills up."""

import contextlib
import subprocess

import pytest
from support.common import wait_until
from support.fleet import Fleet
from support.machine import mounted
from support.tasks import SOLVE, make_task

RELEASE = "echo ready; read line; touch /tmp/go"


@pytest.fixture
def small_disk(boxfleet):
    folder = boxfleet.home / "head"
    folder.mkdir(parents=True)
    with mounted("tmpfs", "size=16m,mode=700", folder):
        yield folder


def fill(path):
    with contextlib.suppress(OSError), path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def test_a_full_disk_loses_no_result_and_no_host(boxfleet, small_disk, tmp_path):
    fleet = Fleet(boxfleet)
    fleet.add_worker("w")
    task = make_task(tmp_path / "task", solve=f"until [ -e /tmp/go ]; do sleep 0.2; done; {SOLVE}")
    boxfleet("run", task, "--harness", "oracle", "--name", "r", "--detach")
    [trial] = boxfleet.trials("r").values()
    wait_until(lambda: boxfleet("exec", trial["id"], "--", "true", code=None).returncode == 0, "it")
    release = boxfleet.start("exec", trial["id"], "--", "sh", "-c", RELEASE, stdin=subprocess.PIPE)
    assert release.stdout.readline() == "ready\n"

    fill(small_disk / "filler")
    release.communicate("\n")
    with fleet.http() as http:
        refused = http.post("/v1/groups", json={"group": "late"})
        assert refused.status_code >= 500 and "No space left" in refused.text
        assert http.post("/v1/hosts/w/drain").status_code >= 500
        assert "\nboxfleet_store_failing 1" in http.get("/metrics").text
    wait_until(lambda: "No space left" in fleet.workers["w"].log, "the worker to be turned away")
    assert boxfleet.trials("r")["task", "oracle", 1]["outcome"] == "running"

    (small_disk / "filler").unlink()
    boxfleet("wait", "r")
    [trial] = boxfleet.trials("r").values()
    assert (trial["outcome"], trial["attempts"]) == ("pass", 1)
    assert "+done" in boxfleet("patch", trial["id"]).stdout
    assert fleet.hosts()["w"]["state"] == "draining"
