"""Packing a real project, and ten of it: memory, and time against tar, zstd and sha256sum."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import measure
from real_project import FILES, describe, real_project

PIPELINE = (
    'tar --hard-dereference -C "$1" -c . | tee >(sha256sum > "$2.sum") | zstd -q -1 -T0 > "$2"'
)


def pack(boxfleet, project):
    """Returns the command's peak resident bytes."""
    child = boxfleet.start("prepare", "--project", project, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode == 0, child.stderr.read()
    return usage.ru_maxrss * 1024


def one_round(project):
    """Seconds by name, and the peak memory."""
    with measure.fresh_boxfleet(BOXFLEET_IDLE_EXIT="600") as boxfleet:
        boxfleet("prepare")  # starts the scheduler, which is not what is measured
        peaks = []
        pipeline = ["bash", "-c", PIPELINE, "-", project, boxfleet.folder / "tar.zst"]
        times = {
            "pipeline": measure.seconds(lambda: subprocess.run(pipeline, check=True)),
            "first": measure.seconds(lambda: peaks.append(pack(boxfleet, project))),
            "again": measure.seconds(lambda: pack(boxfleet, project)),
        }
    return times, peaks[0]


def report(project, rounds):
    results = [one_round(project) for _ in range(rounds)]
    times = {name: [result[name] for result, _ in results] for name in results[0][0]}
    print(describe(project))
    print(f"  peak memory, MB:       {measure.spread([peak / 1e6 for _, peak in results], 0)}")
    print(f"  packing, s:            {measure.spread(times['first'])}")
    print(f"  pipeline / packing:    {measure.ratio(times['pipeline'], times['first'])}")
    print(f"  packing / unchanged:   {measure.ratio(times['first'], times['again'])}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=FILES)
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    project = real_project(options.files)
    report(project, options.rounds)
    with tempfile.TemporaryDirectory(dir=project.parent) as folder:
        # Hard links save the disk. boxfleet still packs each as a file, and tar is told to.
        for number in range(options.copies):
            subprocess.run(["cp", "-al", project, Path(folder, str(number))], check=True)
        report(Path(folder), options.rounds)


if __name__ == "__main__":
    main()
