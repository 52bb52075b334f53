"""The init and the steps, in real boxes. Each job holds many steps, since a box is the cost."""

import contextlib
import os
import signal
import time
from datetime import datetime

import pytest
from support import images
from support.common import cache_lock, docker, wait_until
from support.jobs import Jobs, collect, put, run
from support.provider import Provider

SLEEPERS = "ps -o args | grep '^sleep' | sort"


@pytest.fixture(scope="module")
def jobs(module_boxfleet):
    return Jobs(module_boxfleet)


def program(name, *argv, **keys):
    return {"name": name, "kind": "run", "argv": argv, **keys}


@pytest.fixture(scope="module")
def basics(jobs):
    scripts = {
        "bare": "echo bare $1",
        "crlf": "#!/usr/bin/env sh\r\necho crlf",
        "alien": "#!/usr/bin/perl\n",
    }
    return jobs.finish(
        put("scripts", "/s", files=scripts),
        run("mixed", "echo out; echo err >&2; printf '\\377'; exit 3"),
        run("signalled", "kill -TERM $$"),
        run("env", "env; pwd", env={"B": "step"}, secret_env={"C": "key"}, dir="/tmp"),
        run("named", "id; echo $HOME > /dev/stdout", user="agent"),
        run("bare-uid", "id -un; id -g; touch $HOME/x && echo $HOME", user="4321:77"),
        run("unprivileged", "grep CapEff /proc/self/status", unprivileged=True),
        run("init", "cat /proc/1/environ; ls /proc/1/fd/0/; cat /proc/self/oom_score_adj"),
        run("descriptors", "ls /proc/$$/fd; true"),
        run("no-user", "true", user="nobody-here"),
        run("no-dir", "true", dir="/absent"),
        program("no-program", "absent-program"),
        program("bare", "/s/bare", "word"),
        program("crlf", "/s/crlf"),
        program("probe", "touch", "/s/probed", probe=True),
        program("probe-alien", "/s/alien", probe=True),
        run("health", "echo . >> /s/tries; [ $(wc -l < /s/tries) = 3 ]", retry={"tries": 5}),
        collect("s", "/s", only=["tries", "probed"]),
        run("sick", "echo try; false", retry={"tries": 2}, required=True),
        run("never", "true"),
        env={"A": "template", "B": "template"},
        job={"parameters": {"P": "parameter"}},
        secrets={"key": "hidden"},
    )


def test_output_and_exit_codes(basics):
    assert basics.output("mixed") == {"output": b"out\nerr\n\xff"}
    assert basics.steps["mixed"]["exit_code"] == 3
    assert basics.steps["signalled"]["exit_code"] == 128 + signal.SIGTERM


def test_variables_come_in_layers(basics):
    lines = basics.log("env").splitlines()
    assert {"A=template", "B=step", "C=hidden", "P=parameter", "HOME=/root", "/tmp"} <= set(lines)
    assert not [line for line in lines if "LINK_TOKEN" in line]


def test_users(basics):
    assert (
        basics.log("named") == "uid=1000(agent) gid=1000(agent) groups=1000(agent)\n/home/agent\n"
    )
    assert basics.log("bare-uid") == "box4321\n77\n/boxfleet/home/4321\n"
    assert basics.log("unprivileged").split() == ["CapEff:", "0000000000000000"]


def test_root_in_the_box_cannot_look_into_the_init(basics):
    assert basics.log("init").count("Permission denied") == 2
    assert basics.log("init").endswith("1000\n")
    assert basics.log("descriptors").split() == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("step", "named"),
    [
        ("no-user", "nobody-here"),
        ("no-dir", "/absent"),
        ("no-program", "absent-program"),
        ("probe-alien", "/usr/bin/perl"),
    ],
)
def test_what_cannot_start_is_named(basics, step, named):
    assert basics.steps[step]["end"] == "cannot_start"
    assert named in basics.steps[step]["detail"]


def test_scripts_need_no_run_bit_or_clean_first_line(basics):
    assert (basics.log("bare"), basics.log("crlf")) == ("bare word\n", "crlf\n")


def test_probes_run_nothing_and_health_checks_retry(basics):
    assert basics.steps["probe"]["end"] == "exited"
    assert basics.steps["health"]["exit_code"] == 0
    assert basics.output("s") == {"tries": b".\n.\n.\n"}


def test_a_required_step_that_fails_ends_the_job(basics):
    assert basics.log("sick") == "try\n"
    assert "never" not in basics.steps
    assert not basics.result.get("complete")


@pytest.fixture(scope="module")
def unruly(jobs):
    hide = "env -i setsid sh -c 'ulimit -w 5; sleep {} &'"
    return jobs.finish(
        run("server", "sleep 1001 & setsid yes &", keep_processes=True),
        run("quiet-server", "until killall -q yes; do sleep 0.1; done", timeout_seconds=60),
        run("tidy", f"{hide.format(1002)}; sleep 1003 &"),
        run("late", f"{hide.format(1004)}; sleep 1005", timeout_seconds=1, keep_processes=True),
        run("hopper", "hop() { hop & exit; }; (hop); sleep 1006", timeout_seconds=1),
        run("bomb", "f() { f | f & }; f 2> /dev/null; exec sleep 1007", timeout_seconds=2),
        run(
            "survivors",
            f"{SLEEPERS}; ps -o stat,args | grep -c '^T'; ps -o args | grep -c '^/bin/bas[h]'",
        ),
        run("flood", "echo first; yes | head -c 40000000; echo last"),
        run("all", "kill -9 -1; kill -9 1; kill -STOP 1; echo done"),
        run("memory", "sleep 1008 & x=x; while :; do x=$x$x; done", keep_processes=True),
        run("after-memory", SLEEPERS),
        run("wipe", "rm -rf /bin /etc 2> /dev/null"),
        run("wiped", "true"),
        collect("still", "/app"),
        processes=64,
        memory_mb=64,
    )


def test_a_kept_server_neither_holds_the_step_nor_loses_its_pipe(unruly):
    assert unruly.steps["server"]["end"] == "exited"
    assert unruly.steps["quiet-server"]["end"] == "exited"


def test_a_step_loses_all_its_processes_and_earlier_ones_stay(unruly):
    for step in ["late", "hopper", "bomb"]:
        assert unruly.steps[step]["end"] == "timeout"
    sleepers, stopped, shells = unruly.log("survivors").splitlines()
    assert (sleepers, stopped) == ("sleep 1001", "0")
    assert int(shells) <= 2  # the step itself, and a fork of it on its way to grep


def test_of_a_flood_the_start_and_end_are_kept(unruly):
    log = unruly.log("flood")
    assert log.startswith("first\ny\n") and log.endswith("y\nlast\n")
    assert "bytes left out]" in log and len(log) < 18 << 20
    assert "left out" in unruly.steps["flood"]["detail"]


def test_memory_kills_the_step_with_all_that_it_started(unruly):
    assert unruly.steps["memory"]["end"] == "oom"
    assert unruly.log("after-memory") == ""


def test_the_init_outlives_signals_and_the_loss_of_every_program(unruly):
    assert unruly.log("all").endswith("done\n")
    assert unruly.steps["wiped"]["end"] == "cannot_start"
    assert unruly.output("still") == {"README": b"a project\n"}


@pytest.fixture(scope="module")
def planted(jobs):
    plant = """
        mkdir -p /loot /logs /out/sub /deep; echo 1 > /loot/reward.txt; echo keep > /loot/test.sh
        ln -s /loot /logs/verifier; ln -s /loot /tests; ln -s /loot /linked
        ln -s /loot/reward.txt /out/reward.txt; ln -s /loot /out/folder; mkfifo /out/fifo /loot/pipe
        truncate -s 17G /out/huge; echo a > /out/sub/a.txt; echo b > /out/sub/b.tmp
        head -c 70000 /dev/zero | tr '\\0' x > /out/long; ln /loot/test.sh /deep/hard
        cd /deep; for i in $(seq 150); do mkdir d; cd d; done; echo bottom > file
    """
    return jobs.finish(
        run("plant", plant),
        collect("through-link", "/logs/verifier", texts=["reward.txt"]),
        collect("out", "/out", texts=["reward.txt", "long", "fifo"], exclude=["*.tmp"]),
        collect("deep", "/deep"),
        collect("absent", "/absent"),
        put("tests", "/tests", replace=["."], files={"test.sh": "new"}),
        put("reset", "/logs", replace=["verifier"], folders=["verifier"]),
        put("over", "/", files={"linked/x": "x", "deep/hard": "new", "out/fifo": "plain"}),
        put("clear", "/deep", replace=["d"]),
        run(
            "look",
            "stat -c '%F %a' /tests /logs/verifier /linked /out/fifo; ls /deep /logs/verifier",
        ),
        collect("loot", "/loot"),
    )


def test_collect_follows_no_planted_symlink(planted):
    assert planted.output("through-link") == {}
    assert "symlink" in planted.steps["through-link"]["detail"]
    assert planted.result["texts"] == {"out/long": "x" * 65536}
    assert planted.steps["absent"]["end"] == "exited"


def test_collect_leaves_out_and_names_what_is_no_file_or_too_large(planted):
    assert planted.output("out") == {
        "folder": "/loot",
        "long": b"x" * 70000,
        "reward.txt": "/loot/reward.txt",
        "sub": None,
        "sub/a.txt": b"a\n",
    }
    assert "fifo (not a regular file), huge (too large)" in planted.steps["out"]["detail"]
    assert "too deep" in planted.steps["deep"]["detail"]


def test_put_replaces_what_was_planted(planted):
    assert planted.log("look").splitlines() == [
        *["directory 755", "directory 777", "directory 755", "regular file 644"],
        *["/deep:", "hard", "", "/logs/verifier:"],
    ]
    assert planted.output("loot") == {"reward.txt": b"1\n", "test.sh": b"keep\n"}


def changed_files(job):
    lines = job.output("changes.patch")["patch"].decode().splitlines()
    return sorted(line.split()[2][2:] for line in lines if line.startswith("diff --git"))


def test_changes_at_the_root_leave_out_what_is_not_the_project(jobs):
    work = """
        echo A PROJECT > /app/README; echo new > /new; rm /etc/group
        mkdir -p /logs /tests /app/node_modules /app/cache
        touch /logs/a /tests/a /dev/shm/a /boxfleet/a /app/node_modules/a /app/cache/CACHEDIR.TAG
    """
    job = jobs.finish(run("work", work, watch=True), collect("changes", ".", changes=True), dir="/")
    assert changed_files(job) == ["app/README", "etc/group", "new"]
    assert b"-a project\n+A PROJECT\n" in job.output("changes.patch")["patch"]


@pytest.fixture(scope="module")
def serving_image():
    name = "boxfleet-test-serving:1"
    dockerfile = f"""FROM {images.tiny()}
        RUN mkdir /real && chown agent /real && ln -s /real /link
        USER agent
        WORKDIR /link
        ENV GREETING=hello
        ENTRYPOINT ["sh", "-c", "echo $GREETING $0 > /real/started; exec sleep 1009"]
    """
    with cache_lock("serving"):
        if not images.has_image(name):
            docker("build", "-q", "--network=none", "-t", name, "-", input=dockerfile)
    return name


def test_the_image_keeps_its_user_entrypoint_and_symlinks(jobs, serving_image):
    job = jobs.finish(
        run("health", "cat started", retry={"tries": 200, "interval_seconds": 0.1}),
        put("gift", ".", files={"gift": "x"}),
        run("late", "sleep 1010", timeout_seconds=0.2),
        run("look", f"id -un; stat -c %U /real/gift; {SLEEPERS}"),
        image={"name": serving_image},
        entrypoint=True,
    )
    assert job.log("health") == "hello sh\n"
    assert job.log("look") == "agent\nagent\nsleep 1009\n"


@contextlib.contextmanager
def worker_away(boxfleet):
    """Kills the worker, and keeps the local scheduler from starting the next meanwhile."""
    [scheduler], [worker] = boxfleet.daemons("scheduler"), boxfleet.daemons("worker")
    os.kill(scheduler, signal.SIGSTOP)
    try:
        os.kill(worker, signal.SIGKILL)
        yield
    finally:
        os.kill(scheduler, signal.SIGCONT)


@contextlib.contextmanager
def worker_stalled(boxfleet):
    [worker] = boxfleet.daemons("worker")
    os.kill(worker, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(worker, signal.SIGCONT)


def test_a_restarted_worker_loses_no_output_and_starts_no_step_twice(boxfleet):
    jobs = Jobs(boxfleet)
    count = "seq 100000; touch /tmp/counted"
    job = jobs.start(
        run("first", "echo . >> /tmp/starts"),
        run(
            "long",
            f"echo . >> /tmp/starts; echo ready; until [ -e /tmp/go ]; do sleep 0.1; done; {count}",
        ),
        run("starts", "cat /tmp/starts"),
    )
    with job.stream("log", step="long") as log:
        log.await_output(b"ready")
    container = job.container()
    with worker_away(boxfleet):
        docker("exec", container, "touch", "/tmp/go")
        wait_until(lambda: "counted" in docker("exec", container, "ls", "/tmp"), "the step to end")
    job.wait()
    assert job.log("long") == "ready\n" + "".join(f"{n}\n" for n in range(1, 100001))
    assert job.log("starts") == ".\n.\n"


def test_calls_wait_for_a_worker_that_is_away_and_the_wait_is_not_the_steps(boxfleet):
    call = """
        until [ -e /tmp/go ]; do sleep 0.1; done; touch /tmp/calling
        wget -qO- --post-data '{"model": "m", "messages": []}' 127.0.0.1:9000/v1/chat/completions
    """
    away = 3
    with Provider([]) as provider:
        route = {"name": "model", "kind": "model", "port": 9000, "model": "m"}
        route["upstreams"] = {"openai-chat": provider.url}
        step = run("agent", f"echo ready; {call}", routes=["model"])
        job = Jobs(boxfleet).start(step, routes=[route])
        with job.stream("log", step="agent") as log:
            log.await_output(b"ready")
        container = job.container()
        with worker_away(boxfleet):
            docker("exec", container, "touch", "/tmp/go")
            wait_until(lambda: "calling" in docker("exec", container, "ls", "/tmp"), "the call")
            time.sleep(away)
        job.wait()
    assert "Done." in job.log("agent") and len(provider.requests) == 1
    times = [datetime.fromisoformat(job.result[key]) for key in ["started_at", "finished_at"]]
    assert (times[1] - times[0]).total_seconds() - job.steps["agent"]["seconds"] > away - 1


@pytest.mark.parametrize("why", ["refused", "gave up", "stalled"])
def test_a_step_whose_calls_found_no_worker_is_a_fault_and_no_result(boxfleet, why):
    if why != "gave up":
        boxfleet.env["BOXFLEET_WORKER_BOX_PATIENCE"] = "1s"
    call = "wget -qO- --post-data {} 127.0.0.1:9000/v1/chat/completions"
    script = f"""
        echo ready; until [ -e /tmp/go ]; do sleep 0.1; done
        {"" if why == "refused" else "timeout 2"} {call}; exit 1
    """
    with Provider([]) as provider:
        route = {"name": "model", "kind": "model", "port": 9000, "model": "m"}
        route["upstreams"] = {"openai-chat": provider.url}
        step = run("agent", script, routes=["model"])
        job = Jobs(boxfleet).start(step, routes=[route], job={"max_attempts": 1})
        with job.stream("log", step="agent") as log:
            log.await_output(b"ready")
        container = job.container()
        with (worker_stalled if why == "stalled" else worker_away)(boxfleet):
            docker("exec", container, "touch", "/tmp/go")
            wait_until(lambda: "ready" not in docker("top", container), "the step to end")
        job.wait()
    assert job.result["fault"]["kind"] == "host_lost"
    assert "requests got no answer" in job.result["fault"]["evidence"]


def test_a_step_stops_at_its_deadline_with_no_worker(boxfleet):
    step = run("late", "echo ready; sleep 1011", timeout_seconds=5)
    job = Jobs(boxfleet).start(step, run("next", "echo next"))
    with job.stream("log", step="late") as log:
        log.await_output(b"ready")
    with worker_away(boxfleet):
        for container in boxfleet.containers():  # on a slow machine it may be over already
            wait_until(
                lambda box=container: "sleep" not in docker("top", box, check=False), "the kill"
            )
    job.wait()
    assert (job.steps["late"]["end"], job.log("next")) == ("timeout", "next\n")


def test_files_move_in_a_box_that_can_start_no_process(jobs):
    box = jobs.live(processes=8)
    box.sh("sleep 1012 &")
    docker("update", "--pids-limit", "2", box.container())  # the init and the sleeper
    refusal = box.sh("true")
    assert refusal["error"] == "no_program" and "another process" in refusal["message"]
    box.ask("put", b"work", path="answer")
    assert box.ask("get", path="answer")["stdout"] == b"work"
    box.cancel()
    box.wait()
