"""The scheduler at DSec's size, against a tenth of it and against bare SQLite.

The workers are SIMULATED: they speak the real protocol and run no box. The scheduler, its HTTP API
and its database are real. Needs a build with -DBOXFLEET_TESTS=ON and no sanitizers.
"""

import argparse
import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import measure
from support.common import PROGRAM
from support.fleet import Fleet

RUNS = 10
TEMPLATES = 20
JOBS_IN_A_SUBMISSION = 10_000
DSEC_STARTS_A_SECOND = 5000


@dataclass
class Figures:
    rate: float
    cpu_for_each: float
    peak_bytes: int
    bare_rate: float
    submit_rate: float
    restart_seconds: float


def template(number):
    return {
        "image": {"name": f"registry.example/task-{number}:1"},
        "limits": {"cpus": 1, "memory_bytes": 1 << 30},
        "steps": [{"name": "agent", "shell": "./agent.sh", "timeout_seconds": 3600}],
    }


def submit(http, count):
    templates = [template(number) for number in range(TEMPLATES)]
    size = min(JOBS_IN_A_SUBMISSION, count // RUNS)
    for batch, first in enumerate(range(0, count, size)):
        group = f"run-{batch % RUNS}"
        jobs = [
            {"id": f"{group}-{n:08}", "order": n, "template": n % TEMPLATES, "max_attempts": 3}
            | {"class": f"class-{n % TEMPLATES}", "parameters": {"REPEAT": str(n // TEMPLATES)}}
            for n in range(first, min(first + size, count))
        ]
        body = json.dumps({"group": group, "templates": templates, "jobs": jobs})
        http.post("/v1/groups", content=body).raise_for_status()


def metrics(http):
    lines = (line.split() for line in http.get("/metrics").text.splitlines())
    return {line[0]: float(line[-1]) for line in lines if line and line[0] != "#"}


def peak_bytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def bare_rate(folder, rows):
    command = [PROGRAM.with_name("scale_bare_sqlite"), folder / "bare.db", str(rows)]
    return float(subprocess.check_output(command))


def churn(fleet, hosts, boxes, results, batch):
    """Fills the hosts; then returns the seconds and the scheduler's CPU for so many results."""
    command = [PROGRAM.with_name("scale_workers"), fleet.url, hosts, boxes, results, batch]
    pid = fleet.scheduler.process.pid
    with subprocess.Popen(
        list(map(str, command)),
        env=fleet.boxfleet.env | {"BOXFLEET_TOKEN": fleet.token("worker")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as workers:
        assert workers.stdout.readline() == "full\n"
        start, cpu = time.monotonic(), measure.cpu_seconds(pid)
        print(file=workers.stdin, flush=True)
        assert workers.stdout.readline() == "done\n"
        return time.monotonic() - start, measure.cpu_seconds(pid) - cpu


def at_size(options, share):
    hosts = max(1, round(options.hosts * share))
    boxes = options.running // options.hosts
    results = round(options.results * share)
    jobs = hosts * boxes + round(options.queued * share) + results
    with measure.fresh_boxfleet() as boxfleet:
        fleet = Fleet(boxfleet, "--lease", "10m")
        with fleet.http() as http:
            submit_seconds = measure.seconds(lambda: submit(http, jobs))
            seconds, cpu = churn(fleet, hosts, boxes, results, options.batch)
            counts = metrics(http)
        done = counts["boxfleet_results_total"]
        assert done >= results and counts["boxfleet_jobs_running"] == hosts * boxes, counts
        peak = peak_bytes(fleet.scheduler.process.pid)
        bare = bare_rate(boxfleet.folder, max(results, 100_000))

        fleet.scheduler.kill()
        start = time.monotonic()
        fleet.scheduler.start()
        fleet.scheduler.until(lambda: fleet.scheduler.log.count("listening on") == 2, "a restart")
        restart = time.monotonic() - start
        with fleet.http() as http:
            again = metrics(http)
        for name in ("boxfleet_jobs_running", "boxfleet_jobs_queued"):
            assert again[name] == counts[name], f"{name} did not survive kill -9"
        peak = max(peak, peak_bytes(fleet.scheduler.process.pid))
    return Figures(done / seconds, cpu / done, peak, bare, jobs / submit_seconds, restart)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=160)
    parser.add_argument("--running", type=int, default=380_000)
    parser.add_argument("--queued", type=int, default=1_000_000)
    parser.add_argument("--results", type=int, default=300_000, help="jobs to finish and replace")
    parser.add_argument("--batch", type=int, default=32, help="results in one sync")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rounds = [(at_size(options, 1), at_size(options, 0.1)) for _ in range(options.rounds)]

    def each(name, size=0, scale=1.0):
        return [getattr(pair[size], name) * scale for pair in rounds]

    print(f"SIMULATED: {options.hosts} hosts, {options.running} running, {options.queued} queued")
    for label, text in {
        "jobs placed and finished a second": measure.spread(each("rate"), 0),
        "  over DSec's 5,000": measure.spread(each("rate", scale=1 / DSEC_STARTS_A_SECOND)),
        "  rows a second into bare SQLite": measure.spread(each("bare_rate"), 0),
        "  jobs over rows (target: 0.1 or more)": measure.ratio(each("rate"), each("bare_rate")),
        "CPU microseconds for each job": measure.spread(each("cpu_for_each", scale=1e6), 0),
        "  at a tenth of the size": measure.spread(each("cpu_for_each", 1, 1e6), 0),
        "  ratio (target: 1.3 or less)": measure.ratio(
            each("cpu_for_each"), each("cpu_for_each", 1)
        ),
        "peak MB (target: under 1,000)": measure.spread(each("peak_bytes", scale=1e-6), 0),
        "jobs submitted a second": measure.spread(each("submit_rate"), 0),
        "seconds to start again after kill -9": measure.spread(each("restart_seconds"), 1),
    }.items():
        print(f"{label:42}{text}")


if __name__ == "__main__":
    main()
