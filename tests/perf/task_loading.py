"""How `check` grows with the number of tasks."""

import argparse
import resource

import measure
from support.tasks import write_task

CONFIG = """artifacts = ["/logs/artifacts/model.patch"]
agent.timeout_sec = 5400
verifier.environment_mode = "separate"
environment = {docker_image = "base", cpus = 1, memory_mb = 1024, allow_internet = false}
"""
VERIFIER = {"tests/Dockerfile": "FROM base\nCOPY test.sh /tests/test.sh\n"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1000, help="and ten times as many")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with measure.fresh_boxfleet() as boxfleet:
        for name, count in [("few", options.tasks), ("many", 10 * options.tasks)]:
            for number in range(count):
                write_task(boxfleet.folder / name / f"task-{number}", CONFIG, VERIFIER)
        times = measure.side_by_side(
            options.rounds,
            few=lambda: boxfleet("check", "few"),
            many=lambda: boxfleet("check", "many"),
        )
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(f"check on {options.tasks} tasks: {measure.spread(times['few'])} s")
    print(f"on ten times as many: {measure.ratio(times['many'], times['few'])} times as long")
    print(f"peak memory: {peak:.0f} MB")


if __name__ == "__main__":
    main()
