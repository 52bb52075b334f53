"""Dockerfiles build as a current `docker build` builds them, on whichever engine is here."""

import pytest
from support import images
from support.common import cache_lock, docker
from support.tasks import make_task

LONG = "a line of text\n" * 5000

# Each has a Dockerfile, a script, and what that prints in the image.
CASES = {
    "platform": (
        """# syntax=docker/dockerfile:1
ARG TARGETARCH
FROM --platform=$BUILDPLATFORM TINY AS for-ARCH
FROM absent.invalid/image AS for-s390x
RUN false
FROM for-$TARGETARCH
ARG TARGETPLATFORM
VOLUME /data
RUN mkdir -p /data && echo $TARGETPLATFORM > /data/seen
COPY --link file /data/
""",
        "cat /data/seen /data/file",
        "linux/ARCH\nplain\n",
    ),
    "workdir": (
        """FROM AGENTS
ENV DEEP="a b"
WORKDIR /new/$DEEP
RUN touch mine
WORKDIR /etc
""",
        "id -un; stat -c %U:%G /new '/new/a b' /etc",
        "agent\nagent:agent\nagent:agent\nroot:root\n",
    ),
    "run": (
        r"""FROM TINY
SHELL ["/bin/bash", "-c"]
RUN <<EOF
# it's a "comment"
[[ -d /app ]] && printf '%s\n' 'a\b' \
  $((1 << 2)) > /out
EOF
RUN <<EOF
#!/bin/awk -f
BEGIN { print "awk" >> "/out" }
EOF
RUN cat <<-A >> /out && cat <<'B' >> /out
	$(echo run)
	A
$kept
B
""",
        "cat /out",
        "a\\b\n4\nawk\nrun\n$kept\n",
    ),
    "copy": (
        r"""FROM AGENTS
ARG WORD="it's"
COPY --chown=agent --chmod=750 <<EOF /made/one
"$WORD" ${NONE:-usual} \$HOME $(date) 100%
EOF
COPY <<"raw" <<long file /etc/
$WORD \n
raw
"""
        + f"{LONG}long\n",
        "id -un; cat /made/one /etc/raw /etc/file; wc -l < /etc/long;"
        "stat -c '%U %a' /made/one /etc/raw",
        'agent\n"it\'s" usual $HOME $(date) 100%\n$WORD \\n\nplain\n5000\nagent 750\nroot 644\n',
    ),
    "buildkit": (
        """FROM TINY
COPY --link --chmod=700 file /
RUN --mount=type=bind,target=/context --mount=type=cache,target=/cache <<EOF
cp /context/file /mounted
EOF
USER agent
WORKDIR /new
""",
        "cat /mounted; stat -c %a /file; stat -c %U /new",
        "plain\n700\nagent\n",
    ),
    "no-run": ("FROM AGENTS\nWORKDIR /new\n", "stat -c %U /new", "agent\n"),
}
FAILING = f"FROM TINY\nRUN <<EOF\n{'true # padding' * 300}\necho it went wrong >&2\nexit 7\nEOF\n"


@pytest.fixture(scope="module")
def fill_in():
    agents = "boxfleet-test-agent:1"
    with cache_lock("agent"):
        docker("build", "-q", "-t", agents, "-", input=f"FROM {images.tiny()}\nUSER agent")
    arch = docker("version", "-f", "{{.Server.Arch}}")
    return lambda text: (
        text.replace("TINY", images.tiny())
        .replace("AGENTS", agents)
        .replace("-ARCH", f"-{arch}")
        .replace("/ARCH", f"/{arch}")
    )


@pytest.fixture(scope="module")
def trials(module_boxfleet, fill_in):
    folder = module_boxfleet.folder / "tasks"
    for name, (dockerfile, script, _) in (CASES | {"failing": (FAILING, "", "")}).items():
        text = fill_in(dockerfile)
        if name == "run":  # as Windows saves it
            text = "\ufeff" + text.replace("\n", "\r\n")
        files = {"environment/Dockerfile": text, "environment/file": "plain\n"}
        make_task(folder / name, solve=script, files=files, environment={"docker_image": None})
    trials = module_boxfleet.run(folder, "--harness", "oracle", "--retries", "0", code=None)
    yield {task: trial for (task, _, _), trial in trials.items()}
    module_boxfleet("gc", "--images")


@pytest.mark.parametrize("name", CASES)
def test_it_builds_what_buildkit_would(module_boxfleet, trials, fill_in, name):
    assert trials[name]["outcome"] != "error", trials[name]["detail"]
    assert module_boxfleet("logs", trials[name]["id"], "--agent").stdout == fill_in(CASES[name][2])


def test_a_long_script_that_fails_is_reported_with_its_output(trials):
    assert trials["failing"]["outcome"] == "error"
    assert trials["failing"]["detail"].endswith("\nit went wrong")
