"""Random trees and random edits in a real box: the patch, applied to the original, must give the
box's tree. BOXFLEET_TEST_SEEDS=N runs more."""

import io
import os
import random
import shlex
import stat
import subprocess
import tarfile

import pytest
from support import images

NAMES = ["a", "a.txt", "a-b", "b", "with space", "çé", 'q"uote', "-dash", "back\\slash", "tab\tx"]
NAMES += ["line\nbreak", "*", os.fsdecode(b"latin\xe9"), "A"]
CONTENTS = [b"", b"one\ntwo\n", b"one\nTWO\n", b"crlf\r\nlines\r\n", b"no newline", b"caf\xe9\n"]
CONTENTS += [b"\0\1\2binary", b"--- a/x\n+++ b/x\n", b"line\n" * 300]
PARTS = 12  # independent trees in one box
SEEDS = range(int(os.environ.get("BOXFLEET_TEST_SEEDS", 4)))


def random_path(rng):
    return "/".join(
        rng.choice(NAMES[: rng.choice([3, len(NAMES)])]) for _ in range(rng.randint(1, 3))
    )


def grow_tree(rng, folder, depth=0):
    """Returns the paths that it made."""
    folder.mkdir()
    made = []
    for name in rng.sample(NAMES, rng.randint(2, 6)):
        path = folder / name
        kind = rng.random()
        if kind < 0.3 and depth < 2:
            made += grow_tree(rng, path, depth + 1)
        elif kind < 0.4:
            path.symlink_to(rng.choice([random_path(rng), "/absent", "."]))
        else:
            path.write_bytes(rng.choice(CONTENTS))
            path.chmod(rng.choice([0o644, 0o755]))
        made.append(path)
    return made


def random_edit(rng, known):
    """A line of shell. One that does not fit the tree just fails."""
    known.append(random_path(rng))
    path, other = (shlex.quote(f"./{rng.choice(known)}") for _ in range(2))
    content = "".join(f"\\{byte:03o}" for byte in rng.choice(CONTENTS))
    return rng.choice(
        [
            f"mkdir -p \"$(dirname {path})\"; printf '{content}' > {path}",
            f"printf '{content}' >> {path}",
            f"cp -p {path} ~/was && tr a-z b-za < ~/was > {path} && touch -r ~/was {path}",
            f"rm -rf {path}",
            f"[ -f {path} ] && chmod {rng.choice([644, 755])} {path}",
            f"mv {path} {other}",
            f"mv {path} ../moved && mv {other} {path}; mv ../moved {other}; rm -rf ../moved",
            f"rm -rf {path}; ln -s {other} {path}",
            f"rm -rf {path}; mkdir {path}; printf '{content}' > {path}/inner",
            f"rm -rf {path}; printf '{content}' > {path}",
            f"ln {path} {other}",
            f"touch -c {path}",
        ]
    )


def tree_of_folder(root):
    """As much as a patch can say: contents, run bits and symlinks, but no empty folders."""
    tree = {}
    for folder, folders, files in os.walk(root):
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                tree[os.path.relpath(path, root)] = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    tree[os.path.relpath(path, root)] = (file.read(), bool(mode & 0o100))
    return tree


def tree_of_tar(content):
    tree = {}
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        for member in tar:
            name = member.name.removeprefix("./")
            if member.islnk():
                tree[name] = tree[member.linkname.removeprefix("./")]
            elif member.issym():
                tree[name] = member.linkname
            elif member.isfile():
                tree[name] = (tar.extractfile(member).read(), bool(member.mode & 0o100))
    return tree


@pytest.mark.parametrize("seed", SEEDS)
def test_the_patch_turns_the_original_into_the_tree_of_the_box(module_boxfleet, tmp_path, seed):
    rng = random.Random(seed)
    project = tmp_path / "project"
    project.mkdir()
    script = ["exec 2> /dev/null"]
    for part in (project / str(number) for number in range(PARTS)):
        known = [str(path.relative_to(part)) for path in grow_tree(rng, part)]
        script += [f"cd /work/{part.name}", *(random_edit(rng, known) for _ in range(15))]
    script += ["cd /work; tar -cf - ."]
    before = tree_of_folder(project)

    words = ["box", project, "--image", images.tiny(), "--memory", "256m", "--patch", tmp_path]
    if seed % 2 == 1:  # a mount inside the project makes the worker walk it, not its overlay
        (tmp_path / "empty").mkdir()
        words += ["--mount", f"{tmp_path}/empty:/work/mounted:ro"]
    done = module_boxfleet(*words, "--", "bash", input=os.fsencode("\n".join(script)), text=False)
    in_box = tree_of_tar(done.stdout)
    assert tree_of_folder(project) == before != in_box

    [patch] = tmp_path.glob("box-*.patch")
    subprocess.run(["cp", "-a", project, tmp_path / "copy"], check=True)
    subprocess.run(
        ["git", "apply", "--whitespace=nowarn", patch], cwd=tmp_path / "copy", check=True
    )
    assert tree_of_folder(tmp_path / "copy") == in_box
    module_boxfleet("apply", patch, project, "--yes", errors="replace")
    assert tree_of_folder(project) == in_box
