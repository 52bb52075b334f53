"""How `report` grows: its time on ten times the trials, and its memory."""

import argparse
import os
import random
import signal

import measure
from support.common import wait_until
from support.results import import_rows


def import_run(boxfleet, trials, arms, repeats):
    draw = random.Random(trials)
    rows = [
        (f"arm-{arm}", f"task-{task}", draw.randrange(2), round(draw.uniform(1, 9), 4))
        for task in range(trials // arms // repeats)
        for arm in range(arms)
        for _ in range(repeats)
    ]
    import_rows(boxfleet, f"n{trials}", "arm,task,reward,cost_usd", rows)


def peak_bytes(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200_000)
    parser.add_argument("--arms", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    small, large = options.trials // 10, options.trials

    with measure.fresh_boxfleet(BOXFLEET_IDLE_EXIT="600") as boxfleet:
        for trials in [small, large]:
            import_run(boxfleet, trials, options.arms, options.repeats)
        # A new scheduler's peak is that of the reports, not of the imports.
        for pid in boxfleet.daemons("scheduler"):
            os.kill(pid, signal.SIGTERM)
        wait_until(lambda: not boxfleet.daemons("scheduler"), "the scheduler to exit")
        boxfleet("ls")
        command_peaks = []

        def report(trials):
            # A child inherits its parent's peak, so that of the command is read while it runs.
            child = boxfleet.start("report", f"n{trials}")
            with measure.watching(lambda: measure.pss_bytes(child.pid), 0.02) as samples:
                child.communicate()
            assert child.returncode == 0
            command_peaks.extend(samples)

        times = measure.side_by_side(
            options.rounds, small=lambda: report(small), large=lambda: report(large)
        )
        (scheduler,) = boxfleet.daemons("scheduler")
        print(f"{small} trials: {measure.spread(times['small'])} s")
        print(f"{large} trials: {measure.spread(times['large'])} s")
        print(f"ratio: {measure.ratio(times['large'], times['small'])} (at most 12)")
        print(
            f"peak memory: the command {max(command_peaks) / 1e6:.0f} MB, "
            f"the scheduler {peak_bytes(scheduler) / 1e6:.0f} MB (under 200 together)"
        )


if __name__ == "__main__":
    main()
