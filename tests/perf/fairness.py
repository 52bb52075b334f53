"""Whether density changes outcomes: a seeded workload whose right outcomes are known.

A scripted model answers all agents at the same moments. They then build on one thread or two, and
all fill most of their memory in the same turn, under a parent cgroup whose hard limit is the
budget. Builds and tests fail if they take over three times their quiet duration. A smaller run
under --admit declared is the control. Needs root."""

import argparse
import os
import random
import re
import statistics
import sys
import time

import measure
import stand_in
from support.machine import parent_cgroup
from support.provider import Provider

TURNS, PEAK_TURN = 4, 1
ANSWER_EVERY_SECONDS = 3
CPUS, MEMORY_MB, PEAK_MB = 2, 512, 400
BUDGET_MB_A_CPU = 1536
BUILDS, LONG_TESTS, RIGHT = 0.08, 0.2, 0.7  # shares of turns, verifiers and trials


def long_command(seeded):
    return f"command={seeded.uniform(1, 3):.2f},{seeded.choice([1, 2, 2])}"


def plan(seeded):
    actions = ["take=20"]
    for turn in range(TURNS):
        actions += ["ask", *(["free"] if turn == PEAK_TURN + 1 else [])]
        actions += [f"burst={PEAK_MB}"] if turn == PEAK_TURN else []
        actions += [long_command(seeded)] if seeded.random() < BUILDS else []
    tests = [f"take={PEAK_MB}", long_command(seeded)] if seeded.random() < LONG_TESTS else []
    return stand_in.Plan(actions, tests, seeded.random() < RIGHT)


def answer_together(_):
    time.sleep(ANSWER_EVERY_SECONDS - time.time() % ANSWER_EVERY_SECONDS)


def slowdowns_of(boxfleet, run):
    logs = "".join(
        boxfleet("logs", trial["id"], which, code=None).stdout
        for trial in run.trials
        for which in ("--agent", "--verifier")
    )
    return sorted(map(float, re.findall(r"^slowdown (\S+)", logs, re.MULTILINE)))


def run_trials(seeded, admit, tasks, repeats):
    """Returns whether it met the targets."""
    plans = {f"t{number}": [plan(seeded) for _ in range(repeats)] for number in range(tasks)}
    budget = BUDGET_MB_A_CPU * os.cpu_count() << 20
    with parent_cgroup(budget) as parent, Provider(script=answer_together) as provider:
        env = {"ADMIT": admit, "CPUS": os.cpu_count(), "MEMORY": budget, "CGROUP_PARENT": parent}
        env = {f"BOXFLEET_WORKER_{name}": str(value) for name, value in env.items()}
        with measure.fresh_boxfleet(**env) as boxfleet:
            environment = {"cpus": CPUS, "memory_mb": MEMORY_MB}
            run = stand_in.run(boxfleet, provider, plans, environment=environment)
            slowdowns = slowdowns_of(boxfleet, run)
            log = (boxfleet.home / "worker.log").read_text()
    worst = slowdowns[len(slowdowns) * 99 // 100]
    held = sorted(trial["held_seconds"] or 0 for trial in run.trials)
    print(
        f"{run.summary()}; {len(slowdowns)} long commands were slowed "
        f"{statistics.median(slowdowns):.2f} times at the median, {worst:.2f} at the 99th "
        f"percentile and {slowdowns[-1]:.2f} at most; a trial waited "
        f"{statistics.median(held):.1f} s for its turns at the median and {held[-1]:.1f} s at most",
        flush=True,
    )
    for line in re.findall(r".*ended with the error.*", log):
        print(" ", line)
    return not run.wrong and run.voids() <= (len(run.trials) + run.voids()) / 100 and worst < 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=25)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--declared-tasks", type=int, default=8, help="run once each; may be 0")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    runs = [("declared", options.declared_tasks, 1), ("measured", options.tasks, options.repeats)]
    met = [run_trials(random.Random(options.seed), *run) for run in runs if run[1] > 0]
    sys.exit(0 if all(met) else "a target was missed")


if __name__ == "__main__":
    main()
