"""This build against another, such as an earlier commit's, on trivial trials and live boxes.

Each figure is this build's time over the other's, so more than 1 is slower."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import measure
from support.common import PROGRAM

# Each benchmark's arguments, and where its output has the times to compare.
BENCHMARKS = {
    "trivial_trials --rounds 1 --trials 60": {"trivial trials": r"boxfleet, seconds +(\S+)"},
    "live_boxes --boxes 20": {
        "a command in a live box": r"http: (\S+)",
        "a ready box": r"(?s)One box.*python: (\S+)",
    },
}


def times_of(program):
    times = {}
    for benchmark, figures in BENCHMARKS.items():
        name, *arguments = benchmark.split()
        command = [sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments]
        env = os.environ | {"BOXFLEET_PROGRAM": str(program)}
        output = subprocess.check_output(command, env=env, text=True)
        times |= {what: float(re.search(where, output)[1]) for what, where in figures.items()}
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the other build's boxfleet")
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()
    ours, theirs = [], []
    turns = [(ours, PROGRAM), (theirs, options.program.resolve())]
    for _ in range(options.rounds):
        for times, program in turns:
            times.append(times_of(program))
        turns.reverse()  # so that neither always runs on a warmer machine
    for what in ours[0]:
        print(f"{what}: {measure.ratio([t[what] for t in ours], [t[what] for t in theirs])}")


if __name__ == "__main__":
    main()
