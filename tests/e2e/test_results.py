"""Listing a run's trials, and naming one of them."""

import json
import unicodedata

import pytest

LONG = "a-task-whose-name-goes-on-" + "and-on-" * 9 + "to-its-end"
WIDE = "課題" * 30
ARMS = ["codex", "codex:openai/a-model-with-a-long-name-and-a-date-2026-01-01", "mini"]


@pytest.fixture(scope="module")
def program(module_boxfleet):
    trials = [
        {"task": task, "arm": arm, "repeat": repeat, "reward": int(arm == "codex")}
        for task in ["t1", "t10", LONG, WIDE]
        for arm in ARMS
        for repeat in (1, 2)
    ]
    detail = "\x1b[2J" + "a file was too large " * 12 + "weights.bin"
    trials[-1] |= {"reward": None, "outcome": "error", "reason": "too_large", "detail": detail}
    for run in ["night", "nightly"]:
        path = module_boxfleet.folder / "trials.jsonl"
        path.write_text("".join(json.dumps(trial) + "\n" for trial in trials))
        module_boxfleet("import", path, "--name", run)
    return module_boxfleet


def columns(line):
    return sum(2 if unicodedata.east_asian_width(letter) == "W" else 1 for letter in line)


def test_the_table_fits_100_columns_and_loses_no_note(program):
    shown = program("results", "night").stdout
    assert max(map(columns, shown.splitlines())) in (99, 100)
    assert "a-task-whose" in shown and "to-its-end" in shown and "…" in shown
    assert "too_large, \\x1b[2J" in shown and "weights.bin" in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("options", "count"),
    [
        (["--arm", "codex"], 8),
        (["--arm", "codex", "--arm", "mini", "--task", "t1"], 4),
        (["--task", "t*", "--outcome", "fail"], 8),
        (["--outcome", "error", "--outcome", "pass"], 9),
        (["--arm", "mini", "--outcome", "pass"], 0),
    ],
)
def test_filters_choose_the_same_in_text_and_json(program, options, count):
    ids = [trial["id"] for trial in program.json("results", "night", *options)["trials"]]
    rows = program("results", "night", *options).stdout.splitlines()[1:]
    assert [row.split()[0] for row in rows if row[0] != " "] == ids
    assert len(ids) == count


@pytest.mark.parametrize(
    ("option", "cure"),
    [("--arm", "choose from codex"), ("--outcome", "pass, fail"), ("--task", "boxfleet results")],
)
def test_a_filter_that_nothing_could_fit_is_refused(program, option, cure):
    assert cure in program("results", "night", option, "nonesuch", code=2).stderr


def named(program, name):
    return program.json("artifacts", name, "out")["trial"]


def test_any_unambiguous_prefix_names_a_trial(program):
    night, nightly = program.trials("night"), program.trials("nightly")
    for name, trial in {
        "night/t1/codex/1": night["t1", "codex", 1],
        "nightl/t1/m/2": nightly["t1", "mini", 2],
        "night/a/codex:/1": night[LONG, ARMS[1], 1],
        f"night/t10/{ARMS[1]}/2": night["t10", ARMS[1], 2],
    }.items():
        assert named(program, name) == trial["id"]
        uid, position = trial["id"].split("-")
        assert named(program, f"{uid[:6]}-{position}") == trial["id"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("night/t/mini/1", "matches 2 trials: night/t1"),
        ("nigh/t1/mini/1", "matches 2 trials"),
        ("night/t1/mini", "matches 2 trials"),
        ("night/t1/mini/3", "boxfleet results night"),
        ("day/t1/mini/1", "boxfleet ls"),
        ("", "names no trial"),
    ],
)
def test_a_name_that_fits_several_or_none_is_refused(program, name, message):
    assert message in program("artifacts", name, "out", code=2).stderr
