"""One exception for each of the API's error codes."""

from typing import Any


class BoxfleetError(Exception):
    """The base of all that this package raises."""


class BadRequest(BoxfleetError, ValueError):
    """Wrong use, or a box that no host could ever hold."""


class Denied(BoxfleetError):
    """The token is missing or wrong, or the certificate is not the one that it names."""


class Unreachable(BoxfleetError):
    """The scheduler or Docker stayed out of reach."""


class NotFound(BoxfleetError):
    """There is no such box, snapshot or run."""


class CannotStart(BoxfleetError):
    """The box never became ready, as when its image cannot be had."""


class NotReady(BoxfleetError, TimeoutError):
    """No box was ready within the timeout. The message says what it was waiting for."""


class NoVerdict(BoxfleetError):
    """The verifier gave no reward, where a trial would have been an error."""


class BoxEnded(BoxfleetError):
    """It was deleted, or reached its time to live."""


class HostLost(BoxEnded):
    """Its host was silent past the lease."""


class BoxPaused(BoxfleetError):
    """Resume it first."""


class FileMissing(BoxfleetError, FileNotFoundError):
    """The box has no such file."""


class IsFolder(BoxfleetError, IsADirectoryError):
    """The path names a folder where a file is needed."""


class ProgramMissing(BoxfleetError):
    """The command could not start: there is no such program, user or folder."""


class TooLarge(BoxfleetError):
    """Past a stated limit, such as that on commands at once."""


class KeyReused(BoxfleetError):
    """That idempotency key was used for something else."""


_BY_CODE: dict[str, type[BoxfleetError]] = {
    "bad_request": BadRequest,
    "unauthorized": Denied,
    "forbidden": Denied,
    "unavailable": Unreachable,
    "not_found": NotFound,
    "cannot_start": CannotStart,
    "no_verdict": NoVerdict,
    "ended": BoxEnded,
    "host_lost": HostLost,
    "paused": BoxPaused,
    "no_file": FileMissing,
    "is_folder": IsFolder,
    "no_program": ProgramMissing,
    "too_large": TooLarge,
    "key_reused": KeyReused,
}


def from_json(error: dict[str, Any]) -> BoxfleetError:
    return _BY_CODE.get(error["code"], BoxfleetError)(error["message"])
