"""How the CPU time of each command and its scheduler grows at ten times the size."""

import argparse
import contextlib
import json
import os
import subprocess
import time

import measure
from support import images, rows, trajectories
from support.common import PROGRAM, write_files
from support.fleet import Fleet
from support.indexes import Index
from support.registry import Registry
from support.results import import_with_metadata
from support.tasks import make_task, write_task

CONFIG = """artifacts = ["/logs/artifacts/model.patch"]
agent.timeout_sec = 5400
verifier.environment_mode = "separate"
environment = {docker_image = "base", cpus = 1, memory_mb = 1024, allow_internet = false}
"""
VERIFIER = {"tests/Dockerfile": "FROM base\nCOPY test.sh /tests/test.sh\n"}
PATCH = "--- a/{0}\n+++ b/{0}\n@@ -1 +1 @@\n-same\n+same\n"

# Each writes its input into a folder, and returns the command that reads it there. In a command,
# ROUND stands for the number of the round.


def check(fleet, folder, tasks):
    for number in range(tasks):
        write_task(folder / f"task-{number}", CONFIG, VERIFIER)
    return ["check", "."]


def dry_run(fleet, folder, trials):
    check(fleet, folder, trials // 10)
    arms = ["--harness", "nop", "--harness", "oracle"]
    return ["run", ".", *arms, "--repeats", 5, "--dry-run", "--json"]


def import_csv(fleet, folder, trials):
    rows = (f"arm-{n % 2},task-{n // 10},{n % 3 % 2},0.25\n" for n in range(trials))
    write_files(folder, {"in.csv": "arm,task,reward,cost_usd\n" + "".join(rows)})
    return ["import", "in.csv"]


def source_files(folder, count):
    names = [f"src/{number // 50}/{number}.py" for number in range(count)]
    write_files(folder, dict.fromkeys(names, "same\n"))
    return names


def apply(fleet, folder, files):
    write_files(folder, {"fix.patch": "".join(map(PATCH.format, source_files(folder, files)))})
    return ["apply", "fix.patch", "--yes"]


def audit(fleet, folder, files):
    source_files(folder, files)
    return ["audit", "."]


def vet(fleet, folder, packages):
    index = fleet.stack.enter_context(contextlib.closing(Index()))
    names = [f"package-{number}" for number in range(packages)]
    for name in names:
        index.add_pypi(name)
    write_files(folder, {"requirements.txt": "\n".join(names)})
    return ["vet", "requirements.txt", "--index", index.pypi]


def swebench_rows(fleet, folder, count):
    row = {
        "problem_statement": "Fix the parser.\n" * 100,
        "eval_script": rows.eval_script("abc", "+line\n" * 200, "test_a.py"),
        "log_parser": "parse_log_pytest",
        "eval_type": "pass_and_fail",
        "FAIL_TO_PASS": ["test_a.py::test_new"],
        "PASS_TO_PASS": [f"test_a.py::test_{number}" for number in range(100)],
    }
    folder.mkdir()
    each = (row | {"instance_id": f"a__b-{n}", "image": f"image-{n}"} for n in range(count))
    return ["check", rows.write_rows(folder / "rows.jsonl", each)]


def registry(fleet, folder, tasks):
    check(fleet, folder, tasks)
    listed = [{"name": f"task-{number}", "path": f"task-{number}"} for number in range(tasks)]
    dataset = {"name": "set", "version": "1", "tasks": listed}
    write_files(folder, {"registry.json": json.dumps([dataset])})
    return ["check", ".", "--dataset", "set"]


def harborignore(fleet, folder, files):
    write_task(folder, CONFIG, VERIFIER | {"tests/.harborignore": "*.log\nscratch/\n"})
    source_files(folder / "tests", files)
    return ["run", ".", "--harness", "nop", "--detach", "--name", f"{folder.name}-ROUND"]


def matrix(fleet, folder, arms):
    write_task(folder / "task", CONFIG, VERIFIER)
    variants = {f"v{number}": f"{number}. {{instruction}}" for number in range(arms)}
    experiment = {"tasks": "task", "arms": ["./a.yaml"], "matrix": {"instruction": variants}}
    write_files(folder, {"e.yaml": json.dumps(experiment), "a.yaml": "name: a\ncommand: a\n"})
    return ["run", "e.yaml", "--dry-run"]


def harness_show(fleet, folder, variables):
    env = {f"V{number}": "value" for number in range(variables)}
    write_files(folder, {"a.yaml": json.dumps({"extends": "codex", "name": "a", "env": env})})
    return ["harness", "show", "./a.yaml"]


def pull(fleet, folder, tasks):
    """All name one image on loopback, so that downloads do not hide the rest."""
    server = fleet.stack.enter_context(contextlib.closing(Registry(fleet.boxfleet.folder)))
    image = server.publish("one", f"FROM {images.tiny()}\n")
    fleet.stack.callback(subprocess.run, ["docker", "rmi", image], capture_output=True)
    fleet.boxfleet.env["DOCKER_CONFIG"] = server.docker_config
    for number in range(tasks):
        make_task(folder / f"task-{number}", environment={"docker_image": image})
    return ["pull", "."]


def conversation(turns):
    def turn(number):
        call = {"tool_call_id": f"c{number}", "function_name": "bash"}
        result = {"source_call_id": f"c{number}", "content": trajectories.LONG_OUTPUT}
        return {
            "step_id": number + 2,
            "source": "agent",
            "message": "I will look.",
            "tool_calls": [call | {"arguments": {"command": f"cat file-{number}"}}],
            "observation": {"results": [result]},
        }

    steps = [{"step_id": 1, "source": "user", "message": "Fix it."}, *map(turn, range(turns))]
    return {"schema_version": "ATIF-v1.8", "agent": {"name": "a", "version": "1"}, "steps": steps}


def stored_run(fleet, folder, trials, turns=20):
    """Imports trials that each have a trajectory of their own, and returns the run's name."""
    shared = conversation(turns)
    each = {f"task-{n}": shared | {"session_id": f"{folder.name}-{n}"} for n in range(trials)}
    fleet.boxfleet("import", trajectories.write_job(folder / "job", each), "--name", folder.name)
    return folder.name


def trajectory(fleet, folder, turns):
    return ["trajectory", f"{stored_run(fleet, folder, 1, turns)}/task-0/a"]


def long_messages(fleet, folder, turns):
    return ["export", stored_run(fleet, folder, 1, turns), "--format", "messages", "--out", "-"]


def search(fleet, folder, trials):
    return ["search", stored_run(fleet, folder, trials), "file-1[0-9]"]


def export_messages(fleet, folder, trials):
    return ["export", stored_run(fleet, folder, trials), "--format", "messages", "--out", "-"]


def export_archive(fleet, folder, trials):
    return ["export", stored_run(fleet, folder, trials), "--out", "ROUND.tar.zst"]


def import_archive(fleet, folder, trials):
    fleet.boxfleet("export", stored_run(fleet, folder, trials), "--out", folder / "run.tar.zst")
    return ["import", "run.tar.zst", "--name", f"{folder.name}-ROUND"]


def report_by(fleet, folder, tasks):
    folder.mkdir()
    groups = [{"language": f"language-{number % (tasks // 10)}"} for number in range(tasks)]
    import_with_metadata(fleet.boxfleet, folder.name, groups)
    return ["report", folder.name, "--by", "language"]


def backup(fleet, folder, trials):
    stored_run(fleet, folder, trials)
    return ["backup", "ROUND/"]


def restore(fleet, folder, trials):
    stored_run(fleet, folder, trials)
    fleet.boxfleet("backup", f"{folder}/backup/")
    return ["restore", "backup", "--home", "home-ROUND"]


def usage(fleet, folder, users):
    """Each user has a run."""
    write_files(folder, {"in.csv": "arm,task,reward\na,t,1\n"})
    for number in range(users):
        fleet.boxfleet("import", folder / "in.csv", env=fleet.add_user(f"user-{number}"))
    return ["usage"]


def token_ls(fleet, folder, users):
    usage(fleet, folder, users)
    return ["token", "ls"]


# Each with its usual size.
CASES = [
    (check, 500, "tasks"),
    (dry_run, 5000, "trials"),
    (import_csv, 10000, "trials"),
    (apply, 200, "files"),
    (audit, 3000, "files"),
    (vet, 50, "packages"),
    (swebench_rows, 500, "rows"),
    (registry, 100, "tasks"),
    (harborignore, 500, "files"),
    (matrix, 50, "arms"),
    (harness_show, 90, "variables"),
    (pull, 30, "tasks"),
    (trajectory, 500, "turns"),
    (long_messages, 500, "turns"),
    (search, 50, "trials"),
    (export_messages, 50, "trials"),
    (export_archive, 50, "trials"),
    (import_archive, 50, "trials"),
    (report_by, 200, "tasks"),
    (backup, 50, "trials"),
    (restore, 50, "trials"),
    (usage, 20, "users"),
    (token_ls, 20, "users"),
]


def cost(fleet, command, folder):
    """CPU seconds with the scheduler's, and the command's peak megabytes. Without GNU time, the
    peak would include our own."""
    peak = fleet.boxfleet.folder / "peak"
    timed = ["/usr/bin/time", "-f", "%M", "-o", peak, PROGRAM, *command]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    clock = ((~fleet.scheduler.process.pid) << 3) | 2  # as clock_getcpuclockid(3) gives it
    before = time.clock_gettime(clock)
    child = subprocess.Popen(timed, cwd=folder, env=fleet.boxfleet.env, **quiet)
    _, status, used = os.wait4(child.pid, 0)
    assert status == 0, command
    scheduler = time.clock_gettime(clock) - before
    return used.ru_utime + used.ru_stime + scheduler, int(peak.read_text()) / 1024


def costs(prepare, size, rounds):
    """On a scheduler that holds nothing else."""
    with measure.fresh_boxfleet() as boxfleet, contextlib.ExitStack() as stack:
        fleet = Fleet(boxfleet)
        fleet.stack = stack  # for the servers that a case starts
        folder = boxfleet.folder / prepare.__name__.replace("_", "-")
        words = list(map(str, prepare(fleet, folder, size)))
        commands = ([word.replace("ROUND", str(n)) for word in words] for n in range(rounds))
        return zip(*(cost(fleet, command, folder) for command in commands), strict=True)


def compare(prepare, size, unit, rounds):
    usual, _ = costs(prepare, size, rounds)
    large, peaks = costs(prepare, 10 * size, rounds)
    print(
        f"{prepare.__name__}, {10 * size} {unit}: {measure.spread(large)} s of CPU, "
        f"{max(peaks):.0f} MB; {measure.ratio(large, usual)} times that of {size}",
        flush=True,
    )


def main():
    names = [prepare.__name__ for prepare, _, _ in CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="CASE")
    options = parser.parse_args()
    for prepare, size, unit in CASES:
        if prepare.__name__ in options.only:
            compare(prepare, size, unit, options.rounds)


if __name__ == "__main__":
    main()
