"""The HTTP API of a fleet's scheduler, as a script uses it: tokens, blobs, jobs and bad input."""

import contextlib
import hashlib
import json
import os
import select
import socket
import socketserver
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.blobs import make_blob
from support.common import ROOT, wait_until, write_files
from support.fleet import Fleet

OPENAPI = ROOT / "proto/openapi.yaml"
LIMITS = {"cpus": 0.5, "memory_bytes": 128 << 20}


@pytest.fixture(scope="module")
def fleet(module_boxfleet):
    fleet = Fleet(module_boxfleet)
    fleet.add_worker("one")
    return fleet


@pytest.fixture
def http(fleet):
    with fleet.http() as client:
        yield client


def output_of(http, job, step):
    [attempt] = job["attempts"]
    [blob] = [each["blob"] for each in attempt["result"]["outputs"] if each["name"] == step]
    packed = http.get(f"/v1/blobs/{blob}").content
    return subprocess.check_output(["tar", "--zstd", "-xO", "output"], input=packed).decode()


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def send_head(fleet, line, *headers):
    connection = socket.create_connection(("127.0.0.1", fleet.port), timeout=120)
    lines = [f"{line} HTTP/1.1", "Host: x", f"Authorization: Bearer {fleet.token('client')}"]
    connection.sendall("".join(f"{each}\r\n" for each in [*lines, *headers]).encode())
    return connection


def test_a_batch_that_is_sent_twice_runs_once(fleet, http, tiny_image):
    blob, packed = make_blob(word=b"hello")
    template = {
        "image": {"name": tiny_image},
        "limits": LIMITS,
        "mounts": [{"blob": blob, "path": "/in"}],
        "steps": [{"name": "say", "shell": 'echo "$(cat /in/word) $N"'}],
    }
    jobs = [{"id": f"batch-{n}", "parameters": {"N": str(n)}} for n in range(2)]
    batch = {"group": "batch", "templates": [template], "jobs": jobs}
    assert refusal(http.post("/v1/groups", json=batch)) == (404, "not_found")
    http.put(f"/v1/blobs/{blob}", content=packed).raise_for_status()
    for _ in range(2):
        http.post("/v1/groups", json=batch).raise_for_status()
        wait_until(lambda: not http.get("/v1/groups/batch?wait=60").json()["unfinished"], "it")

    jobs = http.get("/v1/groups/batch/jobs").json()["jobs"]
    assert [output_of(http, job, "say") for job in jobs] == ["hello 0\n", "hello 1\n"]
    history = [event["what"] for event in http.get("/v1/jobs/batch-0/events").json()["events"]]
    assert history.count("offered") == history.count("ended") == 1
    assert 'boxfleet_host_up{host="one"} 1' in http.get("/metrics").text

    fleet.boxfleet("backup", "copy.db")
    with sqlite3.connect(fleet.boxfleet.folder / "copy.db") as copy:
        assert copy.execute("pragma integrity_check").fetchall() == [("ok",)]
        assert "batch-1" in "".join(copy.iterdump())

    assert fleet.boxfleet.json("gc")["blobs"] == 0
    http.delete("/v1/groups/batch").raise_for_status()
    assert fleet.boxfleet.json("gc")["blobs"] == 3
    assert http.get(f"/v1/blobs/{blob}").status_code == 404


def test_a_drained_host_gets_no_job_and_the_job_says_why(fleet, http, tiny_image):
    template = {"image": {"name": tiny_image}, "limits": LIMITS}
    template["steps"] = [{"name": "a", "argv": ["true"]}]
    fleet.boxfleet("drain", "one")
    try:
        assert "draining" in fleet.boxfleet("hosts").stdout
        batch = {"group": "late", "templates": [template], "jobs": [{"id": "late"}]}
        http.post("/v1/groups", json=batch).raise_for_status()
        job = http.get("/v1/jobs/late?wait=1").json()
        assert job["state"] == "queued" and "drain" in job["waiting"]
    finally:
        fleet.boxfleet("undrain", "one")
    wait_until(lambda: http.get("/v1/jobs/late?wait=60").json()["state"] == "done", "the job")
    assert "no host" in fleet.boxfleet("drain", "two", code=2).stderr


def test_a_client_cannot_name_a_hosts_path(http, tiny_image):
    template = {"image": {"name": tiny_image}, "limits": LIMITS}
    template |= {"mounts": [{"host_path": "/tmp", "path": "/host"}]}
    template |= {"steps": [{"name": "a", "argv": ["true"]}]}
    answer = http.post("/v1/groups", json={"group": "g", "templates": [template]})
    assert answer.status_code == 400 and "only the local scheduler" in answer.text


def test_blobs_are_checked_and_go_on_after_a_break(fleet, http):
    blob, packed = make_blob(noise=os.urandom(5 << 20))
    other, _ = make_blob(other=b"")
    assert refusal(http.put(f"/v1/blobs/{other}", content=packed)) == (400, "bad_request")

    with send_head(
        fleet, f"PUT /v1/blobs/{blob}?upload=u", f"Content-Length: {len(packed)}", ""
    ) as cut:
        cut.sendall(packed[: 3 << 20])
    progress = f"/v1/blobs/{blob}/uploads/u"
    have = wait_until(lambda: http.get(progress).json()["bytes"], "a part to be kept")
    asked = {"blobs": [blob, blob]}
    assert http.post("/v1/blobs/missing", json=asked).json() == {"missing": [blob]}
    beyond = http.put(f"/v1/blobs/{blob}?upload=u&offset={4 << 20}", content=packed[4 << 20 :])
    assert refusal(beyond) == (409, "conflict")
    http.put(f"/v1/blobs/{blob}?upload=u&offset={have}", content=packed[have:]).raise_for_status()

    assert http.post("/v1/blobs/missing", json=asked).json() == {"missing": []}
    rest = http.get(f"/v1/blobs/{blob}", headers={"Range": "bytes=1000-"})
    assert (rest.status_code, rest.content) == (206, packed[1000:])


def test_a_worker_can_bring_only_an_image_that_it_was_told_to_build(boxfleet):
    fleet = Fleet(boxfleet)
    layer, packed = make_blob(file=b"layer")
    image = {"config": "{}", "layers": [layer]}
    template = {"image": {"context": layer, "dockerfile": "FROM wanted"}, "limits": LIMITS}
    template["steps"] = [{"name": "go", "shell": "true"}]
    with fleet.http() as client, fleet.http("worker") as worker:
        client.put(f"/v1/blobs/{layer}", content=packed).raise_for_status()
        for group in "g", "other":
            jobs = {"group": group, "templates": [template], "jobs": [{"id": group}]}
            client.post("/v1/groups", json=jobs).raise_for_status()

        def claim(dockerfile, host, **more):
            key = hashlib.sha256(f"amd64\n\n{layer}\n{dockerfile}".encode()).hexdigest()[:32]
            body = {"key": key, "arch": "amd64", "host": host, "group": "g"} | more
            answer = worker.post("/v1/images", json=body)
            return answer.json() if answer.status_code == 200 else answer.status_code

        assert claim("FROM unwanted", "a") == claim("FROM unwanted", "a", image=image) == 403
        assert claim("FROM wanted", "a", arch="amd64\n") == 400
        assert claim("FROM wanted", "a", arch=None) == 400
        assert claim("FROM wanted", "a") == {}, "it has not joined"
        for host in "a", "b":
            join_a_host_with_no_room(fleet, host)

        assert claim("FROM wanted", "a") == {"build": True}
        assert claim("FROM wanted", "b", image=image) == claim("FROM wanted", "c") == {}
        assert claim("FROM wanted", "a", failed=True) == {}
        client.post("/v1/jobs/other/cancel").raise_for_status()
        assert claim("FROM wanted", "b", group="other") == 403
        assert claim("FROM wanted", "a") == {"build": True}
        assert claim("FROM wanted", "b") == {}
        join_a_host_with_no_room(fleet, "a", session="restarted")
        assert claim("FROM wanted", "b") == {"build": True}
        assert claim("FROM wanted", "b", image=image) == {"image": image}
        assert claim("FROM wanted", "c", group="other") == {"image": image}
        assert claim("FROM wanted", "a", image=image | {"config": "[]"}) == {"image": image}


class BreakingRelay(socketserver.BaseRequestHandler):
    """Passes a connection on to the scheduler, and cuts it after 2 MiB."""

    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.port)) as upstream:
            other = {self.request: upstream, upstream: self.request}
            passed = 0
            with contextlib.suppress(OSError):
                while passed < 2 << 20:
                    source = select.select(other, [], [])[0][0]
                    if not (data := source.recv(1 << 16)):
                        break
                    other[source].sendall(data)
                    passed += len(data)
            self.server.passed.append(passed)


def test_a_snapshot_gets_through_a_link_that_keeps_breaking(boxfleet, tiny_image):
    noise = os.urandom(7 << 20)
    project = write_files(boxfleet.folder / "project", {"noise": noise})
    fleet = Fleet(boxfleet)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), BreakingRelay) as relay:
        relay.port, relay.passed, relay.daemon_threads = fleet.port, [], True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{relay.server_address[1]}"
        fleet.add_worker("far", url=url)
        blob = boxfleet.json("prepare", "--project", project, "--scheduler", url)["project"]
        with fleet.http() as http:
            wanted = {"image": tiny_image, "project": blob, **LIMITS}
            box = "/v1/boxes/" + http.post("/v1/boxes", json=wanted).json()["id"]
            summed = http.post(f"{box}/exec", json={"command": ["sha256sum", "noise"]}).json()
            assert summed["stdout"].startswith(hashlib.sha256(noise).hexdigest())
            http.delete(box)
        assert fleet.workers["far"].stop() == 0
        relay.shutdown()
    assert sum(passed >= 2 << 20 for passed in relay.passed) >= 6
    assert sum(relay.passed) < 3 * len(noise)


def test_bad_requests_are_refused_and_delay_nobody(fleet, http):
    slow_head = send_head(fleet, "GET /v1/hosts")
    slow_body = send_head(fleet, "POST /v1/groups", "Content-Length: 100", "")
    silent = [socket.create_connection(("127.0.0.1", fleet.port), timeout=120) for _ in range(200)]

    for body in [b"{", b"[]", b"[" * 100000, b'{"group": 1}', b'{"group": "../x"}', b"\xff\x00"]:
        assert refusal(http.post("/v1/groups", content=body)) == (400, "bad_request"), body[:20]
    assert "priority" in http.post("/v1/groups", json={"group": "g", "priorty": 1}).text
    assert refusal(http.get("/v1/groups/g?wait=soon")) == (400, "bad_request")
    assert refusal(http.post("/v1/boxes", content=b" " * (2 << 20))) == (413, "too_large")
    with send_head(fleet, "POST /v1/groups", f"Content-Length: {1 << 40}", "") as huge:
        assert huge.recv(99).startswith(b"HTTP/1.1 413")
    with send_head(fleet, "GET /v1/hosts", "Long: " + "x" * 40000, "") as long_header:
        assert long_header.recv(99).startswith(b"HTTP/1.1 431")

    for connection in [slow_head, slow_body]:
        with connection:
            assert connection.recv(99).startswith(b"HTTP/1.1 408")
    for connection in silent:
        with connection:
            assert connection.recv(99) == b""
    for line in fleet.scheduler.log.splitlines():
        assert json.loads(line).keys() >= {"time", "level", "message"}


@pytest.mark.parametrize(
    "protocol, version, older", [(1, "0.2.0", "worker"), (99, "9.0", "scheduler")]
)
def test_a_worker_of_another_protocol_is_told_what_to_upgrade(fleet, protocol, version, older):
    sync = {
        "protocol": protocol,
        "version": version,
        "host": "other",
        "identity": "i",
        "session": "s",
    }
    with fleet.http("worker") as worker:
        answer = worker.post("/v1/sync", json=sync)
    assert answer.status_code == 400 and f"worker (boxfleet {version})" in answer.text
    assert f"upgrade boxfleet on the {older}'s host" in answer.text


def test_tokens_are_replaced_and_a_wrong_address_is_named(boxfleet):
    fleet = Fleet(boxfleet)
    new = boxfleet("token", "replace", "client").stdout.strip()
    assert new == fleet.token("client")
    assert "does not know this token" in boxfleet("ls", code=3).stderr
    saved = boxfleet.folder / "saved.token"
    saved.write_bytes(b"\xef\xbb\xbf" + new.encode() + b" \r\n\r\n")
    boxfleet("ls", "--token-file", saved)
    wrong = boxfleet("ls", "--token-file", fleet.scheduler.home / "worker.token", code=3)
    assert "client.token" in wrong.stderr
    assert "needs a token" in boxfleet("ls", env={"BOXFLEET_TOKEN": ""}, code=2).stderr
    assert (
        "token unencrypted" in boxfleet("ls", "--scheduler", "http://head.invalid", code=2).stderr
    )
    second = boxfleet(
        "scheduler", "--listen", "127.0.0.1:0", "--home", fleet.scheduler.home, code=2
    )
    assert "another scheduler" in second.stderr

    boxfleet("ls", "--home", fleet.scheduler.home, env={"BOXFLEET_SCHEDULER": ""})
    assert fleet.scheduler.stop() == 0
    assert "Connection refused" in boxfleet("ls", code=3).stderr
    fleet.scheduler.start()
    wait_until(lambda: boxfleet("ls", "--token-file", saved, code=None).returncode == 0, "it")


def test_a_certificate_of_ones_own(boxfleet):
    cert, key = boxfleet.folder / "cert.pem", boxfleet.folder / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=head"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    fleet = Fleet(boxfleet, "--tls-cert", cert, "--tls-key", key)
    assert fleet.url.startswith("https:") and "." not in fleet.token("client")
    boxfleet("hosts", env={"SSL_CERT_FILE": str(cert)})
    assert "certificate" in boxfleet("hosts", code=3).stderr


def test_a_new_box_is_answered_as_documented(http, tiny_image):
    import schemathesis  # slow to load

    made = http.post("/v1/boxes", json={"image": tiny_image, **LIMITS})
    assert made.status_code == 200
    schemathesis.openapi.from_path(OPENAPI)["/v1/boxes"]["POST"].validate_response(made)
    http.delete("/v1/boxes/" + made.json()["id"])


def join_a_host_with_no_room(fleet, host="speck", session="s"):
    sync = {"protocol": 2, "host": host, "identity": "i", "session": session}
    with fleet.http("worker") as http:
        sync["link"] = http.post("/v1/sync", json=sync).json()["link"]
        sync |= {"inventory": True, "offer": {"cpus": 0.001, "memory_bytes": 1}}
        assert "send_inventory" not in http.post("/v1/sync", json=sync).json()


@pytest.mark.parametrize("role", ["client", "worker"])
@pytest.mark.parametrize("depth", ["quick", pytest.param("full", marks=pytest.mark.slow)])
def test_schemathesis_finds_no_departure(boxfleet, role, depth):
    """With no worker, so that nothing that it makes up is ever run. The one host is too small for
    any box, which is therefore checked and refused, and does not wait. It replaces only the token
    that it does not use. Much that fits a schema is still wrong, such as a job that names no
    template, so it may be refused."""
    fleet = Fleet(boxfleet)
    join_a_host_with_no_room(fleet)
    (boxfleet.folder / "schemathesis.toml").write_text('[parameters]\n"path.role" = "worker"\n')
    tokens = {each: fleet.token(each) for each in ("client", "worker")}
    command = [Path(sys.executable).with_name("schemathesis"), "run", OPENAPI, "--url", fleet.url]
    command += ["--header", f"Authorization: Bearer {fleet.token(role)}"]
    command += ["--include-tag" if role == "worker" else "--exclude-tag", "workers"]
    command += ["--exclude-checks", "positive_data_acceptance", "--suppress-health-check", "all"]
    command += ["--seed", "1", "--generation-database", "none", "--request-timeout", "90"]
    command += ["-n", "10"] if depth == "full" else ["-n", "3", "--phases", "fuzzing"]
    done = subprocess.run(command, cwd=boxfleet.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-12000:]
    replaced = [each for each, token in tokens.items() if fleet.token(each) != token]
    assert replaced == (["worker"] if role == "client" else [])
    assert fleet.scheduler.stop() == 0
