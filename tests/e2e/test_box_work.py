"""A box's work comes back, however the box ends and wherever the work was put. Only the model's
provider is scripted."""

import os
import signal
import subprocess

import pytest
from support import images
from support.box import FILES, Box
from support.common import docker, wait_until, write_files
from support.fleet import Fleet
from support.provider import Provider
from support.tasks import make_harness
from support.terminal import Terminal

LINES = "".join(f"{number}\n" for number in range(1, 10))


@pytest.fixture
def box(module_boxfleet, tmp_path):
    return Box(module_boxfleet, tmp_path)


def git(folder, *args):
    name = ["-c", "user.name=me", "-c", "user.email=me@example.invalid"]
    return subprocess.check_output(["git", "-C", folder, *name, *args], text=True).strip()


def make_repository(folder, *options):
    git(folder, "init", "-qb", "main", *options)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "start")


@pytest.mark.parametrize("daemon", ["scheduler", "worker"])
def test_the_patch_outlives_a_daemon(box, daemon):
    child = box.start("echo new > new.txt; echo up; sleep 600")
    [pid] = box.boxfleet.daemons(daemon)
    os.kill(pid, signal.SIGKILL)
    assert child.wait(200) == 125
    assert "+new" in box.patches()[0].read_text()


@pytest.mark.parametrize("ending", ["kill", "rm -f"])
def test_the_work_outlives_its_container(box, ending):
    name = ending.split()[0]
    child = box.start("rm old.txt; echo new | tee new.txt ~/login; sleep 600", "--keep", name)
    [container] = box.boxfleet.containers()
    docker(*ending.split(), container)
    assert child.wait(200) == 125
    patch = box.patches()[0].read_text()
    assert "+new" in patch and "-old" in patch and patch.count("diff --git") == 2
    assert box.boxfleet("box", "--resume", name, "--", "sh", "-c", "cat ~/login").stdout == "new\n"
    wait_until(lambda: not box.boxfleet.containers(), "its containers to go")


def test_the_work_outlives_all_of_boxfleet_at_once(box):
    """As when the machine restarts."""
    env = {"TOKEN": "a-made-up-token"}
    child = box.start("echo new $TOKEN | tee new.txt; sleep 600", "--env", "TOKEN", env=env)
    [container] = box.boxfleet.containers()
    pids = [child.pid, *box.boxfleet.daemons("scheduler"), *box.boxfleet.daemons("worker")]
    for sent in [signal.SIGSTOP, signal.SIGKILL]:
        for pid in pids:
            os.kill(pid, sent)
    child.wait()
    docker("kill", container)
    listed = box.boxfleet.json("ls")["boxes"]
    [name] = [each["box"] for each in listed if each["project"] == str(box.project)]
    assert "+new [secret:TOKEN]" in box.boxfleet("patch", name).stdout


def test_on_a_fleet_a_kept_box_outlives_the_scheduler(boxfleet, tmp_path):
    fleet = Fleet(boxfleet)
    fleet.add_worker("far", "--cpus", "1", "--memory", "1g")
    box = Box(boxfleet, tmp_path)
    there = ["--scheduler", fleet.url]
    child = box.start("echo new | tee new.txt ~/login; sleep 600", *there, "--keep", "far")
    fleet.scheduler.kill()
    fleet.scheduler.start()
    assert child.wait(200) == 125
    assert "+new" in box.patches()[0].read_text()
    again = boxfleet("box", "--resume", "far", *there, "--", "sh", "-c", "cat new.txt ~/login")
    assert again.stdout == "new\nnew\n"


def test_the_patch_outlives_a_refusal_of_the_provider(box, tmp_path):
    command = """
        echo new > new.txt
        wget -qO- --header "Content-Type: application/json" --post-data \\
            '{"model": "scripted", "messages": []}' "$BOXFLEET_BASE_URL/chat/completions"
        sleep 600
    """
    harness = make_harness(tmp_path, "asker", command, api="openai-chat")
    with Provider([], key="another-key") as provider:
        model = ["--model", "openai/scripted", "--base-url", provider.url, "--prompt", "x"]
        done = box(None, "--harness", harness, *model, env={"OPENAI_API_KEY": "k"}, code=125)
    assert "provider_refused" in done.stderr and "+new" in box.patches()[0].read_text()


def test_with_a_model_the_screen_opens_and_the_cap_ends_it(box, tmp_path):
    screen_command = """
        echo new > new.txt; tty; env | grep -c real-key
        while wget -qO /dev/null --header "Content-Type: application/json" --post-data \\
            '{"model": "scripted", "messages": []}' "$BOXFLEET_BASE_URL/chat/completions"
        do :; done; sleep 600
    """
    harness = make_harness(tmp_path, "two", "false", api="openai-chat", interactive=screen_command)
    with Provider([], key="real-key") as provider:
        model = ["--model", "openai/scripted", "--base-url", provider.url, "--price", "1000,1,1"]
        words = box.words(None, "-i", "--harness", harness, *model, "--max-cost", "1")
        with Terminal(box.boxfleet, *words, env={"OPENAI_API_KEY": "real-key"}) as screen:
            screen.expect("/dev/pts/0\r\n0\r\n")
            screen.expect("\x1b[?1049l")
            assert screen.wait() == 124
    assert "+new" in box.patches()[0].read_text()


@pytest.mark.parametrize("walked", [False, True])
def test_what_was_let_in_comes_back_and_so_does_any_new_name(box, tmp_path, walked):
    let_in = ["node_modules/fork/i.js", "node_modules/fork/gone.js", ".venv/lib/x.py"]
    extra = {".venv/CACHEDIR.TAG": "", ".boxfleetignore": "!.venv\n"}
    write_files(box.project, dict.fromkeys(let_in, "old\n") | extra)
    options = ["--include", "node_modules/fork", "--include", ".env", "--apply", "--yes"]
    if walked:  # a mount inside the project makes the worker walk it, not its overlay
        (tmp_path / "empty").mkdir()
        options += ["--mount", f"{tmp_path}/empty:/work/mounted:ro"]
    changed = [".env", "node_modules/fork/i.js", ".venv/lib/x.py", "design/tokens.json"]
    script = f"""
        mkdir -p design node_modules/other src/node_modules; rm node_modules/fork/gone.js
        echo new | tee {" ".join(changed)} node_modules/other/x src/node_modules/x
    """
    assert "named like a secret" in box(script, *options).stderr
    assert box.files() == FILES | extra | dict.fromkeys(changed, "new\n")


@pytest.mark.parametrize(("ids", "tidying"), [("sha1", "git gc -q"), ("sha256", "true")])
def test_commits_and_stashes_become_branches(box, tmp_path, ids, tidying):
    make_repository(box.project, f"--object-format={ids}")
    ran = tmp_path / "ran"
    script = f"""
        set -e; git checkout -qb fix/login
        for n in 1 2; do echo $n >> a.txt; git commit -qam "fix $n"; done
        git rev-parse HEAD; git tag -am v1 v1; git checkout -q main
        for n in older newer; do echo $n > old.txt; git stash -q; done; {tidying}
        mkdir -p .git/hooks .git/objects/info; echo /absent > .git/objects/info/alternates
        printf '#!/bin/sh\\ntouch {ran}' > .git/hooks/reference-transaction; chmod +x .git/hooks/*
        git config core.fsmonitor 'touch {ran}'
    """
    done = box(script, "--image", images.debian())
    assert "2 commits on fix/login: fix 2" in done.stderr and "left behind" not in done.stderr
    [patch] = box.patches()
    write_files(box.project, {"a.txt": "mine\n"})
    assert "--branch" in box.boxfleet("apply", patch, box.project, "--yes", code=1).stderr
    made = box.boxfleet.json("apply", patch, box.project, "--yes", "--branch", "agent")
    assert made["branches"] == ["agent", "agent-stash-0", "agent-stash-1"]
    assert git(box.project, "rev-parse", "agent") == done.stdout.strip()
    assert git(box.project, "show", "agent-stash-1:old.txt") == "older"
    assert git(box.project, "status", "-sb") == "## main\n M a.txt" and not ran.exists()
    assert git(box.project, "show", "agent:.env") == FILES[".env"].strip()
    git(box.project, "fsck", "--strict")
    again = box.boxfleet("apply", patch, box.project, "--yes", "--branch", "agent", code=1)
    assert "exists already" in again.stderr


def test_commits_of_a_submodule_come_back_and_a_new_repository_is_named(box, tmp_path):
    make_repository(write_files(tmp_path / "lib", {"c.txt": "c\n"}))
    make_repository(box.project)
    git(
        box.project,
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "-q",
        "add",
        "../lib",
        "src/lib",
    )
    git(box.project, "commit", "-qm", "lib")
    script = """
        set -e; git init -q new; cd src/lib; git checkout -qb fix
        echo fixed > c.txt; git commit -qam fix
        cd /work; git commit -qam 'take the fix'; git -C src/lib checkout -q main
    """
    said = box(script, "--image", images.debian()).stderr
    assert "1 commit on src/lib:fix" in said and "(new/.git/)" in said
    made = box.boxfleet.json("apply", *box.patches(), box.project, "--yes", "--branch", "agent")
    assert made["branches"] == ["agent", "src/lib:agent"]
    assert made["files"][-1]["path"] == "src/lib/c.txt"
    taken = git(box.project, "rev-parse", "agent:src/lib")
    assert git(box.project / "src/lib", "show", f"{taken}:c.txt") == "fixed"


def test_a_commit_on_no_branch_in_a_linked_worktree_comes_back(box):
    make_repository(box.project)
    script = "git worktree add -q --detach ~/try; cd ~/try; echo 2 >> a.txt; git commit -qam try"
    assert "1 commit on worktree-try/HEAD: try" in box(script, "--image", images.debian()).stderr


def test_branches_past_the_limit_are_named(box):
    make_repository(box.project)
    script = "git commit -qm more --allow-empty; git branch -q a; git rev-parse HEAD > ~/id; "
    script += "for n in $(seq 100); do cp ~/id .git/refs/heads/b$n; done"
    said = box(script, "--image", images.debian()).stderr
    assert "too many branches" in said and "1 commit on " in said


def test_a_commit_that_would_write_into_git_is_refused(box):
    make_repository(box.project)
    script = """
        tree=$(printf '040000 tree %s\\t.git\\n' $(git rev-parse HEAD:src) | git mktree)
        git branch odd $(git commit-tree -p HEAD -m odd $tree)
    """
    box(script, "--image", images.debian())
    before = git(box.project, "count-objects", "-v")
    refusal = box.boxfleet("apply", *box.patches(), box.project, "-y", "--branch", "odd", code=2)
    assert "git refuses" in refusal.stderr and git(box.project, "count-objects", "-v") == before


def test_several_patches_merge_with_a_project_that_moved_on(box):
    write_files(box.project, {"lines": LINES})
    patches = []
    for script in ["sed -i s/3/three/ lines", "sed -i s/7/seven/ lines", "sed -i s/5/V/ lines"]:
        patches.append(box.boxfleet.json(*box.words(script))["patch"])
    mine = LINES.replace("5", "five")
    write_files(box.project, {"lines": mine})
    refusal = box.boxfleet("apply", *patches, box.project, "--yes", code=1).stderr
    assert patches[2] in refusal and "lines: both changed" in refusal
    assert box.files()["lines"] == mine
    box.boxfleet("apply", *patches[:2], box.project, "--yes")
    assert box.files()["lines"] == mine.replace("3", "three").replace("7", "seven")


def test_any_patch_merges_through_the_history_or_becomes_a_branch(boxfleet):
    app = write_files(boxfleet.folder / "app", {"lines": LINES})
    make_repository(app)
    write_files(app, {"lines": LINES.replace("3", "three")})
    write_files(boxfleet.folder, {"fix.patch": git(app, "diff") + "\n"})
    write_files(app, {"lines": LINES.replace("5", "five")})
    git(app, "commit", "-qam", "mine")
    merged = LINES.replace("3", "three").replace("5", "five")
    boxfleet("apply", "fix.patch", "app", "--yes", "--branch", "try")
    assert git(app, "show", "try:lines") == merged.strip() and git(app, "status", "-s") == ""
    boxfleet("apply", "fix.patch", "app", "--yes")
    assert (app / "lines").read_text() == merged


def test_a_branch_made_from_a_patch_has_no_new_file_that_git_ignores(box):
    write_files(box.project, {"kept.log": "1\n"})
    (box.project / ".env").unlink()
    make_repository(box.project)
    write_files(box.project, {".gitignore": ".env\ndist/\n*.log\n"})
    box("mkdir dist; echo 2 | tee -a .env dist/app new.txt kept.log")
    done = box.boxfleet("apply", *box.patches(), box.project, "--yes", "--branch", "try")
    assert "2 ignored by .gitignore (.env, dist/app)" in done.stderr
    changes = git(box.project, "diff", "--name-status", "main", "try")
    assert changes.split() == ["M", "kept.log", "A", "new.txt"]


def test_a_patch_on_uncommitted_work_becomes_a_branch_once_that_is_committed(box):
    make_repository(box.project)
    write_files(box.project, {"notes": "mine\n"})
    box("echo more >> notes")
    words = ["apply", *box.patches(), box.project, "--yes", "--branch", "try"]
    refusal = box.boxfleet(*words, code=1).stderr
    assert "notes: the last commit has no such file" in refusal and "commit that work" in refusal
    git(box.project, "add", "notes")
    git(box.project, "commit", "-qm", "notes")
    box.boxfleet(*words)
    assert git(box.project, "show", "try:notes") == "mine\nmore"


def test_a_kept_box_goes_on_with_its_files_its_home_and_its_options(box):
    def resume(script, *options):
        words = ["box", "--resume", "daily", "--patch", box.patch_folder, *options]
        return [*words, "--", "sh", "-c", script]

    first = (
        "mkdir node_modules; echo dep > node_modules/x; echo me > ~/login; echo 1 > new; rm a.txt"
    )
    box(first, "--keep", "daily")
    assert "--resume daily" in box("true", "--keep", "daily", code=2).stderr
    child = box.boxfleet.start(*resume("echo 2 >> new; cat ~/login node_modules/x; sleep 600"))
    assert [child.stdout.readline(), child.stdout.readline()] == ["me\n", "dep\n"]
    assert "in use" in box.boxfleet("rm", "daily", code=2).stderr
    child.kill()
    wait_until(lambda: not box.boxfleet.containers(), "the box to go")
    box.boxfleet("gc")

    # The project has no earlier patch, so this one holds them all. The next holds only its own.
    box.boxfleet(*resume("echo 3 >> new", "--apply", "--yes"))
    assert box.files()["new"] == "1\n2\n3\n" and "a.txt" not in box.files()
    box.boxfleet(*resume("echo 4 >> new", "--apply", "--yes"))
    assert box.files()["new"] == "1\n2\n3\n4\n"

    assert "daily" in box.boxfleet("ls").stdout
    box.boxfleet("rm", "daily")
    assert "daily" not in box.boxfleet("ls").stdout
    assert "no box is kept" in box.boxfleet(*resume("true"), code=2).stderr


def test_setup_runs_once_and_stays_out_of_the_patch(box):
    setup = ["--setup", "cat /proc/sys/kernel/random/uuid | tee /installed > built"]
    first = box("cat /installed built; echo two >> a.txt", *setup, "--keep", "built").stdout
    assert box("cat /installed built", *setup).stdout == first
    again = ["box", "--resume", "built", "--patch", box.patch_folder, "--apply", "--yes"]
    assert box.boxfleet(*again).stdout == first
    assert box.files() == FILES | {"a.txt": "one\ntwo\ntwo\n"}
    failure = box("true", "--setup", "no-such-tool", code=125).stderr
    assert failure.endswith("\n/bin/sh: no-such-tool: not found\n")
