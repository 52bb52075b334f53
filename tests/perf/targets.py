"""Every benchmark that has a target, one after another. It takes over two hours."""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = [
    "density",
    "fairness",
    "peers",
    "peers --engine direct",
    "trivial_trials",
    "trivial_trials --engine direct",
    "waiting_boxes --engine direct",
    "live_boxes --engine direct",
    "forks",
    "forks --engine direct",
    "scale",
]


def main():
    failed = []
    for benchmark in BENCHMARKS:
        name, *arguments = benchmark.split()
        print(f"\n== {benchmark}", flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        if subprocess.run([sys.executable, script, *arguments]).returncode != 0:
            failed.append(benchmark)
    sys.exit(f"these did not finish: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
