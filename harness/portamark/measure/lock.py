"""One timing at a time on a machine, whoever starts it and wherever its results go."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

import filelock
import psutil

from portamark.errors import UnavailableError

# Not the user's temporary folder, which a scheduler gives each job apart.
_SHARED_FILE = "/tmp/portamark.lock"
_POLL_S = 1.0  # seldom, so that waiting does not disturb the holder


@contextlib.contextmanager
def machine_held(say: Callable[[str], object], patience: float = math.inf) -> Iterator[None]:
    """Wait until no other run holds the machine. The system frees it when its holder dies."""
    path = Path(os.environ.get("PORTAMARK_LOCK") or _SHARED_FILE)
    lock = filelock.FileLock(path, mode=0o666)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        say(f"Waiting: this machine is held by {_holder(path)}.")
        try:
            lock.acquire(-1 if patience == math.inf else max(0, patience), _POLL_S)
        except filelock.Timeout:
            raise UnavailableError(f"this machine is still held by {_holder(path)}") from None
    try:
        yield
    finally:
        lock.release()


def _holder(path: Path) -> str:
    """From the kernel's own list of locks, which is never out of date."""
    with contextlib.suppress(OSError, psutil.Error):
        inode = path.stat().st_ino
        for line in Path("/proc/locks").read_text().splitlines():
            _, kind, *_, pid, file, _, _ = line.split()
            if kind == "FLOCK" and file.endswith(f":{inode}") and int(pid) > 0:
                process = psutil.Process(int(pid))
                since = datetime.fromtimestamp(process.create_time())
                return (
                    f"process {pid} of {process.username()}, started at {since:%Y-%m-%d %H:%M}: "
                    + " ".join(" ".join(process.cmdline()).split())
                )
    return "another run"
