"""Arms that differ in a prompt, a file or a setting. The model provider is scripted."""

import json

import pytest
from support.agents import ASK, by_arm, fields
from support.common import write_files
from support.gateway import KEY, REPLY_COST
from support.provider import Provider
from support.tasks import SOLVE, make_harness, make_task, write_task


def experiment(boxfleet, **keys):
    write_files(boxfleet.folder, {"e.yaml": json.dumps({"name": "r", "tasks": "task", **keys})})
    return "e.yaml"


def test_each_setting_reaches_its_own_arm_alone(boxfleet):
    make_task(boxfleet.folder / "task")
    script = f'cat "$BOXFLEET_INSTRUCTION"; {SOLVE}; ask "$WHO"; while $LOOP; do $WORK; done'
    make_harness(
        boxfleet.folder, "h", ASK + script, api="openai-chat", env={"LOOP": "false", "WHO": "-"}
    )
    arms = {
        "plain": {},
        "told": {"instruction": "Before. {instruction}After {this}."},
        "cold": {"sampling": {"temperature": 0, "max_tokens": 50}, "env": {"WHO": "cold"}},
        "hurried": {"timeout": "3s", "env": {"LOOP": "true", "WORK": "sleep 1"}},
        "poor": {"max_trial_cost": 1.5 * REPLY_COST, "env": {"LOOP": "true", "WORK": "ask -"}},
    }
    with Provider() as provider:
        file = experiment(
            boxfleet,
            model="openai/m",
            base_url=provider.url,
            price="2,10,0.5,4",
            arms=[{"name": name, "harness": "h.yaml", **keys} for name, keys in arms.items()],
        )
        trials = by_arm(boxfleet.run(file, env={"OPENAI_API_KEY": KEY}))
    ends = {name: trial["agent_end"] for name, trial in trials.items()}
    assert ends == dict.fromkeys(arms, "exited") | {"hurried": "timeout", "poor": "budget"}
    task = "Write the word done into the file answer.\n"
    assert boxfleet("logs", "r/task/plain", "--agent").stdout == task
    assert boxfleet("logs", "r/task/told", "--agent").stdout.startswith(
        f"Before. {task}After {{this}}."
    )
    sampled = {
        (body["user"], body.get("temperature"), body.get("max_completion_tokens"))
        for body in (request.body for request in provider.requests)
    }
    assert sampled == {("-", None, None), ("cold", 0, 50)}


def test_an_arms_files_are_never_its_work(boxfleet, debian_image):
    """Not in the patch, the agent's own commits, even forced ones, or the verifier's sight."""
    repository = "git init -q && echo theirs > AGENTS.md && git add . && git commit -qm start"
    identity = "git config --global user.name a && git config --global user.email a@example.invalid"
    verify = """
        [ "$(cat AGENTS.md)" = theirs -a ! -e .claude -a -z "$(git status --porcelain)" ] &&
        [ "$(git log --name-only --format=%s | xargs)" = "forced work answer start AGENTS.md" ] &&
        grep -qx done answer &&
        [ "$(git -C lib log --format= --name-only)" = AGENTS.md -a ! -e lib/CLAUDE.md ] &&
        ! grep .md .git/info/exclude lib/.git/info/exclude
        echo $((! $?)) > /logs/verifier/reward.txt
    """
    dockerfile = f"FROM {debian_image}\nWORKDIR /app\nRUN {identity} && {repository}"
    dockerfile += f" && echo lib >> .git/info/exclude && mkdir lib && cd lib && {repository}\n"
    make_task(
        boxfleet.folder / "task",
        verify=verify,
        environment={"docker_image": None},
        files={"environment/Dockerfile": dockerfile},
    )
    work = f"grep -q mine AGENTS.md && grep -q mine '.claude/a b/x.md' && {SOLVE}"
    work += "; echo more >> AGENTS.md; git add -A; git commit -qam work"
    work += "; git show --name-only HEAD | grep -F .md && rm answer"
    work += "; git update-index --no-skip-worktree AGENTS.md"
    work += "; git add -f AGENTS.md .claude; git commit -qm forced"
    work += "; cd lib; git add -Af; git commit -qam work"
    make_harness(boxfleet.folder, "h", work)
    write_files(boxfleet.folder, {"notes.md": "mine\n"})
    files = {".claude/a b/x.md": "notes.md", "AGENTS.md": "notes.md", "lib/CLAUDE.md": "notes.md"}

    refused = boxfleet("run", experiment(boxfleet, harness="h.yaml", files=files), code=2)
    assert "the task has its own AGENTS.md" in refused.stderr and "replace: true" in refused.stderr
    assert boxfleet.json("ls")["runs"] == []

    files["AGENTS.md"] = {"from": "notes.md", "replace": True}
    [trial] = boxfleet.run(experiment(boxfleet, harness="h.yaml", files=files)).values()
    assert fields(trial, "outcome", "reason") == ("pass", None)
    patch = boxfleet("patch", trial["id"]).stdout
    assert [line for line in patch.splitlines() if line.startswith("diff")] == [
        "diff --git a/answer b/answer"
    ]


@pytest.fixture
def names(boxfleet):
    write_task(boxfleet.folder / "task")
    write_files(boxfleet.folder, {"notes.md": "mine\n"})
    for name in "ab":
        make_harness(boxfleet.folder, name, ["true"], api="openai-chat")

    def read(text, *flags, code=0):
        write_files(boxfleet.folder, {"e.yaml": f"tasks: task\nmodel: openai/m\n{text}\n"})
        words = ["run", "e.yaml", "--dry-run", "--json", *flags]
        done = boxfleet(*words, code=code, env={"OPENAI_API_KEY": KEY})
        if code != 0:
            return done.stderr
        return [arm["name"] for arm in json.loads(done.stdout)["manifest"]["arms"]]

    return read


def test_arms_are_named_by_what_differs(names):
    both = "matrix: {harness: [a.yaml, b.yaml], effort: [low, high]}"
    assert names(both) == ["a:effort=low", "a:effort=high", "b:effort=low", "b:effort=high"]
    assert names(both, "--effort", "max") == ["a", "b"]
    assert names("", "--harness", "a.yaml", "--effort", "low", "--effort", "high") == [
        "a:effort=low",
        "a:effort=high",
    ]
    own = """arms:
      - b.yaml
      - name: mine
        harness: a.yaml
        timeout: 5m
        matrix: {sampling: [null, {top_p: 0.5}], instruction: ["Be brief. {instruction}"]}"""
    assert names(own) == ["b", "mine:sampling=none", "mine:sampling=top_p-0.5"]
    long = [f"{{instruction}} Think about it step by step, and then {end}" for end in "ab"]
    first, second = names(f"harness: a.yaml\nmatrix: {json.dumps({'instruction': long})}")
    assert first.startswith("a:instruction=TASK-Think-about-it") and first != second


def test_different_values_never_share_a_label(names):
    for matrix in [
        {"instruction": ["{instruction} Be brief!", "{instruction} Be brief?"]},
        {"instruction": ["{instruction} 请简短", "{instruction} 请详细"]},
        {"files": [{"AGENTS.md": "notes.md"}, {"CLAUDE.md": "notes.md"}]},
        {"args": [["-v"], ["--v"]]},
    ]:
        text = json.dumps(matrix, ensure_ascii=False)
        assert len(set(names(f"harness: a.yaml\nmatrix: {text}"))) == 2
    signs = "harness: a.yaml\nmatrix: {sampling: [{top_k: -1}, {top_k: 1}]}"
    assert names(signs) == ["a:sampling=top_k--1", "a:sampling=top_k-1"]
    replaced = "harness: a.yaml\nmatrix: {files: [{}, {A: {from: notes.md, replace: true}}]}"
    assert names(replaced) == ["a:files=none", "a:files=notes.md"]
    twins = "matrix: {harness: {old: a.yaml, new: ./a.yaml}}"
    assert names(twins) == ["a:harness=old", "a:harness=new"]


def test_an_added_arm_takes_the_variant_of_its_peers(boxfleet):
    make_task(boxfleet.folder / "task")
    write_files(boxfleet.folder, {"notes.md": "mine\n"})
    for name in "ab":
        make_harness(boxfleet.folder, name, f'cat AGENTS.md "$BOXFLEET_INSTRUCTION"; : {name}')
    prompts = {"instruction": {"plain": None, "told": "Told. {instruction}"}}
    files = {"AGENTS.md": "notes.md"}
    boxfleet("run", experiment(boxfleet, harness="a.yaml", files=files, matrix=prompts))
    told = "a:instruction=told"
    boxfleet("resume", "r", "--drop-arm", told)
    back = boxfleet("resume", "r", "--harness", "a.yaml", "--arm", told)
    assert f"has this arm already, as {told}" in back.stderr
    assert "differ in their instruction" in boxfleet("resume", "r", "--harness", "b.yaml").stderr
    boxfleet("resume", "r", "--harness", "b.yaml", "--arm", told)
    for arm, start in [("b", "mine\nWrite"), ("b-2", "mine\nTold. Write")]:
        assert boxfleet("logs", f"r/task/{arm}", "--agent").stdout.startswith(start)
    report = boxfleet.json("report", "r")
    assert len(report["arms"]) == 4 and report["differs"] == ["instruction", "harness"]


MANY = list(range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("instruction: Be brief.", "e.yaml:4: instruction has no {instruction}"),
        ("instruction: {instruction}", "put it in quotes"),
        (f"matrix: {{timeout: {MANY}, args: {MANY}, effort: {MANY}}}", "makes 1331 arms"),
        ("matrix: {effort: low}", "e.yaml:4: matrix.effort must list its values"),
        ("matrix: {efort: [low]}", "did you mean effort?"),
        ("matrix: {harness: [b.yaml]}", "is also in the matrix"),
        ("matrix: {timeout: [soon, 1m], effort: [a, b]}", "e.yaml:4: matrix.timeout is wrong"),
        ("sampling: {temperature: 3}", "e.yaml:4: sampling.temperature"),
        ("sampling: {model: other}", "unknown key sampling.model"),
        ("files: {../up: notes.md}", "inside the working directory"),
        ("files: {.git/config: notes.md}", "outside .git"),
        ("files: {a: notes.md, a/b: notes.md}", "one is inside the other"),
        ("files: {a: absent.md}", "absent.md, which is not a file"),
        ("files: " + json.dumps({f"f{n}": "notes.md" for n in range(101)}), "limit of 100"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_variant_is_named_once(names, text, message):
    assert names(f"harness: a.yaml\n{text}", code=2).count(message) == 1
