"""The figure in /metrics that autoscalers and `slurm up` follow."""

import re

import pytest
from support.common import wait_until
from support.fleet import Fleet
from support.tasks import make_harness, make_task

ENGINES = ["direct"]


def test_it_counts_busy_hosts_and_those_that_the_queue_would_fill(boxfleet):
    fleet = Fleet(boxfleet)
    task = make_task(boxfleet.folder / "task", environment={"cpus": 1})
    waiting = [task, "--harness", make_harness(boxfleet.folder, "waits", "sleep 600")]

    def wanted():
        with fleet.http("worker") as http:
            return int(re.search(r"\nboxfleet_hosts_wanted (\d+)\n", http.get("/metrics").text)[1])

    assert wanted() == 0
    boxfleet("run", *waiting, "--name", "run", "--repeats", 7, "--detach")
    assert wanted() == 1, "no host has shown its size yet"

    fleet.add_worker("one", "--cpus", "2")
    wait_until(lambda: fleet.hosts()["one"]["boxes"] == 2, "the host to fill")
    assert wanted() == 4
    boxfleet("run", *waiting, "--name", "few", "--repeats", 9, "--parallel", 2, "--detach")
    assert wanted() == 5, "only two more may start"

    boxfleet("cancel", "few")
    boxfleet("cancel", "run")
    wait_until(lambda: wanted() == 0, "the boxes to end")


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ("down", "use `slurm up`"),
        ("up --max-jobs 1", "needs --max-jobs N, --scheduler URL"),
        ("up --scheduler unix:absent --token-file t --max-jobs 10001", "--max-jobs"),
        ("up --scheduler unix:absent --token-file t --max-jobs 1 --interval 0", "between 1s"),
    ],
)
def test_slurm_names_the_cure_for_bad_options(boxfleet, words, cure):
    assert cure in boxfleet("slurm", *words.split(), code=2).stderr
