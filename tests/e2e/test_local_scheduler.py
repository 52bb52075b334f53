"""The scheduler and worker that commands start for themselves."""

import os
import signal
from pathlib import Path

import pytest
from support.common import PROGRAM, wait_until
from support.fleet import unix_http
from support.program import Boxfleet


def starts(boxfleet):
    return (boxfleet.home / "scheduler.log").read_text().count("has started")


def the_one(boxfleet, command, other_than=None):
    def find():
        found = boxfleet.daemons(command)
        return len(found) == 1 and found[0] != other_than and found[0]

    return wait_until(find, f"one {command}")


@pytest.fixture
def hold_a_box(boxfleet, tiny_image):
    def hold():
        boxfleet("hosts")
        with unix_http(boxfleet.home) as http:
            wanted = {"image": tiny_image, "cpus": 0.5, "memory_bytes": 128 << 20}
            held.append(http.post("/v1/boxes", json=wanted).raise_for_status().json()["id"])
        return held[-1]

    held = []
    yield hold
    with unix_http(boxfleet.home) as http:
        for box in held:
            http.delete(f"/v1/boxes/{box}")
            http.get(f"/v1/jobs/{box}?wait=60")


def test_twenty_first_commands_share_one_scheduler_in_a_deep_folder(tmp_path):
    boxfleet = Boxfleet(tmp_path / ("deep" * 38), BOXFLEET_IDLE_EXIT="10m")
    try:
        commands = [boxfleet.start("hosts" if n % 4 == 0 else "ls") for n in range(20)]
        for command in commands:
            assert command.wait(300) == 0, command.stderr.read()
        assert starts(boxfleet) == 1
        the_one(boxfleet, "worker")
        assert (boxfleet.home / "run").stat().st_mode & 0o777 == 0o700
    finally:
        boxfleet.close()


def test_commands_meet_the_idle_exit_and_nothing_lingers(boxfleet):
    boxfleet.env["BOXFLEET_IDLE_EXIT"] = "0"
    for _ in range(12):
        boxfleet("ls")
    assert starts(boxfleet) > 1
    boxfleet("hosts")
    wait_until(lambda: not boxfleet.daemons(), "the scheduler and its worker to leave")


def test_the_daemons_have_none_of_the_clients_keys_or_descriptors(boxfleet):
    with open(boxfleet.folder / "inherited", "w") as inherited:
        boxfleet("hosts", env={"OPENAI_API_KEY": "sk-private"}, pass_fds=[inherited.fileno()])
    for pid in [the_one(boxfleet, "scheduler"), the_one(boxfleet, "worker")]:
        assert b"sk-private" not in Path(f"/proc/{pid}/environ").read_bytes()
        assert inherited.name not in map(os.path.realpath, Path(f"/proc/{pid}/fd").iterdir())
        assert os.getsid(pid) == pid
        assert os.readlink(f"/proc/{pid}/cwd") == "/"


def test_a_box_outlives_its_worker_and_its_scheduler(boxfleet, hold_a_box):
    box = hold_a_box()

    def say(script):
        with unix_http(boxfleet.home) as http:
            answer = http.post(f"/v1/boxes/{box}/exec", json={"command": ["sh", "-c", script]})
            return answer.is_success and answer.json()["stdout"]

    say("echo kept > /tmp/note")
    worker = the_one(boxfleet, "worker")
    os.kill(worker, signal.SIGKILL)
    worker = the_one(boxfleet, "worker", other_than=worker)
    assert wait_until(lambda: say("cat /tmp/note"), "the next worker") == "kept\n"

    os.kill(the_one(boxfleet, "scheduler"), signal.SIGKILL)
    wait_until(lambda: not boxfleet.daemons("scheduler"), "it to die")
    assert boxfleet.daemons("worker") == [worker]
    boxfleet("ls")
    the_one(boxfleet, "worker", other_than=worker)
    assert wait_until(lambda: say("cat /tmp/note"), "the next scheduler") == "kept\n"


def test_other_settings_replace_an_idle_worker_and_are_named_by_a_busy_one(boxfleet, hold_a_box):
    def cpus():
        return boxfleet.json("hosts")["hosts"][0]["cpus"]

    boxfleet.env["BOXFLEET_IDLE_EXIT"] = "10m"
    assert cpus() == 4
    boxfleet.env["BOXFLEET_WORKER_CPUS"] = "3"
    assert cpus() == 3
    bad = boxfleet("hosts", env={"BOXFLEET_WORKER_MEMORY": "lots"}, code=2)
    assert "BOXFLEET_WORKER_MEMORY" in bad.stderr

    hold_a_box()
    shared = boxfleet("prepare", env={"BOXFLEET_WORKER_CPUS": "2"})
    assert "BOXFLEET_WORKER_CPUS is 3, but yours is 2" in shared.stderr
    link = boxfleet.folder / "docker.sock"
    link.symlink_to(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"))
    refused = boxfleet("prepare", env={"DOCKER_HOST": f"unix://{link}"}, code=2)
    assert "busy" in refused.stderr and str(link) in refused.stderr
    stricter = {"BOXFLEET_WORKER_CPUS": "2", "BOXFLEET_WORKER_NO_LOOPBACK": "1"}
    assert "NO_LOOPBACK" in boxfleet("prepare", env=stricter, code=2).stderr


@pytest.fixture
def other_version(boxfleet):
    """The same program, with another number."""
    version = boxfleet("--version").stdout.split()[1]
    copy = boxfleet.folder / "boxfleet"
    copy.write_bytes(PROGRAM.read_bytes().replace(f"{version}\0".encode(), b"9.9.9\0"))
    copy.chmod(0o755)
    return copy


def test_another_version_replaces_only_an_idle_scheduler(boxfleet, other_version, hold_a_box):
    boxfleet.env["BOXFLEET_IDLE_EXIT"] = "10m"
    boxfleet("ls", executable=other_version)
    hold_a_box()
    assert starts(boxfleet) == 2
    assert "is busy" in boxfleet("ls", executable=other_version, code=2).stderr


def test_reading_needs_no_docker_and_running_names_it(boxfleet):
    boxfleet.env["DOCKER_HOST"] = f"unix://{boxfleet.folder}/absent.sock"
    boxfleet("ls")
    assert "absent.sock" in boxfleet("prepare", code=3).stderr
    assert not boxfleet.daemons("worker")


def test_a_state_folder_that_cannot_be_used_is_named(boxfleet):
    (boxfleet.folder / "file").touch()
    assert "--home" in boxfleet("ls", "--home", "file/home", code=2).stderr
    assert "BOXFLEET_IDLE_EXIT" in boxfleet("ls", env={"BOXFLEET_IDLE_EXIT": "x"}, code=2).stderr
