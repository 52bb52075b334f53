"""Three hosts, each a real Docker engine and a worker in a network namespace of its own, joined to
the scheduler over TLS. Only the model provider is scripted."""

import contextlib
import os
import subprocess
import sys
import threading
from collections import defaultdict

import pytest
from support.common import PROGRAM, ROOT, wait_until, write_files
from support.fleet import Fleet
from support.network import Engine, Namespace
from support.provider import USAGE, Provider, Reply
from support.tasks import make_harness

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root")

HOSTS = ["h1", "h2", "h3"]
PROVIDER_ADDRESS = "10.78.0.1"
SNAPSHOT_BYTES = 12 << 20
# Each start of the agent has a name of its own, and asks again until a stream is whole.
AGENT = """
name="$BOXFLEET_REPEAT $(cat /proc/sys/kernel/random/uuid)"
body='{"model": "scripted", "stream": true, "messages": [{"role": "user", "content": "'$name'"}]}'
until wget -qO- --header "Authorization: Bearer $BOXFLEET_API_KEY" --post-data "$body" \
    "$BOXFLEET_BASE_URL/chat/completions" | grep DONE; do sleep 1; done
echo "$name" > answer
"""


class Site:
    """Each host has one cable to the scheduler, which can be pulled, and one to the provider."""

    def __init__(self, boxfleet, stack):
        self.boxfleet = boxfleet
        self.hub = stack.enter_context(contextlib.closing(Namespace()))
        self.hub.ip(f"address add {PROVIDER_ADDRESS}/32 dev lo")
        self.spaces, self.engines = {}, {}
        for number, name in enumerate(HOSTS, 1):
            space = self.spaces[name] = stack.enter_context(contextlib.closing(Namespace()))
            self.hub.cable(name, space, f"10.77.{number}")
            self.hub.cable(f"model{number}", space, f"10.78.{number}")
            space.ip(f"route add {PROVIDER_ADDRESS} via 10.78.{number}.1")
            self.engines[name] = stack.enter_context(contextlib.closing(Engine(space)))

        self.gate = threading.Event()
        with self.hub.inside():
            provider = Provider(script=lambda _: Reply(gate=self.gate), host=PROVIDER_ADDRESS)
        self.provider = stack.enter_context(provider)
        stack.callback(self.gate.set)

        self.fleet = Fleet(boxfleet, "--lease", "15s", host="0.0.0.0", preexec_fn=self.hub.enter)
        for number, name in enumerate(HOSTS, 1):
            self.engines[name].await_ready()
            worker = self.fleet.add_worker(
                *[name, "--cpus", "2", "--admit", "declared"],
                url=f"https://10.77.{number}.1:{self.fleet.port}",
                env={"DOCKER_HOST": self.engines[name].host},
                preexec_fn=self.spaces[name].enter,
            )
            stack.callback(worker.kill)

    def __call__(self, *args, **options):
        """A command, from the scheduler's side of the network."""
        return self.boxfleet(*args, preexec_fn=self.hub.enter, **options)

    def start_run(self, name, repeats, image):
        folder = self.boxfleet.folder
        self(
            *["run", "--detach", "--name", name, "--repeats", repeats, "--image", image],
            *["--project", folder / "project", "--prompt", "Ask.", "--verify", "test -s answer"],
            *["--harness", make_harness(folder, "asker", AGENT, api="openai-chat")],
            *["--model", "openai/scripted", "--base-url", self.provider.url, "--price", "1,1,1"],
            *["--max-cost", "1000", "--cpus", "1", "--memory", "128m"],
            env={"OPENAI_API_KEY": "sk-scripted"},
        )

    def trials(self, run):
        found = self.boxfleet.trials(run, preexec_fn=self.hub.enter)
        return {repeat: trial for (_, _, repeat), trial in found.items()}

    def agent_starts(self):
        """The names under which each repeat's agent has asked."""
        starts = defaultdict(set)
        for request in list(self.provider.requests):
            name = request.body["messages"][0]["content"]
            starts[int(name.split()[0])].add(name)
        return starts

    def await_state(self, host, state):
        wait_until(lambda: self.fleet.hosts()[host]["state"] == state, f"{host} to be {state}")


@pytest.fixture
def site(boxfleet):
    for name in [name for name in boxfleet.env if name.lower().endswith("_proxy")]:
        del boxfleet.env[name]
    write_files(boxfleet.folder / "project", {"noise": os.urandom(SNAPSHOT_BYTES)})
    with contextlib.ExitStack() as stack:
        yield Site(boxfleet, stack)


def strike_in_mid_stream(site):
    """Kills h1's worker and the scheduler, and cuts h3 off until the scheduler gives it up."""
    fleet = site.fleet
    fleet.workers["h1"].kill()
    fleet.scheduler.kill()
    site.hub.ip("link set h3 down")
    fleet.workers["h1"].start()
    fleet.scheduler.start()
    wait_until(lambda: len(site.provider.requests) == 8, "h1's agents to ask again")
    site("ls")
    site.await_state("h3", "lost")


def check_each_trial_has_its_one_result(site, first_hosts):
    results = site.trials("faults")
    site.hub.ip("link set h3 up")
    site.await_state("h3", "up")
    cut_off = [repeat for repeat, host in first_hosts.items() if host == "h3"]

    def late_costs_counted():
        trials = site.trials("faults")
        return all(trials[r]["tokens"]["output"] == 2 * USAGE["output"] for r in cut_off) and trials

    starts = site.agent_starts()
    for repeat, trial in wait_until(late_costs_counted, "what h3 spent to be counted").items():
        assert trial["outcome"] == "pass", trial
        assert trial["finished_at"] == results[repeat]["finished_at"]
        assert trial["attempts"] == len(starts[repeat]) == (2 if repeat in cut_off else 1), trial
        assert trial["host"] != "h3"
        if first_hosts[repeat] == "h2":
            assert trial["tokens"] == USAGE
    assert len({trial["image_id"] for trial in results.values()}) == 1
    patch = site("patch", results[cut_off[0]]["id"]).stdout
    assert sum(name in patch for name in starts[cut_off[0]]) == 1


def check_a_restart_of_the_engines_costs_one_attempt(site, image):
    site.gate.clear()
    site.provider.requests.clear()
    site.start_run("restart", 1, image)
    wait_until(lambda: site.provider.requests, "the agent to ask")
    engine = site.engines[site.trials("restart")[1]["host"]]
    engine.stop()
    engine.start()
    site.gate.set()
    site("wait", "restart")
    trial = site.trials("restart")[1]
    assert (trial["outcome"], trial["attempts"]) == ("pass", 2), trial


def check_streams_and_pins_over_tls(site, image):
    env = site.boxfleet.env | {"PYTHONPATH": str(ROOT / "clients/python")}
    env["BOXFLEET_PROGRAM"] = str(PROGRAM)
    other_pin = {"BOXFLEET_TOKEN": site.fleet.token("client").split(".")[0] + "." + "0" * 64}

    def python(expression, **more):
        script = f"import boxfleet; fleet = boxfleet.Fleet(); print({expression})"
        options = {"env": env | more, "preexec_fn": site.hub.enter, "capture_output": True}
        return subprocess.run([sys.executable, "-c", script], text=True, **options)

    box = python(f"fleet.box({image!r}).id").stdout.strip()
    assert site("exec", box, "--", "echo", "over TLS").stdout == "over TLS\n"
    assert python(f"fleet.attach({box!r}).delete()").returncode == 0
    assert (
        "does not match the one that the token pins" in python("fleet.hosts()", **other_pin).stderr
    )
    assert "does not match the one that the token pins" in site("ls", env=other_pin, code=3).stderr


def test_three_hosts_lose_nothing_to_kills_and_a_partition(site, tiny_image):
    assert site.fleet.url.startswith("https:")
    site.start_run("faults", 6, tiny_image)
    wait_until(lambda: len(site.provider.requests) == 6, "six streams to be under way", 300)
    first_hosts = {repeat: trial["host"] for repeat, trial in site.trials("faults").items()}
    assert sorted(first_hosts.values()) == sorted(HOSTS * 2)

    strike_in_mid_stream(site)
    site.gate.set()
    site("wait", "faults")
    check_each_trial_has_its_one_result(site, first_hosts)
    check_a_restart_of_the_engines_costs_one_attempt(site, tiny_image)
    check_streams_and_pins_over_tls(site, tiny_image)

    for name in HOSTS:
        assert SNAPSHOT_BYTES < site.spaces[name].bytes_received(name) < 1.5 * SNAPSHOT_BYTES
        wait_until(lambda name=name: not site.engines[name].containers(), f"{name} to be empty")
        assert site.fleet.workers[name].stop() == 0
