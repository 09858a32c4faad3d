"""The status that an error gives a measurement."""

from __future__ import annotations

from portamark.errors import UnsupportedError, describe, is_full_disk
from portamark.measure.memory import MemoryInUseError
from portamark.measure.problem import WrongResultError
from portamark.records.schema import Status

FULL_DISK = "the disk is full"
_STATUSES: dict[type, Status] = {
    WrongResultError: "wrong",
    UnsupportedError: "unsupported",
    MemoryInUseError: "not-run",
}


def status_of(error: BaseException) -> tuple[Status, str]:
    if is_full_disk(error):
        return "not-run", FULL_DISK
    found = [status for kind, status in _STATUSES.items() if isinstance(error, kind)]
    return found[0] if found else "failed", describe(error)
