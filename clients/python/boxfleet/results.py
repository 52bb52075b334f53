"""What calls return."""

from dataclasses import dataclass
from typing import Any, Literal, Self


@dataclass(frozen=True)
class ExecResult:
    exit_code: int
    stdout_bytes: bytes
    stderr_bytes: bytes
    timed_out: bool
    out_of_memory: bool
    seconds: float
    truncated: bool = False  # it was killed at the limit on output, of which this is the start

    @classmethod
    def of_end(cls, end: dict[str, Any], stdout: bytes, stderr: bytes) -> Self:
        how, code, seconds = end["end"], end["exit_code"], end["seconds"]
        return cls(code, stdout, stderr, how == "timeout", how == "oom", seconds, how == "disk")

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")


@dataclass(frozen=True)
class Entry:
    """A name in a box's folder."""

    name: str
    type: Literal["file", "folder", "symlink", "other"]
    size: int
    mode: int
    modified: float  # seconds since 1970
    target: str | None  # of a symlink


@dataclass(frozen=True)
class Score:
    outcome: Literal["pass", "fail"]
    reward: float
    rewards: dict[str, Any]  # all the keys of a reward.json
    reason: str | None  # as a trial's, such as verifier_timeout
    detail: str | None


@dataclass(frozen=True)
class Verdict(Score):
    """The score of the step that was verified, which for most tasks is the whole task."""

    failed_tests: list[str]
    step: str | None  # its name, if the task has several
    overall: Score | None  # what a trial would get; None while another step follows

    @property
    def done(self) -> bool:
        return self.overall is not None


@dataclass(frozen=True)
class Rollout:
    outcome: Literal["pass", "fail", "error"]
    reward: float | None  # None after an error, which says nothing of the policy
    trajectory: dict[str, Any] | None  # ATIF; None if the harness kept none
    trial: dict[str, Any]  # as in `boxfleet results --json`
