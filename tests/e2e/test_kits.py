"""Kits from each kind of source, made by the real pip, uv, npm, micromamba and git. The slow tests
take runtimes from conda-forge. All else comes from servers and folders of the test's own."""

import hashlib
import json
import subprocess
import tarfile
import zipfile

import pytest
from support.common import CACHE, write_files
from support.indexes import Index
from support.provider import Provider
from support.tasks import SOLVE, make_harness, make_task


@pytest.fixture
def index():
    index = Index()
    yield index
    index.close()


def new_machine(folder, name):
    """The variables of a submitter who has no kits, but has the installers' downloads."""
    (CACHE / "kits/installers").mkdir(parents=True, exist_ok=True)
    (folder / name).mkdir()
    (folder / name / "installers").symlink_to(CACHE / "kits/installers")
    return {"BOXFLEET_KITS": str(folder / name)}


@pytest.fixture(autouse=True)
def own_cache(boxfleet):
    boxfleet.env |= new_machine(boxfleet.folder, "kits")


def install(boxfleet, harness, **env):
    done = boxfleet("harness", "install", harness, "--json", env=env, timeout=500)
    return json.loads(done.stdout)["harnesses"][0]


def outcomes(boxfleet, *harnesses):
    """On an image with no C library at all."""
    arms = [word for harness in harnesses for word in ("--harness", harness)]
    trials = boxfleet.run(make_task(boxfleet.folder / "task"), *arms, timeout=500)
    return {arm: trial["outcome"] for (_, arm, _), trial in trials.items()}


def make_wheel(folder, version):
    info = f"own_agent-{version}.dist-info"
    with zipfile.ZipFile(folder / f"own_agent-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("own_agent/run.sh", f"[ {version} = 2.0 ] && {SOLVE}")
        wheel.writestr("own_agent/manual.txt", "not needed")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: own-agent\nVersion: {version}\n"
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/RECORD", "")


def test_a_users_own_kit_is_installed_once_and_two_versions_are_two_arms(boxfleet):
    folder = boxfleet.folder
    boxfleet.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}
    make_wheel(folder, "1.0")
    make_wheel(folder, "2.0")
    command = '[ ! -e "$BOXFLEET_KIT/own_agent/manual.txt" ] && sh "$BOXFLEET_KIT/own_agent/run.sh"'
    install = {"pypi": "own-agent", "remove": ["own_agent/*.txt"]}
    harness = make_harness(folder, "own", command, install=install)

    assert "own-agent" in boxfleet("harness", "install", f"{harness}@9.9", code=2).stderr
    first = boxfleet("harness", "install", harness, "--json").stdout
    elsewhere = {"BOXFLEET_KITS": str(folder / "other-kits")}
    assert '"2.0"' in first
    assert boxfleet("harness", "install", harness, "--json", env=elsewhere).stdout == first

    (folder / "own_agent-2.0-py3-none-any.whl").unlink()
    arms = ["--harness", f"{harness}@1.0", "--harness", f"{harness}@2.0"]
    trials = boxfleet.run(make_task(folder / "task"), *arms)
    assert {arm: t["outcome"] for (_, arm, _), t in trials.items()} == {
        "own@1.0": "fail",
        "own@2.0": "pass",
    }


def test_a_folder_is_added_to_an_inherited_kit(boxfleet):
    folder = boxfleet.folder
    boxfleet.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}
    make_wheel(folder, "1.0")
    command = 'sh "$BOXFLEET_KIT/own_agent/run.sh"'
    base = make_harness(folder, "own", command, install={"pypi": "own-agent"})
    mended = f'[ -e "$BOXFLEET_KIT/own_agent/manual.txt" ] && {SOLVE}'
    write_files(folder / "sub", {"mended.yaml": "extends: ../own.yaml\nkit: more\n"})
    write_files(folder / "sub/more", {"own_agent/run.sh": mended})
    assert outcomes(boxfleet, base, folder / "sub/mended.yaml") == {"own": "fail", "mended": "pass"}
    assert (folder / "own.lock").exists() and not (folder / "sub/mended.lock").exists()


NODE_AGENT = """#!/usr/bin/env node
const child = require("child_process").execFileSync(process.execPath, ["-p", "6 * 7"]);
const helper = require("helper/package.json");
if (child == 42 && helper.version == "1.0.0" && process.version.startsWith("v22"))
    require("fs").writeFileSync("answer", "done\\n");
"""


@pytest.mark.slow
def test_an_npm_package_gets_its_own_node_and_its_lock_outlasts_new_releases(boxfleet, index):
    folder = boxfleet.folder
    boxfleet.env["npm_config_registry"] = index.npm
    agent = {"needs": ["helper"], "keys": {"bin": {"agent": "cli.js"}}}
    index.add_npm("@own/agent", ["2.0.0"], files={"cli.js": NODE_AGENT}, **agent)
    index.add_npm("helper", ["1.0.0"])
    recipe = {"npm": "@own/agent"}
    harness = make_harness(folder, "own", '"$BOXFLEET_KIT/bin/agent"', install=recipe)
    first = install(boxfleet, harness)
    assert first["version"] == "2.0.0" and "127.0.0.1" not in (folder / "own.lock").read_text()

    helper = index.pages["/npm/helper/-/helper-1.0.0.tgz"]
    known = json.loads(index.pages["/npm/helper"][2])["versions"]
    index.add_npm("helper", ["1.1.0"])
    newer = json.loads(index.pages["/npm/helper"][2])
    newer["versions"] |= known
    index.pages["/npm/helper"] = (*helper[:1], "application/json", json.dumps(newer).encode())
    assert install(boxfleet, harness, **new_machine(folder, "other")) == first
    assert outcomes(boxfleet, harness) == {"own": "pass"}


@pytest.mark.slow
def test_python_code_gets_the_python_it_names_and_one_version_is_one_hash(boxfleet, index):
    folder = boxfleet.folder
    boxfleet.env["PIP_INDEX_URL"] = index.pypi
    index.add_pypi("agent", ["2.0"], needs=["helper"])
    index.add_pypi("helper", ["1.0"])
    check = "import sys, ssl, sqlite3, helper; assert sys.version_info[:2] == (3, 13)"
    check += "; assert helper.VERSION == '1.0'"
    command = f'"$BOXFLEET_KIT/bin/python" -c "{check}" && {SOLVE}'
    harness = make_harness(folder, "own", command, install={"pypi": "agent", "python": "3.13"})
    first = install(boxfleet, harness)

    index.add_pypi("helper", ["1.0", "1.1"])
    elsewhere = new_machine(folder, "a folder with a longer name")
    assert install(boxfleet, f"{harness}@latest", **elsewhere) == first
    assert outcomes(boxfleet, harness) == {"own": "pass"}
    (folder / "own.lock").unlink()
    assert install(boxfleet, harness, **new_machine(folder, "unlocked"))["kit"] != first["kit"]


@pytest.mark.slow
def test_a_conda_package_is_installed_by_a_submitter_who_has_no_micromamba(boxfleet):
    folder = boxfleet.folder
    command = f'"$BOXFLEET_KIT/bin/rg" -q project README && {SOLVE}'
    harness = make_harness(folder, "own", command, install={"conda": "ripgrep"})
    (folder / "bin").mkdir()
    where = ["python3", "-c", "import sys; print(sys.executable, end=str())"]
    (folder / "bin/python3").symlink_to(subprocess.check_output(where, text=True))
    bare = install(boxfleet, harness, PATH=str(folder / "bin"), BOXFLEET_KITS=str(folder / "bare"))
    assert (folder / "bare/installers/micromamba/bin/micromamba").exists()
    assert install(boxfleet, harness) == bare
    assert outcomes(boxfleet, harness) == {"own": "pass"}


def release(index, path):
    index.pages[f"/{path.name}"] = (200, "application/octet-stream", path.read_bytes())
    return {
        "url": f"{index.url}/{path.name}",
        "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
    }


def commit(repository, script):
    write_files(repository, {"bin/agent": script})
    (repository / "bin/agent").chmod(0o755)
    git = ["git", "-C", repository, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "change"]):
        subprocess.run(git + words, check=True)
    return subprocess.check_output(git + ["rev-parse", "HEAD"], text=True).strip()


def test_release_files_and_a_commit_become_kits(boxfleet, index):
    folder = boxfleet.folder
    wanted = commit(folder / "repository", f"#!/bin/sh\n{SOLVE}\n")
    program = folder / "repository/bin/agent"
    with tarfile.open(folder / "agent.tar.gz", "w:gz") as archive:
        archive.add(program, "bin/agent")
    with zipfile.ZipFile(folder / "agent.zip", "w") as archive:
        archive.write(program, "bin/agent")
    recipes = {
        "plain": release(index, program),
        "tar": release(index, folder / "agent.tar.gz"),
        "zip": release(index, folder / "agent.zip"),
        "git": {"git": str(folder / "repository"), "commit": wanted},
    }
    commit(folder / "repository", "#!/bin/sh\n")
    files = [
        make_harness(folder, name, '"$BOXFLEET_KIT/bin/agent"', install=recipe)
        for name, recipe in recipes.items()
    ]
    assert outcomes(boxfleet, *files) == dict.fromkeys(recipes, "pass")
    assert len({install(boxfleet, file)["kit"] for file in files}) == 1

    wrong = make_harness(folder, "wrong", "x", install=recipes["tar"] | {"sha256": "0" * 64})
    errors = boxfleet("harness", "install", wrong, code=2).stderr
    assert f"has the SHA-256 {recipes['tar']['sha256']}" in errors
    absent = make_harness(folder, "absent", "x", install=recipes["git"] | {"commit": "1" * 40})
    assert "could not fetch commit 1111" in boxfleet("harness", "install", absent, code=2).stderr


def test_an_installers_error_is_shown_whole(boxfleet, index):
    index.add_pypi("agent", [f"1.0.{number}" for number in range(300)])
    harness = make_harness(boxfleet.folder, "own", "x", install={"pypi": "agent"}, version="2")
    done = boxfleet("harness", "install", harness, env={"PIP_INDEX_URL": index.pypi}, code=2)
    assert "1.0.0, 1.0.1," in done.stderr and "1.0.298, 1.0.299" in done.stderr
    assert "could not install agent==2" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("{}", "exactly one source"),
        ("{pypi: a, npm: b}", "exactly one source"),
        ("{npm: a@1}", "install.npm must be a package's name alone"),
        ("{conda: 'other::a'}", "name a package of conda-forge"),
        ("{url: 'https://example.org/a'}", "install.sha256 must be given with `url`"),
        ("{git: /a, commit: main}", "in all its 40 hex digits"),
        ("{pypi: a, python: 3.x}", "install.python must be true or a version"),
        ("{npm: a, with: b}", "lists Python packages"),
    ],
)
def test_a_faulty_recipe_is_refused_with_its_line(boxfleet, recipe, message):
    write_files(boxfleet.folder, {"own.yaml": f"name: own\ncommand: x\ninstall: {recipe}\n"})
    errors = boxfleet("harness", "ls", boxfleet.folder / "own.yaml", code=2).stderr
    assert "own.yaml:3: " in errors and message in errors


def test_a_damaged_lock_file_is_not_overwritten(boxfleet):
    harness = make_harness(boxfleet.folder, "own", "x", install={"pypi": "agent"})
    write_files(boxfleet.folder, {"own.lock": "<<<<<<< HEAD\n"})
    errors = boxfleet("harness", "install", harness, code=2).stderr
    assert "own.lock is not a kit's lock file" in errors and "line 1" in errors


STAND_IN = """#!/usr/bin/env node
const fs = require("fs"), env = process.env;
if (process.argv.includes("--version")) process.exit(0);
const path = env.QWEN_CODE_SYSTEM_SETTINGS_PATH ?? env.PI_CODING_AGENT_DIR + "/models.json";
const told = JSON.stringify([process.argv, JSON.parse(fs.readFileSync(path))]);
if (told.includes(env.BOXFLEET_BASE_URL) && fs.readFileSync(0, "utf8").includes("answer"))
    fs.writeFileSync("answer", "done\\n");
"""
OPENCODE_STAND_IN = f"""#!/bin/sh
[ "$1" = --version ] || {{ grep -q "$BOXFLEET_BASE_URL" "$OPENCODE_CONFIG" && {SOLVE}; }}
"""


@pytest.mark.slow
def test_the_files_for_npm_harnesses_install_and_start_a_stand_in(boxfleet, index):
    """This checks only their own scripts, and nothing of the real programs."""
    boxfleet.env["npm_config_registry"] = index.npm
    for package, name in [
        ("@qwen-code/qwen-code", "qwen"),
        ("@earendil-works/pi-coding-agent", "pi"),
    ]:
        index.add_npm(package, keys={"bin": {name: "cli.js"}}, files={"cli.js": STAND_IN})
    program = {"keys": {"bin": {"o": "bin/opencode"}}, "files": {"bin/opencode": OPENCODE_STAND_IN}}
    index.add_npm("opencode-linux-x64", **program)
    index.add_npm("opencode-ai", needs=["opencode-linux-x64"])
    words = [
        "--harness",
        "opencode",
        "--harness",
        "pi",
        "--harness",
        "qwen-code",
        "--effort",
        "high",
    ]
    with Provider() as provider:
        words += ["--model", "local/m", "--base-url", provider.url, "--retries", 0]
        trials = boxfleet.run(make_task(boxfleet.folder / "task"), *words, code=None, timeout=500)
    patches = [boxfleet("patch", trial["id"]).stdout for trial in trials.values()]
    assert ["+done" in patch for patch in patches] == [True] * 3
