"""Agent-shaped trials under --admit measured, against --admit declared.

Each declares 2 CPUs and 8 GiB, uses a tenth of a core with its verifier, and holds 300 MB with one
burst to 1.5 GB. With --together they all burst at the same moments, under a parent cgroup whose
hard limit is the budget, and only the outcomes matter."""

import argparse
import contextlib
import os
import statistics
from collections import Counter
from datetime import datetime

import measure
from support.machine import parent_cgroup
from support.tasks import VERIFY, make_harness, make_task

BURN_ONE_SECOND = "(ulimit -t 1; while :; do :; done) 2> /dev/null"
TOUCH_BYTES_A_SECOND = 600e6


def hold(megabytes, seconds):
    return f"dd if=/dev/zero bs={megabytes}M count=1 | (head -c 1 > /dev/null; sleep {seconds})"


def agent_script(options):
    """Fixed work and fixed waits, so a crowded host makes it longer."""
    base, burst = int(300 * options.scale), int(1200 * options.scale)
    touching = (base + burst) * 1e6 / TOUCH_BYTES_A_SECOND
    turns = max(1, round(options.seconds / 10 - touching - 1))
    wait = (options.seconds - 1) / turns - 1
    period = int(options.seconds * 0.6)
    until_burst = (
        f"$(({period} - $(date +%s) % {period}))"
        if options.together
        else f"$((BOXFLEET_REPEAT * 37 % {period}))"
    )
    return (
        f"{hold(base, 99999)} & base=$!; "
        f"(sleep {until_burst}; {hold(burst, options.seconds / 12)}) & burst=$!; "
        f"for turn in $(seq {turns}); do {BURN_ONE_SECOND}; sleep {wait:.2f}; done; "
        "wait $burst; kill $base; echo done > answer"
    )


def run_trials(options, admit, count):
    """Returns the trials an hour, the median trial's seconds, and the trials."""
    budget = int(options.budget_gib * options.scale * (1 << 30))
    env = {"ADMIT": admit, "CPUS": os.cpu_count(), "MEMORY": budget or ""}
    with contextlib.ExitStack() as stack:
        if options.together:
            env["CGROUP_PARENT"] = stack.enter_context(parent_cgroup(budget))
        env = {f"BOXFLEET_WORKER_{name}": str(value) for name, value in env.items()}
        boxfleet = stack.enter_context(measure.fresh_boxfleet(**env))
        task = make_task(
            boxfleet.folder / "task",
            verify=f"{BURN_ONE_SECOND}; {VERIFY}",
            environment={"cpus": 2, "memory_mb": int(8192 * options.scale)},
            agent={"timeout_sec": options.seconds * 3},
        )
        harness = make_harness(boxfleet.folder, "agent", agent_script(options))
        trials = []
        arguments = [task, "--harness", harness, "--repeats", count]
        seconds = measure.seconds(
            lambda: trials.extend(boxfleet.run(*arguments, timeout=None, code=None).values())
        )
    spans = [
        datetime.fromisoformat(trial["finished_at"]) - datetime.fromisoformat(trial["started_at"])
        for trial in trials
    ]
    return count / seconds * 3600, statistics.median(spans).total_seconds(), trials


def describe(admit, rate, median, trials):
    outcomes = dict(Counter(trial["outcome"] for trial in trials))
    retries = sum(trial["attempts"] - 1 for trial in trials)
    cores = statistics.median(trial["cpu_seconds"] for trial in trials) / median
    print(
        f"{admit:9} {rate:6.0f} an hour, median {median:5.1f} s at {cores:.2f} of a core, "
        f"{outcomes}, {retries} retries"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=120)
    parser.add_argument("--declared-trials", type=int, default=max(2, os.cpu_count()))
    parser.add_argument("--seconds", type=int, default=120, help="of one trial alone")
    parser.add_argument("--scale", type=float, default=1, help="of all memory sizes")
    parser.add_argument("--budget-gib", type=float, default=0, help="default: the worker's, or 12")
    parser.add_argument("--together", action="store_true")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    if options.together:
        options.budget_gib = options.budget_gib or 12
        result = run_trials(options, "measured", options.trials)
        describe("measured", *result)
        assert all(trial["outcome"] == "pass" for trial in result[2])
        return
    declared, measured = [], []
    for _ in range(options.rounds):
        declared.append(run_trials(options, "declared", options.declared_trials))
        describe("declared", *declared[-1])
        measured.append(run_trials(options, "measured", options.trials))
        describe("measured", *measured[-1])
    for index, what in enumerate(["trials an hour", "the median trial"]):
        tops, bottoms = ([result[index] for result in side] for side in (measured, declared))
        print(f"{what}, times: {measure.ratio(tops, bottoms)}")


if __name__ == "__main__":
    main()
