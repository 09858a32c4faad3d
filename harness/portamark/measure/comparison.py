"""Whether a variant's values are the oracle's, and if not, where and by how much."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from portamark.ir.fields import leaves, members
from portamark.measure.crew import in_shares
from portamark.measure.usage import POISON
from portamark.runtime.frames import Array

# In units of the precision's epsilon: the worst case of a tree sum over 2^32 terms.
LEAST_ROUNDINGS = 32
# Rounding errors add up like a random walk. Reordered sums of random terms stay within half this.
_ROUNDINGS_PER_ROOT_FLOP = 2
_CHUNK = 2**15  # elements compared at a time, in cache


@dataclass(frozen=True)
class Tolerance:
    precision: str
    arrays: float | None = None
    numbers: float | None = None
    summed_flops: float = 0.0  # that go into one element through running sums
    measured: Mapping[str, float] = field(default_factory=dict)  # see `sensitivity`; by name
    drift: int = 0  # roundings that may all have one sign

    def relative(self, name: str, value: Array) -> float:
        declared = self.arrays if value.ndim else self.numbers
        if declared is not None:
            return declared
        epsilon = max(np.finfo(value.dtype).eps, np.finfo(self.precision).eps)
        roundings = max(LEAST_ROUNDINGS, _ROUNDINGS_PER_ROOT_FLOP * math.sqrt(self.summed_flops))
        return max((roundings + self.drift) * float(epsilon), self.measured.get(name, 0.0))


def mismatch(name: str, got: Any, wanted: Any, tolerance: Tolerance) -> str | None:
    """Integers match exactly. A float may be off by a share of itself or its array's mean."""
    if isinstance(wanted, tuple | list | dict):
        keys = list(wanted if isinstance(wanted, dict) else range(len(wanted)))
        if (
            type(got) is not type(wanted)
            or len(got) != len(wanted)
            or (isinstance(got, dict) and list(got) != keys)
        ):
            return f"{name} is {_brief(got)}, and should be {_brief(wanted)}"
        found = (mismatch(f"{name}[{key!r}]", got[key], wanted[key], tolerance) for key in keys)
        return next(filter(None, found), None)
    got_array, wanted_array = np.asarray(got), np.asarray(wanted)
    alike = (got_array.dtype, got_array.shape) == (wanted_array.dtype, wanted_array.shape)
    if alike and members(wanted_array.dtype):
        return _record_mismatch(name, got_array, wanted_array, tolerance)
    if (
        wanted_array.dtype.kind not in "biuf"
        or got_array.dtype.kind not in "biuf"
        or got_array.shape != wanted_array.shape
    ):
        same = np.array_equal(got_array, wanted_array)
        return None if same else f"{name} is {_brief(got)}, and should be {_brief(wanted)}"
    return _numeric_mismatch(name, got_array, wanted_array, tolerance)


def _brief(value: Any) -> str:
    return f"an array of shape {value.shape}" if isinstance(value, np.ndarray) else repr(value)[:60]


def _record_mismatch(name: str, got: Array, wanted: Array, tolerance: Tolerance) -> str | None:
    """Field by field, in pieces that stay in the cache."""
    fields = {
        leaf: _Field(".".join((name, *leaf.path)), leaf.of(wanted), tolerance)
        for leaf in leaves(wanted.dtype).values()
    }

    def first_wrong(rows: Any) -> Any:
        for ours, theirs in _differing_pieces(got[rows], wanted[rows]):
            for leaf, each in fields.items():
                if each.wrong(leaf.of(ours), leaf.of(theirs)).any():
                    return leaf
        return None

    if (leaf := next(filter(None, in_shares(first_wrong, wanted)), None)) is None:
        return None
    return _numeric_mismatch(fields[leaf].name, leaf.of(got), leaf.of(wanted), tolerance)


def _differing_pieces(one: Array, other: Array) -> Iterator[tuple[Array, Array]]:
    one, other = np.atleast_1d(one, other)
    rows = max(1, _CHUNK * 16 * len(one) // max(1, one.nbytes))
    for start in range(0, len(one), rows):
        ours, theirs = one[start : start + rows], other[start : start + rows]
        if not np.array_equal(_octets(ours), _octets(theirs)):
            yield ours, theirs


def _octets(values: Array) -> Array:
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)


def identical(one: Array, other: Array) -> bool:
    """Bit for bit, apart from the padding of records."""
    parts = leaves(one.dtype).values()
    pieces = _differing_pieces(np.asarray(one), np.asarray(other))
    return all(np.array_equal(_octets(p.of(a)), _octets(p.of(b))) for a, b in pieces for p in parts)


def typical_size(values: Array) -> float:
    """The mean size of a sample of the finite numbers."""
    spread = np.linspace(0, values.size - 1, min(values.size, 10_007)).astype(np.intp)
    sizes = np.abs(values.flat[spread]).astype(np.float64)
    return float(sizes[np.isfinite(sizes)].mean()) if np.isfinite(sizes).any() else 0.0


def distance(got: Array, wanted: Array) -> float:
    """The least relative tolerance under which the finite numbers match."""
    typical, most = typical_size(wanted), 0.0
    for ours, theirs in _differing_pieces(got, wanted):
        with np.errstate(all="ignore"):
            shares = np.abs(ours - theirs) / np.maximum(np.abs(theirs), typical)
        most = max(most, float(shares.max(initial=0.0, where=np.isfinite(shares))))
    return most


class _Field:
    """The limits for the numbers of one array."""

    def __init__(self, name: str, wanted: Array, tolerance: Tolerance) -> None:
        self.name, self._wanted = name, wanted
        self.relative = tolerance.relative(name, wanted) if wanted.dtype.kind == "f" else 0.0

    @cached_property
    def _typical_size(self) -> float:
        return typical_size(self._wanted)

    def limit(self, theirs: Any) -> Any:
        return self.relative * np.maximum(np.abs(theirs), self._typical_size)

    def wrong(self, ours: Array, theirs: Array) -> Array:
        wrong: Array = ours != theirs
        if self.relative and wrong.any():
            with np.errstate(invalid="ignore", over="ignore"):
                wrong &= ~(np.abs(ours - theirs) <= self.limit(theirs)) | np.isinf(theirs)
            if wrong.any():
                wrong &= ~(np.isnan(ours) & np.isnan(theirs)) | _is_poison(ours)
        return wrong


def _chunks(*arrays: Array) -> Any:
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    return np.nditer(arrays, flags, order="C", buffersize=_CHUNK)


def _numeric_mismatch(name: str, got: Array, wanted: Array, tolerance: Tolerance) -> str | None:
    field, done = _Field(name, wanted, tolerance), 0

    def is_wrong(rows: Any) -> bool:
        return any(field.wrong(*pair).any() for pair in _chunks(got[rows], wanted[rows]))

    for ours, theirs in _chunks(got, wanted) if any(in_shares(is_wrong, wanted)) else ():
        if (wrong := field.wrong(ours, theirs)).any():
            first = int(wrong.argmax())
            index = ", ".join(map(str, np.unravel_index(done + first, wanted.shape)))
            place = f"{name}[{index}]" if index else name
            if _is_poison(ours)[first] and ours.dtype.kind == "f":
                return f"{place} is still poison (NaN), and should be {theirs[first]!s}"
            allowed = field.limit(theirs[first]) if field.relative else 0.0
            limit = f" within {allowed:.2g}" if field.relative else ""
            if abs(float(ours[first]) - float(theirs[first])) < 100 * allowed:
                limit += "; if its arithmetic cancels this much, declare the workload's `tolerance`"
            return f"{place} is {ours[first]!s}, and should be {theirs[first]!s}{limit}"
        done += len(ours)
    return None


def _is_poison(values: Array) -> Array:
    return np.asarray((_octets(values).reshape(*values.shape, -1) == POISON).all(axis=-1))
