"""Live boxes and runs on a boxfleet scheduler: `Fleet` blocks, `AsyncFleet` is for asyncio."""

from boxfleet.blocking import Box, Fleet, Forward, Process, Shell
from boxfleet.box import AsyncBox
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
    NotReady,
    NoVerdict,
    ProgramMissing,
    TooLarge,
    Unreachable,
)
from boxfleet.fleet import AsyncFleet, BoxOptions, TaskOptions
from boxfleet.ports import AsyncForward
from boxfleet.process import AsyncProcess
from boxfleet.results import Entry, ExecResult, Rollout, Score, Verdict
from boxfleet.shell import AsyncShell

__all__ = [
    "AsyncBox",
    "AsyncFleet",
    "AsyncForward",
    "AsyncProcess",
    "AsyncShell",
    "BadRequest",
    "Box",
    "BoxEnded",
    "BoxOptions",
    "BoxPaused",
    "BoxfleetError",
    "CannotStart",
    "Denied",
    "Entry",
    "ExecResult",
    "FileMissing",
    "Fleet",
    "Forward",
    "HostLost",
    "IsFolder",
    "KeyReused",
    "NoVerdict",
    "NotFound",
    "NotReady",
    "Process",
    "ProgramMissing",
    "Rollout",
    "Score",
    "Shell",
    "TaskOptions",
    "TooLarge",
    "Unreachable",
    "Verdict",
]
