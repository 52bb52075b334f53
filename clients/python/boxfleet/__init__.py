"""Live boxes and runs on a boxfleet scheduler: `Fleet` blocks, `AsyncFleet` is for asyncio."""

from boxfleet.blocking import Box, Fleet
from boxfleet.box import AsyncBox, ExecResult
from boxfleet.errors import (
    BadRequest,
    BoxEnded,
    BoxfleetError,
    BoxPaused,
    CannotStart,
    Denied,
    FileMissing,
    HostLost,
    IsFolder,
    KeyReused,
    NotFound,
    ProgramMissing,
    TooLarge,
    Unreachable,
)
from boxfleet.fleet import AsyncFleet, BoxOptions

__all__ = [
    "AsyncBox",
    "AsyncFleet",
    "BadRequest",
    "Box",
    "BoxEnded",
    "BoxOptions",
    "BoxPaused",
    "BoxfleetError",
    "CannotStart",
    "Denied",
    "ExecResult",
    "FileMissing",
    "Fleet",
    "HostLost",
    "IsFolder",
    "KeyReused",
    "NotFound",
    "ProgramMissing",
    "TooLarge",
    "Unreachable",
]
