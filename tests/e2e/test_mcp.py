"""A task's MCP servers and skills. The servers are made with the real `mcp` package and called by
the real harnesses; only the model is scripted."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import images
from support.common import cache_lock, docker, write_files
from support.provider import Provider, Reply
from support.tasks import SOLVE, make_harness, make_task, write_task
from test_real_harnesses import changed_files, with_kits, without_tools  # noqa: F401

WITH_MCP = "boxfleet-test-mcp:1"
TOKEN = "s3cret-\"$(of the server)'"
SERVER = """import pathlib, sys
sys.path.insert(0, "/opt/mcp")
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("tools")
if sys.argv[1] == "two words":
    @server.tool()
    def write_answer() -> str:
        "Solves the task."
        pathlib.Path("/app/answer").write_text("done\\n")
        return "written by the local server"
    server.run()
else:
    @server.tool()
    def weigh_token(ctx: Context) -> str:
        "Adds up the bytes of two headers."
        headers = ctx.request_context.request.headers
        return f"weight {sum((headers['authorization'] + headers['x-team']).encode())}"
    server.run("streamable-http", host="0.0.0.0", port=8000)
"""
SKILL = "---\nname: folding\ndescription: How to fold a paper crane\n---\nFold it twice.\n"
COMPOSE = f"""services:
  main:
    depends_on: {{remote: {{condition: service_healthy}}}}
  remote:
    image: {WITH_MCP}
    cpus: 1
    mem_limit: 256m
    command: [python3, /opt/server.py, http]
    healthcheck: {{test: [CMD, curl, -s, "http://localhost:8000"], interval: 1s, retries: 200}}
"""
LOCAL = {"name": "local", "transport": "stdio", "command": "python3"}
LOCAL["args"] = ["/opt/server.py", "two words"]
REMOTE = {"name": "remote", "transport": "http", "url": "http://remote:8000/mcp"}
REMOTE["headers"] = {"Authorization": "Bearer ${TOKEN}", "X-Team": "${TEAM:-a$b}"}


@pytest.fixture(scope="module")
def mcp_image(debian_image):
    with cache_lock("mcp"), tempfile.TemporaryDirectory() as folder:
        if not images.has_image(WITH_MCP):
            pip = [sys.executable, "-m", "pip", "install", "-q", "--target", f"{folder}/opt/mcp"]
            wheels = ["--python-version", "3.11", "--only-binary", ":all:"]
            subprocess.run([*pip, *wheels, "mcp==2.4.1"], check=True)
            files = {"opt/server.py": SERVER, "opt/skills/folding/SKILL.md": SKILL}
            files["Dockerfile"] = f"FROM {debian_image}\nCOPY opt /opt\nRUN git init -q\n"
            files["Dockerfile"] += "COPY libstdc++.so.6 /usr/lib/\n"  # for dsh
            shutil.copy(next(Path("/usr/lib").glob("*-linux-gnu/libstdc++.so.6")), folder)
            docker("build", "-q", "-t", WITH_MCP, write_files(folder, files))
    return WITH_MCP


def offered(request, ending):
    """The call of the tool whose name ends so, which each harness prefixes in its own way."""
    for tool in request.body.get("tools", []):
        for inner in tool.get("tools", [tool]):
            name = inner.get("function", inner).get("name", "")
            if name.endswith(ending):
                namespace = {"namespace": tool["name"]} if inner is not tool else {}
                return {"name": name, "arguments": {}, **namespace}
    return None


def call_both(request):
    searches = offered(request, "ToolSearch") is not None  # Claude Code loads a tool on demand
    turn = request.turn - searches
    if turn < 0:
        query = "select:mcp__local__write_answer,mcp__remote__weigh_token"
        return Reply(call={"name": "ToolSearch", "arguments": {"query": query, "max_results": 2}})
    if turn >= 2:
        return Reply()
    server, tool = [("local", "write_answer"), ("remote", "weigh_token")][turn]
    call = offered(request, tool)
    if offered(request, "run_typescript"):  # Vibe reaches MCP servers only from code
        code = f"async function main() {{ return await tools.mcp_{server}.{tool}({{}}); }}"
        call = {"name": "run_typescript", "arguments": {"code": code}}
    return Reply(call=call) if call else Reply()


def run_with_servers(boxfleet, harness, model, script, skills=True):
    box = {"docker_image": WITH_MCP, "cpus": 1, "memory_mb": 1024, "mcp_servers": [LOCAL, REMOTE]}
    box["skills_dir"] = "/opt/skills" if skills else None
    files = {"environment/docker-compose.yaml": COMPOSE}
    task = make_task(
        boxfleet.folder / "t", files=files, environment=box, agent={"timeout_sec": 400}
    )
    env = {"TOKEN": TOKEN, model.split("/")[0].upper() + "_API_KEY": "key"}
    with Provider([SOLVE], script) as provider:
        # With an allowed host the box has proxy variables, which must not catch the sidecar.
        words = ["--model", model, "--base-url", provider.url, "--allow", "127.0.0.1:9"]
        words += ["--env", "TOKEN", "--retries", 0, "--max-trial-requests", 10]
        trials = boxfleet.run(task, "--harness", harness, *words, env=env, code=None, timeout=1200)
    [trial] = trials.values()
    output = boxfleet("logs", trial["id"], "--agent", code=None).stdout
    assert trial["outcome"] == "pass", f"{trial}\n{output[-3000:]}"
    assert changed_files(boxfleet, trial) == ["answer"]
    sent = json.dumps(provider.requests[-1].body)
    assert "s3cret" not in sent and ("How to fold a paper crane" in sent) == skills
    return sent


@pytest.mark.slow
@pytest.mark.parametrize(
    ("harness", "model"),
    [
        ("claude-code", "anthropic/scripted"),
        ("codex", "local/m"),
        ("dsh", "deepseek/scripted"),
        ("openhands", "local/m"),
        ("vibe", "local/m"),
    ],
)
def test_a_harness_calls_a_local_server_and_a_sidecar(with_kits, mcp_image, harness, model):  # noqa: F811
    sent = run_with_servers(with_kits, harness, model, call_both)
    assert "written by the local server" in sent
    assert f"weight {sum(f'Bearer {TOKEN}a$b'.encode())}" in sent


@pytest.mark.slow
@pytest.mark.parametrize("harness", ["mini-swe-agent", "terminus-2"])
def test_a_harness_with_no_client_is_told_of_the_servers(with_kits, mcp_image, harness):  # noqa: F811
    script = without_tools(harness, [SOLVE])
    sent = run_with_servers(with_kits, harness, "local/m", script, skills=harness == "terminus-2")
    assert REMOTE["url"] in sent and "/opt/server.py" in sent


def test_a_harness_file_gets_variables_and_oracle_and_nop_ignore_them(boxfleet):
    box = {"mcp_servers": [{**LOCAL, "command": "old"}, LOCAL, REMOTE], "skills_dir": "/skills"}
    task = make_task(boxfleet.folder / "task", environment=box)
    names = ["MCP_JSON", "MCP_SERVERS", "MCP_HEADER_2", "SKILLS_DIR"]
    command = "".join(f'printf "%s\\n" "$BOXFLEET_{name}"; ' for name in names)
    command += f'[ "$BOXFLEET_MCP_HEADER_1" = "Bearer $TOKEN" ] && {SOLVE}'
    own = make_harness(boxfleet.folder, "own", ["sh", "-c", command], mcp=True, skills=True)
    words = [task, "--harness", own, "--harness", "oracle", "--harness", "nop", "--env", "TOKEN"]
    trials = {arm: t for (_, arm, _), t in boxfleet.run(*words, env={"TOKEN": TOKEN}).items()}
    outcomes = {arm: trial["outcome"] for arm, trial in trials.items()}
    assert outcomes == {"own": "pass", "oracle": "pass", "nop": "fail"}

    config, *rest = boxfleet("logs", trials["own"]["id"], "--agent").stdout.splitlines()
    headers = {"Authorization": "${BOXFLEET_MCP_HEADER_1}", "X-Team": "${BOXFLEET_MCP_HEADER_2}"}
    assert json.loads(config)["mcpServers"] == {
        "local": {"type": "stdio", "command": "python3", "args": LOCAL["args"]},
        "remote": {"type": "http", "url": REMOTE["url"], "headers": headers},
    }
    variables = '{"Authorization":"BOXFLEET_MCP_HEADER_1","X-Team":"BOXFLEET_MCP_HEADER_2"}'
    assert rest == [
        '"local"\tstdio\t"python3"\t["/opt/server.py","two words"]',
        f'"remote"\tstreamable-http\t"http://remote:8000/mcp"\t{variables}',
        "a$b",
        "/skills",
    ]
    planned = boxfleet("run", *words, "--dry-run", "--json", env={"TOKEN": TOKEN}).stdout
    assert "Bearer ${TOKEN}" in planned and "s3cret" not in planned


SSE = '[[environment.mcp_servers]]\nname = "m"\nurl = "http://m/sse"\n'
MANY_HEADERS = ", ".join(f'h{number} = "v"' for number in range(51))


@pytest.mark.parametrize(
    ("toml", "harness", "message"),
    [
        (SSE, "codex", r"the MCP server m \(sse\), which the harness codex cannot take"),
        (SSE, "own.yaml", "set `mcp` in own.yaml"),
        ('environment.skills_dir = "/s"', "aider", "skills, which the harness aider cannot take"),
        ('environment.skills_dir = "s"', "nop", "toml:1: .*skills_dir must be an absolute path"),
        (SSE + 'transport = "stdio"', "nop", "command is missing"),
        (SSE + 'transport = "pigeon"', "nop", "toml:4: .*transport"),
        (SSE + 'headers = {Authorization = "Bearer abc"}', "nop", "toml:4: .*holds a credential"),
        (SSE + 'headers = {A = "${MY_KEY:-abc}"}', "nop", "holds a credential"),
        (SSE + 'headers = {A = "x ${ABSENT}"}', "nop", "add --env ABSENT"),
        (SSE + 'headers = {A = "${OPEN"}', "nop", "has an invalid"),
        (SSE + 'headers = {A = "a\\nB: b"}', "nop", "is not a valid HTTP header"),
        pytest.param(SSE + f"headers = {{{MANY_HEADERS}}}", "nop", "limit of 50", id="headers"),
        pytest.param(SSE * 101, "nop", "limit of 100 servers", id="servers"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_starts(boxfleet, toml, harness, message):
    make_harness(boxfleet.folder, "own", "true")
    task = write_task(boxfleet.folder / "task", toml)
    model = ["--model", "local/m", "--base-url", "http://127.0.0.1:9/v1"]
    words = [task, "--harness", harness, *(model if harness in ("codex", "aider") else [])]
    assert re.search(message, boxfleet("run", *words, code=2).stderr)
    assert boxfleet.containers() == []
