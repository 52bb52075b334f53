"""A two-way connection to a box, through the scheduler. proto/stream.h describes its frames."""

import contextlib
import enum
import json
import socket
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

import httpcore
import httpx

from boxfleet import errors
from boxfleet.link import Link, check

PIECE_BYTES = 64 * 1024
_HEADER_BYTES = 4
_BROKEN = (httpcore.NetworkError, OSError)


class Frame(enum.IntEnum):
    STDIN = 0
    STDOUT = 1
    STDERR = 2
    END = 3
    ERROR = 4
    RESIZE = 5
    SIGNAL = 6
    TAKEN = 7


class Stream:
    """A call that finds it broken raises Unreachable."""

    def __init__(self, connection: httpcore.AsyncNetworkStream) -> None:
        self._connection = connection

    async def read(self, most: int = PIECE_BYTES) -> bytes:
        try:
            return await self._connection.read(most)
        except _BROKEN as failure:
            raise errors.Unreachable(
                f"the connection to the box was lost: {failure!r}"
            ) from failure

    async def write(self, data: bytes) -> None:
        try:
            await self._connection.write(data)
        except _BROKEN as failure:
            raise errors.Unreachable(
                f"the connection to the box was lost: {failure!r}"
            ) from failure

    def write_eof(self) -> None:
        with contextlib.suppress(OSError):
            self._connection.get_extra_info("socket").shutdown(socket.SHUT_WR)

    async def _read_exactly(self, count: int) -> bytes:
        data = bytearray()
        while len(data) < count:
            if not (piece := await self.read(count - len(data))):
                raise errors.Unreachable("the connection to the box was lost")
            data += piece
        return bytes(data)

    async def receive(self) -> tuple[int, bytes]:
        """The next frame. An ERROR is raised."""
        header = await self._read_exactly(_HEADER_BYTES)
        payload = await self._read_exactly(int.from_bytes(header[1:]))
        if header[0] == Frame.ERROR:
            error = json.loads(payload)
            raise errors.from_json({"code": error["error"], "message": error["message"]})
        return header[0], payload

    async def send(self, kind: Frame, payload: bytes) -> None:
        await self.write(bytes([kind]) + len(payload).to_bytes(_HEADER_BYTES - 1) + payload)


@contextlib.asynccontextmanager
async def open_stream(link: Link, box: str, request: dict[str, Any]) -> AsyncIterator[Stream]:
    """For an action of `link.persist`."""
    path = f"/v1/jobs/{quote(box, safe='')}/stream"
    headers = {"Connection": "Upgrade", "Upgrade": "boxfleet-stream"}
    async with (
        link.own_client() as client,
        client.stream("POST", path, json=request, headers=headers) as response,
    ):
        if response.status_code != httpx.codes.SWITCHING_PROTOCOLS:
            await check(response)
        yield Stream(response.extensions["network_stream"])
