"""What boxfleet asks for, and how a step of it fails."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

FAILED, BAD_INPUT, UNREACHABLE = 1, 2, 3
# What pip, uv, npm, micromamba and git say.
OUT_OF_REACH = re.compile(
    r"Retrying \(|Request failed after|error sending request|ECONNREFUSED|ENOTFOUND|EAI_AGAIN"
    r"|ETIMEDOUT|Download error|Could ?n.t (resolve|connect)|Failed to connect"
)
NO_SUCH_THING = re.compile(
    r"No matching distribution|No solution found|E404|ETARGET|Could not solve|not our ref"
    r"|does not appear to be a git repository|repository .* not found"
)


@dataclass
class Order:
    recipe: dict[str, Any]  # the keys of a harness file's `install`
    version: str | None  # None for the newest
    lock: dict[str, Any]  # what to install; empty to take the newest that fits
    kit: Path
    scratch: Path
    tools: Path  # keeps the installers and their downloads from one kit to the next


def fail(code: int, message: str) -> NoReturn:
    """boxfleet takes the last line as the cause, and shows the lines before it as they are."""
    print(message, file=sys.stderr)
    sys.exit(code)


def run(
    doing: str, *command: str | Path, env: dict[str, str] | None = None, cwd: Path | None = None
) -> str:
    """Returns the command's stdout. `doing` completes the sentence "could not ..."."""
    try:
        done = subprocess.run(
            command,
            env={**os.environ, **(env or {})},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        fail(BAD_INPUT, f"could not {doing}: {command[0]} is not on PATH; install it")
    if done.returncode == 0:
        return done.stdout
    said = (done.stdout + done.stderr).strip()
    if "No module named pip" in said:
        fail(BAD_INPUT, "python3 has no pip; install it (on Debian, python3-pip)")
    if OUT_OF_REACH.search(said):
        fail(UNREACHABLE, f"{said}\ncould not {doing}: the server is unreachable; see above")
    code = BAD_INPUT if NO_SUCH_THING.search(said) else FAILED
    fail(code, f"{said}\ncould not {doing}; see the installer's output above")


def remove(folder: Path, *patterns: str) -> None:
    for pattern in patterns:
        for path in list(folder.glob(pattern)):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            elif os.path.lexists(path):
                path.unlink()


def add_launcher(kit: Path, name: str, command: str) -> None:
    """Writes bin/NAME, in which "$kit" is the kit wherever it is mounted. It exports nothing, so
    the commands that an agent runs see only their own image."""
    path = kit / "bin" / name
    path.parent.mkdir(exist_ok=True)
    if os.path.lexists(path):
        path.unlink()  # it may be a hard link into an installer's cache
    path.write_text(f'#!/bin/sh\nkit="${{0%/*}}/.."\nexec {command} "$@"\n')
    path.chmod(0o755)
