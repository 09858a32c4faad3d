"""A disk cache for things that are slow to make, safe between processes."""

from __future__ import annotations

import contextlib
import hashlib
import os
import warnings
from collections.abc import Callable
from pathlib import Path

import platformdirs

from portamark.files import write_atomically

_DIGEST_BYTES = hashlib.sha256().digest_size
_LONGEST_WAIT_S = 60


class DamagedCacheWarning(UserWarning):
    """It costs time, and nothing else."""


def cache_folder() -> Path:
    return Path(os.environ.get("PORTAMARK_CACHE_DIR") or platformdirs.user_cache_dir("portamark"))


def _path(kind: str, key: object) -> Path:
    return cache_folder() / kind / hashlib.sha256(repr(key).encode()).hexdigest()[:40]


def fetch(kind: str, key: object) -> bytes | None:
    """None for an entry that is missing or damaged."""
    with contextlib.suppress(OSError):
        entry = _path(kind, key).read_bytes()
        if hashlib.sha256(entry[_DIGEST_BYTES:]).digest() == entry[:_DIGEST_BYTES]:
            return entry[_DIGEST_BYTES:]
        message = f"an entry of the cache `{kind}` was damaged, and is made again"
        warnings.warn(message, DamagedCacheWarning, stacklevel=2)
        _path(kind, key).unlink()
    return None


def keep(kind: str, key: object, content: bytes) -> None:
    with contextlib.suppress(OSError):  # a full or read-only cache costs time, and nothing else
        write_atomically(_path(kind, key), hashlib.sha256(content).digest() + content)


def cached(kind: str, key: object, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, which must depend on `repr(key)` alone. One process makes it for all."""
    if (content := fetch(kind, key)) is not None:
        return content
    import filelock

    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, NotImplementedError):  # then each makes its own
            held.enter_context(filelock.FileLock(_path("locks", (kind, key)), _LONGEST_WAIT_S))
        if (content := fetch(kind, key)) is None:
            keep(kind, key, content := make())
    return content
