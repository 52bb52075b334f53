"""Tasks in the DeepSWE layout, each made from two releases of a real library on PyPI: the older is
the project, the newer one's tests are the verifier, and their difference is the solution."""

import hashlib
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass

import pytest
from support import images
from support.common import cache_lock, docker, write_files


@dataclass
class Library:
    name: str
    old: str
    new: str
    tests: str  # the path of all its tests
    judged: str  # those that the verifier runs


LIBRARIES = [
    Library("inflection", "0.3.1", "0.5.1", "test_inflection.py", "test_inflection.py"),
    Library("cachetools", "5.3.3", "5.4.0", "tests", "tests/test_keys.py tests/test_mru.py"),
    Library("toolz", "0.9.0", "0.11.2", "toolz/tests", "toolz/tests/test_itertoolz.py"),
]
GIT = "git -c user.name=test -c user.email=test@example.com"
BOX = "cpus = 1\nmemory_mb = 512\nstorage_mb = 20480\nallow_internet = false"
CONFIG = """schema_version = "1.1"
artifacts = ["/logs/artifacts/model.patch"]
[task]
name = "pypi/{name}"
[verifier]
environment_mode = "separate"
timeout_sec = 300.0
[verifier.environment]
{box}
[agent]
timeout_sec = 300.0
[environment]
docker_image = "{image}"
{box}
"""
VERIFIER = """#!/bin/bash
reward=0
patch=/logs/artifacts/model.patch
if [ ! -s $patch ] || git apply $patch; then
    git apply /tests/test.patch && PYTHONPATH=.:src python3 -m pytest -q {judged} && reward=1
fi
echo "{{\\"reward\\": $reward, \\"partial\\": 0.5}}" > /logs/verifier/reward.json
"""


def release(name, version):
    """The unpacked source of a release, downloaded once."""
    with cache_lock(f"{name}-{version}") as folder:
        if not folder.exists():
            download = folder.with_name(f"{folder.name}.download")
            pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", download]
            source = ["--no-binary", name, "--no-build-isolation", f"{name}=={version}"]
            subprocess.run(pip + source, check=True)
            with tarfile.open(next(download.glob("*.tar.gz"))) as archive:
                archive.extractall(download)
            (download / folder.name).rename(folder)
        return folder


def shell(command, folder):
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True).stdout


def differences(library, repository):
    """The patches from the older release to the newer: of its tests, and of the rest."""
    shutil.copytree(release(library.name, library.old), repository)
    shell(f"git init -q && git add -Af && {GIT} commit -qm old && git rm -qr .", repository)
    shutil.copytree(release(library.name, library.new), repository, dirs_exist_ok=True)
    diff = "git add -Af && git diff --cached --binary --no-renames --"
    return [shell(f"{diff} '{only}{library.tests}'", repository) for only in ["", ":!"]]


def make_library_task(library, folder, scratch):
    dockerfile = (
        f"FROM {images.debian()}\nCOPY project /app\n"
        f"RUN git init -q && git add -Af && {GIT} commit -qm base && git tag base\n"
    )
    recipe = hashlib.sha256(dockerfile.encode()).hexdigest()[:8]
    image = f"boxfleet-test-{library.name}:{library.old}-{recipe}"
    test_patch, solution = differences(library, scratch)
    copies = "COPY test.sh /tests/test.sh\nCOPY test.patch /tests/test.patch\n"
    files = {
        "task.toml": CONFIG.format(name=library.name, image=image, box=BOX),
        "instruction.md": f"Bring {library.name} up to release {library.new}, and commit.\n",
        "environment/Dockerfile": dockerfile,
        "pre_artifacts.sh": "git diff --binary base HEAD > /logs/artifacts/model.patch\n",
        "solution/solve.sh": "#!/bin/bash\ngit apply --index /solution/solution.patch\n"
        f"{GIT} commit -qm solved\n",
        "solution/solution.patch": solution,
        "tests/Dockerfile": f"FROM {image}\n{copies}RUN chmod +x /tests/test.sh\n",
        "tests/test.sh": VERIFIER.format(judged=library.judged),
        "tests/test.patch": test_patch,
    }
    write_files(folder, files)
    shutil.copytree(release(library.name, library.old), folder / "environment/project")
    if not images.has_image(image):
        docker("build", "--network", "none", "-t", image, folder / "environment")


@pytest.mark.timeout(900)
def test_oracle_passes_nop_fails_and_each_patch_gives_the_newer_release(boxfleet, tmp_path):
    for library in LIBRARIES:
        make_library_task(library, tmp_path / "set" / library.name, tmp_path / library.name)
    arms = ["--harness", "oracle", "--harness", "nop"]
    trials = boxfleet.run(tmp_path / "set", *arms, "--repeats", "2")

    for library in LIBRARIES:
        for repeat in [1, 2]:
            oracle, nop = (trials[library.name, arm, repeat] for arm in ["oracle", "nop"])
            logs = [boxfleet("logs", trial["id"], "--verifier").stdout for trial in [oracle, nop]]
            assert (oracle["outcome"], nop["outcome"]) == ("pass", "fail"), logs
            assert " passed" in logs[0] and "short test summary" in logs[1]
            assert oracle["rewards"] == {"reward": 1, "partial": 0.5}
            assert boxfleet("patch", nop["id"], code=None).stdout == ""

            copy = shutil.copytree(release(library.name, library.old), tmp_path / oracle["id"])
            patch = boxfleet("patch", oracle["id"], text=False).stdout
            subprocess.run(
                ["git", "apply", "--whitespace=nowarn"], input=patch, cwd=copy, check=True
            )
            newer, tests = release(library.name, library.new), library.tests.split("/")[-1]
            subprocess.run(["diff", "-r", "-x", tests, copy, newer], check=True)
