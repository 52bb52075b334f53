"""`cmake --install`, the Debian package, and the man page and completions that they hold."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.common import PROGRAM, ROOT
from support.fleet import Fleet
from support.training import follow_the_example

BUILD = PROGRAM.parent
HOOKS = "/usr/share/mmdebstrap/hooks"
# Presses Tab in a real zsh, on a terminal of its own, and prints what the line becomes.
ZSH_TAB = r"""
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -uD; boxfleet() { echo GOT:\$*:END }"
zpty -w shell "boxfleet $2"$'\t'
zpty -r shell output '*GOT:[a-z]*:END*'
print -r -- $output
"""


def output(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def test_the_man_page_has_every_command_and_option(prefix):
    program = prefix / "bin/boxfleet"
    page = prefix / "share/man/man1/boxfleet.1"
    shown = output("groff", "-k", "-man", "-ww", "-Tutf8", "-P-cbou", page)
    assert shown.stderr == ""
    commands = re.findall(r"^  ([a-z]+)  +\w", output(program, "--help").stdout, re.MULTILINE)
    assert len(commands) > 30
    for command in commands:
        assert f"\n   {command}\n" in shown.stdout
    for option in re.findall(r"--[a-z-]+", output(program, "run", "--help").stdout):
        assert option in shown.stdout


def test_bash_completes_commands_options_and_harnesses(prefix):
    script = prefix / "share/bash-completion/completions/boxfleet"
    output("shellcheck", script)

    def complete(line):
        words = ["boxfleet", *line.split()]
        call = f"COMP_WORDS=({' '.join(words)}) COMP_CWORD={len(words) - 1}; "
        call += f'_boxfleet boxfleet {words[-1]} {words[-2]}; echo "${{COMPREPLY[*]}}"'
        return output("bash", "-c", f"source {script}; {call}").stdout.split()

    assert complete("che") == ["check"]
    assert complete("check --or") == ["--oracle"]
    assert complete("run --or") == []
    assert complete("run --harness co") == ["codex"]


@pytest.mark.parametrize(
    ("typed", "completed"),
    [("che", "check"), ("run --skip", "run --skip-broken"), ("run --harness ora", "oracle")],
)
def test_zsh_completes_them_too(prefix, tmp_path, typed, completed):
    functions = prefix / "share/zsh/site-functions"
    shown = output("zsh", "-fc", ZSH_TAB, "zsh", functions, typed, cwd=tmp_path, timeout=120)
    assert f"{completed}:END" in shown.stdout


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_demo_runs_from_the_package_in_a_clean_debian(boxfleet, tmp_path):
    output("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path / "package")
    (package,) = (tmp_path / "package").glob("*.deb")
    root = tmp_path / "root"
    local_package = [f"--include={package}", f"--hook-dir={HOOKS}/file-mirror-automount"]
    output("mmdebstrap", "--quiet", "--variant=essential", *local_package, "bookworm", root)
    for shipped in ["bash-completion/completions/boxfleet", "zsh/vendor-completions/_boxfleet"]:
        assert (root / "usr/share" / shipped).is_file()
    assert list(root.glob("usr/share/man/man1/boxfleet.1*"))

    # The engine mounts from the state folder, so that has one path inside the root and outside.
    boxfleet.home.mkdir()
    socket = Path("/run/docker.sock")
    for inside in [boxfleet.home, boxfleet.reports]:
        Path(f"{root}{inside}").mkdir(parents=True)
    Path(f"{root}{socket}").touch()
    shared = ["/proc", "/sys", "/dev", socket, boxfleet.home, boxfleet.reports]
    mounts = "".join(f"mount --rbind {path} {root}{path} && " for path in shared)
    demo = f"{mounts}exec chroot {root} boxfleet demo --repeats 1"
    assert "scripted-checking" in output("unshare", "-m", "sh", "-c", demo, env=boxfleet.env).stdout


@pytest.mark.slow
@pytest.mark.parametrize("engine_name", ["direct"])
def test_the_bundle_runs_the_demo_on_its_own_libraries_and_busybox(boxfleet, tmp_path):
    output(ROOT / "deploy/slurm/bundle.sh", tmp_path / "bundle.tar.gz", PROGRAM)
    output("tar", "-C", tmp_path, "-xf", tmp_path / "bundle.tar.gz")
    top = (tmp_path / "boxfleet").rename(tmp_path / "moved here")
    path = f"{top}/bin:{boxfleet.env['PATH']}"
    env = boxfleet.env | {"PATH": path, "BOXFLEET_IDLE_EXIT": "1s"}

    traced = output("boxfleet", "--version", env=env | {"LD_DEBUG": "libs"}).stderr
    after_the_launcher = traced.rsplit("transferring control", 2)[1]
    loaded = re.findall(r"calling init: (.*\.so.*)", after_the_launcher)
    assert f"{top}/lib/libc.so.6" in loaded
    assert [name for name in loaded if not name.startswith(f"{top}/lib/")] == []

    demo = "mount --bind /dev/null /bin/busybox && exec boxfleet demo --repeats 1"
    assert "scripted-checking" in output("unshare", "-m", "sh", "-c", demo, env=env).stdout


USE_THE_CLIENT = """
import boxfleet, sys
from importlib import metadata, resources
assert boxfleet.__file__.startswith(sys.prefix)
assert (resources.files(boxfleet) / "py.typed").is_file()
with boxfleet.Fleet() as fleet, fleet.box(sys.argv[1]) as box:
    print(box.exec("echo boxfleet").stdout.strip(), metadata.version("boxfleet"))
"""


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_python_package_installs_and_drives_a_box(boxfleet, tiny_image, tmp_path, source):
    checkout, python = tmp_path / "checkout", tmp_path / "venv/bin/python"
    output("git", "clone", f"file://{ROOT}", checkout)
    output(sys.executable, "-m", "venv", tmp_path / "venv")
    wanted = f"git+file://{checkout}#subdirectory=clients/python"
    if source == "wheel":
        output(
            python, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, checkout / "clients/python"
        )
        (wanted,) = tmp_path.glob("boxfleet-*-py3-none-any.whl")
    output(python, "-m", "pip", "install", wanted)
    shutil.rmtree(checkout)

    env = boxfleet.env | {"BOXFLEET_PROGRAM": str(PROGRAM)}
    shown = output(python, "-I", "-c", USE_THE_CLIENT, tiny_image, env=env).stdout
    assert shown == boxfleet("--version").stdout
    fleet = Fleet(boxfleet)
    for name in ["one", "two"]:
        fleet.add_worker(name)
    follow_the_example(fleet, python, tmp_path, path=None)
