"""The real Harbor and Inspect from PyPI, through the adapters, on a fleet of two workers."""

import json
import shutil
import subprocess

import pytest
from support import images
from support.common import PROGRAM, ROOT, cache_lock
from support.fleet import Fleet
from support.tasks import make_stepped_task, make_task

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
PACKAGES = ["harbor==0.26.0", "inspect-ai==0.3.298"]


def make_environment(folder):
    """Harbor needs Python 3.12, which Debian 12 lacks."""
    for python in filter(shutil.which, ["python3.13", "python3.12"]):
        if subprocess.run([python, "-m", "venv", folder], capture_output=True).returncode == 0:
            return
    if not shutil.which("micromamba"):
        pytest.skip("Harbor needs python3.12, or micromamba to fetch it")
    wanted = ["-c", "conda-forge", "python=3.12", "pip"]
    subprocess.run(["micromamba", "create", "-q", "-y", "-p", folder, *wanted], check=True)


@pytest.fixture(scope="module")
def programs():
    with cache_lock("-".join(PACKAGES).replace("==", "-")) as folder:
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make_environment(folder)
            install = [folder / "bin/python", "-m", "pip", "install", "-q", "--no-compile"]
            subprocess.run([*install, *PACKAGES], check=True)
            (folder / "complete").touch()
    return folder / "bin"


@pytest.fixture(scope="module")
def fleet(module_boxfleet):
    fleet = Fleet(module_boxfleet)
    for name in ["one", "two"]:
        fleet.add_worker(name, "--cpus", "1.5", "--admit", "declared")
    return fleet


def run(fleet, *command):
    folder = fleet.boxfleet.folder
    env = {"PYTHONPATH": str(ROOT / "clients/python"), "BOXFLEET_PROGRAM": str(PROGRAM)}
    env |= {"HOME": str(folder), "HARBOR_TELEMETRY": "off"}
    done = subprocess.run(
        command, env=fleet.boxfleet.env | env, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_harbor_runs_tasks_with_its_oracle(fleet, programs):
    tasks = fleet.boxfleet.folder / "tasks"
    box = {"cpus": 1}
    make_task(tasks / "shared", environment=box)
    make_task(tasks / "built", environment=box | {"docker_image": None})
    make_task(tasks / "separate", separate=True, environment=box)
    make_task(tasks / "unsolved", solve="true", environment=box)
    serve = "mkdir /www; echo done > /www/page; exec httpd -f -p 80 -h /www"
    web = {"image": images.tiny(), "command": ["sh", "-c", serve], "cpus": 0.25}
    web["healthcheck"] = {"test": "wget -qO- 127.0.0.1/page", "interval": "1s", "retries": 60}
    files = {"environment/docker-compose.yaml": json.dumps({"services": {"web": web}})}
    make_task(tasks / "sidecar", solve="wget -O answer web/page", files=files, environment=box)
    adapter = ["--env", "boxfleet.harbor:BoxfleetEnvironment"]
    run(fleet, programs / "harbor", "run", "-p", tasks, "--agent", "oracle", *adapter, "-o", "jobs")

    rewards = {}
    for path in fleet.boxfleet.folder.glob("jobs/*/*/result.json"):
        trial = json.loads(path.read_text())
        assert trial["exception_info"] is None, trial["exception_info"]
        rewards[trial["task_name"]] = trial["verifier_result"]["rewards"]["reward"]
    assert rewards == {"shared": 1, "built": 1, "separate": 1, "sidecar": 1, "unsolved": 0}
    with fleet.http() as http:
        jobs = [
            http.get(f"/v1/jobs/{g['id']}").json() for g in http.get("/v1/groups").json()["groups"]
        ]
    assert {job["attempts"][0]["host"] for job in jobs} == {"one", "two"}


def test_harbor_is_told_that_sidecars_and_steps_do_not_combine(fleet, programs):
    compose = json.dumps({"services": {"web": {"image": images.tiny()}}})
    files = {"environment/docker-compose.yaml": compose}
    task = make_stepped_task(fleet.boxfleet.folder / "both", {"a": {}, "b": {}}, files)
    script = (
        "import sys; from boxfleet.harbor import BoxfleetEnvironment as Adapter\n"
        "adapter = Adapter.__new__(Adapter); adapter.environment_dir = sys.argv[1]\n"
        "try: adapter._validate_definition()\n"
        "except ValueError as error: print(error)"
    )
    said = run(fleet, programs / "python", "-c", script, task / "environment")
    assert "both sidecars and steps; use `boxfleet run`" in said


def test_inspects_self_check_passes(fleet, programs, tiny_image):
    script = ROOT / "tests/e2e/support/inspect_self_check.py"
    checks = json.loads(run(fleet, programs / "python", "-P", script, tiny_image))
    assert len(checks) > 40
    assert not any(checks.values()), "\n".join(filter(None, checks.values()))
