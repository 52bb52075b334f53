"""`box --dry-run`."""

import hashlib
import subprocess

from support.common import write_files


def test_it_lists_what_stays_out_and_why(boxfleet):
    token = "ghp_" + hashlib.sha1(b"made up").hexdigest()
    app = write_files(boxfleet.folder / "app", {"main.py": token})
    commit = "git init -q; git add .; git -c user.name=t -c user.email=t@t commit -qm one"
    subprocess.run(commit, shell=True, cwd=app, check=True)
    files = {"main.py": "", ".mcp.json": token, ".env copy": "", "node_modules/a": "", "b": ""}
    write_files(app, files | {"new\x1b[2J": "", ".boxfleetignore": "  new*  # private\n"})

    words = ["box", "app", "--dry-run", "--exclude", "b", "--", "touch", "ran"]
    done = boxfleet(*words)
    assert "a GitHub token" in done.stdout and "\x1b" not in done.stdout
    assert token not in done.stdout + done.stderr and not list(boxfleet.folder.glob("*.patch"))
    assert {item["path"]: item["why"] for item in boxfleet.json(*words)["left_out"]} == {
        ".env copy": "named like a secret",
        ".mcp.json": "holding a secret: a GitHub token",
        "b": "named by --exclude",
        "main.py": "as found in git's history: a GitHub token",
        "new\x1b[2J": "named in .boxfleetignore",
        "node_modules/": "holding dependencies",
    }
    assert "name the folder" in boxfleet("box", "--dry-run", code=2).stderr
