"""Results to import, made up or from a seed."""

import csv
import json
import random

from support.common import write_files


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


def import_with_metadata(boxfleet, name, metadata):
    """A run of two arms, with a task for each table of metadata."""
    tasks = [f"task-{number}" for number in range(len(metadata))]
    rows = [(arm, task, (n + len(arm)) % 2) for n, task in enumerate(tasks) for arm in ["a", "bb"]]
    import_rows(boxfleet, f"{name}-bare", "arm,task,reward", rows)
    exported = boxfleet("export", f"{name}-bare", "--format", "jsonl", "--out", "-").stdout
    first, trials = exported.split("\n", 1)
    head = json.loads(first)
    for task, table in zip(head["manifest"]["tasks"], metadata, strict=True):
        task["metadata"] = table
    write_files(boxfleet.folder, {f"{name}.jsonl": f"{json.dumps(head)}\n{trials}"})
    boxfleet("import", f"{name}.jsonl", "--name", name)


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
