"""The limits of docs/limits.md on files and on the API, each tried just past it. The program runs
under caps on memory and time, so a limit that is checked only after the harm is done fails too."""

import json
import os
import resource
import socket

import pytest
from support.common import PROGRAM, write_files
from support.fleet import Fleet
from support.program import Boxfleet
from support.results import import_with_metadata
from support.tasks import write_task
from support.trajectories import EVERYTHING, write_job

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MEMORY_CAP_MB = 1024
SECONDS = 200


@pytest.fixture(scope="module")
def cap():
    """Options for starting the program. ASan reserves terabytes, so it caps resident memory."""
    if b"__asan_init" in PROGRAM.read_bytes():
        return {}
    most = MEMORY_CAP_MB * MIB
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (most, most))}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, cap):
    """A scheduler with no worker."""
    program = Boxfleet(tmp_path_factory.mktemp("limits"), MALLOC_ARENA_MAX="2")
    program.env["ASAN_OPTIONS"] += f":hard_rss_limit_mb={MEMORY_CAP_MB}"
    try:
        yield Fleet(program, **cap)
    finally:
        program.close()


def repeat(line, times):
    return "".join(line.replace("#", str(number)) for number in range(times))


def nested(levels):
    return "[" * levels + "]" * levels


def nop_arms(count):
    return "tasks: task\narms:\n" + repeat("- {name: a#, harness: nop}\n", count)


def new_file(path):
    return f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+\n"


def case(name, command, files, message, *marks):
    """A file is a text, a function that gives one, or the size of an empty sparse file."""
    return pytest.param(command.split(), files, message, id=name, marks=marks)


SLOW = pytest.mark.slow
CHECK = "check task"
PLAN = "run e.yaml --dry-run"
RUN = "run task --harness nop"
PROJECT = "run --project app --prompt p --verify v --image i --harness nop"
PRICED = "run task --harness codex --model openai/m --prices p.json --dry-run"
IMPORT = "import in"
TRIALS = "arm,task,reward\n"
TOML = "task/task.toml"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
COMPOSE = "task/environment/docker-compose.yaml"
SIDECAR = {COMPOSE: "services: {db: {image: i, env_file: e}}"}
CHAIN = "".join(f"  s{n}: {{extends: s{n + 1}}}\n" for n in range(17))
IGNORED = "task/tests/.harborignore"
MIN_REWARD = "[[steps]]\nname = 'a'\n[steps.min_reward]\n" + repeat("k# = 1\n", 101)
ARM_FILE = "tasks: task\narms: [{harness: nop, files: {a: big}}]"
KIT = "name: a\ncommand: agent\ninstall: {pypi: agent}"
INCLUDES = {f"{n}.txt": f"-r {n + 1}.txt\n" for n in range(201)}

FILES = [
    case("document", CHECK, {TOML: 4 * MIB + 1}, "limit of 4 MiB"),
    case("toml-levels", CHECK, {TOML: f"a = {nested(65)}"}, "64 levels"),
    case("toml-dots", CHECK, {TOML: "a." * 16001 + "a = 1"}, "16000 dots"),
    case("toml-values", CHECK, {TOML: lambda: f"a = [{'1,' * 499999}]"}, "500000 values", SLOW),
    case("yaml-levels", PLAN, {"e.yaml": nested(66)}, "64 levels"),
    case("yaml-values", PLAN, {"e.yaml": LAUGHS}, "500000 values"),
    case("yaml-aliases", PLAN, {"e.yaml": lambda: f"[&a {'x' * MIB}{', *a' * 32}]"}, "32 MiB"),
    case("faults", PLAN, {"e.yaml": repeat("key#: 1\n", 1001)}, "the first 1000 are listed"),
    case("long-key", PLAN, {"e.yaml": lambda: f"? {'k' * 3 * MIB}\n"}, "unknown key"),
    case("instruction", CHECK, {"task/instruction.md": MIB + 1}, "limit of 1 MiB"),
    case("dockerfile", CHECK, {"task/environment/Dockerfile": MIB + 1}, "limit of 1 MiB"),
    case("pre-artifacts", CHECK, {"task/pre_artifacts.sh": MIB + 1}, "limit of 1 MiB"),
    case("variables", CHECK, {TOML: "[environment.env]\n" + repeat("V# = 1\n", 1001)}, "1000 var"),
    case("compose", CHECK, {COMPOSE: MIB + 1}, "limit of 1 MiB"),
    case("env-file", CHECK, SIDECAR | {"task/environment/e": MIB + 1}, "limit of 1 MiB"),
    case("extends", CHECK, {COMPOSE: f"services:\n{CHAIN}  s17: {{image: i}}"}, "limit of 16"),
    case("harborignore", CHECK, {IGNORED: MIB + 1}, "limit of 1 MiB"),
    case("harborignore-patterns", CHECK, {IGNORED: "a\n" * 10001}, "10000 patterns"),
    case("min-reward", CHECK, {TOML: MIN_REWARD, "task/steps/a/instruction.md": "x"}, "100 keys"),
    case("arm-file", PLAN, {"e.yaml": ARM_FILE, "big": 64 * MIB + 1}, "limit of 64 MiB"),
    case("row-id", "check r.jsonl", {"r.jsonl": json.dumps({"instance_id": "i" * 201})}, "to 199"),
    case("user-name", f"token add {'u' * 33}", {}, "up to 31"),
    case("tests-folder", RUN, {"task/tests/data": 32 * GIB + 1}, "32 GiB"),
    case("harness", "run task --harness ./h.yaml", {"h.yaml": 4 * MIB + 1}, "limit of 4 MiB"),
    case("list", PLAN, {"e.yaml": f"task: [{'a,' * 10001}]"}, "10000 items"),
    case("arms", PLAN, {"e.yaml": nop_arms(1001)}, "1000 arms"),
    case("repeats", f"{RUN} --repeats 100001", {}, "to 100000"),
    case("trials", f"{PLAN} --repeats 83334", {"e.yaml": nop_arms(3)}, "250002 trials"),
    case("blank-cell", IMPORT, {"in": lambda: TRIALS + "\u00a0" * MIB + ",t,1"}, "lacks an arm"),
    case("retries", f"{RUN} --retries 101", {}, "to 100"),
    case("run-name", f"{RUN} --name {'n' * 101}", {}, "up to 100"),
    case("manifest", "run m.jsonl", {"m.jsonl": 256 * MIB + 1}, "limit of 256 MiB", SLOW),
    case("prices", PRICED, {"p.json": 64 * MIB + 1}, "limit of 64 MiB"),
    case("json-levels", PRICED, {"p.json": nested(1001)}, "1000 levels"),
    case(
        "json-values", PRICED, {"p.json": lambda: f"[{'0,' * 20_000_000}0]"}, "20000000 JSON", SLOW
    ),
    case("token", "ls --token-file t", {"t": 4 * KIB + 1}, "limit of 4 KiB"),
    case("project", PROJECT, {"app/data": 4 * GIB + 1}, "limit of 4 GiB"),
    case("ignore-file", PROJECT, {"app/.boxfleetignore": MIB + 1}, "limit of 1 MiB"),
    case("patterns", PROJECT, {"app/.boxfleetignore": "a\n" * 10001}, "10000 patterns"),
    case("patch", "apply p", {"p": 1023 * MIB + 1}, "limit of 1023 MiB"),
    case(
        "patch-files",
        "apply p",
        {"p": lambda: "diff --git a/a b/a\n" * 1_000_001},
        "1000000 files",
        SLOW,
    ),
    case(
        "patch-lists",
        "vet p.patch",
        {"p.patch": repeat(new_file("#/requirements.txt"), 1001)},
        "1000 lists",
    ),
    case("requirements", "vet r.txt", {"r.txt": 16 * MIB + 1}, "limit of 16 MiB"),
    case(
        "included-bytes",
        "vet r.txt",
        {"r.txt": "-r s.txt", "s.txt": lambda: " " * 16 * MIB},
        "limit of 16 MiB",
    ),
    case("lock-file", "vet uv.lock", {"uv.lock": 64 * MIB + 1}, "limit of 64 MiB"),
    case(
        "pipfile-lock", "vet Pipfile.lock", {"Pipfile.lock": lambda: " " * 4 * MIB + "{}"}, "4 MiB"
    ),
    case("included-files", "vet 0.txt", INCLUDES, "200 files"),
    case("packages", "vet r.txt", {"r.txt": "same\n" * 10001}, "10000 packages"),
    case("csv", IMPORT, {"in": 512 * MIB + 1}, "limit of 512 MiB"),
    case("csv-columns", IMPORT, {"in": "arm,task,reward" + "," * 16382}, "16384 columns"),
    case("imported-arms", IMPORT, {"in": TRIALS + repeat("a#,t,1\n", 501)}, "500 arms"),
    case("imported-name", IMPORT, {"in": f"{TRIALS}a,{'t' * 1025},1"}, "1024 bytes"),
    case(
        "imported-trials",
        IMPORT,
        {"in": lambda: TRIALS + "a,t,1\n" * 250001},
        "250000 trials",
        SLOW,
    ),
    case(
        "imported-trial",
        IMPORT,
        {"in": lambda: f"arm,task,reward,host\na,t,1,{'h' * 4 * MIB}"},
        "4 MiB",
    ),
    case("jsonl-line", IMPORT, {"in": lambda: "{" + " " * 256 * MIB}, "limit of 256 MiB", SLOW),
    case("job-result", IMPORT, {"in/a/result.json": 256 * MIB + 1}, "limit of 256 MiB"),
    case("kit-lock", "harness install ./h.yaml", {"h.yaml": KIT, "h.lock": 16 * MIB + 1}, "16 MiB"),
]


@pytest.mark.parametrize(("command", "files", "message"), FILES)
def test_a_file_past_a_limit_is_refused(fleet, cap, tmp_path, command, files, message):
    write_task(tmp_path / "task")
    for name, content in files.items():
        if isinstance(content, int):
            with open(write_files(tmp_path, {name: ""}) / name, "w") as sparse:
                sparse.truncate(content)
        else:
            write_files(tmp_path, {name: content() if callable(content) else content})
    env = {"OPENAI_API_KEY": "unused"}
    done = fleet.boxfleet(*command, cwd=tmp_path, env=env, code=None, timeout=SECONDS, **cap)
    for name in files:
        (tmp_path / name).unlink()
    assert done.returncode in (1, 2) and message in done.stderr + done.stdout, done.stderr[-2000:]


def test_an_imported_trajectory_past_its_limit_is_left_out(fleet, tmp_path):
    job = write_job(tmp_path, {"t": EVERYTHING})
    os.truncate(job / "t/agent/trajectory.json", 256 * MIB + 1)
    assert "limit of 256 MiB" in fleet.boxfleet("import", job, "--name", "large").stderr
    assert fleet.boxfleet.trials("large")["t", "a", 1]["reward"] == 0.5


def test_metadata_is_kept_up_to_its_limits(fleet, tmp_path):
    values = ["v" * 200, "w" * 201, *map(str, range(49))]
    write_task(tmp_path, f"[metadata]\nlist = {values}\n" + repeat("k# = 'v'\n", 100))
    plan = fleet.boxfleet.json("run", tmp_path, "--harness", "nop", "--dry-run")
    kept = plan["manifest"]["tasks"][0]["metadata"]
    assert kept == {"list": [values[0], *values[2:50]]} | {f"k{n}": "v" for n in range(99)}


def test_a_report_splits_into_at_most_200_groups(fleet, tmp_path):
    import_with_metadata(fleet.boxfleet, "split", [{"size": str(n)} for n in range(201)])
    by_size = ["report", "split", "--by", "size"]
    assert "201 groups" in fleet.boxfleet(*by_size, code=2).stderr
    fleet.boxfleet(*by_size, "--exclude-task", "task-0")


@pytest.mark.slow
def test_a_fleet_has_at_most_1000_users(boxfleet):
    with Fleet(boxfleet).http() as http:
        answers = [http.post("/v1/users", json={"name": f"u{n}"}) for n in range(1001)]
    assert [answer.is_success for answer in answers] == [True] * 1000 + [False]
    assert "at most 1000 users" in answers[-1].text


BLOB = "a" * 64


@pytest.mark.parametrize(
    ("line", "role", "most"),
    [
        ("POST /v1/boxes", "client", MIB),
        ("POST /v1/groups", "client", 64 * MIB),
        ("POST /v1/boxes/b/exec", "client", 96 * MIB),
        ("POST /v1/runs", "client", 256 * MIB),
        ("POST /v1/sync", "worker", 256 * MIB),
        (f"PUT /v1/blobs/{BLOB}", "client", 256 * GIB),
        ("PUT /v1/boxes/b/files?path=f", "client", 256 * GIB),
    ],
)
def test_a_body_past_its_limit_is_refused_before_it_is_sent(fleet, line, role, most):
    headers = f"Authorization: Bearer {fleet.token(role)}\r\nContent-Length: {most + 1}"
    assert status_of(fleet, line, headers) == 413


def test_a_head_past_its_limit_is_refused(fleet):
    assert status_of(fleet, "GET /v1/hosts", "Padding: " + "x" * 32 * KIB) == 431


def status_of(fleet, line, headers):
    with socket.create_connection(("127.0.0.1", fleet.port), timeout=SECONDS) as connection:
        connection.sendall(f"{line} HTTP/1.1\r\nHost: x\r\n{headers}\r\n\r\n".encode())
        return int(connection.recv(99).split()[1])


def submission(template=None, job=None, **more):
    box = {"image": {"name": "i"}, "limits": {"cpus": 1, "memory_bytes": 64 * MIB}}
    jobs = [{"id": "j"} | (job or {})]
    return {"group": "g", "templates": [box | (template or {})], "jobs": jobs} | more


def many(count, **keys):
    return [{"name": f"n{number}"} | keys for number in range(count)]


SYNC = {"protocol": 2, "host": "h", "identity": "i", "session": "s"}
REQUESTS = {
    "steps": ("groups", submission({"steps": many(2501, shell="true")}), "2500 steps"),
    "mounts": ("groups", submission({"mounts": [{}] * 65}), "64 mounts"),
    "routes": ("groups", submission({"routes": many(257)}), "256 routes"),
    "cpus": ("groups", submission({"limits": {"cpus": 4097, "memory_bytes": GIB}}), "4096 CPUs"),
    "attempts": ("groups", submission(job={"max_attempts": 1001}), "1 to 1000"),
    "id": ("groups", submission(job={"id": "j" * 101}), "up to 99"),
    "meters": ("groups", submission(meters=many(33, limit=1)), "32 meters"),
    "secrets": ("groups", submission(secrets={"key": "k" * MIB}), "1048576"),
    "levels": ("groups", f'{{"document": {nested(1000)}}}', "1000 levels"),
    "ttl": ("boxes", {"image": "i", "ttl_seconds": 7 * 86400 + 1}, "604800"),
    "blobs-asked": ("blobs/missing", {"blobs": [BLOB] * 10001}, "10000 names"),
    "reports": ("sync", SYNC | {"reports": [{"job": "j"}] * 1001}, "1000 reports"),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_past_a_limit_is_refused(fleet, name):
    path, body, message = REQUESTS[name]
    with fleet.http("worker" if path == "sync" else "client") as http:
        answer = http.post(
            f"/v1/{path}", content=body if isinstance(body, str) else json.dumps(body)
        )
    assert answer.status_code in (400, 413) and message in answer.text, answer.text


@pytest.mark.slow
def test_a_submission_of_too_many_jobs_is_refused(fleet):
    with fleet.http() as http:
        answer = http.post("/v1/groups", json=submission(jobs=[{}] * 1_000_001))
    assert answer.status_code == 413 and "1000000 jobs" in answer.text
