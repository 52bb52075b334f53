"""`apply`, on the project app/. tests/unit/test_patch_property.c covers what patches can hold."""

import os
import pty
import subprocess

import pytest
from support.common import write_files

ORIGINAL = {"main.py": "one\ntwo\n", "old/gone.txt": "gone\n"}


def add(path, line="new", mode="100644"):
    header = f"diff --git a/{path} b/{path}\nnew file mode {mode}\n--- /dev/null\n+++ b/{path}\n"
    ending = "\\ No newline at end of file\n" if mode == "120000" else ""
    return f"{header}@@ -0,0 +1 @@\n+{line}\n{ending}"


CHANGE = "diff --git a/main.py b/main.py\n--- a/main.py\n+++ b/main.py\n"
CHANGE += "@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
DELETE = "diff --git a/old/gone.txt b/old/gone.txt\ndeleted file mode 100644\n"
DELETE += "--- a/old/gone.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n"
PATCH = CHANGE + add("new/file.txt") + DELETE
PATCHED = {"main.py": "one\n2\n", "new/file.txt": "new\n"}


@pytest.fixture
def app(boxfleet):
    return write_files(boxfleet.folder / "app", ORIGINAL)


def contents(folder):
    """Empty folders show too, with None."""
    return {
        str(path.relative_to(folder)): path.read_text() if path.is_file() else None
        for path in folder.rglob("*")
        if path.is_file() or not any(path.iterdir())
    }


def apply(boxfleet, patch, *args, **options):
    write_files(boxfleet.folder, {"fix.patch": patch})
    return boxfleet("apply", "fix.patch", "app", *args, **options)


@pytest.mark.parametrize(
    "saved", [PATCH, "\ufeff" + PATCH.replace("\n", "\r\n"), "Hi,\n\n" + PATCH, PATCH.rstrip()]
)
def test_it_applies_all_and_keeps_permissions(boxfleet, app, saved):
    (app / "main.py").chmod(0o600)
    summary = apply(boxfleet, saved, "--yes").stderr
    assert contents(app) == PATCHED
    assert (app / "main.py").stat().st_mode & 0o777 == 0o600
    assert "deleted  old/gone.txt" in summary and "3 files, +2 -2" in summary


def test_with_no_terminal_it_needs_yes(boxfleet, app):
    assert "--yes" in apply(boxfleet, PATCH, input="y\n", code=2).stderr
    assert contents(app) == ORIGINAL
    boxfleet("apply", "-", "app", "--yes", input=PATCH)
    assert contents(app) == PATCHED


@pytest.mark.parametrize(
    ("answer", "code", "files"), [("y", 0, PATCHED), ("s", 0, PATCHED), ("", 1, ORIGINAL)]
)
def test_it_asks_and_applies_what_it_showed(boxfleet, app, answer, code, files):
    write_files(boxfleet.folder, {"fix.patch": PATCH})
    keyboard, terminal = pty.openpty()
    child = boxfleet.start("apply", "fix.patch", "app", stdin=terminal)
    assert any("3 files" in line for line in child.stderr)
    write_files(boxfleet.folder, {"fix.patch": add("another")})
    os.write(keyboard, f"{answer}\n".encode())
    assert child.wait(120) == code
    os.close(keyboard)
    os.close(terminal)
    assert contents(app) == files


@pytest.mark.parametrize(
    "since",
    [
        {"main.py": "one\nmine\n"},
        {"old/gone.txt": "still needed\n"},
        {"new/file.txt": "mine\n"},
        {"new": "a file where the folder should go"},
        {"new/file.txt/inner": "found only when all else is in place"},
    ],
)
def test_a_conflict_changes_nothing(boxfleet, app, since):
    write_files(app, since)
    assert "nothing was applied" in apply(boxfleet, PATCH, "--yes", code=1).stderr
    assert contents(app) == ORIGINAL | since


def test_a_new_file_never_replaces_one_that_the_box_did_not_see(boxfleet, app):
    mine = {"out/a.log": "mine\n", "b.log": "mine\n"}
    write_files(app, mine)
    patch = add("out/a.log") + PATCH + add("b.log")
    refusal = apply(boxfleet, patch, "--yes", code=1).stderr
    assert "2 already in the project (out/a.log, b.log)" in refusal
    assert "--exclude GLOB" in refusal and contents(app) == ORIGINAL | mine
    globs = ["--exclude", "out/", "--exclude", "*.log", "--exclude", "typo"]
    summary = apply(boxfleet, patch, "--yes", *globs).stderr
    assert contents(app) == PATCHED | mine
    assert "3 files" in summary and "--exclude typo matches nothing" in summary


def test_a_change_elsewhere_in_a_file_is_no_conflict(boxfleet, app):
    lines = [f"{number}\n" for number in range(20)]
    write_files(app, {"long": "mine\n" + "".join(lines)})
    hunk = "--- a/long\n+++ b/long\n@@ -10,3 +10,3 @@\n 9\n-10\n+ten\n 11\n"
    apply(boxfleet, hunk, "--yes")
    assert (app / "long").read_text() == "mine\n" + "".join(lines).replace("10", "ten")


@pytest.mark.parametrize(
    ("patch", "code"),
    [
        (add("../outside/x"), 2),
        (add(".git/hooks/pre-commit"), 2),
        (add("sub/.GIT/config"), 2),
        (add("door/x"), 1),
        (add("made", "../outside", "120000") + add("made/x"), None),
        ("diff --git a/main.py b/x\nrename from main.py\nrename to ../outside/x\n", 2),
    ],
)
def test_it_stays_inside_the_project(boxfleet, app, patch, code):
    (boxfleet.folder / "outside").mkdir()
    (app / "door").symlink_to("../outside")
    assert apply(boxfleet, CHANGE + patch, "--yes", code=code).returncode != 0
    (app / "door").unlink()
    assert contents(app) == ORIGINAL and contents(boxfleet.folder / "outside") == {}


def test_the_repository_has_no_say(boxfleet, app):
    subprocess.run(["git", "init", "-q", app], check=True)
    subprocess.run(["git", "-C", app, "config", "filter.x.smudge", "tr a-z A-Z"], check=True)
    write_files(app, {".gitattributes": "* filter=x text eol=crlf\n"})
    apply(boxfleet, PATCH, "--yes")
    assert (app / "main.py").read_bytes() == b"one\n2\n"


def test_it_points_out_what_would_run_later(boxfleet, app):
    risky = [".github/workflows/ci.yml", ".husky/pre-commit", "a/.claude/settings.json", "setup.py"]
    patch = "".join(map(add, [*risky, "docs/setup.pyx", "\x1b[2Jtitle"]))
    patch += add("package.json", '{"scripts": {"postinstall": "x"}}') + add("tool", mode="100755")
    patch += add("a/package.json", '{"name": "plain"}')
    write_files(boxfleet.folder, {"fix.patch": patch})
    files = boxfleet.json("apply", "fix.patch", "app", "--yes")["files"]
    assert [file["path"] for file in files if file["risk"]] == [*risky, "package.json", "tool"]
    shown = boxfleet("apply", "fix.patch", "app", code=1).stderr
    assert ".husky/pre-commit: git hooks" in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        (PATCH.removesuffix("-gone\n"), "fix.patch:19: a hunk is cut short"),
        (add("new.txt", "whole")[:-3], "fix.patch:6: the patch ends within an added line"),
        ("Some notes.\n", "is not a patch"),
        (PATCH.encode("utf-16"), "UTF-16"),
    ],
)
def test_a_bad_patch_is_explained(boxfleet, app, patch, cause):
    assert cause in apply(boxfleet, patch, "--yes", code=2).stderr
    assert contents(app) == ORIGINAL
