"""A plain thread on each usable core, for the harness's own passes over large arrays."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar

from portamark.backends import host
from portamark.runtime.frames import Array

Result = TypeVar("Result")
_WORTH_SHARING = 2**24  # bytes


def on_each_core(work: Callable[[int], Result]) -> list[Result]:
    """`work` gets its core's position among the usable ones."""
    threads = _threads(host.usable_cores(), os.getpid())
    return [task.result() for task in [t.submit(work, k) for k, t in enumerate(threads)]]


def in_shares(work: Callable[[Any], Result], array: Array) -> list[Result]:
    """`work` gets the index of some rows.

    Kernels share rows out in the same way, so a page first touched here is near its core.
    """
    if array.nbytes < _WORTH_SHARING or not array.ndim:
        return [work(...)]
    rows, count = len(array), len(host.usable_cores())
    return on_each_core(lambda k: work(slice(k * rows // count, (k + 1) * rows // count)))


@cache
def _threads(cores: tuple[int, ...], process: int) -> list[ThreadPoolExecutor]:
    """A forked process needs its own."""
    return [ThreadPoolExecutor(1, initializer=partial(_bind, core)) for core in cores]


def _bind(core: int) -> None:
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setaffinity(0, {core})
