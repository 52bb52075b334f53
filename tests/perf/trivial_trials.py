"""Trivial trials with a shared verifier, against bare `docker run` at the same width."""

import argparse
import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import measure
from support import images
from support.common import docker
from support.tasks import make_task


def busy_seconds():
    """The CPU time of the whole machine."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def cpu_seconds(pid):
    """A process's CPU time, with that of the children that it has waited for."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return 0


def inits():
    """The PID 1 of each box."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes().startswith((b"/boxfleet", b"/.boxfleet")):
                found.append(int(path.parent.name))
    return found


def with_docker(trials, width):
    def one(_):
        docker("run", "--rm", "--network", "none", images.TINY, "true")

    with ThreadPoolExecutor(width) as pool:
        return measure.seconds(lambda: list(pool.map(one, range(trials))))


def with_boxfleet(trials, width):
    """From no scheduler to no container: (seconds, peak bytes, share of the machine's CPU)."""
    with measure.fresh_boxfleet(BOXFLEET_WORKER_CPUS=str(width)) as boxfleet:
        task = make_task(boxfleet.folder / "task")
        cpu = {}

        def sample():
            ours = boxfleet.daemons() + [child.pid for child in boxfleet.children]
            cpu.update({pid: max(cpu.get(pid, 0), cpu_seconds(pid)) for pid in ours})
            return sum(map(measure.pss_bytes, ours + inits()))

        def run():
            done = boxfleet.run(
                task, "--harness", "oracle", "--repeats", trials, "--parallel", width
            )
            assert [trial["outcome"] for trial in done.values()] == ["pass"] * trials
            sample()
            while boxfleet.containers():
                pass

        before = busy_seconds()
        with measure.watching(sample, 0.5) as memory:
            seconds = measure.seconds(run)
        return seconds, max(memory), sum(cpu.values()) / (busy_seconds() - before)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--width", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    images.tiny()
    size = (options.trials, options.width)
    rounds = [(with_docker(*size), *with_boxfleet(*size)) for _ in range(options.rounds)]
    bare, ours, memory, share = zip(*rounds, strict=True)
    print(f"{options.trials} at width {options.width}; median (range) of {options.rounds} rounds")
    print(f"docker run, seconds      {measure.spread(bare, 1)}")
    print(f"boxfleet, seconds        {measure.spread(ours, 1)}")
    print(f"boxfleet's rate, times   {measure.ratio(bare, ours)}")
    print(f"its peak memory, MB PSS  {measure.spread([peak / 1e6 for peak in memory], 1)}")
    print(f"its share of all CPU, %  {measure.spread([100 * part for part in share], 1)}")


if __name__ == "__main__":
    main()
