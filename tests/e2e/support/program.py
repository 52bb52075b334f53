"""Drives the real program, with a state folder of its own."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from support import engines, images
from support.common import PROGRAM, process_files, wait_until


class Boxfleet:
    """boxfleet("run", ...) runs a command and checks its exit code; `code=None` takes any."""

    def __init__(self, folder, engine=engines.DEFAULT, **env):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.reports = self.folder / "sanitizers"
        self.reports.mkdir(parents=True)
        self.children = []
        self.engine = engines.open_engine(engine, self.home)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("BOXFLEET_")} | {
            "BOXFLEET_HOME": str(self.home),
            "BOXFLEET_WORKER_CPUS": "4",
            "BOXFLEET_WORKER_RUNTIME": os.environ.get("BOXFLEET_TEST_RUNTIME", ""),
            "BOXFLEET_WORKER_MEMORY": "8g",
            # How many boxes run at once must not depend on what else the machine is doing.
            "BOXFLEET_WORKER_ADMIT": "declared",
            "BOXFLEET_WORKER_MAX_DELAY": "1h",  # nor how often they are tried
            "ASAN_OPTIONS": f"log_path={self.reports}/report:quarantine_size_mb=32",
            "UBSAN_OPTIONS": f"log_path={self.reports}/report:print_stacktrace=1",
            **self.engine.env,
            **env,
        }

    def start(self, *args, env=None, program=PROGRAM, **options):
        """A command in the background, which close() ends if it is still running."""
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "cwd": self.folder}
        defaults |= {"stderr": subprocess.PIPE, "text": True}
        self.engine.copy_images(images.IN_USE)
        command = self.engine.prepare([program, *map(str, args)], options)
        child = subprocess.Popen(command, env=self.env | (env or {}), **(defaults | options))
        self.children.append(child)
        return child

    def __call__(self, *args, code=0, input=None, timeout=400, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        child = self.start(*args, **options)
        out, errors = child.communicate(input, timeout=timeout)
        assert code in (None, child.returncode), (
            f"{args} gave {child.returncode}\n{errors}\n{out and out[:6000]}"
        )
        return subprocess.CompletedProcess(args, child.returncode, out, errors)

    def json(self, command, *args, **options):
        return json.loads(self(command, "--json", *args, **options).stdout)

    def run(self, *args, **options):
        """Runs `boxfleet run` and returns its trials by (task, arm, repeat)."""
        return by_name(self.json("run", *args, **options)["trials"])

    def trials(self, run, **options):
        return by_name(self.json("results", run, code=None, **options)["trials"])

    def checkup(self, *args, **options):
        """Runs `boxfleet doctor` and returns its checks by name."""
        return {check["name"]: check for check in self.json("doctor", *args, **options)["checks"]}

    def check_that_home_is_refused(self, file_system):
        words = f"the state folder {self.home} is on {file_system}"
        worker = ["worker", "--scheduler", f"unix:{self.folder}/absent.sock"]
        for command in [["hosts"], ["scheduler", "--listen", "127.0.0.1:0"], worker]:
            said = self(*command, code=2).stderr
            assert words in said and "--home /var/tmp/" in said, said
        assert words in self.checkup(code=1)["state folder"]["detail"]

    def daemons(self, command=None):
        """The ids of the schedulers and workers that were started for this state folder."""
        wanted = [command.encode()] if command else [b"scheduler", b"worker"]
        home = os.fsencode(self.home)
        found = []
        for path in process_files("cmdline"):
            with contextlib.suppress(OSError):
                words = path.read_bytes().split(b"\0")
                ours = any(word == home or word.startswith(home + b"/") for word in words)
                if ours and words[1] in wanted:
                    found.append(int(path.parent.name))
        return found

    def containers(self):
        """The ids of the boxes, running or not, that belong to this state folder."""
        return self.engine.boxes()

    def close(self):
        """Ends all that was started, and fails if a sanitizer reported anything."""
        for child in self.children:
            if child.poll() is None:
                child.kill()
            child.wait()
            for pipe in filter(None, [child.stdout, child.stderr]):
                pipe.close()
        try:
            self._stop_daemons()
        finally:
            self.engine.close()
        reports = [path.read_text(errors="replace") for path in self.reports.iterdir()]
        assert not reports, reports[0]

    def _signal_daemons(self, number):
        daemons = self.daemons()
        for pid in daemons:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        return daemons

    def _stop_daemons(self):
        # A clean exit is what runs the leak check; one that waits for its boxes is cut short.
        self._signal_daemons(signal.SIGTERM)
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self.daemons(), "the daemons to exit", 10)
        wait_until(lambda: not self._signal_daemons(signal.SIGKILL), "the daemons to die")


def by_name(trials):
    return {(trial["task"], trial["arm"], trial["repeat"]): trial for trial in trials}
