"""Sidecars on a real engine, as generic jobs. Their walls are in test_promises_network.py."""

import json
import os
from pathlib import Path

import pytest
from support import engines, images
from support.common import docker, wait_until
from support.jobs import Jobs, collect, put, run
from support.sidecars import check, needs, server, services, sidecar, start

ENGINES = engines.EVERY[:2]
SECRET = "a-long-password-for-the-database"
LIVE = {"ends": "ttl", "ttl_seconds": 600}


@pytest.fixture(scope="module")
def jobs(module_boxfleet):
    module_boxfleet.env["BOXFLEET_WORKER_CPUS"] = "64"
    return Jobs(module_boxfleet)


def things_of(job, kind="ps"):
    if kind == "ps":
        return job.jobs.boxfleet.engine.boxes_of(job.name)
    return docker(kind, "ls", "-q", "--filter", f"label=boxfleet.job={job.name}").split()


def await_file(job, path):
    wait_until(lambda: job.sh(f"test -e {path}").get("exit_code") == 0, path)


@pytest.fixture(scope="module")
def project(jobs):
    """Two servers on one port, a job that seeds a volume, and one that calls the main container."""
    shared = [{"name": "data", "path": "/app"}]
    built = {
        "dockerfile": f"FROM {images.tiny()}\nUSER agent\nENV WHO=image\n"
        'ENTRYPOINT ["sh", "-c"]\nCMD ["id -un; echo $WHO; touch /tmp/up; exec sleep 999"]\n'
        "HEALTHCHECK --interval=200ms --retries=99 CMD test -e /tmp/up\n",
    }
    context = jobs.finish(run("none", "mkdir /c; touch /c/a"), collect("c", "/c")).result["outputs"]
    built["context"] = context[0]["blob"]
    return jobs.finish(
        put("config", "/etc/web", service="web", files={"greeting": "hello"}),
        start("first", awaits=needs(seed="completed")),
        start(),
        run(
            "agent", "for at in web www db; do wget -qO- http://$at/; done; cat /app/seen; ls /app"
        ),
        run("hidden", "wget -qO- http://vault/ || wget -qO- http://10.254.213.8/"),
        run("relayed", "wget -qO- http://vault/", service="db"),
        run("shm", "df -k /dev/shm | awk 'NR == 2 { print $2 }'", service="web"),
        {"name": "stop", "kind": "stop"},
        run("stopped", "wget -qO- http://main:81/README", service="web"),
        run("hook", "mkdir /out; echo $COLOUR > /out/colour", service="web"),
        collect("dump", "/out", service="web"),
        entrypoint=True,
        program={"command": ["sh", "-c", "cp /app/seen /tmp; exec httpd -f -p 81 -h /tmp"]},
        volumes=shared,
        secrets={"PASSWORD": SECRET},
        services=[
            server(
                "web",
                "cat /etc/web/greeting; echo; echo $PASSWORD",
                aliases=["www"],
                env={"COLOUR": "green"},
                secret_env={"PASSWORD": "PASSWORD"},
                volumes=[{"path": "/dev/shm", "bytes": 8 << 20}],
            ),
            server("db", "sleep 1", networks=["default", "back"]),
            sidecar(
                "seed",
                "wget -qO /app/seen http://db/",
                depends_on=needs(db="healthy"),
                volumes=shared,
            ),
            sidecar("caller", "sleep 999", health=check("wget -qO /dev/null http://main:81/seen")),
            sidecar("built", image=built),
            server("vault", networks=["back"]),
        ],
    )


def test_services_start_in_order_and_find_each_other_by_name(project):
    assert project.result["complete"], project.result
    assert project.log("agent").split() == ["web", "web", "db", "db", "README", "seen"]
    states = {name: service["state"] for name, service in services(project).items()}
    assert states == dict.fromkeys(states, "running") | {"seed": "exited"}


def test_only_services_on_one_network_meet(project):
    assert project.steps["hidden"]["exit_code"] == 1
    assert project.log("relayed") == "vault\n"


def test_a_built_sidecar_runs_as_its_image_says(project):
    assert project.log("service.built").split() == ["agent", "image"]


def test_steps_work_in_a_sidecar_after_the_main_container_is_stopped(project):
    assert "refused" in project.log("stopped")
    assert project.output("dump") == {"colour": b"green\n"}
    assert project.log("shm") == "8192\n"


def test_a_sidecars_log_is_kept_without_its_secrets(project):
    assert project.log("service.web").split() == ["hello", "[secret:PASSWORD]", "serving"]


def test_nothing_is_left(project, jobs):
    assert [things_of(project, kind) for kind in ["ps", "volume", "network"]] == [[], [], []]
    wait_until(lambda: not list(jobs.boxfleet.home.rglob("volumes")), "its folder to go")


FAILURES = {
    "never-healthy": (
        sidecar("db", "sleep 999", health=check("echo not yet; false", tries=2)),
        "the service db did not become healthy; its health check exited with code 1: not yet",
        "unhealthy",
    ),
    "crashes": (
        sidecar("db", "echo bad setting; exit 3", health=check("false")),
        "the service db did not become healthy; its program exited with code 3: bad setting",
        "exited",
    ),
    "no-program": (
        sidecar("db"),
        "the service db did not start; its program cannot",
        "cannot_start",
    ),
    "too-big": (
        sidecar("db", "exec tail /dev/zero", health=check("false")),
        "its program was killed at its memory limit",
        "oom",
    ),
}


def test_a_sidecar_that_fails_by_itself_ends_the_job_with_its_words_and_no_fault(jobs):
    started = {
        name: jobs.start(start(), run("agent", "true"), services=[service])
        for name, (service, _, _) in FAILURES.items()
    }
    slow = sidecar("db", "sleep 999", health=check("false"))
    late = jobs.finish(start(timeout_seconds=1), services=[slow])
    assert late.steps["start"]["end"] == "timeout"
    assert "db did not become healthy in time" in late.steps["start"]["detail"]
    for name, (_, words, state) in FAILURES.items():
        job = started[name].wait()
        assert not job.result.get("fault") and list(job.steps) == ["start"], job.result
        assert words in job.steps["start"]["detail"]
        assert services(job)["db"]["state"] == state


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ({"services": [sidecar(f"s{n}") for n in range(33)]}, "at most 32 sidecars"),
        ({"services": [sidecar("a", volumes=[{"path": "/v"}] * 65)]}, "at most 64 volumes"),
        ({"services": [sidecar("a", depends_on=needs(a="started"))]}, "forms a cycle"),
        ({"services": [sidecar("a", depends_on=needs(b="started"))]}, "no sidecar is named"),
        ({"services": [sidecar("main")]}, "another service is named"),
        ({"services": [sidecar("a", aliases=["b\n10.0.0.1 c"])]}, "is not a valid name"),
        ({"volumes": [{"name": "../..", "path": "/v"}]}, "is not a valid name"),
    ],
)
def test_impossible_sidecars_are_refused(jobs, template, words):
    with pytest.raises(AssertionError, match=words):
        jobs.start(start(), **template)


def test_restarts_and_a_long_log_are_bounded(jobs):
    count = "echo >> /tmp/runs; n=$(wc -l < /tmp/runs); echo run $n; [ $n = 5 ] || exit 1; "
    flood = "yes | head -c 30000000; echo last words; touch /tmp/up; exec sleep 999"
    job = jobs.finish(
        start(),
        services=[sidecar("db", count + flood, restart="on_failure", health=check("ls /tmp/up"))],
    )
    log = job.log("service.db")
    assert services(job)["db"]["restarts"] == 4
    assert log.startswith("run 1\nrun 4\nrun 5\n") and log.endswith("last words\n")
    assert len(log) < 18 << 20


def test_a_sidecar_that_is_killed_from_outside_is_the_hosts_fault(jobs):
    agent = run(
        "agent", "touch /tmp/begun; while wget -qO /dev/null http://db/; do sleep 0.1; done"
    )
    job = jobs.start(start(), agent, services=[server("db")])
    engine = jobs.boxfleet.engine
    [db] = wait_until(lambda: engine.boxes_of(job.name, "db"), "the sidecar")
    await_file(job, "/tmp/begun")
    os.kill(engine.init(db), 9)
    fault = job.wait().result["fault"]
    assert (fault["kind"], fault["evidence"]) == (
        "engine",
        "the sidecar db was killed from outside",
    )
    assert job.log("service.db") == "serving\n"
    assert things_of(job) == []


def test_sidecars_outlast_their_worker_and_start_once(jobs):
    wait = "touch /tmp/begun; until [ -e /tmp/go ]; do sleep 0.1; done; wget -qO- http://db/"
    job = jobs.start(start(), run("agent", wait), services=[server("db")])
    wait_until(lambda: len(things_of(job)) == 2, "its containers")
    await_file(job, "/tmp/begun")
    [worker] = jobs.boxfleet.daemons("worker")
    os.kill(worker, 9)
    wait_until(lambda: set(jobs.boxfleet.daemons("worker")) - {worker}, "another worker")
    wait_until(lambda: job.sh("touch /tmp/go").get("exit_code") == 0, "the box to be adopted")
    assert job.wait().result["complete"]
    assert (job.log("agent"), job.log("service.db")) == ("db\n", "serving\n")
    assert things_of(job) == []


def test_a_live_box_has_its_sidecars_and_they_count_in_the_hosts_budget(jobs):
    box = jobs.start(start(), job=LIVE, services=[server("db", memory_mb=1024)])
    wait_until(lambda: box.sh("wget -qO- http://db/")["stdout"] == b"db\n", "the sidecar")
    [host] = json.loads(jobs.call("GET", "/v1/hosts"))["hosts"]
    assert host["memory_reserved_bytes"] == (128 + 1024) << 20
    box.cancel()
    box.wait()


def test_a_sidecar_that_states_no_limits_has_only_its_workers(jobs):
    box = jobs.start(start(), job=LIVE, services=[server("db", limits=None)])
    wait_until(lambda: box.sh("wget -qO- http://db/")["stdout"] == b"db\n", "the sidecar")
    [db] = jobs.boxfleet.engine.boxes_of(box.name, "db")
    cgroup = Path(f"/proc/{jobs.boxfleet.engine.init(db)}/root/sys/fs/cgroup")
    files = ["memory.max", "cpu.max", "memory/memory.limit_in_bytes", "cpu/cpu.cfs_quota_us"]
    given = [(cgroup / name).read_text().split()[0] for name in files if (cgroup / name).exists()]
    assert given in ([str(8 << 30), "max"], [str(8 << 30), "-1"])
    box.cancel()
    box.wait()


def networks_of_docker():
    """Less those of Compose, which other tests make and remove meanwhile."""
    form = '{{.ID}} {{.Label "com.docker.compose.project"}}'
    rows = [line.split() for line in docker("network", "ls", "--format", form).splitlines()]
    return [row[0] for row in rows if len(row) == 1]


@pytest.mark.slow
def test_more_boxes_than_dockers_pool_has_networks(jobs):
    networks = networks_of_docker()
    boxes = [
        jobs.start(start(), job=LIVE, memory_mb=16, services=[server("db", f"echo {n} > /app/n")])
        for n in range(40)
    ]
    for n, box in enumerate(boxes):
        wait_until(
            lambda n=n, box=box: box.sh("wget -qO- http://db/n").get("stdout") == b"%d\n" % n,
            "each box to reach its own sidecar",
            600,
        )
    assert all(len(things_of(box)) == 2 for box in boxes)
    assert networks and networks_of_docker() == networks
    for box in boxes:
        box.cancel()
    for box in boxes:
        box.wait()
        wait_until(lambda box=box: not things_of(box), "its containers to go")


@pytest.mark.slow
def test_a_box_may_have_32_sidecars(jobs):
    names = [f"s{n}" for n in range(32)]
    ask = "; ".join(f"wget -qO- http://{name}/" for name in names)
    job = jobs.finish(
        start(), run("main", ask), run("peer", ask, service="s7"), services=list(map(server, names))
    )
    assert job.log("main").split() == job.log("peer").split() == names


@pytest.mark.slow
def test_a_real_redis_is_seeded_changed_and_dumped(jobs):
    image = {"name": images.redis()}
    redis = ["redis-server", "--protected-mode", "no", "--dir", "/tmp"]
    job = jobs.finish(
        start(),
        run("agent", "redis-cli -h cache incr visits"),
        run("save", "redis-cli save", service="cache"),
        collect("dump", "/tmp", service="cache"),
        image=image,
        services=[
            sidecar(
                "cache",
                image=image,
                user="1000",
                memory_mb=64,
                program={"command": redis},
                health=check("redis-cli ping"),
            ),
            sidecar(
                "seed",
                "redis-cli -h cache set visits 41",
                image=image,
                depends_on=needs(cache="healthy"),
            ),
            sidecar("idle", "sleep 999", depends_on=needs(seed="completed")),
        ],
    )
    assert job.log("agent") == "42\n"
    assert job.output("dump")["dump.rdb"].startswith(b"REDIS")
    assert "Ready to accept connections" in job.log("service.cache")
