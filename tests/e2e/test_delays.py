"""Waits for a CPU and freezes, in every form of the report."""

import json

import pytest
from playwright.sync_api import expect
from support.pages import chromium, open_page

STARVED = "did not pass after waiting for CPU on a busy host, which may have changed their outcome"
FROZEN = "frozen because the host was low on memory, which may have changed their outcome"
# Each is an arm of one trial, whose agent took 1,000 seconds and whose verifier 60.
WARNED = {
    "agent-late": {"agent_end": "timeout", "cpu_wait_seconds": 51},
    "tests-late": {"reason": "verifier_timeout", "cpu_wait_seconds": 4},
    "long-wait": {"cpu_wait_seconds": 300},
}
SPARED = {
    "hardly-waited": {"agent_end": "timeout", "cpu_wait_seconds": 49},
    "in-time": {"cpu_wait_seconds": 200},
    "brief": {"agent_seconds": 10, "cpu_wait_seconds": 9},
    "unknown": {"agent_end": "timeout"},
    "passed": {"outcome": "pass", "cpu_wait_seconds": 900, "frozen_seconds": 30},
}


@pytest.fixture(scope="module")
def delayed(module_boxfleet):
    usual = {"task": "t", "outcome": "fail", "agent_seconds": 1000, "verifier_seconds": 60}
    arms = WARNED | SPARED | {"frozen": {"frozen_seconds": 12}}
    path = module_boxfleet.folder / "delayed.jsonl"
    path.write_text("".join(json.dumps(usual | {"arm": a} | t) + "\n" for a, t in arms.items()))
    module_boxfleet("import", path, "--name", "delayed")
    return module_boxfleet


def delay_warnings(boxfleet, run):
    warnings = boxfleet.json("report", run)["warnings"]
    return [[text for text in warnings if words in text] for words in (STARVED, FROZEN)]


def test_every_form_of_the_report_warns_only_where_a_delay_could_matter(delayed):
    [starved], [frozen] = delay_warnings(delayed, "delayed")
    assert {arm for arm in WARNED | SPARED if f"{arm} (1 trial)" in starved} == set(WARNED)
    assert frozen.endswith(": frozen (1 trial).")
    for form in [[], ["--markdown", "-"]]:
        text = " ".join(delayed("report", "delayed", *form).stdout.split())
        assert STARVED in text and FROZEN in text

    path = delayed.folder / "delayed.html"
    delayed("report", "delayed", "--html", path)
    with chromium() as browser, open_page(browser, path.as_uri()) as page:
        assert {starved, frozen} <= set(page.locator(".warnings li").all_inner_texts())
        page.get_by_role("button", name="t, passed: 1 of 1 passed").click()
        expect(page.locator(".trial .facts").first).to_contain_text("Waited for CPU15m 0sFrozen30s")


def test_results_and_a_csv_keep_the_delays(delayed):
    passed, unknown = (
        delayed("results", "delayed", "--arm", arm).stdout for arm in ["passed", "unknown"]
    )
    assert "waited 15m00s for CPU, frozen 30s" in passed
    rows = delayed("results", "delayed").stdout.replace("\n    ", " ").splitlines()
    assert {row.split()[2] for row in rows if "for CPU" in row} == {*WARNED, "passed"}
    assert "unknown" in unknown and "waited" not in unknown
    delayed("export", "delayed", "--format", "csv", "--out", "again.csv")
    delayed("import", "again.csv", "--name", "again")
    assert delay_warnings(delayed, "again") == delay_warnings(delayed, "delayed")
