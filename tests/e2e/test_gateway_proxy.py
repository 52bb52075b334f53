"""The allow-list proxy, with servers that the tests start on loopback."""

import http.client
import json
import socket

import pytest
from support.gateway import Gateway
from support.provider import Provider


@pytest.fixture
def gateway(tmp_path):
    gateway = Gateway(tmp_path)
    yield gateway
    assert gateway.close() == 0


@pytest.fixture
def server():
    with Provider() as provider:
        yield provider


def plain(box, host, port, headers=None):
    return box.post(f"http://{host}:{port}/v1/chat/completions", headers=headers)


def tunnel(box, host, port):
    connection = http.client.HTTPConnection("127.0.0.1", box.port, timeout=60)
    connection.set_tunnel(host, port)
    connection.connect()
    return connection


def test_reaches_an_allowed_address_by_tunnel_and_plainly(gateway, server):
    box = gateway.box({"kind": "proxy", "allow": [f"127.0.0.1:{server.port}"]})
    connection = tunnel(box, "127.0.0.1", server.port)
    for size in [1, 3_000_000]:
        connection.request("POST", "/v1/messages", json.dumps({"padding": "x" * size}))
        assert b"Done." in connection.getresponse().read()
    headers = {"Host": "elsewhere.invalid", "Proxy-Authorization": "x", "X-Kept": "yes"}
    assert plain(box, "127.0.0.1", server.port, headers)[0] == 200
    sent = server.requests[-1]
    assert (sent.path, sent.headers["host"]) == ("/v1/chat/completions", f"127.0.0.1:{server.port}")
    assert "proxy-authorization" not in sent.headers and sent.headers["x-kept"] == "yes"

    box.ask("routes")
    assert connection.sock.recv(1) == b""
    connection.close()
    assert "requests" not in box.close()
    assert [line["outcome"] for line in box.log()] == ["allowed", "allowed"]


def test_refuses_and_logs_all_else(gateway, server):
    with Provider() as allowed:
        box = gateway.box({"kind": "proxy", "allow": [f"127.0.0.1:{allowed.port}"]})
        status, body = plain(box, "127.0.0.1", server.port)
        assert status == 403 and "not on this box's allow-list" in body
        with pytest.raises(OSError, match="403"):
            tunnel(box, "localhost", allowed.port)
        assert box.post("/v1/chat/completions")[0] == 403
        box.close()
    assert server.requests == allowed.requests == []
    assert [(line["host"], line["port"], line["outcome"]) for line in box.log()[:2]] == [
        ("127.0.0.1", server.port, "refused"),
        ("localhost", allowed.port, "refused"),
    ]


def test_a_name_for_loopback_needs_its_address_allowed_too(gateway, server):
    for allow in [["localhost"], ["*"], ["localhost", "127.0.0.1:1"]]:
        status, body = plain(
            gateway.box({"kind": "proxy", "allow": allow}), "localhost", server.port
        )
        assert status == 403 and "loopback" in body
    anything = gateway.box({"kind": "proxy", "allow": ["*"]})
    for spelling in ["127.0.0.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]:
        assert plain(anything, spelling, server.port)[0] == 403
    assert server.requests == []
    both = gateway.box({"kind": "proxy", "allow": ["LocalHost", "127.0.0.0/8"]})
    assert plain(both, "localhost", server.port)[0] == 200


def test_says_why_an_allowed_server_cannot_be_reached(gateway):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        box = gateway.box({"kind": "proxy", "allow": ["127.0.0.1"]})
        status, body = plain(box, *silent.getsockname())
    assert status == 502 and "Connection refused" in body
