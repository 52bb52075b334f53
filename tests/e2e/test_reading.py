"""`trajectory`, `search` and the exports, on trajectories that were imported."""

import json

import pytest
from support.trajectories import EVERYTHING, write_job

TRIAL = "r/all"


@pytest.fixture(scope="module")
def program(module_boxfleet):
    trajectories = {"all": EVERYTHING, "none": None, "own-log": {"messages": []}}
    job = write_job(module_boxfleet.folder / "job", trajectories)
    said = module_boxfleet("import", job, "--name", "r").stderr
    assert "left out the trajectory of 1 trial" in said and "own-log" in said
    return module_boxfleet


def test_a_person_gets_every_turn_in_order_and_no_control_character(program):
    done = program("trajectory", TRIAL)
    headings = [line for line in done.stdout.splitlines() if line[:1].strip()]
    assert headings[:-1] == [
        "turn 1 (side)",
        "turn 2, context 1200, $0.0040",
        "turn 3 (subagent)",
        "turn 4 (compaction)",
        "turn 5, not used by the harness",
        "turn 6",
        "turn 7",
        "turn 8, cut: the reply broke off",
        "after the last turn",
    ]
    assert headings[-1].startswith("r/all/a/1: fail, 8 turns")
    for passage in [
        "  user\n  > Mend the rule.\n  ~ It may be the centuries.\n    \\x1b]0;owned\\x07I will",
        "  $ cat rule\n  | returncode: 3\n  | line 1\n",
        "  | line 5\n  … 89 more lines\n  | line 95\n",
        "  delegate\n    prompt: Find the tests.\n  | In check.sh.\n",
        "  no reply\n  ! prompt is too long\n",
        "  edit rule\n     a\n    -b\n    +B\n     c\n",
        "  $ sh check.sh\n  | all pass\n",
    ]:
        assert passage in done.stdout
    assert "needle" not in done.stdout and "--full" in done.stderr


def test_blank_lines_at_the_end_of_a_screen_hide_no_output(boxfleet):
    screen = json.dumps(EVERYTHING).replace("all pass", "all\\n" * 7 + "pass" + "\\n " * 30)
    boxfleet(
        "import", write_job(boxfleet.folder / "job", {"all": json.loads(screen)}), "--name", "r"
    )
    assert "  | all\n" * 7 + "  | pass\n\n" in boxfleet("trajectory", TRIAL).stdout


def test_chosen_turns_are_whole(program):
    done = program("trajectory", TRIAL, "--turn", "2-3")
    assert "line 50\n" in done.stdout and "turn 4" not in done.stdout and done.stderr == ""
    assert "needle" in program("trajectory", TRIAL, "--full").stdout


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["trajectory", TRIAL, "--turn", "9"], 2, "no turn past 8"),
        (["trajectory", TRIAL, "--turn", "3-2"], 2, "N-M"),
        (["trajectory", TRIAL, "-f", "--json"], 2, "prints the whole trajectory"),
        (["trajectory", "r/none"], 1, "not in this import"),
        (["search", "r", "a("], 2, "add -F"),
        (["search", "r", "a", "--in", "stdout"], 2, "choose from prompt"),
        (["search", "r", "a", "--flag", "lazy"], 2, "uncommitted_work"),
    ],
)
def test_wrong_use_names_the_cure(program, args, code, message):
    assert message in program(*args, code=code).stderr


def found(program, *args):
    matches = program.json("search", "r", *args)["matches"]
    return [(match["task"], match["turn"], match["in"]) for match in matches]


def test_search_names_the_trial_the_turn_and_the_place(program):
    assert found(program, "^line 50$") == [("all", 2, "output")]
    assert found(program, "find THE", "-i") == [("all", 2, "tool"), ("all", 3, "prompt")]
    assert found(program, "check.sh", "--in", "command") == [("all", 7, "command")]
    assert found(program, "+B", "-F") == [("all", 6, "edit")]
    assert found(program, "overloaded") == [("all", None, "error")]
    assert found(program, "needle", "--task", "none") == [("none", None, "verifier_log")]

    done = program("search", "r", "needle|owned", "--task", "all")
    assert done.stdout.splitlines() == [
        "r/all/a/1 turn 2 message: \\x1b]0;owned\\x07I will look.",
        f"r/all/a/1 turn 6 output: …{'x' * 39} needle",
        "r/all/a/1 verifier_log line 2: a needle",
    ]
    assert "3 matching lines, in 1 of 1 trial" in done.stderr


def test_atif_comes_out_as_it_went_in(program):
    assert program.json("trajectory", TRIAL) == EVERYTHING
    program("export", "r", "--format", "harbor", "--out", "jobs/r")
    [written] = program.folder.glob("jobs/r/*/agent/trajectory.json")
    assert json.loads(written.read_text()) == EVERYTHING


def test_chats_hold_what_the_model_saw_and_said(program):
    done = program("export", "r", "--format", "messages", "--out", "-")
    assert "left out 2 trials" in done.stderr
    before, after, helper = chats = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(chat["conversation"], chat["part"], chat["reward"]) for chat in chats] == [
        ("main", 1, 0.5),
        ("main", 2, 0.5),
        ("helper", 1, 0.5),
    ]
    roles = [" ".join(message["role"] for message in chat["messages"]) for chat in chats]
    assert roles == [
        "system user assistant tool tool assistant",
        "system user assistant tool assistant user assistant",
        "user assistant",
    ]
    reply, result = before["messages"][2:4]
    call = reply["tool_calls"][0]
    assert json.loads(call["function"]["arguments"]) == {"command": "cat rule"}
    assert (result["tool_call_id"], reply["completion_token_ids"]) == (call["id"], [7, 8])
    assert [message["weight"] for message in after["messages"][2::2]] == [1, 1, 0]
    assert json.loads(helper["tools"]) == EVERYTHING["agent"]["tool_definitions"]
