"""Flags, harness files and experiment files, seen through `run --dry-run`. No box starts."""

import re

import pytest
from support.common import ROOT, write_files
from support.tasks import write_task

KEYS = {"OPENAI_API_KEY": "scripted", "DEEPSEEK_API_KEY": "scripted", "TOKEN": "marked-value"}


@pytest.fixture
def plan(boxfleet, tmp_path):
    """A dry run in a folder whose lab/ has six tasks, a project and two harnesses."""
    for name in ["a1", "a2", "a3", "b1", "b2", "b3"]:
        write_task(tmp_path / "lab/tasks" / name)
    files = {
        "plain.yaml": 'name: plain\ncommand: sh "$BOXFLEET_KIT/go.sh"\nkit: kit\nenv: {LEVEL: 1}\n',
        "chat.yaml": "name: chat\ncommand: [agent, --quiet]\napi: [openai-chat]\n",
        "typo.yaml": 'name: typo\ncommand: sh "$BOXFLEET_KIT/og.sh" 1\nkit: kit\n',
        "kitless.yaml": "name: kitless\ncommand: python3 $BOXFLEET_KIT/go.py\n",
        "kit/go.sh": "true\n",
        "app/main.c": "\n",
    }
    write_files(tmp_path / "lab", files)

    def dry_run(*args, text=None, code=0):
        if text is not None:
            args = (write_files(tmp_path / "lab", {"x.yaml": text}) / "x.yaml", *args)
        if code != 0:
            return boxfleet("run", *args, "--dry-run", env=KEYS, code=code).stderr
        return boxfleet.json("run", *args, "--dry-run", env=KEYS)

    return dry_run


def names(items):
    return [item["name"] for item in items]


@pytest.mark.parametrize("value", ["/opt/bin:${PATH}", "/opt/bin:$PATH", "$BOXFLEET_KIT/bin"])
def test_a_variable_inside_a_value_is_refused_with_the_cure(plan, value):
    text = (
        "tasks: tasks\narms:\n- harness: plain.yaml\n  env: {PATH: '%s', PRICE: $5, T: '${T:-1}'}"
    )
    said = plan(text=text % value, code=2)
    assert said.count("would hold its $") == 1 and "x.yaml:4" in said and "export PATH=" in said


ARMS = "tasks: tasks\narms: [{harness: chat.yaml, model: openai/m, effort: low}]"


@pytest.mark.parametrize(
    ("text", "flags", "said"),
    [
        (ARMS, "--effort high", "have their own effort"),
        (ARMS, "--model openai/a --model openai/b", "can share only one"),
        (ARMS + "\nprice: 1,2,1", "--prices lab/x.yaml", "a price is given too"),
        (ARMS, "--label a=1 --label a=2", "a has two values"),
        (ARMS, "--harness lab/plain.yaml --max-cost 5", "--max-cost: no harness of this run has"),
        (ARMS, "--harness nop --base-url http://127.0.0.1:1", "--base-url: no harness"),
        (
            "harness: nop\nimage: i\nprojects: [{project: app, prompt: p, verify: v}]",
            "--verify other",
            "have their own verify",
        ),
    ],
)
def test_a_flag_that_nothing_would_obey_is_refused(plan, text, flags, said):
    assert said in plan(*flags.split(), text=text, code=2)


def test_a_file_says_all_that_the_flags_can(plan):
    flags = """lab/tasks --harness lab/chat.yaml --harness nop --model openai/m --effort high
        --name trial-run --repeats 3 --seed 9 --sample 2 --task a* --exclude-task a3 --parallel 5
        --image other --cpus 0.5 --memory 1g --timeout 5m --timeout-multiplier 2 --env TOKEN
        --reward-key success --retries 0 --base-url http://127.0.0.1:1/v1 --price 1,2,0.5
        --max-cost 10 --max-trial-cost 1 --max-requests 4 --max-rpm 60 --allow example.com:443
        --packages pypi,npm --allow-package new-thing --stop-when-decided --priority -3
        --label arch=arm64 --skip-broken --detach --max-trial-requests 50 --keep-bodies
        --allow-beta one --allow-beta two --allow-type pencil --no-trajectory"""
    text = """
        tasks: tasks
        harnesses: [chat.yaml, nop]
        model: openai/m
        effort: high
        name: trial-run
        repeats: 3
        seed: 9
        sample: 2
        task: a*
        exclude-task: [a3]
        parallel: 5
        image: other
        cpus: 0.5
        memory: 1g
        timeout: 5m
        timeout_multiplier: 2
        env: [TOKEN]
        reward_key: success
        retries: 0
        base_url: http://127.0.0.1:1/v1
        price: {input: 1, output: 2, cached: 0.5}
        max_cost: 10
        max_trial_cost: 1
        max_requests: 4
        max_rpm: 60
        allow: example.com:443
        packages: [pypi, npm]
        allow_packages: [new-thing]
        stop_when_decided: yes
        priority: -3
        labels: {arch: arm64}
        skip_broken: true
        detach: true
        max_trial_requests: 50
        keep_bodies: true
        no_trajectory: true
        allow_betas: [one, two]
        allow_type: pencil
        """
    from_flags = plan(*flags.split())
    assert plan(text=text) == from_flags
    assert plan(text="\ufeff" + text.replace("\n", "\r\n")) == from_flags
    manifest = from_flags["manifest"]
    assert manifest["settings"] == {
        "repeats": 3,
        "seed": 9,
        "sample": 2,
        "parallel": 5,
        "priority": -3,
        "retries": 0,
        "max_trial_requests": 50,
        "keep_bodies": True,
        "no_trajectory": True,
        "token_ids": False,
        "allow_betas": ["one", "two"],
        "allow_types": ["pencil"],
        "agent_env": [],
        "withheld_env": [],
        "build_proxy_password": False,
        "reward_key": "success",
        "labels": {"arch": "arm64"},
        "overrides": {
            "image": "other",
            "cpus": "0.5",
            "memory": "1g",
            "timeout": "5m",
            "timeout-multiplier": "2",
        },
        "env": ["TOKEN"],
        "max_cost_usd": 10,
        "max_trial_cost_usd": 1,
        "max_requests": 4,
        "max_rpm": 60,
        "allow": ["example.com:443"],
        "packages": ["pypi", "npm"],
        "allow_packages": ["new-thing"],
        "stop_when_decided": True,
        "race": False,
        "private": False,
        "shared": False,
        "providers": [],
        "judges": [],
    }
    assert (manifest["name"], names(manifest["tasks"])) == ("trial-run", ["a1", "a2"])
    assert len(from_flags["trials"]) == 2 * 2 * 3
    assert "marked-value" not in str(from_flags)


def test_flags_go_over_the_file(plan):
    text = "tasks: absent\narms: [oracle, chat.yaml]\nrepeats: 9\nseed: 4\n"
    manifest = plan("lab/tasks/b1", "--harness", "nop", "--repeats", "2", text=text)["manifest"]
    assert (names(manifest["tasks"]), names(manifest["arms"])) == (["b1"], ["nop"])
    assert [manifest["settings"][key] for key in ["repeats", "seed", "retries"]] == [2, 4, 2]


def test_arms_are_harnesses_times_models(plan):
    def arms(*args):
        return names(plan("lab/tasks", *args)["manifest"]["arms"])

    chat, one = ["--harness", "lab/chat.yaml"], ["--model", "openai/m"]
    assert arms(*chat, *one) == ["chat"]
    assert arms(*chat, *one, "--model", "deepseek/n") == ["chat:openai/m", "chat:deepseek/n"]
    versions = ["--harness", "codex@0.1.0", "--harness", "codex@0.2.0"]
    assert arms(*versions, *one) == ["codex@0.1.0", "codex@0.2.0"]


def test_listed_arms_have_their_own_settings(plan):
    text = """
        tasks: [tasks]
        env: TOKEN
        model: openai/m
        price: 1,2,0.5
        arms:
          - {name: fast, harness: plain.yaml, args: --fast -n 2, env: {LEVEL: 2, KEY: "${TOKEN}"}}
          - &big {name: big, harness: chat.yaml, model: deepseek/n, effort: max, args: [a b]}
          - {<<: *big, name: local, base_url: "http://127.0.0.1:1/v1", price: [0, 0, 0]}
        """
    fast, big, local = plan(text=text)["manifest"]["arms"]
    assert fast["command"][2:] == ['sh "$BOXFLEET_KIT/go.sh" "$@"', "plain", "--fast", "-n", "2"]
    assert fast["env"] == {"plain": {"LEVEL": "2"}, "secret": {"KEY": "TOKEN"}}
    assert big["command"] == ["agent", "--quiet", "a b"]
    assert (big["model"], big["effort"], big["price"]["output"]) == ("deepseek/n", "max", 2)
    assert local["upstreams"] == {"openai-chat": "http://127.0.0.1:1/v1"}
    assert local["price"]["output"] == 0


def test_a_file_lists_many_projects(plan):
    text = """
        harness: plain.yaml
        project: app
        image: gcc
        verify: make test
        protect: tests/
        projects:
          - {name: first, prompt: Fix it.}
          - {project: kit, prompt: Mend it., verify: "true", image: sh, protect: [Makefile]}
        """
    first, kit = plan(text=text)["manifest"]["tasks"]
    assert (first["name"], first["verify"], first["protect"]) == ("first", "make test", ["tests/"])
    assert (kit["name"], kit["instruction"]) == ("kit", "Mend it.")
    assert kit["protect"] == ["tests/", "Makefile"]
    assert [task["environment"]["image"]["name"] for task in [first, kit]] == ["gcc", "sh"]


def test_the_seed_fixes_the_sample_and_the_order(plan):
    def trials(seed):
        args = ["--harness", "nop", "--harness", "oracle", "--sample", "3", "--seed", seed]
        return plan("lab/tasks", *args)["trials"]

    first = trials(1)
    assert first == trials(1) != trials(2)
    assert [trial["task"] for trial in first[0::2]] == [trial["task"] for trial in first[1::2]]
    assert len({(trial["task"], trial["arm"]) for trial in first}) == 6


def test_all_faults_of_an_experiment_file_have_their_lines(plan):
    text = """tasks: [tasks, absent]
repeets: 2
memory: lots
task: zzz
max_cost: -1
env: [UNSET_VARIABLE]
seed: [1, 2]
arms:
  - harness: nop
    efort: high
  - name: nameless
  - harness: chat.yaml
  - harness: nop
"""
    errors = plan(text=text, code=2)
    for expected in [
        "x.yaml:1: read tasks from",
        "x.yaml:2: unknown key repeets; did you mean repeats?",
        "x.yaml:3: memory:",
        "x.yaml:4: task: zzz matches no task",
        "x.yaml:5: --max-cost",
        "x.yaml:6: env: UNSET_VARIABLE is not set",
        "x.yaml:7: seed must be a single value",
        "x.yaml:10: unknown key arms.efort; did you mean effort?",
        "x.yaml:11: arms.harness is missing",
        "x.yaml:12: the harness chat calls a model",
        "x.yaml:13: two arms are named nop",
    ]:
        assert expected in errors
    assert "11 errors" in errors


def test_all_faults_of_a_harness_file_have_their_lines(plan, tmp_path):
    text = "name: bad\ncomand: go\nkit: ./absent\napi: openai\nenv:\n  KEY: ${UNPASSED}\n"
    write_files(tmp_path, {"bad.yaml": text})
    errors = plan("lab/tasks", "--harness", "bad.yaml", code=2)
    for expected in [
        "bad.yaml:2: unknown key comand; did you mean command?",
        "bad.yaml:1: command is missing",
        "bad.yaml:3: kit is ",
        'bad.yaml:4: api cannot be "openai"; choose from',
        "bad.yaml:6: env.KEY reads ${UNPASSED}, which was not passed; add --env UNPASSED",
    ]:
        assert expected in errors


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("lab/tasks", "no harness is named"),
        ("--harness nop", "no task is named"),
        ("lab/tasks lab/plain.yaml", "is a harness file; put --harness before it"),
        ("lab/tasks --harness absent.yaml", "there is no such file"),
        ("lab/tasks --harness lab/typo.yaml", "typo.yaml:2: command runs lab/kit/og.sh, which"),
        ("lab/tasks --harness lab/kitless.yaml", 'add "kit: FOLDER"'),
        ("lab/tasks --harness nop@2", "no version to choose"),
        ("lab/tasks --harness nop --task a11", "a11 matches no task; did you mean a1?"),
        ("lab/tasks --harness nop --exclude-task *", "no task is left"),
        ("lab/tasks --harness nop --exclude a1", "--exclude-task leaves tasks out"),
        ("lab/tasks --harness nop --memory 512", "give a unit"),
        ("lab/tasks --harness nop --name a/b", "cannot name a run"),
        ("lab/tasks --harness nop --env KEY=marked-value", "give the name alone"),
        ("lab/tasks --harness nop --packages cargo", "choose pypi, npm or both"),
        ("lab/tasks --harness nop --stop-when-decided", "exactly two arms"),
        ("lab/tasks --harness nop --harness oracle --repeats 100000", "split it"),
        ("lab/tasks --harness lab/chat.yaml --model openai/m --max-cost 5", "needs the price"),
        ("--project lab/app --harness nop --prompt x --image y", "a project needs --verify"),
        ("--project absent --harness nop --prompt x --image y --verify z", "absent: No such file"),
        ("--project lab/app --harness oracle --prompt x --image y --verify z", "no solution"),
    ],
)
def test_wrong_use_is_named_with_its_cure(plan, args, message):
    errors = plan(*args.split(), code=2)
    assert message in errors
    assert "marked-value" not in errors


def test_a_kit_that_holds_the_tasks_is_warned_of(plan, boxfleet, tmp_path):
    write_files(tmp_path, {"lab/nosy.yaml": "name: nosy\ncommand: go\nkit: .\n"})
    errors = boxfleet("run", "lab/tasks", "--harness", "lab/nosy.yaml", "--dry-run").stderr
    assert "the agent can read its tests and solution" in errors


def test_harness_ls_shows_the_built_in_ones(boxfleet, tmp_path):
    listed = boxfleet.json("harness", "ls", env={"BOXFLEET_KITS": str(tmp_path)})["harnesses"]
    installed = {harness["name"]: harness["installed"] for harness in listed}
    with_python = ["aider", "mini-swe-agent", "openhands", "terminus-2", "vibe"]
    from_npm = ["opencode", "pi", "qwen-code"]
    assert [harness["name"] for harness in listed if harness["locked"]] == with_python
    assert [harness["name"] for harness in listed if harness["untested"]] == from_npm
    with_kits = dict.fromkeys(["claude-code", "codex", "dsh", *with_python, *from_npm], False)
    assert installed == with_kits | {"nop": True, "oracle": True}
    assert "did you mean codex?" in boxfleet("harness", "install", "codx", code=2).stderr


def test_the_manual_names_every_option_of_run(boxfleet):
    options = set(re.findall(r"^ +(--[a-z-]+)", boxfleet("run", "--help").stdout, re.MULTILINE))
    common = {"--json", "--home", "--scheduler", "--token-file", "--help"}
    manual = set(re.findall(r"--[a-z-]+", (ROOT / "docs/experiments.md").read_text()))
    assert len(options) > 40
    assert options - common <= manual
