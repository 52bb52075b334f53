"""Fills a folder with a harness's kit, from a package that pip can install.

boxfleet runs this as `python3 - FOLDER RECIPE`, with the recipe in JSON. It prints the package's
version. It exits 2 for a package or version that does not exist, and 3 without the index.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path
from typing import NoReturn

BAD_INPUT, UNREACHABLE = 2, 3
UNUSED_STANDARD_LIBRARY = shutil.ignore_patterns(
    *("__pycache__", "site-packages", "dist-packages", "sitecustomize.py", "config-*"),
    *(
        "test",
        "idlelib",
        "tkinter",
        "turtledemo",
        "ensurepip",
        "lib2to3",
        "_tkinter*",
        "_test*",
    ),
)

# The loader and libc come from the kit, and no variable is set, so the commands that the agent
# runs see only their own image.
LAUNCHER = """#!/bin/sh
home="${{0%/bin/python}}/python"
exec "$home/system/{loader}" --library-path "$home/system" "$home/bin/python3" -I -X utf8 "$@"
"""
SITE_CUSTOMIZE = """import os, site, sys
kit = os.path.abspath(os.path.join(__file__, "../../../.."))
site.addsitedir(kit)
sys.executable = os.path.join(kit, "bin/python")
"""


def fail(code: int, message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(code)


def pip_install(kit: Path, arguments: list[str]) -> None:
    command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--target",
        str(kit),
        "--no-compile",
    ]
    command += [
        "--no-input",
        "--disable-pip-version-check",
        "--retries",
        "2",
        *arguments,
    ]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode == 0:
        return
    last_lines = "\n".join(line[-300:] for line in done.stderr.strip().splitlines()[-3:])
    if "No module named pip" in done.stderr:
        fail(BAD_INPUT, "python3 has no pip; install it (on Debian, python3-pip)")
    if "Retrying (" in done.stderr:
        fail(UNREACHABLE, f"the package index is out of reach; pip said:\n{last_lines}")
    fail(
        BAD_INPUT if "No matching distribution" in done.stderr else 1,
        f"pip said:\n{last_lines}",
    )


def installed_version(kit: Path, package: str) -> str:
    return next(iter(metadata.distributions(name=package, path=[str(kit)]))).version


def copy_system_libraries(programs: list[Path], kit: Path, into: Path) -> str:
    """Copies the libraries that the programs load from outside the kit. Names the loader."""
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    paths = {Path(path) for path in re.findall(r"(?:=> |^\t)(/.*) \(0x", listing, re.MULTILINE)}
    into.mkdir()
    for path in sorted(paths):
        if not path.is_relative_to(kit):
            shutil.copy(path, into / path.name)
    loaders = sorted(path.name for path in paths if path.name.startswith("ld-"))
    if not loaders:
        fail(
            BAD_INPUT,
            f"{sys.executable} is not linked dynamically; put another python3 on PATH",
        )
    return loaders[0]


def add_interpreter(kit: Path) -> None:
    """Copies this very Python, with all that it loads."""
    home = kit / "python"
    standard = Path(sysconfig.get_path("stdlib"))
    library = home / getattr(sys, "platlibdir", "lib") / standard.name
    shutil.copytree(
        standard, library, ignore=UNUSED_STANDARD_LIBRARY, ignore_dangling_symlinks=True
    )
    (library / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    (home / "bin").mkdir()
    interpreter = Path(sys.executable).resolve()
    shutil.copy(interpreter, home / "bin/python3")

    # Asked where they were installed, since they may find their libraries by relative paths.
    modules = [standard / path.relative_to(library) for path in library.rglob("*.so")]
    packages = [path for path in kit.rglob("*.so") if not path.is_relative_to(home)]
    loader = copy_system_libraries([interpreter, *modules, *packages], kit, home / "system")
    (kit / "bin").mkdir(exist_ok=True)
    (kit / "bin/python").write_text(LAUNCHER.format(loader=loader))
    (kit / "bin/python").chmod(0o755)


def compile_sources(kit: Path) -> None:
    """A kit is read-only and keeps no file times, so its bytecode must not depend on them."""
    options = ["-qq", "-j0", "--invalidation-mode=unchecked-hash", "-s", str(kit), str(kit)]
    # Packages ship templates and examples that do not compile, so its exit code says nothing.
    subprocess.run([sys.executable, "-I", "-m", "compileall", *options], capture_output=True)


def remove(kit: Path, pattern: str) -> None:
    for path in list(kit.glob(pattern)):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def drop_install_paths(kit: Path) -> None:
    """Removes what names the installing machine, so that one package gives one hash."""
    for script in kit.glob("bin/*"):
        with script.open("rb") as file:
            is_entry_point = os.fsencode(sys.executable) in file.read(1024)
        if is_entry_point:
            script.unlink()
    remove(kit, "*.dist-info/RECORD")


def main() -> None:
    os.umask(0o022)
    kit, recipe = Path(sys.argv[1]), json.loads(sys.argv[2])
    package, version = recipe["pypi"], recipe.get("version")
    requirements = [
        f"{package}=={version}" if version else package,
        *recipe.get("with", []),
    ]
    pip_install(kit, [*([] if recipe.get("python") else ["--no-deps"]), "--", *requirements])
    version = installed_version(kit, package)
    drop_install_paths(kit)
    for pattern in recipe.get("remove", []):
        remove(kit, pattern)
    if recipe.get("python"):
        add_interpreter(kit)
        compile_sources(kit)
    print(version)


if __name__ == "__main__":
    main()
