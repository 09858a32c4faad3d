"""Whether a variant's values are the oracle's, and if not, where and by how much."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from portamark.measure.usage import POISON
from portamark.runtime.frames import Array

# In units of the precision's epsilon: the worst case of a tree sum over 2^32 terms.
DEFAULT_ROUNDINGS = 32
_CHUNK = 2**15  # elements compared at a time, in cache


@dataclass(frozen=True)
class Tolerance:
    precision: str
    arrays: float | None = None
    numbers: float | None = None

    def relative(self, value: Array) -> float:
        declared = self.arrays if value.ndim else self.numbers
        epsilon = max(np.finfo(value.dtype).eps, np.finfo(self.precision).eps)
        return DEFAULT_ROUNDINGS * float(epsilon) if declared is None else declared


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


def _numeric_mismatch(name: str, got: Array, wanted: Array, tolerance: Tolerance) -> str | None:
    relative = tolerance.relative(wanted) if wanted.dtype.kind == "f" else 0.0
    typical: float | None = None
    done = 0
    for ours, theirs in np.nditer(
        [got, wanted], ["external_loop", "buffered", "zerosize_ok"], order="C", buffersize=_CHUNK
    ):
        wrong, limits = ours != theirs, np.zeros(1)
        if relative and wrong.any():
            typical = _typical_size(wanted) if typical is None else typical
            with np.errstate(invalid="ignore", over="ignore"):
                limits = relative * np.maximum(np.abs(theirs), typical)
                wrong &= ~(np.abs(ours - theirs) <= limits) | np.isinf(theirs)
            if wrong.any():
                wrong &= ~(np.isnan(ours) & np.isnan(theirs)) | _is_poison(ours)
        if wrong.any():
            first = int(wrong.argmax())
            index = ", ".join(map(str, np.unravel_index(done + first, wanted.shape)))
            limit = f" within {limits[first]:.2g}" if relative else ""
            place = f"{name}[{index}]" if index else name
            if _is_poison(ours)[first] and ours.dtype.kind == "f":
                return f"{place} is still poison (NaN), and should be {theirs[first]!s}"
            return f"{place} is {ours[first]!s}, and should be {theirs[first]!s}{limit}"
        done += len(ours)
    return None


def _is_poison(values: Array) -> Array:
    octets = np.ascontiguousarray(values).view(np.uint8).reshape(len(values), -1)
    return np.asarray((octets == POISON).all(axis=1))


def _typical_size(values: Array) -> float:
    spread = np.linspace(0, values.size - 1, min(values.size, 10_007)).astype(np.intp)
    sizes = np.abs(values.flat[spread]).astype(np.float64)
    return float(sizes[np.isfinite(sizes)].mean()) if np.isfinite(sizes).any() else 0.0
