"""For the guest: Docker as root, or rootless Podman, on cgroup v2 with systemd."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest
from support.common import wait_until
from support.jobs import Jobs, run
from support.machine import parent_cgroup
from support.program import Boxfleet

MIB = 1 << 20


def test_doctor_sees_every_limit_in_force(boxfleet):
    checks = boxfleet.checkup()
    assert checks["limits"]["status"] == checks["counters"]["status"] == "ok"
    assert checks["counters"]["detail"] == "cgroup v2, driver systemd"


def test_the_kernel_holds_a_boxs_limits_and_counts_its_use(boxfleet):
    job = Jobs(boxfleet).live(limits={"cpus": 0.75, "memory_bytes": 96 * MIB, "processes": 77})
    limits = job.sh("cd /sys/fs/cgroup; cat cpu.max memory.max memory.swap.max pids.max")
    assert limits["stdout"].decode().splitlines() == ["75000 100000", str(96 * MIB), "0", "77"]
    job.sh("dd if=/dev/zero of=/dev/null bs=40M count=1")
    job.cancel()
    use = job.wait().result["use"]
    assert use["cpu_seconds"] > 0 and 40 * MIB < use["peak_memory_bytes"] < 96 * MIB
    assert "warning" not in (boxfleet.home / "worker.log").read_text()


def waiting_boxes(parent):
    """The pipes on which boxes wait. Asking `docker` would use up an emulated CPU."""
    pipes = []
    for group in Path("/sys/fs/cgroup").glob(f"*/*/{parent}/*.scope"):
        pids = (group / "cgroup.procs").read_text().split()
        pipes += [Path(f"/proc/{pid}/root/go") for pid in pids[:1]]
    return [pipe for pipe in pipes if pipe.exists()]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_live_boxes_are_admitted_by_use_and_frozen_before_their_slice_is_full(tmp_path):
    hold = "dd if=/dev/zero bs=5M count=1 | (head -c 1 > /held; exec sleep 9999)"
    grow = f"mkfifo /go; read _ < /go; for n in $(seq 20); do {hold} & sleep 1; done; sleep 30"
    settings = {"BOXFLEET_WORKER_ADMIT": "measured", "BOXFLEET_WORKER_MEMORY": "256m"}
    with parent_cgroup(256 * MIB) as parent:
        boxfleet = Boxfleet(tmp_path, BOXFLEET_WORKER_CGROUP_PARENT=parent, **settings)
        with contextlib.closing(boxfleet):
            jobs = Jobs(boxfleet)
            live = {"ends": "ttl", "ttl_seconds": 1}  # trials take turns instead
            boxes = [jobs.start(run("agent", grow), job=live, memory_mb=128) for _ in range(3)]
            wait_until(lambda: len(waiting_boxes(parent)) == 3, "more boxes than limits fit", 300)
            for pipe in waiting_boxes(parent):
                pipe.write_text("\n")
            log = boxfleet.home / "worker.log"
            wait_until(lambda: "is frozen" in log.read_text(), "a box to be frozen", 300)
            results = [box.wait() for box in boxes]
    assert "the kernel killed" not in log.read_text()
    ends = [box.result.get("fault", {}).get("kind") or box.steps["agent"]["end"] for box in results]
    assert "exited" in ends and set(ends) <= {"exited", "evicted"}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_state_folder_on_nfs_is_refused_by_every_command(boxfleet):
    boxfleet.home.mkdir()
    export = "mkdir -p /srv/homes; systemctl start nfs-server"
    export += "; exportfs -o rw,no_root_squash,fsid=0 127.0.0.1:/srv/homes"
    subprocess.run(["sh", "-ec", export], check=True)
    subprocess.run(["mount", "-t", "nfs4", "127.0.0.1:/", boxfleet.home], check=True)
    try:
        boxfleet.check_that_home_is_refused("NFS")
    finally:
        subprocess.run(["umount", "--lazy", boxfleet.home], check=True)
