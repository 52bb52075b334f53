"""All of a task's files reach the box, and all of the agent's work reaches the verifier."""

import contextlib
import os
import re
import socket
import socketserver
import threading

from support.common import docker, write_files
from support.tasks import make_harness, make_task

FIX = "echo right > src/value"
WRITES_ZXY = "for name in z x y; do echo > $name; sleep 0.1; done"
OLDEST_FIRST = "$(stat -c '%y %n' * | sort | awk '{ printf $NF }')"
IS_FIXED = "grep -qx right src/value"


def run_project(boxfleet, image, commands, verify, *flags, **options):
    for name, command in commands.items():
        flags += ("--harness", make_harness(boxfleet.folder, name, command))
    task = ["--project", "app", "--prompt", "mend it", "--verify", verify, "--image", image]
    trials = boxfleet.run(*task, "--memory", "128m", *flags, **options)
    return {arm: trial for (_, arm, _), trial in trials.items()}


def test_files_keep_the_order_of_their_times_there_and_back(boxfleet, tiny_image):
    """Neither order is that of the names, and the times are a nanosecond apart, in the future."""
    project = write_files(boxfleet.folder / "app", dict.fromkeys("abc", ""))
    for later, name in enumerate("bca"):
        os.utime(project / name, ns=(0, 4 * 10**18 + later))
    commands = {"agent": WRITES_ZXY}
    verify = f"echo {OLDEST_FIRST}; test {OLDEST_FIRST} = bcazxy"
    for flags in [(), ("--setup", "true")]:
        [trial] = run_project(boxfleet, tiny_image, commands, verify, *flags).values()
        assert trial["outcome"] == "pass", boxfleet("logs", trial["id"]).stdout
    boxfleet("gc", "--images")


def test_artifacts_keep_the_order_of_their_times(boxfleet):
    solve = f"cd /logs/artifacts; {WRITES_ZXY}"
    verify = f"cd /logs/artifacts; test {OLDEST_FIRST} = zxy && echo 1 > /logs/verifier/reward.txt"
    task = make_task(boxfleet.folder / "task", solve, verify, separate=True)
    [trial] = boxfleet.run(task, "--harness", "oracle").values()
    assert trial["outcome"] == "pass"


def test_a_build_cannot_push_the_fix_out(boxfleet, tiny_image):
    files = {"src/value": "wrong\n", "src/.gitignore": "*.o\n", ".gitignore": "build/\n"}
    write_files(boxfleet.folder / "app", files | {"src/old.o": "stale"})
    fill = "mkdir {0}; for n in $(seq 8); do truncate -s 128M {0}/$n; done"
    commands = {
        "new": f"{fill.format('build')}; {FIX}",
        "rebuilt": f"truncate -s 300M src/old.o src/new.o; {FIX}",
        "protected": f"{fill.format('cache')}; {FIX}",
    }
    trials = run_project(boxfleet, tiny_image, commands, IS_FIXED, "--protect", "cache/")
    for trial in trials.values():
        assert (trial["outcome"], trial["reason"]) == ("pass", None)
        patch = boxfleet("patch", trial["id"]).stdout
        assert re.findall(r"^diff --git a/(\S+)", patch, re.MULTILINE) == ["src/value"]


@contextlib.contextmanager
def engine_that_loses_a_helper(path):
    """The real engine behind a relay, which removes the first container that is looked into."""
    real = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://")
    removed = []

    def relay(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                look = re.match(rb"HEAD \S*/containers/(\w+)/archive", data)
                if look and not removed:
                    removed.append(docker("rm", look[1].decode()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as engine:
                engine.connect(real)
                threading.Thread(target=relay, args=[self.request, engine], daemon=True).start()
                relay(engine, self.request)

    with socketserver.ThreadingUnixStreamServer(str(path), Handler) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield removed
        finally:
            server.shutdown()


def test_a_helper_that_has_gone_makes_no_file_look_new(boxfleet):
    task = make_task(
        boxfleet.folder / "task", "echo '# more' >> group", environment={"workdir": "/etc"}
    )
    with engine_that_loses_a_helper(boxfleet.folder / "e") as removed:
        env = {"DOCKER_HOST": f"unix://{boxfleet.folder}/e"}
        [trial] = boxfleet.run(task, "--harness", "oracle", env=env).values()
    patch = boxfleet("patch", trial["id"]).stdout
    assert removed and trial["attempts"] == 1
    assert "--- a/group" in patch and "new file" not in patch


def test_files_beside_a_named_image_reach_the_working_directory(boxfleet):
    files = {"environment/Dockerfile": None, "environment/data/word": "done\n"}
    files |= {"environment/README": "the task's own\n", "environment/old": "gone\n"}
    solve = "cp data/word answer && echo more >> README && rm old"
    make_task(boxfleet.folder / "tasks/shared", solve, files=files)
    verify = "cmp data/word answer && echo 1 > /logs/verifier/reward.txt"
    files |= {"tests/Dockerfile": None}
    make_task(boxfleet.folder / "tasks/separate", solve, verify, True, files)
    built = {"environment/data/word": "done\n"}
    make_task(boxfleet.folder / "tasks/only-a-context", solve, files=built)
    trials = boxfleet.run("tasks", "--harness", "oracle")
    outcomes = {task: trial["outcome"] for (task, _, _), trial in trials.items()}
    assert outcomes == {"shared": "pass", "separate": "pass", "only-a-context": "fail"}
    patch = boxfleet("patch", trials["shared", "oracle", 1]["id"]).stdout
    assert " the task's own\n+more\n" in patch and "-gone\n" in patch and "data/word" not in patch


def test_a_large_artifact_arrives_and_one_past_the_limit_is_named(boxfleet):
    verify = (
        "[ $(stat -c %s answer) = $((300 << 20)) ]; echo $((1 - $?)) > /logs/verifier/reward.txt"
    )
    make_task(boxfleet.folder / "tasks/large", "truncate -s 300M answer", verify, True)
    solve = "truncate -s 17G /logs/artifacts/weights.bin; echo done > answer"
    make_task(boxfleet.folder / "tasks/past", solve, separate=True)
    trials = boxfleet.run("tasks", "--harness", "oracle", "--name", "r", code=1)
    assert trials["large", "oracle", 1]["outcome"] == "pass"
    past = trials["past", "oracle", 1]
    assert (past["outcome"], past["reason"]) == ("error", "too_large")
    for view in [["logs", past["id"]], ["report", "r"], ["results", "r"], ["wait", "r"]]:
        shown = boxfleet(*view, code=None)
        assert "weights.bin" in shown.stdout + shown.stderr, view
    said = boxfleet("resume", "r", "--errors", code=1).stderr
    assert "skips 1 of them" in said and "retries such trials" not in said
    assert boxfleet.trials("r")["past", "oracle", 1]["jobs"] == past["jobs"]


def test_a_change_past_the_limit_is_named_and_the_rest_is_kept(boxfleet, tiny_image):
    write_files(boxfleet.folder / "app", {"src/value": "wrong\n"})
    commands = {"agent": f"truncate -s 257M a.dump; {FIX}"}
    [trial] = run_project(boxfleet, tiny_image, commands, IS_FIXED, code=1).values()
    assert (trial["outcome"], trial["reason"]) == ("error", "too_large")
    assert "a.dump" in trial["detail"] and "+right" in boxfleet("patch", trial["id"]).stdout


def test_verify_is_first_tried_on_the_untouched_project(boxfleet, tiny_image):
    write_files(boxfleet.folder / "app", {"src/value": "wrong\n"})
    run = ["run", "--project", "app", "--prompt", "x", "--image", tiny_image, "--harness", "nop"]
    for verify, cause in [("pytset -q", "not found"), ("./src/value", "Permission denied")]:
        said = boxfleet(*run, "--verify", verify, code=2).stderr
        assert cause in said and "--verify cannot start" in said
    assert boxfleet.json("ls")["runs"] == []
    assert "already passes" in boxfleet(*run, "--verify", "test -e src/value").stderr
    assert "already passes" not in boxfleet(*run, "--verify", IS_FIXED).stderr
