"""A real project to measure on: the files of one release of Ansible, fetched once by pip."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import measure  # noqa: F401 (it puts `support` on the path)
from support.common import cache_lock

RELEASE = "ansible==9.13.0"
FILES = 20_000


def real_project(files=FILES):
    """A cached folder with the release's first so many files."""
    with cache_lock(f"real-project-{files}") as folder:
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as work:
                pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
                subprocess.run([*pip, "--only-binary=:all:", "-d", work, RELEASE], check=True)
                with zipfile.ZipFile(next(Path(work).glob("*.whl"))) as wheel:
                    names = sorted(name for name in wheel.namelist() if not name.endswith("/"))
                    wheel.extractall(Path(work, "files"), names[:files])
                Path(work, "files").rename(folder)
    return folder


def describe(folder):
    sizes = [path.lstat().st_size for path in folder.rglob("*") if not path.is_dir()]
    return f"{len(sizes):,} files, {sum(sizes) / 1e6:.0f} MB"
