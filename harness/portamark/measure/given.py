"""Arrays from a user's file, named by their content.

The name is a number, so it can be a parameter of a problem: records then tell two files apart and
hold no path. The cache takes the arrays to the process that runs each case.
"""

from __future__ import annotations

import hashlib
import io

import numpy as np

from portamark import cache
from portamark.errors import UsageError
from portamark.runtime.frames import Array

_NAME_BYTES = 6  # exact as a float too, in JSON and in spreadsheets


def keep_arrays(*arrays: Array) -> int:
    """A positive number that depends on their types, shapes and values alone."""
    stream = io.BytesIO()
    for array in arrays:
        np.save(stream, np.array(array, order="C", copy=None), allow_pickle=False)
    content = stream.getvalue()
    name = 1 + int.from_bytes(hashlib.sha256(content).digest()[:_NAME_BYTES], "big")
    cache.keep("inputs", name, content)
    if cache.fetch("inputs", name) is None:
        raise UsageError("the file's arrays cannot be cached: set PORTAMARK_CACHE_DIR")
    return name


def kept_arrays(name: int) -> list[Array]:
    """New copies of the arrays that `keep_arrays` gave this number for."""
    if (content := cache.fetch("inputs", name)) is None:
        raise UsageError(f"the cache has no arrays numbered {name}: give the file with --input")
    stream, arrays = io.BytesIO(content), []
    while stream.tell() < len(content):
        arrays.append(np.load(stream))
    return arrays
