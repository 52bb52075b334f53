"""Results to import, made up or from a seed."""

import csv
import json
import random


def import_rows(boxfleet, name, header, rows):
    path = boxfleet.folder / f"{name}.csv"
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    boxfleet("import", path, "--name", name)
    return path


def import_counts(boxfleet, name, **passes):
    """Each arm has a list of its tasks' passes out of 4."""
    rows = [(arm, f"t{i}", 4, n) for arm, counts in passes.items() for i, n in enumerate(counts)]
    return import_rows(boxfleet, name, "arm,task,trials,passed", rows)


def write_job(folder, trials, arms=2, repeats=4, text_bytes=0):
    """A job folder in Pier's layout, where each trial has a patch and a log of its own."""
    draw = random.Random(trials)
    for number in range(trials):
        trial = folder / f"trial-{number}"
        result = {
            "task_name": f"task-{number // arms // repeats}",
            "agent_info": {"name": f"arm-{number % arms}"},
            "verifier_result": {"rewards": {"reward": draw.randrange(2)}},
            "agent_result": {"cost_usd": draw.uniform(1, 9)},
        }
        for name in ["artifacts/model.patch", "verifier/test-stdout.txt"]:
            (trial / name).parent.mkdir(parents=True)
            (trial / name).write_text(f"+{draw.randbytes(24).hex()}\n" * (text_bytes // 50))
        (trial / "result.json").write_text(json.dumps(result))
    return folder
