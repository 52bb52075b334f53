"""A lab on one fleet: names, owners, keys, caps and usage. The model provider is scripted."""

import json

import pytest
from support.agents import arguments
from support.blobs import make_blob
from support.common import wait_until, write_files
from support.fleet import Fleet
from support.gateway import KEY
from support.provider import Provider
from support.tasks import SOLVE, make_stepped_task, make_task
from support.terminal import Terminal

LIMITS = {"cpus": 0.5, "memory_bytes": 128 << 20}


@pytest.fixture(scope="module")
def lab(module_boxfleet):
    """`alice` and `bob` are the environments of their commands."""
    lab = Fleet(module_boxfleet)
    lab.add_worker("one")
    lab.alice, lab.bob = lab.add_user("alice"), lab.add_user("bob")
    lab.task = make_task(module_boxfleet.folder / "plain")
    return lab


def usage(lab, user):
    [row] = [row for row in lab.boxfleet.json("usage")["users"] if row["name"] == user]
    return row


def test_names_are_each_users_own(lab):
    boxfleet = lab.boxfleet
    for env, harness in [(lab.alice, "oracle"), (lab.bob, "nop"), (None, "nop")]:
        done = boxfleet.json("run", lab.task, "--harness", harness, "--name", "pilot", env=env)
        assert done["run"] == "pilot"
    listed = {run["run"]: run["owner"] for run in boxfleet.json("ls", env=lab.bob)["runs"]}
    assert {
        "pilot": "bob",
        "alice:pilot": "alice",
        "admin:pilot": "admin",
    }.items() <= listed.items()
    assert "+done" in boxfleet("patch", "alice:pilot/plain/oracle/1", env=lab.bob).stdout
    runs = boxfleet.json("report", "pilot", "alice:pilot", env=lab.bob)["runs"]
    assert [run["run"] for run in runs] == ["pilot", "alice:pilot"]

    assert "belongs to alice" in boxfleet("rm", "alice:pilot", env=lab.bob, code=None).stderr
    boxfleet("rm", "pilot", env=lab.bob)
    boxfleet("resume", "alice:pilot", "--repeats", 2)
    assert [t["outcome"] for t in boxfleet.trials("pilot", env=lab.alice).values()] == ["pass"] * 2
    [again] = boxfleet.json("rerun", "admin:pilot", env=lab.bob)["trials"]
    assert again["outcome"] == "fail"


def test_a_run_on_a_project_is_private_unless_it_is_shared(lab, tiny_image):
    project = write_files(lab.boxfleet.folder / "app", {"a": "1\n"})
    words = ["--project", project, "--prompt", "p", "--verify", "true", "--harness", "nop"]
    words += ["--image", tiny_image, "--memory", "128m", "--detach"]
    lab.boxfleet("run", *words, "--name", "mine", env=lab.alice)
    lab.boxfleet("run", *words, "--name", "ours", "--shared", env=lab.alice)
    assert "there is no run" in lab.boxfleet("status", "alice:mine", env=lab.bob, code=2).stderr
    lab.boxfleet("wait", "alice:ours", env=lab.bob)
    assert "choose one" in lab.boxfleet("run", *words, "--shared", "--private", code=2).stderr


def test_job_ids_and_idempotency_keys_are_each_users_own(lab, tiny_image):
    with lab.http("alice") as alice, lab.http("bob") as bob, lab.http() as admin:
        new = {"json": {"image": tiny_image, **LIMITS}, "headers": {"Idempotency-Key": "k"}}
        box = alice.post("/v1/boxes", **new).json()["id"]
        assert alice.put(f"/v1/boxes/{box}/files?path=/tmp/a", content=b"hers").status_code == 200
        assert bob.get("/v1/boxes").json()["boxes"] == []
        assert bob.get(f"/v1/boxes/alice:{box}/files?path=/tmp/a").status_code == 404
        assert bob.post("/v1/boxes", **new).json()["id"] == box
        assert bob.get(f"/v1/boxes/{box}/files?path=/tmp/a").json()["error"]["code"] == "no_file"

        lab.workers["one"].kill()
        lab.workers["one"].start()
        assert lab.boxfleet("exec", f"alice:{box}", "--", "cat", "/tmp/a").stdout == "hers"
        for user in ["alice", "bob"]:
            assert admin.delete(f"/v1/boxes/{user}:{box}").status_code == 200

        steps = [{"name": "a", "shell": "true"}]
        batch = {"group": "count", "jobs": [{"id": "a"}, {"id": "b", "after": "a"}]}
        batch["templates"] = [{"image": {"name": tiny_image}, "limits": LIMITS, "steps": steps}]
        for http in [alice, bob]:
            assert http.post("/v1/groups", json=batch).status_code == 200
            job = http.get("/v1/jobs/b?wait=60").json()
            assert (job["id"], job["group"], job["after"], job["state"]) == (
                "b",
                "count",
                "a",
                "done",
            )


def test_paid_results_are_counted_guarded_and_never_bought_with_anothers_key(lab):
    boxfleet, key = lab.boxfleet, {"OPENAI_API_KEY": KEY}
    with Provider() as provider:
        words = arguments(boxfleet, provider, {"a": f"ask && {SOLVE}"})
        [trial] = boxfleet.run(*words, "--price", "1000,1000,1000", env=lab.bob | key).values()
        for command in [["resume", "bob:r", "--repeats", 2], ["rerun", "bob:r"]]:
            assert "--lend-keys" in boxfleet(*command, env=key, code=2).stderr
        assert len(provider.requests) == 1
        boxfleet("resume", "bob:r", "--repeats", 2, "--lend-keys", env=key)
    used = usage(lab, "bob")
    assert used["cost_usd"] == pytest.approx(2 * trial["cost_usd"]) and trial["cost_usd"] > 0
    assert used["box_hours"] > 0 and usage(lab, "alice")["cost_usd"] == 0

    for answer, removed in [("n", False), ("y", True)]:
        with Terminal(boxfleet, "rm", "r", env=lab.bob) as terminal:
            terminal.expect("These results cost $")
            terminal.type(f"{answer}\n")
            assert (terminal.wait() == 0) == removed
        assert (boxfleet("status", "bob:r", code=None).returncode != 0) == removed
    after = usage(lab, "bob")
    assert after["stored_bytes"] < used["stored_bytes"]
    assert (after["cost_usd"], after["box_hours"]) == pytest.approx(
        (used["cost_usd"], used["box_hours"])
    )


def test_no_kind_of_key_goes_to_anothers_run_unasked(lab, tiny_image):
    boxfleet = lab.boxfleet
    sidecar = {"image": tiny_image, "command": ["sleep", "999"], "cpus": 0.1, "mem_limit": "64m"}
    compose = {"services": {"db": sidecar | {"environment": {"KEY": "${FOR_SIDECAR}"}}}}
    task = make_stepped_task(
        boxfleet.folder / "keyed",
        {"one": {"verifier": {"env": {"KEY": "${FOR_STEP}"}}}},
        files={"environment/docker-compose.yaml": json.dumps(compose)},
    )
    values = {"FOR_SIDECAR": "sidecar-secret", "FOR_STEP": "verifier-secret"}
    words = [task, "--harness", "oracle", "--env", "FOR_SIDECAR", "--env", "FOR_STEP"]
    boxfleet.run(*words, "--name", "keyed", env=lab.alice | values)
    with lab.http("alice") as alice:
        manifest = alice.get("/v1/runs/keyed/manifest").json()
        del manifest["settings"]["env"]
        body = {"manifest": manifest | {"name": "unlisted", "uid": "unlisted"}}
        alice.post("/v1/runs", json=body).raise_for_status()
        alice.post("/v1/runs/unlisted/cancel").raise_for_status()

    shell = ["shell", "alice:keyed/keyed/oracle/1", "--verifier"]
    for command in [["rerun", "alice:unlisted"], [*shell, "--", "true"]]:
        refusal = boxfleet(*command, env=lab.bob | values, code=None).stderr
        assert "needs FOR_SIDECAR, FOR_STEP, and alice chose" in refusal
    boxfleet(*shell, "--lend-keys", "--", "true", env=lab.bob | values)
    added = boxfleet("resume", "alice:keyed", "--harness", "nop", env=values, code=2)
    assert "a new arm's preflight check runs" in added.stderr
    for command in [["resume", "alice:keyed", "--harness", "nop"], ["regrade", "alice:keyed"]]:
        assert "belongs to alice" in boxfleet(*command, env=lab.bob | values, code=None).stderr

    boxfleet("export", "alice:keyed", "--out", "keyed.tar.zst", env=lab.bob)
    assert boxfleet.json("import", "keyed.tar.zst", env=lab.bob)["run"] == "keyed"


def test_logins_stay_out_of_a_rerun_of_anothers_run(boxfleet):
    fleet = Fleet(boxfleet)
    task = make_task(boxfleet.folder / "task")
    words = ["--harness", "nop", "--name", "r", "--build-proxy-password", "--detach"]
    boxfleet("run", task, *words, env=fleet.add_user("alice"))
    login = {"auths": {"registry.example": {"username": "u", "password": "for-registry"}}}
    docker = write_files(boxfleet.folder / "docker", {"config.json": json.dumps(login)})
    env = {"DOCKER_CONFIG": str(docker), "https_proxy": "http://u:for-proxy@127.0.0.1:9"}
    env |= {"no_proxy": "127.0.0.1"}

    boxfleet("rerun", "alice:r", "--name", "lent", "--lend-keys", "--detach", env=env)
    kept = boxfleet("rerun", "alice:r", "--name", "kept", "--detach", env=env)
    assert "are not sent" in kept.stderr
    sent = {path.name: path.read_text() for path in fleet.scheduler.home.glob("secrets/*")}
    for password in ["for-registry", "for-proxy"]:
        assert password in sent["lent"] and password not in sent.get("kept", "")


def test_a_blob_of_a_private_run_cannot_be_named_anywhere_in_another(lab, tiny_image):
    blob, packed = make_blob(a=b"private")
    words = [lab.task, "--harness", "nop", "--name", "own", "--detach"]
    lab.boxfleet("run", *words, env=lab.bob)
    with lab.http("alice") as alice, lab.http("bob") as bob:
        alice.put(f"/v1/blobs/{blob}", content=packed).raise_for_status()
        alice.post("/v1/groups", json={"group": "keeps", "blobs": [blob]}).raise_for_status()
        manifest = bob.get("/v1/runs/own/manifest").json()
        [arm], [task] = manifest["arms"], manifest["tasks"]
        sidecar = {"name": "db", "image": {"context": blob}, "limits": LIMITS}
        template = {"image": {"name": tiny_image}, "limits": LIMITS, "services": [sidecar]}
        stepped = task | {"steps": [task | {"name": "one", "tests": blob}]}
        for path, body in [
            ("runs/own/resume", {"arms": [arm | {"name": "kit", "kit": blob}]}),
            ("runs", {"manifest": manifest | {"name": "s", "uid": "s", "tasks": [stepped]}}),
            ("runs", {"manifest": manifest | {"name": "i", "uid": "i", "imported": blob}}),
            ("groups", {"group": "side", "templates": [template]}),
        ]:
            assert f"blob {blob} has not been" in bob.post(f"/v1/{path}", json=body).text, path


def test_caps_hold_through_a_restart_and_are_named_as_the_reason(lab):
    boxfleet = lab.boxfleet
    carol = lab.add_user("carol", "--max-boxes", 1)
    solve = (
        "until [ -e /tmp/go ]; do sleep 0.2; done; head -c 200000 /dev/urandom > /logs/artifacts/a"
    )
    task = make_task(boxfleet.folder / "large", solve=solve)
    boxfleet(
        "run", task, "--harness", "oracle", "--repeats", 3, "--name", "r", "--detach", env=carol
    )
    cap = usage(lab, "carol")["stored_bytes"] // 1024 + 100
    boxfleet("token", "cap", "carol", "--max-storage", f"{cap}k")
    lab.scheduler.kill()
    lab.scheduler.start()

    def waits_for(words):
        wait_until(lambda: words in boxfleet("status", "r", env=carol, code=None).stdout, words)

    waits_for("carol has reached their cap of 1 box at once")
    wait_until(lambda: usage(lab, "carol")["box_hours"] > 0, "her running box to be counted")
    assert usage(lab, "carol")["box_hours"] < 1
    go = ["exec", "r/large/oracle/1", "--", "touch", "/tmp/go"]
    wait_until(lambda: boxfleet(*go, env=carol, code=None).returncode == 0, "the first trial")
    waits_for("which is past their cap of")

    blob, packed = make_blob(a=b"more")
    with lab.http("carol") as http:
        assert http.put(f"/v1/blobs/{blob}", content=packed).status_code == 413
        assert http.post("/v1/groups", json={"group": "more"}).status_code == 413
        boxfleet("cancel", "r", env=carol)
        boxfleet("rm", "r", env=carol)
        assert usage(lab, "carol")["stored_bytes"] == 0
        assert http.put(f"/v1/blobs/{blob}", content=packed).status_code == 200


def test_tokens_are_listed_replaced_and_removed(lab):
    boxfleet = lab.boxfleet
    first = lab.add_user("dan", "--read-only")
    assert "read-only" in boxfleet("cancel", "x", env=first, code=None).stderr
    for name, words in [
        ("dan", "already"),
        ("admin", "reserved"),
        ("D:n", "lower-case"),
        ("d" * 33, "31"),
    ]:
        assert words in boxfleet("token", "add", name, code=2).stderr
    second = {"BOXFLEET_TOKEN": boxfleet("token", "replace", "dan").stdout.strip()}
    assert "does not know this token" in boxfleet("ls", env=first, code=None).stderr
    boxfleet("gc", env=second)
    assert "dan" in boxfleet("token", "ls").stdout
    boxfleet("token", "rm", "dan")
    assert "dan" not in boxfleet("token", "ls").stdout
    assert "does not know this token" in boxfleet("ls", env=second, code=None).stderr
