"""What boxfleet makes of a task's Compose file, seen through `check` and `run --dry-run`."""

import json

import pytest
from support.tasks import write_task

MIB = 1 << 20
ROOMY = {"BOXFLEET_WORKER_CPUS": "64", "BOXFLEET_WORKER_MEMORY": "256g"}
FILE = "environment/docker-compose.yaml"


def compose_task(folder, compose, toml="", **files):
    named = {name.replace("__", "/"): text for name, text in files.items()}
    return write_task(folder, toml, {FILE: compose, **named})


def plan(boxfleet, path, *args, env=None):
    words = ["run", path, "--harness", "oracle", "--dry-run", *args]
    return boxfleet.json(*words, env=ROOMY | (env or {}))["manifest"]


def load(boxfleet, path, *args, env=None):
    (task,) = plan(boxfleet, path, *args, env=env)["tasks"]
    return task


def sidecars(environment):
    return {service["name"]: service for service in environment["compose"]["sidecars"]}


OLD_DEFAULTS = """\
services:
  main:
    build: {context: "${CONTEXT_DIR}"}
    image: ${MAIN_IMAGE_NAME}
    command: [sh, -c, sleep infinity]
    network_mode: ${NETWORK_MODE:-bridge}
    environment: ["TEST_DIR=${TEST_DIR}"]
    volumes:
      - ${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}
      - ${HOST_AGENT_LOGS_PATH}:${ENV_AGENT_LOGS_PATH}
    deploy: {resources: {limits: {cpus: "${CPUS}", memory: "${MEMORY}"}}}
"""


@pytest.mark.parametrize("toml", ["", "environment = {cpus = 3, memory_mb = 300}"])
def test_a_file_that_restates_harbors_defaults_changes_nothing(boxfleet, tmp_path, toml):
    folder = compose_task(tmp_path / "with", OLD_DEFAULTS, toml)
    box = load(boxfleet, folder)["environment"]
    plain = load(boxfleet, write_task(tmp_path / "without", toml))["environment"]
    assert box.pop("compose") == {"main": {"name": "main"}}
    assert box.pop("env") == {"plain": {"TEST_DIR": ""}}
    assert box == plain
    assert boxfleet.json("check", folder, env=ROOMY)["tasks"][0]["warnings"] == []


def test_docker_compose_yml_is_an_ordinary_file(boxfleet, tmp_path):
    folder = write_task(tmp_path / "t", files={"environment/docker-compose.yml": "broken: ["})
    assert "compose" not in load(boxfleet, folder)["environment"]


VARIABLES = """\
x-common: &common {image: "redis:${TAG}", user: "${UNPASSED:-1:2}"}
services:
  main: {environment: {OWN: file, ONLY: file}, working_dir: /srv}
  db:
    <<: *common
    env_file: [db.env, {path: absent.env, required: false}]
    command: sh -c 'echo $$HOME "a b"' c\\ d\\n
    environment:
      - KEY=${TOKEN:-none}
      - TOKEN
      - UNPASSED
      - FLAG=${TOKEN:+yes}${UNPASSED:+no}
      - NESTED=${UNPASSED:-${EMPTY:-{"a":1}}}|${EMPTY-unused}|$OWN|$ 5
      - LAST=list
      - URL=db://${TOKEN}@db
      - FORGED={{secret:UNPASSED}}
"""
DB_ENV = """\
# a comment
export PLAIN = a b # and another
SINGLE='$OWN \\n'
DOUBLE="$OWN\\t\\$5
${PLAIN}"
FROM_SECRET=$TOKEN
LAST=file
"""


def test_variables_come_only_from_the_task_and_env(boxfleet, tmp_path):
    files = {"environment__.env": "TAG=7\nOWN=weakest\nEMPTY=\n", "environment__db.env": DB_ENV}
    folder = compose_task(tmp_path / "t", VARIABLES, 'environment.env.OWN = "task"', **files)
    mine = {"TOKEN": "hunter2-value", "UNPASSED": "leaked", "TAG": "leaked"}
    manifest = plan(boxfleet, folder, "--env", "TOKEN", env=mine)
    assert "hunter2" not in json.dumps(manifest) and "leaked" not in json.dumps(manifest)
    assert manifest["settings"]["withheld_env"] == ["TOKEN"]
    box = manifest["tasks"][0]["environment"]
    assert (box["env"]["plain"], box["workdir"]) == ({"OWN": "task", "ONLY": "file"}, "/srv")
    db = sidecars(box)["db"]
    assert (db["image"]["name"], db["user"]) == ("redis:7", "1:2")
    assert db["program"]["command"] == ["sh", "-c", 'echo $HOME "a b"', "c d\n"]
    assert db["secret_env"] == dict.fromkeys(
        ["KEY", "TOKEN", "FROM_SECRET", "{{secret:TOKEN}}"], "TOKEN"
    )
    assert db["env"] == {
        "PLAIN": "a b",
        "SINGLE": "$OWN \\n",
        "DOUBLE": "task\t$5\na b",
        "FLAG": "yes",
        "NESTED": '{"a":1}||task|$ 5',
        "LAST": "list",
        "URL": "db://{{secret:TOKEN}}@db",
        "FORGED": "{{secret:UNPASSED}}",
    }


SERVICES = """\
services:
  main:
    depends_on: {api: {condition: service_healthy}, gone: {required: false}}
    networks: [front]
    mem_limit: 1g
  api:
    build: {context: .., dockerfile: environment/api.docker, target: run, args: {V: 'a "$$b"'}}
    image: built
    networks: {front: {aliases: [www]}, back: }
    healthcheck: {test: curl localhost, interval: 1m30s, timeout: 500ms, retries: 4}
    deploy: {resources: {limits: {cpus: "0.5", memory: 64M}}}
    restart: on-failure:2
  worker: {image: built, networks: [back], container_name: jobs, shm_size: 1gb}
  debug: {image: x, profiles: [debug], privileged: true}
networks: {front: , back: {internal: true}}
"""
STAGES = "FROM base AS run\nARG U V=1\nFROM base AS later\n"


def test_services_get_their_values(boxfleet, tmp_path):
    folder = compose_task(tmp_path / "t", SERVICES, **{"environment__api.docker": STAGES})
    box = load(boxfleet, folder, "--timeout-multiplier", "2")["environment"]
    assert box["limits"]["memory_bytes"] == 1024 * MIB
    assert box["compose"]["main"]["depends_on"] == [{"service": "api", "condition": "healthy"}]
    api, worker = sidecars(box).values()
    assert api["image"]["dockerfile"] == 'FROM base AS run\nARG U V="a \\"\\$b\\""\n'
    assert api["image"] == worker["image"] and api["image"]["timeout_seconds"] == 1200
    assert api["health"]["argv"] == ["/bin/sh", "-c", "curl localhost"]
    assert api["health"]["timeout_seconds"] == 0.5
    assert api["health"]["retry"] == {"tries": 4, "interval_seconds": 90}
    assert api["limits"] == {"cpus": 0.5, "memory_bytes": 64 * MIB}
    assert (api["restart"], api["max_restarts"], api["aliases"]) == ("on_failure", 2, ["www"])
    assert "offline" not in api and worker["offline"] and worker["aliases"] == ["jobs"]
    assert "limits" not in worker
    assert worker["volumes"] == [{"path": "/dev/shm", "bytes": 1024 * MIB}]


def test_main_on_no_network_has_none(boxfleet, tmp_path):
    task = load(boxfleet, compose_task(tmp_path / "t", "services: {main: {network_mode: none}}"))
    assert "network" not in task.get("agent", {}) and "network" not in task["verifier"]
    assert load(boxfleet, compose_task(tmp_path / "u", "services: {main: }"))["agent"]["network"]


def test_a_separate_verifier_has_its_own_file_or_else_the_agents(boxfleet, tmp_path):
    toml = 'verifier.environment_mode = "separate"'
    agents = "services: {db: {image: x}}"
    own = {"tests__docker-compose.yaml": "services: {main: {image: judge}, cache: {image: y}}"}
    box = load(boxfleet, compose_task(tmp_path / "a", agents, toml, **own))["verifier_environment"]
    assert (box["image"]["name"], list(sidecars(box))) == ("judge", ["cache"])
    box = load(boxfleet, compose_task(tmp_path / "b", agents, toml))["verifier_environment"]
    assert list(sidecars(box)) == ["db"]
    built = compose_task(tmp_path / "c", agents, toml, tests__Dockerfile="FROM other\nRUN true")
    assert "compose" not in load(boxfleet, built)["verifier_environment"]


def test_a_host_must_hold_the_stated_memory_and_the_cpus_of_the_largest(boxfleet, tmp_path):
    small = {"BOXFLEET_WORKER_CPUS": "2", "BOXFLEET_WORKER_MEMORY": "4g"}
    words = ["--harness", "nop", "--dry-run"]
    six = compose_task(tmp_path / "six", f"services: {{{many(6, 's{}: {{image: x, cpus: 2}}')}}}")
    boxfleet("run", six, *words, env=small)
    large = compose_task(tmp_path / "large", "services: {a: {image: x, mem_limit: 3g}}")
    assert "5 GiB" in boxfleet("run", large, *words, env=small, code=2).stderr.replace("5.0", "5")
    boxfleet("run", large, *words, "--memory", "1g", env=small)


EXTENDING = """\
services:
  base:
    extends: {file: common.yaml, service: root}
    command: [one, two]
    environment: {A: base, B: base}
    volumes: [/kept, "old:/data"]
    healthcheck: {test: [CMD, old], retries: 7}
    networks: [default]
    user: someone
  db:
    extends: base
    command: [three]
    environment: [B=db]
    volumes: ["new:/data"]
    healthcheck: {test: [CMD, new]}
    networks: {default: {aliases: [sql]}}
    user: !reset null
volumes: {old: , new: }
"""


def test_extends_merges_as_compose_does(boxfleet, tmp_path):
    common = "services: {root: {image: 'x:${TAG:-7}', cap_drop: [cap_chown], environment: [C=1]}}"
    folder = compose_task(tmp_path / "t", EXTENDING, **{"environment__common.yaml": common})
    db = sidecars(load(boxfleet, folder)["environment"])["db"]
    assert (db["image"]["name"], db["program"]["command"]) == ("x:7", ["three"])
    assert db["env"] == {"A": "base", "B": "db", "C": "1"} and "user" not in db
    assert [volume["path"] for volume in db["volumes"]] == ["/kept", "/data"]
    assert (db["volumes"][1]["name"], db["aliases"]) == ("new", ["sql"])
    assert db["health"] == {"argv": ["new"], "retry": {"tries": 7}}
    assert db["limits"] == {"cap_drop": ["CHOWN"]}


def service(*lines, rest=""):
    """The first of these lines is the file's fourth."""
    return "services:\n  db:\n    image: x\n" + "".join(f"    {line}\n" for line in lines) + rest


def many(count, form):
    return ", ".join(form.format(number) for number in range(count))


BAD = {
    "typo": (service("helthcheck: {}"), ":4: unknown key services.db.helthcheck; did you mean"),
    "include": ("include: [other.yaml]", ":1: unknown key include"),
    "privileged": (service("privileged: true"), ":4: services.db.privileged asks for a priv"),
    "pid": (service("pid: host"), ":4: services.db.pid asks for a namespace of the host"),
    "host-network": (service("network_mode: host"), ":4: services.db.network_mode is host"),
    "capability": (service("cap_add: [KILL, SYS_ADMIN]"), ":4: services.db.cap_add asks for SYS_"),
    "devices": (service("devices: [/dev/kvm]"), ":4: services.db.devices asks for the host's"),
    "unconfined": (service("security_opt: [seccomp=unconfined]"), ":4: services.db.security_opt"),
    "socket": (service("volumes: [/var/run/docker.sock:/s]"), ":4: /var/run/docker.sock is Docker"),
    "absolute": (service("volumes: [/etc:/e]"), ":4: /etc is a path of the host"),
    "home": (service("volumes: [~/.ssh:/e]"), ":4: ~/.ssh is a path of the host"),
    "climbs": (service("volumes: [../..:/e]"), ":4: ../.. is a path of the host"),
    "long": (service("volumes: [{type: bind, source: /, target: /e}]"), ":4: / is a path of the"),
    "symlink": (service("volumes: [./out:/e]"), ":4: ./out is a path of the host, through a sym"),
    "env-file": (service("env_file: /etc/passwd"), ":4: /etc/passwd is a path of the host"),
    "context": (service("build: ../.."), ":4: ../.. is a path of the host"),
    "driver": ("volumes: {v: {driver_opts: {device: /}}}", ":1: volumes.v.driver_opts reaches"),
    "external": ("networks: {n: {external: true}}", ":1: networks.n.external joins"),
    "reward": (service("volumes: ['${HOST_VERIFIER_LOGS_PATH}:/l']"), ":4: the verifier's logs"),
    "circle": (
        service("depends_on: [main]", rest="  main: {depends_on: [db]}"),
        ":5: services.main.depends_on forms a cycle, main -> db -> main",
    ),
    "stranger": (service("depends_on: [nobody]"), ":4: services.db.depends_on names nobody"),
    "volume": (service("volumes: [data:/d]"), ":4: the volume data is not declared"),
    "network": (service("networks: [back]"), ":4: services.db.networks names back"),
    "no-image": ("services:\n  db: {user: a}", ":2: services.db.image is missing"),
    "no-dockerfile": (service("build: ../tests"), ":4: the task has no file tests/Dockerfile"),
    "target": (service("build: {target: t}"), ":4: services.db.build.target names no stage"),
    "time": (service("healthcheck: {interval: 5}"), ":4: services.db.healthcheck.interval must"),
    "test": (service("healthcheck: {test: [ls, /]}"), ":4: services.db.healthcheck.test must"),
    "quote": (service("command: echo 'a"), ":4: services.db.command has a quote"),
    "gpu": (service("gpus: all"), ":4: services.db.gpus asks for a GPU, which only main"),
    "required": (service("user: ${WHO:?}"), ":4: WHO is required, and was not passed"),
    "shell": (service("command: echo ${A%.*}"), ":4: a ${ is not followed by"),
    "secret-word": (service("command: login $TOKEN"), ":4: TOKEN comes from --env"),
    "gateway": (service("extra_hosts: ['h:host-gateway']"), ":4: services.db.extra_hosts leads to"),
    "address": (service("extra_hosts: {h: there}"), ":4: services.db.extra_hosts gives h no IP"),
    "loopback": (service("network_mode: service:main"), ":4: services.db.network_mode is service"),
    "ulimit": (service("ulimits: {rtprio: 99}"), ":4: unknown key services.db.ulimits.rtprio"),
    "soft": (service("ulimits: {stack: {soft: -1, hard: 9}}"), ":4: services.db.ulimits.stack has"),
    "no-base": (service("extends: nobody"), ":4: extends names no service"),
    "own-base": (service("extends: db"), ":4: extends forms a cycle, or is past the limit"),
    "far-base": (service("extends: {file: /etc/x, service: a}"), ":4: /etc/x is a path of the"),
    "secret-arg": (service("build: {args: [TOKEN]}"), ":4: services.db.build.args would put"),
    "yaml": ("services:\n\tdb: {}", ":2: not valid YAML"),
    "services": (f"services: {{{many(33, 's{}: {{image: x}}')}}}", "limit of 32 sidecars"),
    "mounts": (service(f"volumes: [{many(65, '/v{}')}]"), "limit of 64 entries"),
    "binds": (service(f"volumes: [{many(33, '.:/v{}')}]"), "limit of 32 mounts"),
    "variables": (service(f"environment: [{many(1001, 'V{}=1')}]"), "limit of 1000 variables"),
    "nesting": (service("user: " + "${A:-" * 17 + "}" * 17), "limit of 16 variables inside"),
    "filled": (service("user: " + "$CONTEXT_DIR" * 50000), "limit of 4 MiB"),
    "huge": ("#" * (MIB + 1), "1 MiB"),
}


def test_check_names_each_fault_with_its_line(boxfleet, tmp_path):
    for name, (compose, _) in BAD.items():
        compose_task(tmp_path / "set" / name, compose)
    (tmp_path / "set/symlink/environment/out").symlink_to(tmp_path)
    hook = '[[verifier.collect]]\ncommand = "x"\nservice = "bd"'
    compose_task(tmp_path / "set/hook", service(), hook)
    found = boxfleet.json("check", tmp_path / "set", "--env", "TOKEN", env={"TOKEN": "x"}, code=1)
    problems = {task["name"]: task["problems"] for task in found["tasks"]}
    (problem,) = problems.pop("hook")
    assert 'task.toml:3: the service "bd" is not in' in problem
    assert set(problems) == set(BAD)
    for name, (_, message) in BAD.items():
        (problem,) = problems[name]
        assert FILE in problem and message in problem.replace("1.0 MiB", "1 MiB")
