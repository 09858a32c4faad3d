"""How a launch on a CPU is cut into tiles. It runs at every new range, so it is kept cheap."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

_SUMMED_PER_TILE = 8192
ROW_MULTIPLE = 64  # a cut row keeps whole vectors and cache lines
_MANY = 16  # tiles for a worker: a spare one is then no matter


@dataclass(frozen=True)
class Sizing:
    """Axes are in memory's order. A limit of 0 is none."""

    limits: tuple[int, ...]  # for each axis
    cached_points: int = 0  # of all axes but the first, whose data fits in a core's cache
    sums: bool = False  # float sums are cut into short pieces
    uneven: bool = False  # iterations differ in length, so there must be tiles to spare
    multiple: int = ROW_MULTIPLE  # of a cut along the last axis

    @cached_property
    def uncut_points(self) -> int:
        """One worker takes so many as one tile, whatever their shape."""
        bounds = (*self.limits, self.cached_points // 2 or bool(self.cached_points))
        return min(filter(None, (*bounds, _SUMMED_PER_TILE)))

    def sizes(self, trips: list[int], workers: int) -> list[int]:
        sizes = list(trips)
        if any(self.limits):
            sizes = [min(trip, most or trip) for trip, most in zip(trips, self.limits, strict=True)]
        elif points := self.cached_points:
            whole_row = sizes[-1] if sizes[-1] <= points else 0  # cut rows stream less well
            self._limit(sizes, max(points // 2, whole_row), first=1)
        if self.sums:
            self._limit(sizes, _SUMMED_PER_TILE, first=0)
        # Cut further until the workers get equal shares, or so many that a spare one is no matter.
        for axis in range(len(sizes)) if workers > 1 else ():
            tiles = math.prod([-(-trip // size) for trip, size in zip(trips, sizes, strict=True)])
            if tiles >= _MANY * workers or not (self.uneven or tiles % workers):
                break
            times = -(-_MANY * workers // tiles) if self.uneven else workers
            sizes[axis] = self._even(trips, axis, -(-trips[axis] // sizes[axis]) * times)
        return sizes

    def _limit(self, sizes: list[int], points: int, first: int) -> None:
        """Shrink a tile, outer axes first, until its axes from `first` on hold this many points."""
        for axis in range(first, len(sizes)):
            allowed = max(1, points // math.prod(sizes[axis + 1 :]))
            sizes[axis] = self._even(sizes, axis, -(-sizes[axis] // allowed))

    def _even(self, extents: list[int], axis: int, pieces: int) -> int:
        size = -(-extents[axis] // pieces)
        if axis == len(extents) - 1 and size > self.multiple:
            size = -(-size // self.multiple) * self.multiple
        return min(size, extents[axis])
