"""The process of one job, and what its end means if it left no record."""

from __future__ import annotations

import os
import signal
import sys
import warnings

from portamark.backends.host import die_with_parent
from portamark.cache import DamagedCacheWarning
from portamark.errors import is_full_disk
from portamark.measure.jobs import Job
from portamark.measure.memory import be_killed_first
from portamark.measure.statuses import FULL_DISK
from portamark.records.schema import Record
from portamark.records.store import Store

FROM_OUTSIDE = (-signal.SIGINT, -signal.SIGTERM, -signal.SIGKILL, -signal.SIGHUP)
_MARK = f"{DamagedCacheWarning.__name__}: "


def become_worker(parent: int) -> None:
    die_with_parent(parent=parent)
    be_killed_first()
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def work(job: Job, store: Store) -> Record:
    try:
        return job.execute(store)
    except OSError as error:
        if is_full_disk(error):  # a message might not be written either
            os._exit(os.EX_IOERR)
        raise
    finally:
        sys.stderr.flush()


def pass_on_warnings(output: str) -> None:
    for line in output.splitlines():
        if message := line.partition(_MARK)[2]:
            warnings.warn(message, DamagedCacheWarning, stacklevel=2)


def without_record(job: Job, code: int | None, timeout: float, output: str = "") -> Record:
    """`code` is the process's exit code, or None if its time was up."""
    if code is None:
        return job.ended("timeout", f"not finished after {timeout:g} s")
    if code == os.EX_IOERR:
        return job.ended("not-run", FULL_DISK)
    ending = (
        f"was killed by {signal.Signals(-code).name}" if code < 0 else f"ended with status {code}"
    )
    last = "".join(f": {line}" for line in output.strip().splitlines()[-1:])
    return job.ended("failed", f"its process {ending}{last}")
