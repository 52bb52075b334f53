"""A Debian 13 machine under QEMU, for what needs its own kernel: cgroup v2, systemd and NFS.

The CPU is emulated, so the host needs no KVM. The guest has no network but one SSH port on the
host's loopback, and its disk is thrown away with it.
"""

import contextlib
import hashlib
import shlex
import socket
import subprocess
import tempfile
from pathlib import Path

from support.common import PROGRAM, ROOT, cache_lock, wait_until

HERE = Path(__file__).parent
RECIPE = [HERE / "guest_packages.txt", HERE / "guest_setup.sh"]
CHECKOUT = "/opt/boxfleet"
MEMORY_MB = 1792


def _make_disk(folder):
    packages = ",".join(RECIPE[0].read_text().split())
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "root")
        hook = shlex.join(map(str, [RECIPE[1], folder])) + ' "$1"'
        subprocess.run(
            ["mmdebstrap", "--quiet", "--variant=apt", f"--include={packages}"]
            + ["--dpkgopt=force-unsafe-io", f"--customize-hook={hook}", "trixie", root],
            check=True,
            stdin=subprocess.DEVNULL,
        )
        subprocess.run(["mke2fs", "-qt", "ext4", "-d", root, folder / "draft", "16G"], check=True)
    (folder / "draft").rename(folder / "disk")


def disk_folder():
    """The kernel, initrd, disk and SSH key, made once for each recipe."""
    recipe = hashlib.sha256(b"".join(path.read_bytes() for path in RECIPE)).hexdigest()[:12]
    with cache_lock(f"guest-{recipe}") as folder:
        if not (folder / "disk").exists():
            print(f"Making the guest's disk in {folder}", flush=True)
            folder.mkdir(exist_ok=True)
            for leftover in folder.iterdir():
                leftover.unlink()
            _make_disk(folder)
    return folder


class Guest:
    def __init__(self, folder, port):
        self.port = port
        self.ssh = ["ssh", "-F", "none", "-i", folder / "key", "-p", str(port)]
        for option in [
            "BatchMode=yes",
            "ConnectTimeout=60",
            "LogLevel=QUIET",
            "StrictHostKeyChecking=no",
            "UserKnownHostsFile=/dev/null",
        ]:
            self.ssh += ["-o", option]

    def run(self, command, user="root", stdin=subprocess.DEVNULL):
        """Runs a shell command in a real login session, and returns its exit code."""
        return subprocess.run([*self.ssh, f"{user}@127.0.0.1", command], stdin=stdin).returncode

    def copy_checkout(self):
        """The tests and the client, with the program as build/boxfleet."""
        pack = ["tar", "-c", "--exclude=__pycache__", "-C", ROOT, "pyproject.toml", "tests"]
        pack += ["clients", "-C", PROGRAM.parent, "--transform=s,^boxfleet$,build/&,", PROGRAM.name]
        with subprocess.Popen(pack, stdout=subprocess.PIPE) as tar:
            assert self.run(f"mkdir -p {CHECKOUT} && tar -xC {CHECKOUT}", stdin=tar.stdout) == 0

    def copy_library(self, name):
        """For one of the program's libraries that the guest's newer Debian has replaced."""
        linked = subprocess.check_output(["ldd", PROGRAM], text=True).split()
        for path in [Path(word) for word in linked if f"/{name}.so" in word]:
            with path.open("rb") as file:
                assert self.run(f"cat > /usr/local/lib/{path.name} && ldconfig", stdin=file) == 0


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def booted():
    folder, port = disk_folder(), _free_port()
    console = folder / "console.log"
    command = ["qemu-system-x86_64", "-accel", "tcg", "-machine", "q35", "-cpu", "Nehalem"]
    command += ["-smp", "2", "-m", str(MEMORY_MB), "-nodefaults", "-display", "none", "-no-reboot"]
    command += ["-kernel", folder / "vmlinuz", "-initrd", folder / "initrd.img"]
    command += ["-append", "root=/dev/vda rw console=ttyS0 mitigations=off net.ifnames=0"]
    command += ["-drive", f"file={folder}/disk,format=raw,if=virtio,snapshot=on,cache=unsafe"]
    command += ["-nic", f"user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"]
    command += ["-device", "virtio-rng-pci", "-serial", f"file:{console}"]
    print(f"Booting the guest; its console is {console}", flush=True)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as qemu:
        try:
            guest = Guest(folder, port)

            def answers():
                assert qemu.poll() is None, "QEMU has ended"
                return guest.run("true") == 0

            wait_until(answers, "the guest's SSH server", 900)
            guest.copy_checkout()
            guest.copy_library("libunistring")
            yield guest
        finally:
            qemu.kill()
