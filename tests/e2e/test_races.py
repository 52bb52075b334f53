"""A race through real boxes, and slices of reports. The model provider is scripted."""

import pytest
from support.agents import arguments
from support.common import write_files
from support.gateway import KEY
from support.provider import Provider, Reply
from support.tasks import SOLVE, VERIFY, make_harness, make_task, write_task


def test_a_race_drops_beaten_arms_and_stops_with_one_left(boxfleet):
    """`weak` falls after 10 losses. `fair` is level for 12 repeats, and falls 9 later."""
    make_task(boxfleet.folder / "task")
    work = {"weak": "true", "fair": f"[ $BOXFLEET_REPEAT -gt 12 ] || {SOLVE}", "best": SOLVE}
    words = ["task", "--name", "r", "--race", "--repeats", 20, "--parallel", 3]
    for name, command in work.items():
        words += ["--harness", make_harness(boxfleet.folder, name, command)]
    assert "is one of best and fair" in boxfleet("run", *words).stdout
    closing = boxfleet("resume", "r", "--repeats", 40)
    assert "best is the best of the 3 arms" in closing.stdout and "--no-race" in closing.stderr

    trials = boxfleet.trials("r")
    assert trials["task", "weak", 20]["reason"] == "beaten"
    assert trials["task", "fair", 20]["outcome"] == "fail"
    report = boxfleet.json("report", "r")
    race = report["race"]
    assert [(drop["arm"], drop["after_trials"]) for drop in race["dropped"]] == [
        ("weak", 10),
        ("fair", 21),
    ]
    cancelled = sum(trial["outcome"] == "cancelled" for trial in trials.values())
    assert race["winner"] == "best" and cancelled > 20
    saved = 3 * 40 - (len(trials) - cancelled)
    assert race["trials_saved"] == saved
    assert f"The race saved {saved} of 120 trials." in report["notes"]
    assert any("says nothing about other tasks" in note for note in report["notes"])

    part = boxfleet("report", "r", "--arm", "best", "--arm", "weak").stdout
    assert "best beats weak" in part and "gaps tend to be too large" in part
    assert "dropped none" not in part and "unfinished" not in part

    boxfleet("export", "r", "--format", "csv", "--out", "r.csv")
    boxfleet("import", "r.csv", "--name", "copy")
    copied = boxfleet.json("report", "copy")["race"]
    assert (copied["winner"], copied["trials_saved"]) == ("best", saved)

    assert "--no-race" in boxfleet("resume", "r", code=2).stderr
    assert "race" in boxfleet("resume", "r", "--harness", "nop", code=2).stderr
    # Without its winner, the race goes on between the others, and `fair` had beaten `weak` too.
    boxfleet("resume", "r", "--drop-arm", "best")
    assert boxfleet.json("report", "r")["race"]["winner"] == "fair"
    assert boxfleet.trials("r")["task", "fair", 40]["outcome"] == "cancelled"


@pytest.mark.slow
def test_a_regrade_can_bring_a_beaten_arm_back(boxfleet):
    make_task(boxfleet.folder / "task", separate=True)
    words = ["task", "--name", "r", "--race", "--repeats", 14, "--parallel", 2]
    for name, command in {"a": SOLVE, "b": SOLVE, "loud": "echo DONE > answer"}.items():
        words += ["--harness", make_harness(boxfleet.folder, name, command)]
    boxfleet("run", *words)
    make_task(boxfleet.folder / "task", separate=True, verify=VERIFY.replace("-qx", "-qix"))
    assert (
        "The race dropped loud based on results that have changed"
        in boxfleet("regrade", "r").stdout
    )
    boxfleet("resume", "r")
    report = boxfleet.json("report", "r")
    assert [arm["passes"] for arm in report["arms"]] == [14] * 3
    assert [pair["side_by_side"] for pair in report["pairs"]] == [True, False, False]


@pytest.mark.slow
def test_a_beaten_arm_does_not_hide_a_refused_one(boxfleet):
    unpaid = Reply(status=402, error={"message": "your credit balance is too low"})
    with Provider(script=lambda request: request.body.get("user") == "c" and unpaid) as provider:
        words = arguments(boxfleet, provider, {"a": f"ask a; {SOLVE}", "b": "ask b", "c": "ask c"})
        words += ["--race", "--repeats", 14, "--parallel", 2]
        boxfleet("run", *words, env={"OPENAI_API_KEY": KEY}, code=1)
    status = boxfleet.json("status", "r")
    assert status["reason"] == "provider_refused" and "beaten" not in status["detail"]
    trials = boxfleet.trials("r")
    assert [trials["task", arm, 14]["reason"] for arm in "bc"] == ["beaten", "provider_refused"]


def test_a_race_needs_rivals(boxfleet):
    write_task(boxfleet.folder / "task")
    assert "two arms" in boxfleet("run", "task", "--harness", "nop", "--race", code=2).stderr


@pytest.fixture(scope="module")
def table(module_boxfleet):
    """Three arms on 40 tasks. Only on the first 20 does `a` beat `b`."""
    rows = [
        f"{arm},t{task:02},{int(passed)}"
        for task in range(40)
        for arm, passed in [("a", task % 4 > 0), ("b", task >= 20), ("c", task % 2)]
    ]
    write_files(module_boxfleet.folder, {"in.csv": "arm,task,reward\n" + "\n".join(rows)})
    module_boxfleet("import", "in.csv", "--name", "r")
    return module_boxfleet


def test_a_slice_is_judged_on_its_own_arms_and_tasks(table):
    flags = ["--arm", "a", "--arm", "b", "--task", "t[01]*", "--exclude-task", "t00"]
    report = table.json("report", "r", *flags)
    assert [(arm["arm"], arm["tasks"], arm["passes"]) for arm in report["arms"]] == [
        ("a", 19, 15),
        ("b", 19, 0),
    ]
    [pair] = report["pairs"]
    assert pair["verdict"] == "a" and pair["p_holm"] == pair["p"]
    assert "only the chosen arms and tasks" in report["notes"][0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--arm d", "choose from a, b, c"),
        ("--task x*", "--task matches no task"),
        ("--exclude-task x*", "--exclude-task matches no task"),
        ("--by language", "these tasks have none"),
    ],
)
def test_a_slice_that_fits_nothing_is_refused(table, flags, message):
    assert message in table("report", "r", *flags.split(), code=2).stderr
