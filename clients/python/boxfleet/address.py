"""Where a scheduler is, and how it is known. All of this blocks."""

import fcntl
import ipaddress
import os
import socket
import ssl
import weakref
from collections.abc import Callable
from pathlib import Path

import httpx

from boxfleet.errors import BadRequest
from boxfleet.pinning import pinned_context
from boxfleet.proxy import proxy_for

StrPath = str | os.PathLike[str]


class Local:
    """The scheduler of a state folder, which stays up until `close`."""

    url = "http://localhost"
    token = None

    def __init__(self, home: Path) -> None:
        self._run = home / "run"
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._run.mkdir(mode=0o700, exist_ok=True)
        # Never closed while a client could use it: its number might come to mean another folder.
        self._folder = os.open(self._run, os.O_PATH)
        weakref.finalize(self, os.close, self._folder)
        self._release: Callable[[], object] | None = None
        self.description = f"the local scheduler of {home}"
        self._no_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # spares loading the system's roots

    def connect(self) -> None:
        """Keeps it from its idle exit."""
        if self._release is None:
            lock = os.open(self._run / "clients.lock", os.O_RDWR | os.O_CREAT, 0o600)
            self._release = weakref.finalize(self, os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_SH)

    def client(self) -> httpx.AsyncClient:
        # Through the descriptor, since a socket's path holds only 107 bytes.
        path = f"/proc/self/fd/{self._folder}/scheduler.sock"
        transport = httpx.AsyncHTTPTransport(uds=path, verify=self._no_tls)
        return httpx.AsyncClient(base_url=self.url, transport=transport, timeout=None)

    def close(self) -> None:
        release, self._release = self._release, None
        if release is not None:
            release()


class Remote:
    """A fleet's scheduler."""

    def __init__(self, url: str, token: str | None) -> None:
        if not token:
            raise BadRequest(f"{url} needs a token: give token_file=, or set BOXFLEET_TOKEN")
        self.token = token.strip()
        self._pin = self.token.partition(".")[2]
        self._url = httpx.URL(url if "://" in url else f"https://{url}")
        loopback = _is_loopback(self._url.host)
        if "://" not in url and loopback and not self._pin:
            self._url = self._url.copy_with(scheme="http")
        if self._url.scheme != "https" and not loopback:
            raise BadRequest(f"{url} would send the token unencrypted; use https://")
        self.url = str(self._url)
        self._proxy = None if loopback else proxy_for(self._url.host)
        self.description = self.url + (f" through {self._proxy.url}" if self._proxy else "")
        self._tls: ssl.SSLContext | None = None

    def connect(self) -> None:
        """Learns how to trust it."""
        if self._tls is None and self._pin and self._url.scheme == "https":
            self._tls = pinned_context(self._url, self._pin, self._proxy)
        self._tls = self._tls or httpx.create_ssl_context()

    def client(self) -> httpx.AsyncClient:
        assert self._tls is not None
        # A call may wait for hours, so only keep-alives can tell that the scheduler has vanished.
        keep_alive = [
            (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
            (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 15),
            (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
        ]
        return httpx.AsyncClient(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.token}"},
            transport=httpx.AsyncHTTPTransport(
                verify=self._tls, proxy=self._proxy, socket_options=keep_alive
            ),
            timeout=httpx.Timeout(None, connect=15),
        )

    def close(self) -> None:
        """Nothing is held."""


def state_folder(home: StrPath | None) -> Path:
    states = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    named = home or os.environ.get("BOXFLEET_HOME") or Path(states, "boxfleet")
    return Path(named).expanduser().absolute()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
