"""deploy/slurm and `boxfleet slurm up` on a real Slurm, whose two nodes share this machine. The
user is `nobody`, who has no Docker, no subordinate ids and no cgroup of their own."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import trials
from slurm import CAN_CONFINE, Slurm
from support.common import PROGRAM, ROOT, process_files, wait_until
from support.fleet import Fleet
from support.network import Namespace
from support.program import Boxfleet

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="Slurm's daemons need root")

SCRIPTS = ROOT / "deploy/slurm"
MIB = 1 << 20


@pytest.fixture(scope="module")
def slurm(request):
    tracker = getattr(request, "param", "linuxproc")
    if tracker == "cgroup" and not CAN_CONFINE:
        pytest.skip("needs cgroup v1")
    with contextlib.closing(Namespace()) as space, contextlib.closing(Slurm(space, tracker)) as it:
        it.start()
        yield it


@pytest.fixture
def boxfleet(tmp_path, slurm):
    with slurm.namespace.inside(), contextlib.closing(Boxfleet(tmp_path, "direct-one-id")) as it:
        shutil.copytree(SCRIPTS, tmp_path, dirs_exist_ok=True)
        shutil.copy(PROGRAM, tmp_path)
        it.env |= slurm.env | {"BOXFLEET_PROGRAM": str(tmp_path / PROGRAM.name)}
        it.env["BOXFLEET_SLURM_DISK"] = str(it.home)
        del it.env["BOXFLEET_WORKER_ADMIT"]
        it(it.home, program=shutil.which("mkdir"))
        yield it
        slurm.cancel_all()


@pytest.fixture
def run(boxfleet):
    with trials.PaidRun(boxfleet) as run:
        yield run


class Cluster:
    def __init__(self, boxfleet, slurm):
        self.boxfleet = boxfleet
        self.slurm = slurm

    def sbatch(self, resources, *command, **variables):
        words = ["--parsable", *resources.split(), *command]
        # The scripts choose the engine.
        env = {"BOXFLEET_WORKER_ENGINE": ""} | variables
        return self.boxfleet(*words, program=shutil.which("sbatch"), env=env).stdout.strip()

    def log(self, job):
        return "".join(path.read_text() for path in self.boxfleet.folder.glob(f"slurm-{job}*.out"))

    def until(self, job, condition, what):
        def checked():
            ended = not self.slurm("squeue", "-h", "-j", job)
            assert (found := condition()) or not ended, self.log(job)
            return found

        return wait_until(checked, what, 240)


class WorkerJobs(Cluster):
    """Their scheduler is outside Slurm, and their images come through it."""

    def __init__(self, boxfleet, slurm):
        super().__init__(boxfleet, slurm)
        self.fleet = Fleet(boxfleet)
        token = self.fleet.scheduler.home / "worker.token"
        self.joining = ["--scheduler", self.fleet.url, "--token-file", token]

    def submit(self, resources, *options, **variables):
        variables["BOXFLEET_WORKER_IMAGE_STORE"] = ""
        return self.sbatch(resources, "workers.sh", *self.joining, *options, **variables)

    def hosts(self, job, count=1):
        """The job's workers, once so many have joined."""

        def joined():
            hosts = self.fleet.hosts().values()
            found = [host for host in hosts if host["labels"].get("slurm_job") == job]
            return len(found) == count and sorted(found, key=lambda host: host["name"])

        return self.until(job, joined, f"the workers of job {job}")


@pytest.fixture
def cluster(boxfleet, slurm):
    return WorkerJobs(boxfleet, slurm)


def budgets(hosts):
    return [(host["name"], host["cpus"], host["memory_bytes"] // MIB) for host in hosts]


def test_each_node_gets_a_worker_with_its_part_of_the_allocation(cluster):
    first = cluster.submit("--nodes 2 --cpus-per-task 2 --mem 1G --time 60")
    assert budgets(cluster.hosts(first, 2)) == [("n1-65534-1", 2, 768), ("n2-65534-1", 2, 768)]
    cluster.until(first, lambda: cluster.log(first).count("by measured use") == 2, "its log")

    second = cluster.submit("--nodelist n1 --cpus-per-task 2 --mem-per-cpu 300M --array 7")
    assert budgets(cluster.hosts(second)) == [("n1-65534-2", 2, 344)]
    cluster.slurm.cancel_all()

    whole = cluster.submit("--nodelist n2 --exclusive --mem 0")
    assert budgets(cluster.hosts(whole)) == [("n2-65534-1", 4, 3840)]


@pytest.mark.skipif(not CAN_CONFINE, reason="needs cgroup v1")
def test_a_worker_that_is_given_no_budget_keeps_within_its_job(cluster):
    options = " ".join(map(str, cluster.joining))
    command = f"$BOXFLEET_PROGRAM worker --engine direct {options} --label slurm_job=$SLURM_JOB_ID"
    unset = {"BOXFLEET_WORKER_MEMORY": ""}
    (host,) = cluster.hosts(cluster.sbatch("--mem 1G --wrap", command, **unset))
    assert host["memory_bytes"] == 768 * MIB


@pytest.mark.parametrize(
    ("slurm", "ending"),
    [("linuxproc", "CANCELLED"), ("cgroup", "CANCELLED"), ("linuxproc", "TIMEOUT")],
    indirect=["slurm"],
)
def test_a_job_that_ends_in_mid_run_costs_no_trial_and_leaves_no_box(cluster, run, ending):
    boxfleet = cluster.boxfleet
    assert boxfleet("doctor", "--engine", "docker", code=None).returncode != 0
    doomed = cluster.submit("--nodelist n1 --mem 1G --time 60")
    run.submit("run", 4, "--parallel", 2)
    cluster.until(doomed, lambda: len(run.calls) == 2, "two agents to call")
    inits = [Path(f"/proc/{boxfleet.engine.init(box)}") for box in boxfleet.containers()]
    assert len(inits) == 2
    if CAN_CONFINE:
        assert all(f"/job_{doomed}/" in (init / "cgroup").read_text() for init in inits)

    if ending == "TIMEOUT":
        cluster.slurm("scontrol", "update", f"JobId={doomed}", "EndTime=now+2")
    else:
        cluster.slurm("scancel", doomed)
    assert cluster.slurm.ending(doomed) == ending
    assert not boxfleet.containers(), cluster.log(doomed)
    assert cluster.log(doomed).count("its host was reclaimed") == 2
    assert [trial["outcome"] for trial in boxfleet.trials("run").values()] == ["queued"] * 4

    cluster.submit("--nodelist n2 --mem 1G --time 60")
    assert sorted(trial["attempts"] for trial in run.finish("run")) == [1, 1, 2, 2]
    assert len(run.calls) == 6


def test_a_worker_takes_only_what_ends_in_time_and_then_leaves(boxfleet, cluster, run):
    # The first could end within the job's 30 minutes, but not within those less the margin.
    run.submit("long", 1, agent={"timeout_sec": 24 * 60})
    run.submit("short", 1)
    job = cluster.submit("--mem 1G --time 30", "--exit-when-idle", "5s")
    run.finish("short")
    assert cluster.slurm.ending(job) == "COMPLETED"
    (waiting,) = boxfleet.trials("long").values()
    assert waiting["outcome"] == "queued"

    cluster.submit("--mem 1G --time 60")
    (trial,) = run.finish("long")
    assert trial["attempts"] == 1


def test_on_docker_a_cancelled_job_removes_its_boxes(tmp_path, slurm):
    with slurm.namespace.inside(), contextlib.closing(Boxfleet(tmp_path, "docker")) as boxfleet:
        shutil.copy(SCRIPTS / "workers.sh", tmp_path)
        boxfleet.env |= slurm.env | {"BOXFLEET_PROGRAM": str(PROGRAM), "BOXFLEET_WORKER_ADMIT": ""}
        boxfleet.env["BOXFLEET_SLURM_DISK"] = str(boxfleet.home)
        cluster = WorkerJobs(boxfleet, slurm)
        job = cluster.submit("--mem 1G", "--engine", "docker")
        try:
            trials.submit(boxfleet, "run", 1)
            trials.await_boxes(boxfleet, 1)
        finally:
            slurm.cancel_all()
        assert "by declared size" in cluster.log(job) and not boxfleet.containers()


@pytest.mark.parametrize(
    ("resources", "variables", "cure"),
    [
        ("--mem 200M", {}, "raise --mem"),
        ("--mem 1G --time 4", {}, "raise --time"),
        ("--mem 1G", {"BOXFLEET_SLURM_MARGIN": "5m"}, "give it in seconds"),
        ("--mem 1G", {"BOXFLEET_SLURM_DISK": "/absent"}, "set BOXFLEET_SLURM_DISK"),
        ("--mem 1G", {"BOXFLEET_PROGRAM": "absent"}, "set BOXFLEET_PROGRAM"),
    ],
)
def test_a_job_that_cannot_work_fails_with_the_cure(cluster, resources, variables, cure):
    job = cluster.submit(resources, **variables)
    assert cluster.slurm.ending(job) == "FAILED"
    assert cure in cluster.log(job)


@pytest.mark.parametrize("script", ["workers.sh", "experiment.sh"])
def test_outside_a_job_the_script_says_how_to_submit_it(script):
    done = subprocess.run([SCRIPTS / script], capture_output=True, text=True)
    assert done.returncode == 2 and "sbatch" in done.stderr


def start_up(cluster, max_jobs, resources):
    options = [*cluster.joining, "--max-jobs", max_jobs, "--interval", "1s"]
    env = {"BOXFLEET_WORKER_EXIT_WHEN_IDLE": "5s", "BOXFLEET_WORKER_ADMIT": "declared"}
    return cluster.boxfleet.start("slurm", "up", *options, "--", *resources.split(), env=env)


def test_up_keeps_as_many_jobs_as_the_queue_needs_up_to_its_limit(cluster, run):
    def states():
        return sorted(cluster.slurm("squeue", "-h", "-o", "%T").split())

    # Each job fills a node and holds one trial, so a third has to wait.
    up = start_up(cluster, 3, "--cpus-per-task 4 --mem 1G")
    assert "up to 3 jobs" in up.stderr.readline()
    run.submit("run", 6, environment={"cpus": 4})
    wait_until(lambda: len(run.calls) == 2 and len(states()) == 3, "two agents to call")
    assert states() == ["PENDING", "RUNNING", "RUNNING"]

    assert [trial["attempts"] for trial in run.finish("run")] == [1] * 6
    wait_until(lambda: not states(), "the jobs to end")
    up.terminate()
    said = up.stderr.read()
    assert (said.count("Submitted job"), said.count("Cancelled job")) == (3, 1), said


def test_up_stops_when_its_jobs_keep_failing_or_are_refused(cluster, run):
    run.submit("run", 1)
    for resources, words in [("--mem 200M", "3 worker jobs have failed"), ("-p no", "partition")]:
        up = start_up(cluster, 1, resources)
        assert words in up.communicate(timeout=200)[1] and up.returncode != 0


@pytest.fixture
def shared(boxfleet):
    """A folder on FUSE, which boxfleet refuses for a state folder as it does NFS."""
    behind, folder = boxfleet.folder / "behind", boxfleet.folder / "shared"
    behind.mkdir()
    folder.mkdir()
    subprocess.run(["bindfs", behind, folder], check=True)
    try:
        assert "is on fuse" in boxfleet("ls", "--home", folder / "state", code=2).stderr
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


class Experiment(Cluster):
    def __init__(self, boxfleet, slurm, shared):
        super().__init__(boxfleet, slurm)
        self.folder = shared / "pilot"

    def submit(self, resources, arguments, disk):
        """The nodes share this machine's disk, so each job is told which folder is its node's."""
        self.boxfleet("-p", self.boxfleet.home / disk, program=shutil.which("mkdir"))
        env = {"BOXFLEET_SLURM_DISK": str(self.boxfleet.home / disk), "BOXFLEET_SLURM_BACKUP": "2"}
        return self.sbatch(f"{resources} --mem 1G", "experiment.sh", self.folder, *arguments, **env)

    def kill(self, job):
        """As the death of its node would. Slurm itself always sends SIGTERM first."""
        marks = {f"SLURM_JOB_ID={job}", f"SLURM_CONF={self.slurm.env['SLURM_CONF']}"}
        pids = []
        for path in process_files("environ"):
            with contextlib.suppress(OSError):
                if marks <= set(path.read_text(errors="replace").split("\0")):
                    pids.append(int(path.parent.name))
        pids += filter(None, map(self.boxfleet.engine.init, self.boxfleet.containers()))
        for number in [signal.SIGSTOP, signal.SIGKILL]:
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

    def restored(self):
        """The environment of commands that read what the folder has now."""
        home = self.boxfleet.home / f"read-{len([*self.boxfleet.home.glob('read-*')])}"
        self.boxfleet("restore", self.folder / "backup", "--home", home)
        return {"BOXFLEET_HOME": str(home), "BOXFLEET_IDLE_EXIT": "1s"}

    def finished(self):
        outcomes = [t["outcome"] for t in self.boxfleet.trials("run", env=self.restored()).values()]
        return outcomes.count("pass") + outcomes.count("fail")


@pytest.mark.parametrize(
    ("slurm", "node"), [("linuxproc", "n2"), ("cgroup", "n1")], indirect=["slurm"]
)
def test_one_sbatch_runs_an_experiment_and_the_next_goes_on(boxfleet, slurm, shared, run, node):
    experiment = Experiment(boxfleet, slurm, shared)
    arguments = run.arguments("run", 6, "--parallel", 2)

    first = experiment.submit("--nodes 2", arguments, "n1")
    experiment.until(first, lambda: len(run.calls) == 2, "two agents to call")
    rival = experiment.submit("", arguments, "n1")
    assert slurm.ending(rival) == "FAILED" and f"afterany:{first}" in experiment.log(rival)
    run.answer(run.calls[:2])
    experiment.until(first, lambda: len(run.calls) == 4, "two more agents to call")
    slurm("scancel", first)
    assert slurm.ending(first) == "CANCELLED"
    assert "2 of 6 trials finished" in experiment.log(first), experiment.log(first)
    assert not [*boxfleet.home.glob("n1/*/scheduler-*")]
    other = experiment.submit("", [*arguments, "--seed", 1], "n1")
    assert slurm.ending(other) == "FAILED" and "other arguments" in experiment.log(other)

    # On another node, and killed with no warning once a backup has its results.
    second = experiment.submit("--nodelist n2", arguments, "n2")
    experiment.until(second, lambda: len(run.calls) == 6, "two agents to call again")
    run.answer(run.calls[4:])
    experiment.until(second, lambda: len(run.calls) == 8, "the last two agents to call")
    experiment.until(second, lambda: experiment.finished() == 4, "a backup")
    experiment.kill(second)
    slurm.ending(second)
    assert "4 of 6 trials finished" not in experiment.log(second)

    run.answer_all()
    last = experiment.submit(f"--nodelist {node}", ["resume"], node)
    assert slurm.ending(last) == "COMPLETED", experiment.log(last)
    assert ("Restored the database" in experiment.log(last)) == (node != "n2")

    done = trials.check(boxfleet, "run", env=experiment.restored())
    assert len(done) == 6 and len(run.calls) == 10
    assert [run.calls.count(repeat) for repeat in run.calls[:2]] == [1, 1]
    exported = map(json.loads, (experiment.folder / "results.jsonl").read_text().splitlines())
    assert sum(line.get("outcome") == "pass" for line in exported) == 3
    assert (experiment.folder / "report.html").exists()
    assert not [*boxfleet.home.glob(f"{node}/*/scheduler-*")]
    files = [path for path in experiment.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if trials.KEY.encode() in path.read_bytes()]


def test_an_experiment_that_cannot_go_on_ends_its_job_and_says_why(boxfleet, slurm, shared, run):
    experiment = Experiment(boxfleet, slurm, shared)
    boxfleet.env["BOXFLEET_SLURM_IDLE"] = "8"
    arguments = run.arguments("run", 1, agent={"timeout_sec": 3600})
    for more, words in [(["--cpus", 8], "8 CPUs"), ([], "timeouts add up to 1h")]:
        job = experiment.submit("--time 30", [*arguments, *more], "n1")
        assert slurm.ending(job) == "FAILED" and words in experiment.log(job), experiment.log(job)
    assert "unfinished, 0 of 1 trials finished" in experiment.log(job) and not run.calls


def test_an_experiment_keeps_an_idle_node_and_waits_for_a_long_trial(boxfleet, slurm, shared, run):
    experiment = Experiment(boxfleet, slurm, shared)
    boxfleet.env |= {"BOXFLEET_WORKER_EXIT_WHEN_IDLE": "1s", "BOXFLEET_SLURM_IDLE": "4"}
    job = experiment.submit("--nodes 2", run.arguments("run", 2, "--parallel", 1), "n1")
    experiment.until(job, lambda: run.calls, "the first agent to call")
    time.sleep(10)  # past both idle times
    run.answer_all()
    assert slurm.ending(job) == "COMPLETED", experiment.log(job)
    assert "has been idle" not in experiment.log(job) and len(run.calls) == 2


def test_the_next_job_leaves_a_decided_run_alone_and_no_image_is_backed_up(
    boxfleet, slurm, shared, run
):
    experiment = Experiment(boxfleet, slurm, shared)
    run.answer_all()
    options = ["--harness", "nop", "--stop-when-decided", "--parallel", 8]
    arguments = run.arguments("run", 60, *options)
    counts = []
    for _ in range(2):
        job = experiment.submit("--cpus-per-task 4", arguments, "n1")
        assert slurm.ending(job) == "COMPLETED", experiment.log(job)
        assert "Packing the image" not in experiment.log(job)
        counts.append(len(run.calls))
    assert 0 < counts[0] == counts[1] < 60
    assert "stopped on purpose" in experiment.log(job)
