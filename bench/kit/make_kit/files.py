"""A release file or a git commit. Its own hash is its lock."""

from __future__ import annotations

import hashlib
import shutil
import urllib.error
import urllib.parse
import urllib.request
import zipfile
from pathlib import Path

from .order import BAD_INPUT, UNREACHABLE, Order, fail, remove, run

TARBALLS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")


def download(url: str, sha256: str, path: Path) -> None:
    digest = hashlib.sha256()
    try:
        with urllib.request.urlopen(url, timeout=60) as reply, path.open("wb") as file:
            while piece := reply.read(1 << 20):
                digest.update(piece)
                file.write(piece)
    except urllib.error.HTTPError as error:
        fail(BAD_INPUT if error.code < 500 else UNREACHABLE, f"could not download {url}: {error}")
    except OSError as error:
        fail(UNREACHABLE, f"could not download {url}: {error}")
    if digest.hexdigest() != sha256.lower():
        fail(
            BAD_INPUT,
            f"{url} has the SHA-256 {digest.hexdigest()}, and not {sha256}; "
            "check the `url` and `sha256` against the project's download page",
        )


def unzip(path: Path, into: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            made = Path(archive.extract(entry, into))
            if entry.external_attr >> 16 & 0o100:
                made.chmod(0o755)


def fetch_release(order: Order, into: Path) -> None:
    url, path = order.recipe["url"], order.scratch / "release"
    name = Path(urllib.parse.unquote(urllib.parse.urlsplit(url).path)).name or "program"
    download(url, order.recipe["sha256"], path)
    if name.lower().endswith(TARBALLS):
        options = ("--no-same-owner", "--no-same-permissions")
        run(f"unpack {name}", "tar", "-xf", path, *options, "-C", into)
    elif name.lower().endswith(".zip"):
        unzip(path, into)
    else:
        (into / "bin").mkdir()
        path.chmod(0o755)
        path.rename(into / "bin" / name)


def fetch_commit(order: Order, into: Path) -> None:
    url, commit = order.recipe["git"], order.recipe["commit"]
    steps = [
        ("init", "--quiet"),
        ("remote", "add", "--", "origin", url),
        ("fetch", "--quiet", "--depth=1", "origin", commit),
        ("checkout", "--quiet", "FETCH_HEAD"),
        ("submodule", "--quiet", "update", "--init", "--recursive"),
    ]
    for step in steps:
        command = ("git", "-C", into, "-c", "core.autocrlf=false", *step)
        run(f"fetch commit {commit} of {url}", *command, env={"GIT_TERMINAL_PROMPT": "0"})
    remove(into, "**/.git")


def fetch(order: Order) -> Path | None:
    """Puts the files at the top of the kit, or returns their folder if Python is to install it."""
    folder = order.scratch / "source"
    folder.mkdir()
    if "url" in order.recipe:
        fetch_release(order, folder)
    elif "git" in order.recipe:
        fetch_commit(order, folder)
    is_project = (folder / "pyproject.toml").exists() or (folder / "setup.py").exists()
    if "python" in order.recipe and is_project:
        return folder
    for path in folder.iterdir():
        shutil.move(str(path), order.kit)
    return None
