"""A provider whose certificate is not from one of the system's authorities."""

import subprocess

from support.provider import Provider
from support.tasks import make_harness, make_task

ASK = r"""
wget -q -O /dev/null --header "Content-Type: application/json" \
    --post-data "{\"model\": \"$BOXFLEET_MODEL\", \"messages\": []}" \
    "$BOXFLEET_BASE_URL/chat/completions" && echo done > answer
"""


def test_ssl_cert_file_names_the_providers_authority(boxfleet):
    cert, key = boxfleet.folder / "cert.pem", boxfleet.folder / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=model"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    task = make_task(boxfleet.folder / "task")
    harness = make_harness(boxfleet.folder, "asks", ASK, api="openai-chat")
    with Provider().use_tls(cert, key) as provider:
        model = ["--model", "openai/scripted", "--base-url", provider.url]
        env = {"OPENAI_API_KEY": "sk-test", "SSL_CERT_FILE": str(cert)}
        boxfleet("run", task, "--harness", harness, *model, "--name", "run", env=env)
    assert [trial["outcome"] for trial in boxfleet.trials("run").values()] == ["pass"]
    assert len(provider.requests) == 1
