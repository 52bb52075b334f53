"""Tasks from git repositories and registries, which the tests make and serve on loopback."""

import base64
import http.server
import json
import os
import shutil
import subprocess
import threading

import pytest
from support import pages, peers
from support.common import write_files
from support.program import Boxfleet
from support.tasks import make_task

PASSWORD = "s3cret/of+the set"
LOGIN = "reader:s3cret%2Fof+the%20set"


def git(folder, *args):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *args]
    return subprocess.check_output(command, cwd=folder, text=True).strip()


def commit(folder):
    git(folder, "init", "-q", "-b", "main")
    git(folder, "config", "uploadpack.allowFilter", "true")
    git(folder, "add", "-Af")
    git(folder, "commit", "-qm", "tasks")
    return git(folder, "rev-parse", "HEAD")


def dataset(name, version, *tasks, **more):
    listed = [{"name": t, "path": f"tasks/{t}"} if isinstance(t, str) else t for t in tasks]
    return {"name": name, "version": version, "description": "", "tasks": listed, **more}


def write_registry(folder, *datasets):
    write_files(folder, {"registry.json": json.dumps(datasets, indent=2)})


def names(boxfleet, *args, **options):
    return [task["name"] for task in boxfleet.json("check", *args, **options)["tasks"]]


def refusal(boxfleet, *args):
    return boxfleet("check", *args, code=2).stderr


@pytest.fixture
def boxfleet(boxfleet, tmp_path):
    boxfleet.env["BOXFLEET_DATASETS"] = str(tmp_path / "cache")
    return boxfleet


class Published:
    """`set` has one task at the tag v1, and then more. Its registry also names one in `other`."""

    def __init__(self, folder):
        self.folder, self.url = folder, f"file://{folder}/org/set"
        other, own = folder / "org/other", folder / "org/set"
        make_task(other / "deep/down/far")
        self.other_commit = commit(other)
        shutil.rmtree(other / "deep")
        make_task(other / "later")
        commit(other)

        make_task(own / "tasks/one")
        self.first = commit(own)
        git(own, "tag", "-a", "-m", "the first", "v1")
        make_task(own / "tasks/two")
        make_task(own / "extra/three")
        far = {"name": "far", "path": "deep/down/far", "git_url": f"file://{other}"}
        old = {"name": "one", "path": "./tasks/one/", "git_commit_id": self.first}
        write_registry(
            own,
            dataset("mix", "1.9", "one"),
            dataset("mix", "1.10", old, "two", far | {"git_commit_id": self.other_commit}),
            dataset("mix", "1.10rc1", "two"),
        )
        self.head = commit(own)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return Published(tmp_path_factory.mktemp("published"))


@pytest.fixture
def server(published):
    """Serves the repositories over HTTP to whoever has the password."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            login = base64.b64encode(f"reader:{PASSWORD}".encode()).decode()
            if self.headers["Authorization"] != f"Basic {login}":
                self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="a"\r\n\r\n')
                return
            path, _, query = self.path.partition("?")
            request = {
                "GIT_PROJECT_ROOT": str(published.folder),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            }
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = subprocess.check_output(
                ["git", "http-backend"], input=body, env=os.environ | request
            )
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply)

        do_POST = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


def test_a_url_takes_a_branch_a_tag_a_commit_or_a_folder(boxfleet, published):
    url = published.url
    for ref in ["", "@main", f"@{published.head}"]:
        assert names(boxfleet, url + ref) == ["one", "two"]
    for ref in ["@v1", f"@{published.first}", "/tree/v1"]:
        assert names(boxfleet, url + ref) == ["one"]
    assert names(boxfleet, f"{url}/tree/main/extra/") == ["three"]
    assert names(boxfleet, f"{url}/tree/main/tasks/two") == ["two"]
    assert names(boxfleet, f"file://{published.folder}/org/other") == ["later"]


def test_short_forms_mean_https_and_ssh(boxfleet, published):
    for number, start in enumerate(["https://forge.invalid/", "git@forge.invalid:"]):
        boxfleet.env[f"GIT_CONFIG_KEY_{number}"] = f"url.file://{published.folder}/.insteadOf"
        boxfleet.env[f"GIT_CONFIG_VALUE_{number}"] = start
    boxfleet.env["GIT_CONFIG_COUNT"] = "2"
    assert names(boxfleet, "forge.invalid/org/set@v1") == ["one"]
    assert names(boxfleet, "git@forge.invalid:org/set@v1") == ["one"]
    assert names(boxfleet, "git@forge.invalid:org/set") == ["one", "two"]


def test_a_commit_is_fetched_once_and_a_branch_is_followed(boxfleet, tmp_path):
    make_task(tmp_path / "set/tasks/one")
    write_files(tmp_path / "set", {"unrelated/large": "not wanted"})
    first, url = commit(tmp_path / "set"), f"file://{tmp_path}/set"
    assert "fetching" in boxfleet("check", url).stderr
    assert "fetching" not in boxfleet("check", url).stderr
    assert not list((tmp_path / "cache").rglob("large"))
    make_task(tmp_path / "set/tasks/two")
    commit(tmp_path / "set")
    assert names(boxfleet, url) == ["one", "two"]
    shutil.rmtree(tmp_path / "set")
    assert names(boxfleet, f"{url}@{first}") == ["one"]


def test_the_users_git_settings_do_not_change_the_files(boxfleet, published, tmp_path):
    write_files(tmp_path, {"gitconfig": "[core]\nautocrlf = true\n"})
    in_a_hook = {"GIT_DIR": str(tmp_path / "theirs"), "GIT_INDEX_FILE": str(tmp_path / "index")}
    env = {"GIT_CONFIG_GLOBAL": str(tmp_path / "gitconfig"), **in_a_hook}
    assert names(boxfleet, f"{published.url}@v1", env=env) == ["one"]
    assert b"\r" not in next((tmp_path / "cache").rglob("task.toml")).read_bytes()
    assert not (tmp_path / "theirs").exists() and not (tmp_path / "index").exists()


def test_a_registry_chooses_by_name_and_version(boxfleet, published, tmp_path):
    local = published.folder / "org/set"
    for source in [published.url, local, local / "registry.json"]:
        assert names(boxfleet, source, "--dataset", "mix") == ["far", "one", "two"]
        assert names(boxfleet, source, "--dataset", "mix@1.9") == ["one"]
    experiment = f"tasks: {published.url}@main\ndataset: mix@1.10rc1\n"
    write_files(tmp_path, {"plans/experiment.yaml": experiment})
    assert names(boxfleet, "plans/experiment.yaml") == ["two"]


@pytest.mark.parametrize(
    "versions",
    [
        ["head", "9"],
        ["2.0", "2.0rc1", "2.0.dev3", "nightly"],
        ["v2.0.post1", "2.0"],
        ["2.0a1", "2.0.dev9", "1.99"],
        ["weekly", "nightly"],
    ],
)
def test_without_a_version_harbors_choice_is_taken(boxfleet, tmp_path, versions):
    make_task(tmp_path / "tasks/first")
    make_task(tmp_path / "tasks/other")
    listed = [dataset("d", v, "first" if v == versions[0] else "other") for v in versions]
    for order in [listed, listed[::-1]]:
        write_registry(tmp_path, *order)
        assert names(boxfleet, ".", "--dataset", "d") == ["first"]


def test_bad_sources_name_the_cause_and_the_cure(boxfleet, published, tmp_path):
    url, marker = published.url, tmp_path / "ran"
    write_files(tmp_path, {"plan.yaml": f"repeats: 2\ntasks: {url}@v9\n"})
    for args, words in [
        (["plan.yaml"], f"plan.yaml:2: {url} has no branch or tag v9; `git ls-remote"),
        ([f"{url}@{published.head[:9]}"], "a commit needs all its 40 digits"),
        ([f"{url}@{'0' * 40}"], "cannot fetch commit 0000"),
        ([f"{url}-gone"], "check the URL, and your login for git"),
        ([f"{url}@--upload-pack=touch ran"], "the ref is not the name of a branch"),
        ([f"{url}/tree/main/nowhere"], "has no folder nowhere at commit"),
        ([f"{url}/tree/main/../.."], "cannot have . or .."),
        ([f"{url}/tree/main@v1"], "both /tree/REF and @REF"),
        (["ssh://-oProxyCommand=touch ran/org/set"], "needs a host and a path"),
        (["ext://sh/org/set"], "starts with https://"),
        ([f"{url}/{'x' * 4096}"], "past the limit of 4096 bytes"),
        ([url, "--dataset", "mxi"], "has no dataset mxi; did you mean mix?"),
        ([url, "--dataset", "mix@3"], "no version 3 of mix; it has 1.10, 1.10rc1, 1.9"),
        ([f"{url}@v1", "--dataset", "mix"], "has no registry.json"),
        ([published.folder / "org/set/registry.json"], "choose one with --dataset: mix"),
        (["some-org/bench@3"], "`harbor download some-org/bench@3 -o DIR`"),
        ([".", "--dataset", "some-org/bench"], "`harbor download some-org/bench -o DIR`"),
    ]:
        assert words in refusal(boxfleet, *args)
    assert not marker.exists() and not list((tmp_path / "cache").glob("*unfinished*"))


def test_bad_registries_name_the_line(boxfleet, published, tmp_path):
    far = {"name": "far", "path": "later", "git_url": f"file://{published.folder}/org/other"}
    for task, words in [
        ({"name": "a"}, "task 1 of d@1: it needs a name and a path"),
        ("gone", "there is no folder"),
        (far | {"path": "../set"}, "must lie inside the repository"),
        (far | {"path": "gone"}, "has no folder gone at commit"),
        (far | {"git_commit_id": "--all"}, "git_commit_id is not a commit hash"),
        (far | {"git_commit_id": 1234567}, "git_commit_id must be text"),
        (far | {"git_url": "--upload-pack=x"}, "git_url is not a URL"),
    ]:
        write_registry(tmp_path, dataset("d", "1", task))
        said = refusal(boxfleet, ".", "--dataset", "d")
        assert "registry.json:2: " in said and words in said
    write_registry(tmp_path, dataset("d", "1", far, metrics=[{"type": "max"}]))
    assert "with the metric max" in boxfleet("check", ".", "--dataset", "d").stderr


def test_a_repository_cannot_lead_to_the_users_own_files(boxfleet, published, server, tmp_path):
    private = make_task(tmp_path / "private")
    repository = published.folder / "org/links"
    make_task(repository / "tasks/fine")
    (repository / "tasks/linked").symlink_to(private)
    local = {"name": "one", "path": "tasks/one", "git_url": published.url}
    write_registry(repository, dataset("link", "1", "linked"), dataset("local", "1", local))
    commit(repository)
    url = f"http://{LOGIN}@{server}/org/links"
    assert "a symlink leads it out" in refusal(boxfleet, url)
    assert "a symlink leads it out" in refusal(boxfleet, url, "--dataset", "link")
    assert "only a local registry may" in refusal(boxfleet, url, "--dataset", "local")


def test_a_password_is_used_and_never_shown_or_stored(boxfleet, published, server, tmp_path):
    write_files(tmp_path, {"gitconfig": f"[credential]\nhelper = store --file {tmp_path}/stored\n"})
    boxfleet.env["GIT_CONFIG_GLOBAL"] = str(tmp_path / "gitconfig")
    url = f"http://{LOGIN}@{server}/org/set"
    run = boxfleet("run", url, "--dataset", "mix@1.9", "--harness", "oracle", "--name", "private")
    report = boxfleet.json("report", "private")
    assert report["tasks"][0]["url"] == f"http://{server}/org/set"
    said = [
        run.stdout,
        run.stderr,
        boxfleet("export", "private", "--format=jsonl", "--out=-").stdout,
    ]
    said += [refusal(boxfleet, bad) for bad in [f"{url}@v9", f"{url}/tree/main/x.json"]]
    said += [refusal(boxfleet, f"http://reader:{bad}@{server}/a/b") for bad in ["s3cret", PASSWORD]]
    assert [text for text in said if "s3cret" in text] == []
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path for path in files if b"s3cret" in path.read_bytes()] == []
    assert "your login for git" in refusal(boxfleet, f"http://{server}/org/set")


@pytest.mark.slow
def test_the_report_and_its_page_say_what_was_run(boxfleet, published, tmp_path):
    trials = boxfleet.run(published.url, "--dataset", "mix", "--harness", "oracle", "--name", "r")
    assert [trial["outcome"] for trial in trials.values()] == ["pass"] * 3
    tasks = {task.pop("task"): task for task in boxfleet.json("report", "r")["tasks"]}
    digest = tasks["far"].pop("digest")
    assert tasks["far"] == {
        "url": f"file://{published.folder}/org/other",
        "commit": published.other_commit,
        "folder": "deep/down/far",
        "dataset": "mix@1.10",
    }
    assert (tasks["one"]["commit"], tasks["two"]["commit"]) == (published.first, published.head)
    line = f"1 task is from the dataset mix@1.10, in {published.url} at commit {published.head}."
    assert line in " ".join(boxfleet("report", "r").stdout.split())

    boxfleet("report", "r", "--html", "page.html")
    with pages.chromium() as browser, pages.open_page(browser, f"file://{tmp_path}/page.html") as p:
        p.get_by_text("Manifest", exact=True).click()
        p.get_by_text("its Harbor digest").click()
        row = p.get_by_role("group", name="Sources of the tasks").locator("tbody tr").first
        assert digest in row.inner_text() and published.other_commit in row.inner_text()

    write_files(tmp_path, {"r.jsonl": boxfleet("export", "r", "--format=jsonl", "--out=-").stdout})
    elsewhere = Boxfleet(tmp_path / "elsewhere", BOXFLEET_DATASETS=str(tmp_path / "new-cache"))
    shutil.rmtree(tmp_path / "cache")
    try:
        again = elsewhere.run(tmp_path / "r.jsonl", published.url, "--dataset", "mix")
    finally:
        elsewhere.close()
    assert [trial["outcome"] for trial in again.values()] == ["pass"] * 3


AWKWARD = {
    "README.md": "counts\n",
    "NOTES.md": "does not count\n",
    "environment/a-b": "sorts before a/b\n",
    "environment/a/b": "x\r\n",
    "environment/é": b"\0\xff",
    "environment/empty": "",
    "environment/.harborignore": "a-b\n",
    "environment/__pycache__/m.pyc": "x",
    "environment/build/keep.txt": "x",
    "tests/notes~": "x",
    "tests/data/big.log": "x",
    "tests/data/kept.log": "x",
    "tests/scratch/inner": "x",
}
RULES = {
    "defaults": {},
    "gitignore": {".gitignore": "# logs\n*.log\n!kept.log\n!keep.txt\nbuild/\n/README.md\n"},
    "harborignore": {
        "tests/.harborignore": "*.log\nscratch/\n",
        "tests/data/.harborignore": "!kept.log\n",
    },
}
HARBOR_DIGEST = """import json, pathlib, sys
from harbor.publisher.packager import Packager
tasks = pathlib.Path(sys.argv[1]).iterdir()
print(json.dumps({t.name: "sha256:" + Packager.compute_content_hash(t)[0] for t in tasks}))"""


def test_digests_are_those_of_the_real_harbor(boxfleet, tmp_path):
    for name, rules in RULES.items():
        task = make_task(tmp_path / "set" / name, files=AWKWARD | rules)
        (task / "environment/to-file").symlink_to("a/b")
        (task / "environment/to-folder").symlink_to("a")
        (task / "environment/dangling").symlink_to("nothing")
    boxfleet("run", "set", "--harness", "nop", "--name", "digests")
    ours = {task["task"]: task["digest"] for task in boxfleet.json("report", "digests")["tasks"]}
    python = peers.install() / "python"
    theirs = json.loads(subprocess.check_output([python, "-c", HARBOR_DIGEST, tmp_path / "set"]))
    assert ours == theirs and len(set(ours.values())) == len(RULES)
