"""Runs Inspect's own checks of a sandbox, and an eval, on the named image. It needs Inspect,
so it is a script for another environment. Prints {check: null or its failure} as JSON."""

import json
import sys
import traceback

import anyio
import inspect_ai
from boxfleet.inspect import BoxfleetConfig, BoxfleetSandbox
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import solver
from inspect_ai.util import sandbox
from inspect_ai.util._sandbox import self_check

# The checks add users, and the test image has no program for that.
ADDUSER = """#!/bin/sh
for name; do :; done
[ "$name" = --help ] || echo "$name:x:$((2000 + $(wc -l < /etc/passwd))):1000::/tmp:" >> /etc/passwd
"""


async def run_checks(image):
    # Not as root, whom no permission stops.
    config = BoxfleetConfig(image=image, user="agent")
    sandboxes = await BoxfleetSandbox.sample_init("self-check", config, {})
    install = ["sh", "-c", "cat > /bin/adduser && chmod +x /bin/adduser"]
    await sandboxes["default"].exec(install, input=ADDUSER, user="root")
    failures = dict.fromkeys(self_check.__all__)
    for name in failures:
        try:
            await getattr(self_check, name)(sandboxes["default"])
        except Exception:
            failures[name] = traceback.format_exc()
    await BoxfleetSandbox.sample_cleanup("self-check", config, sandboxes, False)
    return failures


@solver
def read_the_file():
    async def solve(state, _):
        state.output.completion = (await sandbox().exec(["cat", "given"])).stdout
        return state

    return solve


def run_eval(image):
    sample = Sample(input="Read it.", target="42", files={"given": "42"})
    task = inspect_ai.Task(
        [sample], solver=read_the_file(), scorer=match(), sandbox=("boxfleet", image)
    )
    [log] = inspect_ai.eval(task, model="none", display="none")
    right = log.status == "success" and log.results.scores[0].metrics["accuracy"].value == 1
    return None if right else str(log.error or log.results)


print(json.dumps(anyio.run(run_checks, sys.argv[1]) | {"eval": run_eval(sys.argv[1])}))
