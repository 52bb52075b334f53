"""How a worker comes by images, on a real engine and a real registry, and which it removes."""

import json
import uuid

import pytest
from support import images
from support.common import docker, wait_until, write_files
from support.fleet import Fleet
from support.registry import PASSWORD, USER, Registry
from support.tasks import make_task

REWARD = "if {}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"


@pytest.fixture
def registry(tmp_path_factory):
    server = Registry(tmp_path_factory.mktemp("registry"))
    yield server
    server.close()


@pytest.fixture(autouse=True)
def remove_what_was_pulled_or_built(boxfleet):
    yield
    boxfleet("gc", "--images")


def messages(boxfleet, word):
    lines = (boxfleet.home / "worker.log").read_text().splitlines()
    return [json.loads(line)["message"] for line in lines if word in line]


def built_task(folder, dockerfile, check="true", name=None, files=None):
    """Each is unlike any other, so that no earlier test's build is used."""
    context = {"Dockerfile": f"FROM {images.tiny()}\n{dockerfile}\n", **(files or {})}
    context.setdefault("unique", uuid.uuid4().hex)
    return make_task(
        folder,
        verify=REWARD.format(check),
        environment={"docker_image": name},
        files={f"environment/{path}": text for path, text in context.items()},
    )


def pulled_task(folder, image):
    task = make_task(folder, environment={"docker_image": image})
    (task / "environment/Dockerfile").unlink()
    return task


def test_one_pull_serves_all_trials_with_the_users_login_and_waits_out_a_429(boxfleet, registry):
    image = registry.publish("app", f"FROM {images.tiny()}\nRUN echo {uuid.uuid4()} > /mark")
    task = pulled_task(boxfleet.folder / "task", image)

    nobody = {"DOCKER_CONFIG": str(boxfleet.folder)}
    (refused,) = boxfleet.run(task, "--harness", "nop", env=nobody, code=1).values()
    assert (refused["outcome"], refused["reason"], refused["attempts"]) == ("error", "image", 3)

    registry.refusals = 4
    registry.requests.clear()
    login = {"DOCKER_CONFIG": registry.docker_config}
    trials = boxfleet.run(task, "--harness", "oracle", "--repeats", 3, env=login).values()
    assert [(trial["outcome"], trial["attempts"]) for trial in trials] == [("pass", 1)] * 3
    assert registry.refusals == 0 and messages(boxfleet, "retrying in")
    assert {trial["image_id"] for trial in trials} == {docker("inspect", "-f", "{{.Id}}", image)}
    downloads = [path for method, path in registry.requests if "/blobs/" in path]
    assert downloads and len(downloads) == len(set(downloads))
    assert PASSWORD not in (boxfleet.home / "worker.log").read_text()

    boxfleet("gc")
    assert images.has_image(image)
    boxfleet("gc", "--images")
    assert not images.has_image(image)
    assert images.has_image(images.TINY)


@pytest.mark.parametrize(
    "kind", [pytest.param("credsStore", marks=pytest.mark.slow), "credHelpers"]
)
def test_a_credential_helper_gives_the_login_and_its_failure_is_shown(boxfleet, registry, kind):
    image = registry.publish("app", f"FROM {images.tiny()}\nRUN echo {uuid.uuid4()} > /mark")
    task = pulled_task(boxfleet.folder / "task", image)
    login = json.dumps({"Username": USER, "Secret": PASSWORD})
    helper = f"""#!/bin/sh
        test -z "$LOCKED" || {{ echo the keyring is locked >&2; exit 1; }}
        test "$1 $(cat)" = "get {registry.address}" && echo '{login}'
    """
    config = {
        "credHelpers": {"credHelpers": {registry.address: "test"}},
        "credsStore": {"credsStore": "test", "auths": {registry.address: {}}},
    }
    files = {"config.json": json.dumps(config[kind]), "docker-credential-test": helper}
    folder = write_files(boxfleet.folder / "docker", files)
    (folder / "docker-credential-test").chmod(0o755)
    env = {"DOCKER_CONFIG": str(folder), "PATH": f"{folder}:{boxfleet.env['PATH']}"}

    command = ["run", task, "--harness", "oracle", "--retries", 0]
    assert "the keyring is locked" in boxfleet(*command, env=env | {"LOCKED": "1"}, code=1).stderr
    assert [trial["outcome"] for trial in boxfleet.run(*command[1:], env=env).values()] == ["pass"]


def test_a_build_is_made_once_and_made_again_when_its_context_changes(boxfleet, registry):
    name = f"{registry.address}/absent:1"
    files = {"word": "first", "key.txt": "", ".dockerignore": "\ufeff*.txt\r\n", "unique": name}
    check = "grep -q $WORD /copy/word && ! test -e /copy/key.txt"
    task = built_task(boxfleet.folder / "task", "COPY . /copy", "WORD=first; " + check, name, files)
    first = boxfleet.run(task, "--harness", "nop", "--repeats", 3)
    again = boxfleet.run(task, "--harness", "nop")
    trials = [*first.values(), *again.values()]
    assert [trial["outcome"] for trial in trials] == ["pass"] * 4
    assert {trial["image_id"] for trial in trials} == {trials[0]["image_id"]}
    assert all(trial["image_built"] for trial in trials) and not images.has_image(name)
    assert len(messages(boxfleet, "building boxfleet-image")) == 1

    built_task(task, "COPY . /copy", "WORD=next; " + check, name, files | {"word": "next"})
    (changed,) = boxfleet.run(task, "--harness", "nop").values()
    assert changed["outcome"] == "pass"
    assert changed["image_id"] != trials[0]["image_id"]


def test_a_registry_that_is_down_leads_to_no_build(boxfleet, registry):
    image = registry.publish("app", f"FROM {images.tiny()}\nRUN echo {uuid.uuid4()} > /published")
    task = built_task(boxfleet.folder / "task", "COPY unique /", "test -e /published", image)
    boxfleet.env["DOCKER_CONFIG"] = registry.docker_config
    run = [task, "--harness", "nop", "--retries", 0]

    (built,) = boxfleet.run(*run, "--build", "--name", "built").values()
    assert (built["outcome"], built["image_built"], registry.requests) == ("fail", True, [])
    assert "not on the image that their task names" in boxfleet("report", "built").stdout
    assert "give only one" in boxfleet("run", *run, "--build", "--image", image, code=2).stderr

    registry.is_down = True
    (down,) = boxfleet.run(*run, code=1).values()
    assert (down["outcome"], down["reason"]) == ("error", "image") and "--build" in down["detail"]

    registry.is_down = False
    (pulled,) = boxfleet.run(*run).values()
    assert (pulled["outcome"], pulled["image_built"]) == ("pass", False)


@pytest.mark.parametrize("use", ["base", "stage", "copy"])
def test_a_build_is_made_again_when_an_image_that_it_uses_has_changed(boxfleet, use):
    base = f"boxfleet-test-base-{uuid.uuid4().hex[:8]}"
    # The base hides behind a variable and a stage, and Python's import is no FROM.
    lines = {
        "base": [f"ARG BASE={base}", "from $BASE:now AS first", "FROM first"],
        "stage": [f"FROM {base}:now", f"FROM {images.tiny()}", "COPY --from=0 /mark /"],
        "copy": [f"FROM {images.tiny()}", f"COPY --from={base}:now /mark /"],
    }[use]
    lines += ["COPY unique /", "RUN echo python3 -c ' \\", "from os import path'"]
    files = {"Dockerfile": "\r\n".join(lines)}
    task = built_task(boxfleet.folder / "task", "", "grep -q new /mark", files=files)
    outcomes = []
    try:
        for mark in ["old", "new"]:
            dockerfile = f"FROM {images.tiny()}\nRUN echo {mark} > /mark"
            docker(
                "build", "-q", "-t", f"{base}:now", "-t", f"{base}:{mark}", "-", input=dockerfile
            )
            outcomes += [
                trial["outcome"] for trial in boxfleet.run(task, "--harness", "nop").values()
            ]
    finally:
        docker("rmi", *(f"{base}:{tag}" for tag in ["now", "old", "new"]), check=False)
    assert outcomes == ["fail", "pass"]


def test_a_failed_build_is_an_image_error_with_the_end_of_its_output(boxfleet):
    task = built_task(boxfleet.folder / "task", "RUN echo no such $((6 * 7)) package; exit 9")
    (trial,) = boxfleet.run(task, "--harness", "nop", "--retries", 0, code=1).values()
    assert (trial["outcome"], trial["reason"]) == ("error", "image")
    assert "no such 42 package" in messages(boxfleet, "ended with the error")[0]


def test_disk_evicts_our_images_and_never_the_users(boxfleet):
    boxfleet.env |= {"BOXFLEET_WORKER_DISK": "1m", "BOXFLEET_IDLE_EXIT": "600"}
    built_task(boxfleet.folder / "tasks/built", "COPY unique /", "test -e /unique")
    make_task(boxfleet.folder / "tasks/users")
    trials = boxfleet.run(boxfleet.folder / "tasks", "--harness", "oracle")
    assert [trial["outcome"] for trial in trials.values()] == ["pass"] * 2
    built = trials["built", "oracle", 1]["image_id"]
    wait_until(lambda: not docker("inspect", "-f", "{{.Id}}", built, check=False), "the eviction")
    assert images.has_image(images.TINY)


def test_an_image_that_one_users_login_pulled_is_closed_to_the_others(boxfleet, registry):
    pulled, based = (
        registry.publish(name, f"FROM {images.tiny()}\nRUN echo {uuid.uuid4()} > /mark")
        for name in ["pulled", "based"]
    )
    fleet = Fleet(boxfleet)
    worker = fleet.add_worker("one", "--network")
    alice, bob = fleet.add_user("alice"), fleet.add_user("bob")
    login = {"DOCKER_CONFIG": registry.docker_config}
    dockerfile = {"environment/Dockerfile": f"FROM {based}\n"}
    tasks = [
        pulled_task(boxfleet.folder / "pulls", pulled),
        make_task(boxfleet.folder / "builds", environment={"docker_image": None}, files=dockerfile),
    ]

    def outcomes(env):
        trials = boxfleet.run(*tasks, "--harness", "oracle", "--retries", 0, env=env, code=None)
        return [trial["outcome"] for trial in trials.values()]

    assert outcomes(alice | login) == ["pass"] * 2
    assert outcomes(bob) == ["error"] * 2
    by_id = docker("inspect", "-f", "{{.Id}}", pulled).strip()
    with fleet.http("bob") as http:
        assert http.post("/v1/boxes", json={"image": by_id}).status_code == 422
    assert outcomes(bob | login) == ["pass"] * 2
    worker.stop()
    boxfleet("gc", "--images", "--home", worker.home)
    docker("rmi", based, check=False)
