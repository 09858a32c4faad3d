"""How far rounding alone moves the values of a run of many launches.

Each launch inherits the errors of those before it, and may damp them, cancel the digits above them
or amplify them. No count of operations tells which, so the sequential build is run again with other
roundings, as in stochastic arithmetic.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from portamark.backends.host import bytes_at
from portamark.backends.targets import find_target, open_device
from portamark.errors import PortamarkError
from portamark.ir.fields import is_number, leaves, members
from portamark.measure.comparison import distance, typical_size
from portamark.measure.reference import Counts
from portamark.runtime.barriers import Barriers
from portamark.runtime.direct import DirectSession
from portamark.runtime.frames import Array, Geometry
from portamark.runtime.launch import Launch
from portamark.transform.sequential import Sequential

TRIALS = 4  # one may move a single number very little, by chance
_MARGIN = 4  # an element is rounded several times in a launch, and disturbed once
_STORED_BITS, _REDUCED_BITS = 1, 3  # a tree sum is a few roundings off
_EXACT_IF_CLEAR = 0xF8  # as in a count or a flag, which no variant rounds
_CHUNK = 2**16


class DivergedError(PortamarkError):
    """Other roundings led host code to other loops, or kept it from converging."""


class Disturbed(DirectSession, Barriers):
    """The sequential build, with random last bits in the floats that each launch computes."""

    mode = "barriers"

    def __init__(self, counts: Counts, watched: Mapping[str, Array], seed: int) -> None:
        super().__init__(open_device(find_target("cpu")), Sequential)
        self._counts, self._random = counts, np.random.default_rng(seed)
        self._left = 2 * counts.launches
        self._watched = dict(floats_by_name(watched))
        self.peaks = dict.fromkeys(self._watched, 0.0)  # the largest mean size that each has had

    def to_host(self, array: Array, writes: bool = False, fills: bool = False) -> None:
        pass

    def hand_back(self) -> None:
        pass

    def submit(self, launch: Launch) -> Sequence[Any]:
        binding, self._left = launch.binding, self._left - 1
        if self._left < 0 or binding.kernel not in self._counts.loops:
            raise DivergedError
        results, kernel = list(super().submit(launch)), binding.kernel.kernel
        if self._counts.loops[binding.kernel].flops:
            uses = zip(kernel.arrays, binding.geometries, launch.regions, strict=True)
            for array, geometry, region in uses:
                if array.type.is_float and region.written and geometry.size:
                    box = tuple(slice(*span) for span in region.written)
                    self._disturb(_view(geometry, array.type.dtype)[box], _STORED_BITS)
            for k, each in enumerate(kernel.results):
                if each.op in ("+", "*") and isinstance(results[k], float | complex | np.inexact):
                    held = np.array([results[k]])
                    self._disturb(held.view(held.real.dtype), _REDUCED_BITS)
                    results[k] = type(results[k])(held[0])
        for name, values in self._watched.items():
            self.peaks[name] = max(self.peaks[name], typical_size(values))
        return results

    def _disturb(self, values: Array, bits: int) -> None:
        words = values.view(f"u{values.itemsize}")
        with np.nditer(
            [words],
            ["external_loop", "buffered", "zerosize_ok"],
            [["readwrite"]],
            buffersize=_CHUNK,
        ) as pieces:
            for each in pieces:
                piece: Any = each
                flips = np.frombuffer(self._random.bytes(len(piece)), np.uint8) & (2**bits - 1)
                piece ^= flips * (piece.astype(np.uint8) & _EXACT_IF_CLEAR != 0)


def _view(geometry: Geometry, dtype: np.dtype[Any]) -> Array:
    low, high = geometry.span
    memory = bytes_at(low, high - low)
    return np.ndarray(geometry.shape, dtype, memory, geometry.address - low, geometry.strides)


def floats_by_name(values: Mapping[str, Any]) -> Iterator[tuple[str, Array]]:
    """Every float, array of floats and field of floats, by the name that `mismatch` gives it."""
    for name, value in values.items():
        if isinstance(value, tuple | list | dict):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            yield from floats_by_name({f"{name}[{key!r}]": item for key, item in items})
        elif is_number((array := np.asarray(value)).dtype) or members(array.dtype):
            for leaf in leaves(array.dtype).values():
                if leaf.dtype.kind == "f":
                    yield ".".join((name, *leaf.path)), leaf.of(array)


def allowances(
    disturbed: Mapping[str, Any], plain: Mapping[str, Any], peaks: Mapping[str, float], eps: float
) -> Iterator[tuple[str, float]]:
    """The relative tolerance that a disturbed run justifies for each value.

    Chaos would justify anything. So half the digits must hold, of the largest size that the value
    has had: a residual that converges keeps none of its own.
    """
    moved = dict(floats_by_name(disturbed))
    for name, wanted in floats_by_name(plain):
        if name in moved and moved[name].shape == wanted.shape and (size := typical_size(wanted)):
            peak = peaks.get(name, 0.0) if wanted.ndim else max(peaks.values(), default=0.0)
            half = math.sqrt(max(eps, float(np.finfo(wanted.dtype).eps))) * max(1.0, peak / size)
            yield name, min(_MARGIN * distance(moved[name], wanted), half)
