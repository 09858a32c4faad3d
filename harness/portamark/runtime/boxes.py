"""Sets of points as lists of disjoint boxes."""

from __future__ import annotations

import math
from collections.abc import Iterable

from portamark.analysis.footprint import Box


def volume(box: Box) -> int:
    return math.prod(max(0, stop - start) for start, stop in box)


def intersection(one: Box, other: Box) -> Box | None:
    common = tuple((max(a, c), min(b, d)) for (a, b), (c, d) in zip(one, other, strict=True))
    return common if all(start < stop for start, stop in common) else None


def within(boxes: Iterable[Box], window: Box) -> list[Box]:
    return [part for box in boxes if (part := intersection(box, window))]


def without(boxes: Iterable[Box], hole: Box) -> list[Box]:
    """Outer axes are cut first, which keeps the pieces contiguous in memory."""
    pieces = []
    for box in boxes:
        common = intersection(box, hole)
        if common is None:
            pieces.append(box)
            continue
        for axis, ((start, stop), (low, high)) in enumerate(zip(box, common, strict=True)):
            sides = (side for side in ((start, low), (high, stop)) if side[0] < side[1])
            pieces += [(*common[:axis], side, *box[axis + 1 :]) for side in sides]
    return pieces


def joined(boxes: list[Box], box: Box) -> list[Box]:
    if any(intersection(each, box) == box for each in boxes):
        return boxes
    return [*without(boxes, box), box]


def hull(boxes: list[Box]) -> Box:
    return tuple(
        (min(s for s, _ in axis), max(s for _, s in axis)) for axis in zip(*boxes, strict=True)
    )
