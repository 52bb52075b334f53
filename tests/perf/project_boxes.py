"""Boxes on a copy of a real project, against copying it, `docker run` and diff."""

import argparse
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import measure
from real_project import FILES, describe, real_project
from support import images
from support.common import docker, wait_until

EDIT = ["sh", "-c", "echo changed > CHANGED.txt"]


def by_copying(project):
    """One copy, compared with the original: the least that this method can do."""
    folder = tempfile.mkdtemp(prefix="boxfleet-perf-")
    try:
        subprocess.run(["rsync", "-a", f"{project}/", folder], check=True)
        place = ["-v", f"{folder}:/work", "-w", "/work", "--user", f"{os.getuid()}:{os.getgid()}"]
        docker("run", "--rm", "--network", "none", *place, images.TINY, *EDIT)
        patch = subprocess.run(["diff", "-ruN", project, folder], capture_output=True).stdout
        assert b"+changed" in patch
    finally:
        shutil.rmtree(folder)


def by_box(boxfleet, project):
    small = ["--image", images.TINY, "--cpus", "1", "--memory", "256m"]
    done = boxfleet.json("box", project, *small, "--patch", boxfleet.folder, "--", *EDIT)
    assert b"+changed" in Path(done["patch"]).read_bytes()


def many(action, count, width):
    with ThreadPoolExecutor(width) as pool:
        list(pool.map(lambda _: action(), range(count)))


def settled(boxfleet):
    wait_until(lambda: not boxfleet.containers(), "the containers to go")


def one_round(project, count, width):
    """Seconds, by name. The many boxes start from an empty state folder, so they pay for packing
    and unpacking the project, and end when the last container has gone."""
    times = {}
    os.sync()
    times["copies"] = measure.seconds(lambda: many(lambda: by_copying(project), count, width))
    os.sync()
    times["copy"] = measure.seconds(lambda: by_copying(project))
    os.sync()
    with measure.fresh_boxfleet(BOXFLEET_WORKER_CPUS=str(width)) as boxfleet:

        def boxes():
            many(lambda: by_box(boxfleet, project), count, width)
            settled(boxfleet)

        times["boxes"] = measure.seconds(boxes)
        os.sync()
        times["box"] = measure.seconds(lambda: by_box(boxfleet, project))
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--project", type=Path, help="a folder of your own")
    parser.add_argument("--files", type=int, default=FILES)
    parser.add_argument("--boxes", type=int, default=20)
    parser.add_argument("--width", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    images.tiny()
    project = (options.project or real_project(options.files)).resolve()
    print(f"{describe(project)}; width {options.width}; median (range) of {options.rounds} rounds")
    rounds = [one_round(project, options.boxes, options.width) for _ in range(options.rounds)]
    times = {name: [each[name] for each in rounds] for name in rounds[0]}
    for title, theirs, ours in [
        (f"{options.boxes} boxes", times["copies"], times["boxes"]),
        ("one more box", times["copy"], times["box"]),
    ]:
        print(title)
        print(f"  copy, run and diff, seconds  {measure.spread(theirs)}")
        print(f"  boxfleet box, seconds        {measure.spread(ours)}")
        print(f"  times faster                 {measure.ratio(theirs, ours)}")


if __name__ == "__main__":
    main()
