"""`vet`, against indexes that the tests start."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.common import write_files
from support.indexes import Index


@pytest.fixture(scope="module")
def index():
    index = Index()
    for name in ["sound-one", "sound-two", "sound-three", "sound-four", "requests", "reqeusts"]:
        index.add_pypi(name)
    index.add_pypi("days-89", age=89)
    index.add_pypi("days-90", age=90)
    index.add_pypi("lonely", versions=["1.0"])
    index.add_pypi("pulled", versions=["1.0", "1.1", "2.0rc1"], yanked=["1.1"])
    index.add_pypi("sourceless", source=False)
    for name in ["sound-one", "@acme/sound", "lodash", "lodahs", "MixedCase"]:
        index.add_npm(name)
    index.add_npm("days-89", age=89)
    index.add_npm("lonely", versions=["1.0.0"])
    index.add_npm("pulled", deprecated=["1.1.0"])
    index.add_npm("sourceless", source=False)
    yield index
    index.close()


@pytest.fixture(autouse=True)
def pip_on_the_path(boxfleet):
    boxfleet.env["PATH"] = f"{Path(sys.executable).parent}:{boxfleet.env['PATH']}"


def vet(boxfleet, *args, **options):
    """{name or name==version: (verdict, reasons)}"""
    return {
        "==".join(filter(None, [item["name"], item["version"]])): (
            item["verdict"],
            "; ".join(item["reasons"]),
        )
        for item in boxfleet.json("vet", *args, **options)["packages"]
    }


def assert_verdicts(got, wanted):
    assert got.keys() == wanted.keys()
    for name, (verdict, reason) in wanted.items():
        assert got[name][0] == verdict, (name, got[name])
        assert reason in got[name][1] if reason else got[name][1] == "", (name, got[name])


COMMON = {
    "sound-one": ("ok", ""),
    "invented": ("refuse", "does not exist"),
    "days-89": ("warn", "89 days old"),
    "lonely": ("warn", "single release"),
    "sourceless": ("warn", "no source repository"),
    "sound-one==9.0.0": ("refuse", "version 9.0.0 does not exist"),
}


def test_each_rule_on_pypi(boxfleet, index):
    wanted = COMMON | {
        "days-90": ("ok", ""),
        "requests": ("ok", ""),
        "reqeusts": ("warn", "one typo from the popular requests"),
        "pulled==1.1": ("warn", 'yanked: it is "broken"'),
        "pulled==1.0.0": ("ok", ""),
        "pulled==2.0.0-RC.1": ("ok", ""),
    }
    assert_verdicts(vet(boxfleet, *wanted, "--index", index.pypi, code=1), wanted)


def test_each_rule_on_npm(boxfleet, index):
    wanted = COMMON | {
        "@acme/sound==1.0.0": ("ok", ""),
        "lodash": ("ok", ""),
        "lodahs": ("warn", "one typo from the popular lodash"),
        "pulled": ("warn", "deprecated: use another"),
        "pulled==1.0.0": ("ok", ""),
        "MixedCase": ("ok", ""),
        "mixedcase": ("refuse", "does not exist"),
    }
    got = vet(boxfleet, *wanted, "--ecosystem", "npm", "--index", index.npm, code=1)
    assert_verdicts(got, wanted)


def test_a_warning_fails_only_when_strict(boxfleet, index):
    assert "single release" in boxfleet("vet", "lonely", "--index", index.pypi).stdout
    boxfleet("vet", "lonely", "--index", index.pypi, "--strict", code=1)


def test_an_html_index_leaves_facts_unknown(boxfleet):
    index = Index(html_only=True, login="me:hunter2")
    index.add_pypi("plain-page", yanked=["1.0"])
    url = index.pypi.replace("//", "//me:hunter2@")
    got = vet(boxfleet, "Plain_.Page", "plain-page==1.0", "--index", url)
    assert got["plain-page"] == ("ok", "its age is unknown; its source repository is unknown")
    assert 'yanked: it is "broken" & <old>' in got["plain-page==1.0"][1]

    wrong = boxfleet("vet", "plain-page", "--index", url.replace("hunter2", "hunter3"), code=3)
    assert "401" in wrong.stderr and "hunter" not in wrong.stderr
    index.close()


def test_an_index_that_gives_no_answer_is_never_ok(boxfleet):
    index = Index()
    index.pages["/simple/down/"] = (503, "text/plain", b"")
    index.pages["/npm/garbled"] = (200, "text/html", b"<html>Sign in to this network</html>")
    index.pages["/simple/garbled/"] = index.pages["/npm/garbled"]
    index.pages["/simple/no-files/"] = (200, "text/html", b"<h1>Links for No_Files</h1>")
    boxfleet("vet", "garbled", "--index", index.pypi, code=3)
    boxfleet("vet", "no-files", "--index", index.pypi, code=1)
    assert boxfleet("vet", "down", "--index", index.pypi, code=3).stdout == ""
    boxfleet("vet", "garbled@1.0.0", "--index", index.npm, code=3)
    index.close()
    boxfleet("vet", "any", "--index", index.pypi, code=3)


@pytest.fixture
def second_index(boxfleet):
    """Also leaves pip and npm with only the settings files that a test writes."""
    for name in list(boxfleet.env):
        if name.lower().startswith(("pip_", "npm_config_")):
            del boxfleet.env[name]
    boxfleet.env["PIP_CONFIG_FILE"] = str(boxfleet.folder / "pip.conf")
    boxfleet.env["npm_config_userconfig"] = str(boxfleet.folder / "npmrc")
    index = Index()
    index.add_pypi("in-house")
    index.add_pypi("sound-one", versions=["1.0+cpu", "1.1+cpu"])
    index.add_npm("@corp/in-house")
    yield index
    index.close()


def test_pip_names_the_indexes(boxfleet, index, second_index):
    settings = f"[global]\nindex-url = {index.pypi}\nextra-index-url =\n  {second_index.pypi}\n"
    write_files(boxfleet.folder, {"pip.conf": settings})
    assert list(vet(boxfleet, "sound-one", "in-house").values()) == [("ok", "")] * 2
    wanted = {
        "sound-one==1.1+cpu": ("ok", ""),
        "sound-one==7": ("refuse", "version 7 does not exist"),
        "sound-two==7": ("refuse", "version 7 does not exist"),
    }
    assert_verdicts(vet(boxfleet, *wanted, code=1), wanted)


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_npm_names_the_indexes(boxfleet, index, second_index):
    settings = f"registry={index.npm}\n@corp:registry={second_index.npm}\n"
    write_files(boxfleet.folder, {"npmrc": settings})
    assert list(vet(boxfleet, "@acme/sound", "@corp/in-house").values()) == [("ok", "")] * 2


def test_a_requirements_file_as_people_write_it(boxfleet, index):
    main = """\ufeff# pinned
        Sound_One[extra,more] == 1.0 ; python_version >= "3.8" \\
            --hash=sha256:00 \\
            --hash=sha256:11  # why

        -r more/base.txt
        -c limits.txt
        --extra-index-url https://me:hunter2@example.org/simple
        -e .
        ./vendor/thing.whl
        -e git+https://token@example.org/a/b.git@v1#egg=from_git
        direct @ https://example.org/direct-1.0.zip
        sound-four
    """
    files = {
        "requirements.txt": main.replace("\n", "\r\n"),
        "more/base.txt": "sound-two>=1,<2\nsound-three (==1.1)\n-r ../limits.txt",
        "limits.txt": "sound-four==1.0\n-r limits.txt\n",
    }
    write_files(boxfleet.folder, files)
    done = boxfleet("vet", "requirements.txt", "--index", index.pypi)
    assert "requirements.txt:8" in done.stderr
    assert "hunter2" not in done.stderr and "token" not in done.stdout
    wanted = {
        "sound-one==1.0": ("ok", ""),
        "sound-two": ("warn", "not pinned"),
        "sound-three==1.1": ("warn", "no lock file with hashes"),
        "sound-four==1.0": ("warn", "no lock file with hashes"),
        "from-git": ("warn", "comes from git+https://example.org/a/b.git"),
        "direct": ("warn", "comes from https://example.org/direct-1.0.zip"),
    }
    assert_verdicts(vet(boxfleet, "requirements.txt", "--index", index.pypi), wanted)


def test_pyproject_and_its_lock(boxfleet, index):
    pyproject = """
        [project]
        name = "mine"
        dependencies = ["sound-one>=1", "sibling"]
        optional-dependencies = {all = ["mine[x]", "sound-two==1.0"]}
        [tool.uv.sources]
        sibling = {workspace = true}
        [tool.poetry.group.dev.dependencies]
        python = "^3.11"
        sound-three = {version = "7.0"}
    """
    lock = '[[package]]\nname = "sound-one"\nwheels = [{hash = "sha256:00"}]\n'
    write_files(boxfleet.folder, {"pyproject.toml": pyproject, "uv.lock": lock})
    wanted = {
        "sound-one": ("ok", ""),
        "sound-two==1.0": ("warn", "no lock file"),
        "sound-three==7.0": ("refuse", "version 7.0 does not exist"),
    }
    assert_verdicts(vet(boxfleet, "pyproject.toml", "--index", index.pypi, code=1), wanted)


def test_package_json_and_its_lock(boxfleet, index):
    package = {
        "dependencies": {"sound-one": "^1.0.0", "lodash": "npm:lodahs@1.0.0", "mine": "file:../x"},
        "devDependencies": {"@acme/sound": "1.x", "forked": "someone/forked#main"},
    }
    lock = {"packages": {"node_modules/sound-one": {"integrity": "sha512-00"}}}
    files = {"package.json": json.dumps(package), "package-lock.json": json.dumps(lock)}
    write_files(boxfleet.folder, files)
    wanted = {
        "sound-one": ("ok", ""),
        "lodahs==1.0.0": ("warn", "one typo"),
        "@acme/sound": ("warn", "not pinned"),
        "forked": ("warn", "comes from someone/forked"),
    }
    assert_verdicts(vet(boxfleet, "package.json", "--index", index.npm), wanted)


def test_bad_files_are_named_with_their_line_and_nothing_is_asked(boxfleet, index):
    files = {
        "requirements.txt": "fine\nflask=2.0\n-r absent.txt\n",
        "pyproject.toml": "[project]\ndependencies = [\n",
        "package.json": '{\n"dependencies": {,}}',
    }
    write_files(boxfleet.folder, files)
    asked = len(index.asked)
    errors = boxfleet("vet", *files, "no/such.txt", "a b", "--index", index.pypi, code=2).stderr
    for place in ["requirements.txt:2", "requirements.txt:3", "pyproject.toml:2", "no/such.txt"]:
        assert place in errors
    assert "package.json: line 2" in errors and '"a b"' in errors
    assert len(index.asked) == asked


@pytest.fixture
def patched(boxfleet):
    """The project `app`, and `fix.patch`, which adds an invented package to it."""
    write_files(boxfleet.folder / "app", {"requirements.txt": "sound-one==1.0\n"})
    write_files(boxfleet.folder / "new", {"requirements.txt": "sound-one==1.0\ninvented\n"})
    diff = subprocess.run(["diff", "-ru", "app", "new"], cwd=boxfleet.folder, capture_output=True)
    write_files(boxfleet.folder, {"fix.patch": diff.stdout})


@pytest.mark.parametrize("where", [["--project", "app"], []])
def test_a_patch_is_vetted_for_what_it_adds(boxfleet, index, patched, where):
    got = vet(boxfleet, "fix.patch", *where, "--index", index.pypi, code=1)
    assert_verdicts(got, {"invented": ("refuse", "does not exist")})


def test_apply_vets_before_it_asks(boxfleet, index, patched):
    errors = boxfleet("apply", "fix.patch", "app", env={"PIP_INDEX_URL": index.pypi}, code=2).stderr
    assert errors.index("does not exist") < errors.index("--yes")
    assert "sound-one" not in errors


def test_apply_offline_says_that_it_could_not_vet(boxfleet, patched):
    closed = Index()
    closed.close()
    done = boxfleet("apply", "fix.patch", "app", "--yes", env={"PIP_INDEX_URL": closed.pypi})
    assert "could not vet the packages that it adds (invented)" in done.stderr
    assert "invented" in (boxfleet.folder / "app/requirements.txt").read_text()
