"""Tasks of several steps, in real boxes. The model provider is scripted."""

import json

import pytest
from support.common import write_files
from support.provider import USAGE, Provider, Reply
from support.tasks import VERIFY, make_harness, make_stepped_task, make_task, requires

REWARD = "/logs/verifier/reward.txt"
SEPARATE = {"verifier": {"environment_mode": "separate"}, "artifacts": ["/app/answer"]}
# A process of the first agent, which copies whatever tests it can read.
THIEF = "(while :; do cat /tests/test.sh >> /tmp/stolen; sleep 0.01; done) > /dev/null 2>&1 &"
SLOW_PASS = f"sleep 0.3; echo 1 > {REWARD}"


def gives(rewards):
    return f"echo '{json.dumps(rewards)}' > /logs/verifier/reward.json"


def hidden_from(user):
    look = "cat /tmp/stolen /tests/* /logs/verifier/* > /tmp/seen 2> /dev/null; true"
    return {
        "agent": {"user": user},
        "steps": {
            "one": {"solve": THIEF, "verify": SLOW_PASS},
            "two": {"solve": look, "verify": requires("[ -e /tmp/seen -a ! -s /tmp/seen ]")},
        },
    }


TASKS = {
    "inherits": {
        "verifier": {
            "env": {"A": "task", "B": "task"},
            "collect": [{"command": "echo 1 >> hooks"}],
        },
        "steps": {
            "one": {
                "agent": {"user": "agent"},
                "healthcheck": {"command": "test -e /tmp/set-up", "retries": 1},
                "solve": "id -un > /tmp/who; echo one > first; touch /logs/{agent,artifacts}/old",
                "verify": requires(
                    '[ "$(cat /tmp/who /tmp/set-up given | xargs)" = "agent agent data" ]',
                    '[ "$(cat /tests/lib/{shared,own} | xargs)" = "task step" ]',
                    "[ ! -e /tests/lib/notes.md -a ! -e /tests/.harborignore ]",
                ),
            },
            "two": {
                "verifier": {"env": {"B": "step"}, "collect": [{"command": "echo 2 >> hooks"}]},
                "solve": None,
                "verify": None,
            },
        },
        "files": {
            "steps/one/workdir/given": "data\n",
            "steps/one/workdir/setup.sh": "id -un > /tmp/set-up\n",
            "steps/one/tests/lib/own": "step\n",
            "tests/lib/own": "task\n",
            "tests/lib/shared": "task\n",
            "tests/lib/notes.md": "private\n",
            "tests/.harborignore": "*.md\r\n",
            "solution/solve.sh": "#!/bin/bash\necho two > second\n",
            "tests/test.sh": "#!/bin/bash\n"
            + requires(
                '[ "$A $B $(cat first second hooks /tests/lib/own | xargs)" = '
                '"task step one two 1 1 2 task" ]',
                "[ ! -e /logs/agent/old -a -e /logs/artifacts/old ]",
            ),
        },
    },
    "server": {
        "steps": {
            "one": {
                "solve": "echo up > page; httpd -p 8080 -h /app",
                "verify": requires("timeout 20 wget -qO- 127.0.0.1:8080/page | grep up"),
            },
            "two": {"verify": requires("timeout 20 wget -qO- 127.0.0.1:8080/page | grep up")},
        }
    },
    "hidden-from-root": hidden_from("root"),
    "hidden-from-user": hidden_from("agent"),
    "mean": {
        "steps": {
            "one": {"verify": gives({"reward": 1, "style": 0.5}), "min_reward": {"style": 0.5}},
            "two": {"verify": f"echo 0.5 > {REWARD}"},
        }
    },
    "final": {
        "multi_step_reward_strategy": "final",
        "steps": {"one": {"verify": f"echo 0 > {REWARD}"}, "two": {}},
    },
    "gate": {
        "steps": {
            "one": {"verify": gives({"reward": 1}), "min_reward": {"style": 0}},
            "two": {},
        }
    },
    "silent": {"steps": {"one": {}, "two": {"verify": "true"}, "three": {}}},
    "late": {
        "steps": {
            "one": {"agent": {"timeout_sec": 0.3}, "solve": "sleep 600", "verify": SLOW_PASS},
            "two": {"verifier": {"timeout_sec": 0.3}, "verify": "sleep 600"},
            "three": {},
        }
    },
    "mixed": {
        "steps": {
            "one": {**SEPARATE, "solve": "echo done > answer; touch /tmp/left"},
            "two": {"solve": "rm answer", "verify": requires("[ -e /tmp/left ]")},
            "three": {**SEPARATE, "solve": "true"},
        }
    },
    "unready": {
        "steps": {"one": SEPARATE, "two": SEPARATE},
        "files": {"steps/two/workdir/setup.sh": "echo no database; exit 3\n"},
    },
}
# The outcome, the reason, the reward, and each step's reward.
EXPECTED = {
    "inherits": ("pass", None, 1, [1, 1]),
    "server": ("pass", None, 1, [1, 1]),
    "hidden-from-root": ("pass", None, 1, [1, 1]),
    "hidden-from-user": ("pass", None, 1, [1, 1]),
    "mean": ("fail", None, 0.75, [1, 0.5]),
    "final": ("pass", None, 1, [0, 1]),
    "gate": ("fail", "min_reward", 1, [1, None]),
    "silent": ("error", "no_reward", 1, [1, None, None]),
    "late": ("fail", "verifier_timeout", 1, [1, None, None]),
    "mixed": ("fail", None, pytest.approx(2 / 3), [1, 1, 0]),
    "unready": ("error", "setup", 1, [1, None]),
}


def verdict(trial):
    rewards = [step["reward"] for step in trial["steps"]]
    return trial["outcome"], trial["reason"], trial["reward"], rewards


@pytest.fixture(scope="module")
def solved(module_boxfleet):
    for name, task in TASKS.items():
        make_stepped_task(module_boxfleet.folder / "tasks" / name, **task)
    # Harbor, which also runs these tasks, fails on a byte-order mark.
    setup = module_boxfleet.folder / "tasks/inherits/steps/one/workdir/setup.sh"
    setup.write_text(setup.read_text(), encoding="utf-8-sig")
    trials = module_boxfleet.run("tasks", "--harness", "oracle", "--name", "solved", code=None)
    return {task: trial for (task, _, _), trial in trials.items()}


@pytest.mark.parametrize("name", EXPECTED)
def test_the_oracle_gets_harbors_reward(solved, module_boxfleet, name):
    assert verdict(solved[name]) == EXPECTED[name], module_boxfleet(
        "logs", solved[name]["id"]
    ).stdout


def test_a_trial_says_why_it_stopped_and_what_it_skipped(solved, module_boxfleet):
    assert solved["mean"]["rewards"] == {"reward": 0.75, "style": 0.25}
    assert '"style" was missing' in solved["gate"]["detail"]
    for name in ("gate", "silent", "late"):
        last = solved[name]["steps"][-1]
        assert (last["reason"], last["agent_end"]) == ("not_reached", None)
    assert solved["late"]["agent_end"] == "timeout"
    assert "in the step two" in solved["unready"]["detail"]
    assert (
        "==> two: setup <==\nno database" in module_boxfleet("logs", solved["unready"]["id"]).stdout
    )


def test_an_error_that_an_agent_could_cause_earns_no_second_try(solved, module_boxfleet):
    module_boxfleet("resume", "solved", "--errors", code=None)
    again = module_boxfleet.trials("solved")
    for name in ("silent", "unready"):
        assert again[name, "oracle", 1]["jobs"] == solved[name]["jobs"]


def test_each_step_has_its_patch_files_and_shell(solved, module_boxfleet):
    trial = solved["inherits"]["id"]
    first = module_boxfleet("patch", trial, "--step", "one").stdout
    assert "+one" in first and "+two" not in first and "+data" not in first
    assert "+two" in module_boxfleet("patch", trial).stdout
    assert "its steps are one, two" in module_boxfleet("patch", trial, "--step", "3", code=2).stderr
    module_boxfleet("artifacts", trial, "kept")
    assert (module_boxfleet.folder / "kept/steps/one/agent/old").exists()
    listing = module_boxfleet("shell", trial, "--step", "1", "--", "ls").stdout.split()
    assert {"first", "given"} <= set(listing) and "second" not in listing


def test_the_thief_does_read_the_tests_of_a_last_step(boxfleet):
    """The control for the two tasks above."""
    verify = "sleep 0.3\n" + requires("grep -q reward /tmp/stolen")
    make_stepped_task(boxfleet.folder / "task", {"only": {"solve": THIEF, "verify": verify}})
    assert boxfleet.run("task", "--harness", "oracle")["task", "oracle", 1]["outcome"] == "pass"


ASK = r"""
ask() {
  wget -qO /dev/null --header "Content-Type: application/json" --post-data \
    "{\"model\": \"m\", \"messages\": [{\"role\": \"user\", \"content\": \"$1\"}]}" \
    "$BOXFLEET_BASE_URL/chat/completions"
}
task=$(cat "$BOXFLEET_INSTRUCTION")
echo "working on $task"
ask "$task"
case $task in *two*) ask "Once more.";; esac
"""
CTRF = {"results": {"tests": [{"name": "test_answer", "status": "failed"}]}}
FAILS = f"echo '{json.dumps(CTRF)}' > /logs/verifier/ctrf.json; {VERIFY}"


def run_with_model(boxfleet, provider, tasks):
    return boxfleet.run(
        *(tasks, "--name", "paid", "--model", "openai/m", "--price", "1,1,1,1"),
        *("--harness", make_harness(boxfleet.folder, "asks", ASK, api="openai-chat")),
        *("--base-url", f"http://127.0.0.1:{provider.port}/v1"),
        env={"OPENAI_API_KEY": "sk-test"},
    )


def prompts(trajectory):
    return [step["message"] for step in trajectory["steps"] if step["source"] == "user"]


def test_each_step_has_its_cost_and_trajectory_and_a_gate_spends_nothing(boxfleet):
    steps = {"one": {"verify": FAILS}, "two": {"verify": FAILS, "min_reward": 0.5}, "three": {}}
    make_stepped_task(boxfleet.folder / "task", steps)
    with Provider(script=lambda _: Reply()) as provider:
        trial = run_with_model(boxfleet, provider, "task")["task", "asks", 1]
    assert verdict(trial) == ("fail", "min_reward", 0, [0, 0, None])
    assert len(provider.requests) == trial["requests"] == trial["turns"] == 3
    one, two, _ = trial["steps"]
    assert (one["requests"], two["tokens"]["output"]) == (1, 2 * USAGE["output"])
    assert (one["cost_usd"] * 3, two["cost_usd"] * 1.5) == pytest.approx([trial["cost_usd"]] * 2)
    assert trial["failed_tests"] == ["one: test_answer", "two: test_answer"]

    whole = boxfleet.json("trajectory", trial["id"])
    first = boxfleet.json("trajectory", trial["id"], "--step", "one")
    second = boxfleet.json("trajectory", trial["id"], "--step", "two")
    assert prompts(first) == ["Do the step one."] and second["extra"]["turns"] == 2
    assert prompts(whole) == prompts(first) + prompts(second)
    assert "  step two: fail" in boxfleet("trajectory", trial["id"]).stdout
    assert boxfleet("logs", trial["id"], "--agent", "--step", "2").stdout == (
        "working on Do the step two.\n"
    )
    assert "step one: 0, step two: 0" in boxfleet("results", "paid").stdout

    boxfleet("export", "paid", "--format", "harbor", "--out", "job")
    (result,) = boxfleet.folder.glob("job/**/task__*/result.json")
    exported = json.loads(result.read_text())["step_results"]
    assert [step["step_name"] for step in exported] == ["one", "two"]
    assert prompts(json.loads((result.parent / "steps/one/agent/trajectory.json").read_text())) == (
        prompts(first)
    )


def test_a_separate_verifier_gates_before_the_next_agent_begins(boxfleet):
    alone = requires("[ ! -e /logs/agent/note -a ! -e /boxfleet/task/instruction.md ]")
    steps = {
        "one": {**SEPARATE, "verify": alone, "min_reward": 1},
        "two": {**SEPARATE, "min_reward": 1},
        "three": SEPARATE,
    }
    make_stepped_task(boxfleet.folder / "task", steps)
    with Provider(script=lambda _: Reply()) as provider:
        trial = run_with_model(boxfleet, provider, "task")["task", "asks", 1]
    assert verdict(trial) == ("fail", "min_reward", 0.5, [1, 0, None])
    assert len(provider.requests) == 3


def test_separate_verifiers_of_steps_are_regraded(boxfleet):
    steps = {"one": SEPARATE, "two": {**SEPARATE, "verify": f"echo 0 > {REWARD}"}}
    task = make_stepped_task(boxfleet.folder / "task", steps)
    boxfleet.run("task", "--harness", "oracle", "--name", "first")
    write_files(task, {"steps/two/tests/test.sh": f"#!/bin/bash\n{VERIFY}\n"})
    boxfleet("regrade", "first")
    trial = boxfleet.trials("first")["task", "oracle", 1]
    assert verdict(trial) == ("pass", None, 1, [1, 1]) and trial["attempts"] == 1
    assert trial["earlier_grades"] == [{"outcome": "fail", "reason": None, "reward": 0.5}]


POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4' * 64}\nsize 12345\n"
BAD_INPUT = {
    "no-tests": (
        {"steps": {"one": {"verify": None}}},
        'task.toml:5: the step "one" has no tests; add steps/one/tests/test.sh',
    ),
    "no-instruction": (
        {"steps": {"one": {}}, "files": {"steps/one/instruction.md": None}},
        "steps/one/instruction.md: is missing",
    ),
    "same-name": ({"steps": {"one": {}, "ONE": {}}}, "is also the name of an earlier step"),
    "climbs": ({"steps": {"..": {}}}, "steps.name must name a folder in steps/"),
    "threshold": ({"steps": {"one": {"min_reward": "high"}}}, "steps.min_reward must be"),
    "too-many": ({"steps": {f"s{n}": {} for n in range(51)}}, "past the limit of 50 steps"),
    "ignored": (
        {"steps": {"one": {}}, "files": {"steps/one/tests/.harborignore": "*.sh\n"}},
        "steps/one/tests/test.sh: is left out by a .harborignore",
    ),
    "pointer": (
        {
            "steps": {"one": {}},
            "files": {"tests/data.bin": POINTER, ".gitattributes": "*.bin filter=lfs\n"},
        },
        "tests/data.bin: is a Git LFS pointer",
    ),
}


@pytest.mark.parametrize("name", BAD_INPUT)
def test_bad_input_is_named(boxfleet, name):
    task, words = BAD_INPUT[name]
    make_stepped_task(boxfleet.folder / "task", **task)
    checked = boxfleet("check", "task", code=1)
    assert words in checked.stdout + checked.stderr


@pytest.mark.slow
def test_fifty_steps_run(boxfleet):
    make_stepped_task(boxfleet.folder / "task", {f"s{n}": {} for n in range(50)})
    trial = boxfleet.run("task", "--harness", "oracle")["task", "oracle", 1]
    assert verdict(trial) == ("pass", None, 1, [1] * 50)


def test_a_nul_is_replaced_and_an_earlier_conversation_is_refused(boxfleet):
    verify = requires("grep -q 'a\ufffdb' /boxfleet/task/instruction.md")
    files = {"instruction.md": "Split a\0b.\n", "trajectory.json": "{}", "tests/data": POINTER}
    make_task(boxfleet.folder / "task", verify=verify, files=files)
    ran = boxfleet("run", "task", "--harness", "oracle", "--json")
    assert json.loads(ran.stdout)["trials"][0]["outcome"] == "pass"
    assert "instruction.md:1: holds a NUL" in ran.stderr and "Git LFS pointer" in ran.stderr
    harness = make_harness(boxfleet.folder, "idle", "true")
    assert (
        "trajectory.json: is a conversation"
        in boxfleet("run", "task", "--harness", harness, code=2).stderr
    )
