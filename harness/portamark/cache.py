"""A disk cache for things that are slow to make, safe between processes."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import platformdirs

from portamark.files import write_atomically

_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    return Path(os.environ.get("PORTAMARK_CACHE_DIR") or platformdirs.user_cache_dir("portamark"))


def cached(kind: str, key: object, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, which must depend on `repr(key)` alone. A damaged entry is made again."""
    path = cache_folder() / kind / hashlib.sha256(repr(key).encode()).hexdigest()[:40]
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        if hashlib.sha256(entry[_DIGEST_BYTES:]).digest() == entry[:_DIGEST_BYTES]:
            return entry[_DIGEST_BYTES:]
    content = make()
    with contextlib.suppress(OSError):  # a full or read-only cache costs time, and nothing else
        write_atomically(path, hashlib.sha256(content).digest() + content)
    return content
