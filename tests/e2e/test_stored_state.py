"""State folders that earlier releases wrote still open, read the same and go on.

keep_state.py adds a release's folder. One that is there is never written again.
"""

import contextlib
import json
import sqlite3
import tarfile
from pathlib import Path

import pytest
from support.fleet import unix_http
from support.program import Boxfleet

ARCHIVES = sorted((Path(__file__).parent / "releases").glob("*.tar.xz"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def release(request, tmp_path_factory):
    """This program on that release's folder; `then` is what the release printed about it."""
    folder = tmp_path_factory.mktemp("release")
    with contextlib.closing(Boxfleet(folder, BOXFLEET_WORKER_NAME="host")) as boxfleet:
        boxfleet.home.mkdir(mode=0o700)
        with tarfile.open(request.param) as tar:
            tar.extractall(boxfleet.home)
        boxfleet.then = json.loads(request.param.with_suffix("").with_suffix(".json").read_text())
        [spooled] = boxfleet.home.glob("worker/attempts/*/result.json")
        boxfleet.spooled = json.loads(spooled.read_text())
        yield boxfleet


def as_far_as(then, now):
    """`now` without the keys that have been added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: as_far_as(then[key], now[key]) for key in then if key in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(as_far_as, then, now))
    return then if isinstance(then, float) and now == pytest.approx(then) else now


def test_there_is_a_release_to_open():
    assert ARCHIVES


@pytest.mark.parametrize("run", ["finished", "imported"])
def test_trials_and_figures_are_as_the_release_gave_them(release, run):
    then = release.then["runs"][run]
    assert as_far_as(then["results"], release.json("results", run)) == then["results"]
    report = release.json("report", run)
    for part in ("arms", "pairs"):
        # Today's intervals on so few tasks differ from the release's, and so may any sentence.
        figures = [
            {key: value for key, value in row.items() if "ci_" not in key and key != "text"}
            for row in then["report"][part]
        ]
        assert as_far_as(figures, report[part]) == figures


def test_trajectories_are_as_the_release_gave_them_or_said_to_be_missing(release):
    if then := release.then.get("trajectories"):
        assert as_far_as(then, {name: release.json("trajectory", name) for name in then}) == then
        return
    trial = release.json("results", "finished")["trials"][0]
    with unix_http(release.home) as http:
        answer = http.get(f"/v1/trials/{trial['id']}/trajectory")
    assert answer.status_code == 404 and "it has no trajectory" in answer.text


def test_patches_and_logs_outlast_gc(release):
    release("gc")
    for command, text in release.then["printed"].items():
        assert text and release(*command.split()).stdout == text


def test_an_interrupted_run_goes_on_and_keeps_the_result_that_its_worker_held(release, tiny_image):
    held, queued = release.json("resume", "interrupted")["trials"]
    assert [(trial["outcome"], trial["attempts"]) for trial in (held, queued)] == [("pass", 1)] * 2
    assert held["started_at"] == release.spooled["started_at"]


def test_all_that_was_stored_is_the_administrators_with_its_usage(release):
    runs = release.json("ls")["runs"]
    assert runs and {(run["owner"], run["private"]) for run in runs} == {("admin", False)}
    [admin] = release.json("usage")["users"]
    release("gc")
    kept = [path for path in (release.home / "blobs").iterdir() if path.is_file()]
    assert 0 < admin["stored_bytes"] <= sum(path.stat().st_size for path in kept)
    assert admin["box_hours"] > 0


def test_an_earlier_run_on_a_project_is_private(boxfleet):
    """The release's folder has no such run, so one of its runs gets a project's command."""
    with tarfile.open(ARCHIVES[0].with_name("0.2.0.tar.xz")) as tar:
        tar.extractall(boxfleet.home)
    with contextlib.closing(sqlite3.connect(boxfleet.home / "boxfleet.db")) as database, database:
        database.execute(
            "UPDATE documents SET json = json_set(json, '$.tasks[0].verify', 'true')"
            " WHERE grp = (SELECT key FROM groups WHERE id = 'finished')"
        )
    runs = boxfleet.json("ls")["runs"]
    assert [run["run"] for run in runs if run["private"]] == ["finished"]
