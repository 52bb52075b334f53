"""`boxfleet demo`, whose harnesses are scripts, and the example tasks behind it."""

import pytest
from support.common import ROOT


def test_the_demo_ends_with_a_verdict_and_a_page(boxfleet, tmp_path):
    done = boxfleet("demo", "--name", "shown", "--repeats", "1", "--html", "page.html")
    assert "scripts, not models" in done.stderr
    assert "scripted-checking" in done.stdout
    assert "scripted-one-shot" in (tmp_path / "page.html").read_text()

    trials = boxfleet.trials("shown")
    outcomes = [(arm, trial["outcome"]) for (_, arm, _), trial in trials.items()]
    assert len(outcomes) == 24
    assert {outcome for _, outcome in outcomes} == {"pass", "fail"}
    assert outcomes.count(("scripted-checking", "pass")) == 8
    assert outcomes.count(("scripted-one-shot", "pass")) == 5
    assert "median.sh" in boxfleet("patch", "shown/median/scripted-checking/1").stdout


@pytest.mark.slow
def test_every_example_passes_with_its_solution_and_fails_without(boxfleet):
    boxfleet("demo", "--repeats", "1")
    assert (
        "12 of 12 tasks ok" in boxfleet("check", ROOT / "bench/examples/tasks", "--oracle").stdout
    )
