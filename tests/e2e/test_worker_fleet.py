"""Workers of a fleet: how they join and leave, and what outlasts them."""

import contextlib
import json
import os
import signal
import uuid

import pytest
from support import images
from support.common import docker, wait_until, write_files
from support.fleet import Fleet
from support.machine import mounted
from support.network import Engine, Namespace
from support.tasks import make_harness, make_task

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
# The test lets the agent go on by making the file /go.
WAITS = "echo started >> /starts; until test -e /go; do sleep 0.2; done; echo done > answer"
STARTED_ONCE = (
    'if test "$(cat /starts answer)" = "$(printf "started\\ndone")"; then echo 1; else echo 0; fi'
)


@pytest.fixture
def fleet(boxfleet):
    return Fleet(boxfleet)


def start_waiting_run(boxfleet, name="waits", repeats=1):
    task = make_task(boxfleet.folder / "task", verify=f"{STARTED_ONCE} > /logs/verifier/reward.txt")
    harness = make_harness(boxfleet.folder, "waits", WAITS)
    boxfleet("run", task, "--harness", harness, "--name", name, "--repeats", repeats, "--detach")


def waiting_boxes(containers, count, run=docker):
    def begun():
        ready = [box for box in containers() if run("exec", box, "cat", "/starts", check=False)]
        return ready if len(ready) == count else None

    return wait_until(begun, "the agents to start")


def finished(boxfleet, name="waits"):
    boxfleet("wait", name)
    return [(trial["outcome"], trial["attempts"]) for trial in boxfleet.trials(name).values()]


def test_two_workers_share_an_engine_and_each_keeps_to_its_own(boxfleet, fleet):
    one, two = (
        fleet.add_worker(name, "--cpus", 0.5, "--admit", "declared") for name in ("one", "two")
    )
    start_waiting_run(boxfleet, repeats=2)
    boxes = waiting_boxes(boxfleet.containers, 2)
    labels = {
        docker("inspect", "-f", '{{index .Config.Labels "boxfleet.worker"}}', box) for box in boxes
    }
    assert len(labels) == 2

    one.kill()
    strays = [
        docker("create", "-l", f"boxfleet.worker={label}", "-v", f"{one.home}:/x", images.TINY, "x")
        for label in [*labels, "another"]
    ]
    one.start()
    one.until(lambda: len(set(strays) & set(boxfleet.containers())) == 2, "its stray to go")
    assert {*boxes, strays[-1]} < set(boxfleet.containers())

    two.process.send_signal(signal.SIGTERM)
    two.until(lambda: fleet.hosts()["two"]["state"] == "draining", "it to drain")
    for box in boxes:
        docker("exec", box, "touch", "/go")
    assert finished(boxfleet) == [("pass", 1)] * 2
    assert two.process.wait(60) == 0
    assert not set(boxes) & set(boxfleet.containers())


@pytest.mark.parametrize("grace", ["0", "1s"])
def test_after_its_grace_a_worker_removes_its_boxes_and_gives_their_jobs_back(
    boxfleet, fleet, grace
):
    leaving = fleet.add_worker("one", "--grace", grace)
    start_waiting_run(boxfleet)
    waiting_boxes(boxfleet.containers, 1)
    leaving.process.terminate()
    wait_until(lambda: "told to stop" in leaving.log, "it to drain")
    assert leaving.stop() == 0
    assert not boxfleet.containers()

    fleet.add_worker("two")
    (box,) = waiting_boxes(boxfleet.containers, 1)
    docker("exec", box, "touch", "/go")
    assert finished(boxfleet) == [("pass", 2)]


def test_a_box_that_still_waits_for_its_first_turn_is_given_back_without_a_retry(boxfleet, fleet):
    """The worker has memory for one agent's turn. That agent is the control: it has run."""
    budget = ["--admit", "measured", "--cpus", 1, "--memory", "480m"]
    leaving = fleet.add_worker("one", "--grace", "0", *budget)
    task = make_task(boxfleet.folder / "task", environment={"memory_mb": 256})
    harness = make_harness(boxfleet.folder, "waits", WAITS)
    options = ["--name", "waits", "--repeats", 2, "--retries", 0, "--detach"]
    boxfleet("run", task, "--harness", harness, *options)
    waiting_boxes(boxfleet.containers, 1)

    def probed():
        saved = leaving.home.glob("workers/one/attempts/*/steps/progress.json")
        return sum("probe" in path.read_text() for path in saved)

    leaving.until(lambda: probed() == 2, "both boxes to reach their agent's step")
    assert leaving.stop() == 0
    assert not boxfleet.containers()
    outcomes = sorted(trial["outcome"] for trial in boxfleet.trials("waits").values())
    assert outcomes == ["error", "queued"]

    fleet.add_worker("two")
    (box,) = waiting_boxes(boxfleet.containers, 1)
    docker("exec", box, "touch", "/go")
    boxfleet("wait", "waits", code=None)
    ends = [(trial["outcome"], trial["attempts"]) for trial in boxfleet.trials("waits").values()]
    assert sorted(ends) == [("error", 1), ("pass", 1)]


def test_a_result_waits_on_disk_through_the_loss_of_scheduler_and_worker(boxfleet, fleet):
    worker = fleet.add_worker("one")
    start_waiting_run(boxfleet)
    (box,) = waiting_boxes(boxfleet.containers, 1)
    fleet.scheduler.kill()
    docker("exec", box, "touch", "/go")
    worker.until(lambda: not boxfleet.containers(), "the box to finish by itself")
    worker.kill()

    (spooled,) = worker.home.glob("workers/one/attempts/*/result.json")
    stored = spooled.read_text()
    spooled.write_text(json.dumps(json.loads(stored) | {"version": 99}))
    worker.start()
    assert worker.process.wait(60) != 0 and "newer boxfleet" in worker.log
    spooled.write_text(stored)

    worker.start()
    fleet.scheduler.start()
    assert finished(boxfleet) == [("pass", 1)]
    worker.until(lambda: not spooled.parent.exists(), "the result to be forgotten")


def test_a_worker_is_told_what_is_wrong_and_leaves_when_idle(boxfleet, fleet):
    joining = ["worker", "--scheduler", fleet.url, "--name", "one", "--token-file"]
    token = fleet.scheduler.home / "worker.token"
    wrong = boxfleet(*joining, fleet.scheduler.home / "client.token", code=None)
    assert wrong.returncode != 0 and "worker.token" in wrong.stderr
    for options, env, words in [
        (["--admit", "eager"], {}, "--admit"),
        (["--label", "gpu"], {}, "KEY=VALUE"),
        (["--runtime", "absent"], {}, "no runtime"),
        ([], {"PATH": "/nowhere"}, "install git"),
        ([], {"BOXFLEET_WORKER_MEMORY": "8"}, "BOXFLEET_WORKER_MEMORY"),
    ]:
        assert words in boxfleet(*joining, token, *options, env=env, code=2).stderr

    env = {"BOXFLEET_WORKER_LABEL": "rack=7, gpu=none", "BOXFLEET_WORKER_EXIT_WHEN_IDLE": "1s"}
    boxfleet(*joining, token, "--cpus", 96, "--memory", "1024g", env=env)
    host = fleet.hosts()["one"]
    assert (host["cpus"], host["memory_bytes"]) == (96, 1 << 40)
    assert host["labels"].keys() == {"arch", "rack", "gpu"}


def test_corrupt_blobs_in_the_cache_are_fetched_again_and_cost_no_attempt(boxfleet, fleet):
    worker = fleet.add_worker("one")
    task = make_task(boxfleet.folder / "task")
    boxfleet.run(task, "--harness", "oracle")
    cached = {path: path.read_bytes() for path in worker.home.glob("workers/one/blobs/*.zst")}
    assert len(cached) == 2  # the solution and the tests
    for path, content in cached.items():
        path.chmod(0o600)
        path.write_bytes(content[:-9])
    (trial,) = boxfleet.run(task, "--harness", "oracle").values()
    assert (trial["outcome"], trial["attempts"]) == ("pass", 1)
    assert {path: path.read_bytes() for path in cached} == cached


def test_a_full_disk_loses_no_trial(boxfleet, fleet):
    disk = boxfleet.home / "one"
    disk.mkdir()
    with mounted("tmpfs", "size=24m", disk):
        worker = fleet.add_worker("one")
        start_waiting_run(boxfleet)
        (box,) = waiting_boxes(boxfleet.containers, 1)
        with contextlib.suppress(OSError):
            (disk / "filler").write_bytes(bytes(25 << 20))
        docker("exec", box, "touch", "/go")
        worker.until(lambda: "disk is full" in boxfleet("status", "waits").stdout, "the reason")

        (disk / "filler").unlink()
        docker("exec", *waiting_boxes(boxfleet.containers, 1), "touch", "/go")
        assert finished(boxfleet) == [("pass", 2)]
        assert worker.stop() == 0


@pytest.fixture
def engine():
    with (
        contextlib.closing(Namespace()) as namespace,
        contextlib.closing(Engine(namespace)) as other,
    ):
        other.await_ready()
        yield other


@needs_root
def test_a_built_image_travels_without_the_layers_that_a_host_has(boxfleet, fleet, engine):
    boxfleet(
        "run",
        make_task(boxfleet.folder / "plain"),
        "--harness",
        "oracle",
        "--name",
        "plain",
        "--detach",
    )
    far = fleet.add_worker("far", env={"DOCKER_HOST": engine.host})
    assert finished(boxfleet, "plain") == [("pass", 1)]
    whole_image = far.until(lambda: fleet.hosts()["far"]["blob_bytes_fetched"], "its count")
    project = write_files(boxfleet.folder / "app", {"file": ""})
    options = ["--prompt", "x", "--setup", ": > /ready", "--verify", "test -e /ready"]
    set_up = boxfleet.run(
        "--project", project, *options, "--image", images.TINY, "--harness", "nop"
    )
    assert [trial["outcome"] for trial in set_up.values()] == ["pass"]
    builds = far.log.count("building")
    before = far.until(lambda: fleet.hosts()["far"]["blob_bytes_fetched"], "its count")
    boxfleet("drain", "far")

    dockerfile = f"FROM {images.TINY}\nRUN cat /proc/sys/kernel/random/uuid > /{uuid.uuid4()}\n"
    files = {"environment/Dockerfile": dockerfile}
    task = make_task(boxfleet.folder / "built", environment={"docker_image": None}, files=files)
    near = fleet.add_worker("near")
    try:
        (first,) = boxfleet.run(task, "--harness", "oracle").values()
        boxfleet("drain", "near")
        boxfleet("undrain", "far")
        (second,) = boxfleet.run(task, "--harness", "oracle").values()
    finally:
        boxfleet("gc", "--images", "--home", near.home, env={"BOXFLEET_SCHEDULER": ""})
    assert [(trial["host"], trial["outcome"]) for trial in (first, second)] == [
        ("near", "pass"),
        ("far", "pass"),
    ]
    assert first["image_id"] == second["image_id"]
    assert far.log.count("building") == builds
    assert 0 < fleet.hosts()["far"]["blob_bytes_fetched"] - before < whole_image / 20


@needs_root
def test_a_restart_of_the_engine_costs_one_attempt_and_no_failure(boxfleet, fleet, engine):
    fleet.add_worker("far", env={"DOCKER_HOST": engine.host})
    start_waiting_run(boxfleet)
    waiting_boxes(engine.containers, 1, engine.docker)
    engine.stop()
    engine.start()
    engine.await_ready()
    engine.docker("exec", *waiting_boxes(engine.containers, 1, engine.docker), "touch", "/go")
    assert finished(boxfleet) == [("pass", 2)]
    wait_until(lambda: not engine.containers(), "the dead box to be removed")


@needs_root
@pytest.mark.slow
def test_with_live_restore_a_restart_of_the_engine_costs_nothing(boxfleet, fleet):
    with (
        contextlib.closing(Namespace()) as namespace,
        contextlib.closing(Engine(namespace, {"live-restore": True})) as engine,
    ):
        engine.await_ready()
        fleet.add_worker("far", env={"DOCKER_HOST": engine.host})
        start_waiting_run(boxfleet)
        (box,) = waiting_boxes(engine.containers, 1, engine.docker)
        pid = engine.docker("inspect", "-f", "{{.State.Pid}}", box)
        engine.stop()
        # The agent ends, and its patch is due, while there is no engine.
        write_files(f"/proc/{pid}/root", {"go": ""})
        wait_until(lambda: "waiting for the container" in fleet.workers["far"].log, "a call to it")
        engine.start()
        engine.await_ready()
        assert finished(boxfleet) == [("pass", 1)]
        wait_until(lambda: not engine.containers(), "the box to be removed")
