"""A workload's arguments, moved into aligned and padded memory."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from portamark.backends.host import aligned_array
from portamark.errors import UsageError
from portamark.measure.crew import in_shares
from portamark.runtime.cooperation import Cooperative
from portamark.runtime.frames import Array

_CACHE_LINE = 64
_SHORTEST_PADDED_ROW = 8 * _CACHE_LINE  # so that padding adds at most an eighth


def named_arrays(function: Callable[..., Any], arguments: Sequence[Any]) -> dict[str, Array]:
    """Each distinct array among the arguments, by its name in the source."""
    if type(arguments) not in (tuple, list):
        raise UsageError(
            f"`inputs` must return a tuple of arguments, not a {type(arguments).__name__}"
        )
    try:
        given = inspect.signature(function).bind(*arguments).arguments
    except TypeError as error:
        raise UsageError(
            f"`inputs` does not give the arguments of `{function.__name__}`: {error}"
        ) from None
    found = {
        id(a): (name, a)
        for key, value in reversed(given.items())
        for name, a in _arrays_in(key, value)
    }
    return dict(reversed(found.values()))


def _arrays_in(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, np.ndarray):
        yield name, value
    elif type(value) in (tuple, list, dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _arrays_in(f"{name}[{key!r}]", item)
    elif not isinstance(
        value, int | float | str | np.generic | FunctionType | Cooperative | slice | None
    ):
        raise UsageError(
            f"argument `{name}` is a {type(value).__name__}, which cannot be restored or verified: "
            "`inputs` may give arrays, numbers, and tuples, lists and dicts of them"
        )


def assign(target: Array, source: Array) -> None:
    """NumPy would copy records one field at a time."""
    whole = np.dtype((np.void, target.itemsize)) if target.dtype.names else target.dtype
    to, values = np.asarray(target).view(whole), np.asarray(source).view(whole)
    in_shares(lambda rows: np.copyto(to[rows], values[rows]), to)


def working_copy(array: Array, padded: bool) -> Array:
    """A copy whose start, and with `padded` each of whose long rows, is on a cache line."""
    shape = array.shape
    if (
        padded
        and array.ndim > 1
        and not array.dtype.names
        and shape[-1] * array.itemsize >= _SHORTEST_PADDED_ROW
    ):
        line = max(1, _CACHE_LINE // array.itemsize)
        shape = (*shape[:-1], -(-shape[-1] // line) * line)
    copy = aligned_array(shape, array.dtype)
    copy = copy[..., : array.shape[-1]] if array.ndim else copy
    assign(copy, array)
    return copy.view(np.recarray) if isinstance(array, np.recarray) else copy


def can_move(array: Array, others: Sequence[Array]) -> bool:
    """Strides and overlaps are part of a workload's definition, so such arrays stay as they are."""
    overlaps = any(other is not array and np.may_share_memory(array, other) for other in others)
    return bool(array.ndim and array.size and array.flags.c_contiguous and not overlaps)
