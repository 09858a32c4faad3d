"""What a layout is, and where it puts each leaf of an array.

Every layout is one form: each axis of the stored leaf is a *digit* of the source's indexes, with a
stride. AoSoA cuts the last axis into two digits, `redim` cuts others, and `transpose` orders them.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from portamark.ir.fields import DType, Leaf, Path, dense_strides, leaves, members, unpacked
from portamark.ir.nodes import Digit

_LINE = 64
_SHORTEST_PADDED_ROW = 8 * _LINE


class LayoutError(ValueError):
    """A layout that does not fit its array. The message goes on from the array's name."""


class Level(NamedTuple):
    """The layout of the fields under `path`. `hot` fields are stored apart from the rest of it."""

    path: Path = ()
    kind: str = "aos"
    lanes: int = 1
    hot: tuple[tuple[Path, ...], ...] = ()


@dataclass(frozen=True)
class Layout:
    levels: tuple[Level, ...] = ()
    reshapes: tuple[tuple[str, tuple[int, ...]], ...] = ()  # expand, transpose and redim, in order
    field_axis: int | None = None  # of a plain array

    @property
    def is_expanded(self) -> bool:
        return any(name == "expand" for name, _ in self.reshapes)

    def level_of(self, path: Path) -> Level:
        covering = [level for level in self.levels if path[: len(level.path)] == level.path]
        return max(covering, key=lambda level: len(level.path), default=Level())


class Axis(NamedTuple):
    digit: Digit  # its `stride` is set if every array of this dtype has that one
    extent: int
    stride: int = 0  # in bytes


@dataclass(frozen=True)
class Home:
    """A leaf in one of a layout's allocations."""

    allocation: int
    offset: int
    axes: tuple[Axis, ...]


@dataclass(frozen=True)
class Arrangement:
    allocations: list[tuple[int, ...]]  # the last extent of each counts bytes
    homes: dict[Path, Home]


@lru_cache(maxsize=256)
def arrange(layout: Layout, dtype: DType, shape: tuple[int, ...]) -> Arrangement:
    arrangement = Arrangement([], {})
    axes = [Axis(Digit.of_axis(axis), extent) for axis, extent in enumerate(shape)]
    if layout.is_expanded:
        _arrange_expanded(arrangement, layout, dtype, axes)
        return arrangement
    fields = [] if layout.field_axis is None else [axes.pop(layout.field_axis)]
    records = _reshaped(axes, layout.reshapes)
    groups: dict[tuple[Level, object], list[Leaf]] = {}
    for leaf in leaves(dtype).values():
        level = layout.level_of(leaf.path)
        groups.setdefault((level, _company(level, leaf.path)), []).append(leaf)
    for (level, _), group in groups.items():
        inner = {leaf.path: fields + _inner_axes(leaf, len(shape)) for leaf in group}
        if level.kind == "soa":
            _add_separate(arrangement, group[0], records, inner[group[0].path])
        else:
            lanes = level.lanes if level.kind == "aosoa" else 1
            _add_together(arrangement, dtype, records, inner, lanes)
    return arrangement


def _company(level: Level, leaf: Path) -> object:
    """Equal for the leaves of a level that share an allocation."""
    if level.kind == "soa":
        return leaf
    holding = (group for group in level.hot if any(leaf[: len(path)] == path for path in group))
    return next(holding, None)


def _inner_axes(leaf: Leaf, rank: int) -> list[Axis]:
    return [
        Axis(Digit.of_axis(rank + position), extent) for position, extent in enumerate(leaf.shape)
    ]


def _strided(axes: list[Axis], strides: tuple[int, ...], size: int, fixed: int) -> tuple[Axis, ...]:
    """The last `fixed` strides do not depend on the array's shape, so they are compiled in."""
    strided = []
    for position, (axis, stride) in enumerate(zip(axes, strides, strict=True)):
        known = stride // size if position >= len(axes) - fixed else None
        strided.append(Axis(replace(axis.digit, stride=known), axis.extent, stride))
    return tuple(strided)


def _add_separate(
    arrangement: Arrangement, leaf: Leaf, records: list[Axis], inner: list[Axis]
) -> None:
    """Every pitch of long rows is an odd count of cache lines, so that no two streams collide."""
    size = leaf.dtype.itemsize
    *outer, last = (axis.extent for axis in records)
    row = last * size
    if row >= _SHORTEST_PADDED_ROW:
        row = (-(-row // _LINE) | 1) * _LINE
        outer = [extent | 1 for extent in outer]
    allocation = (*(axis.extent for axis in inner), *outer, row)
    strides = (*dense_strides(allocation, 1)[:-1], size)
    home = Home(len(arrangement.allocations), 0, _strided([*inner, *records], strides, size, 1))
    arrangement.homes[leaf.path] = home
    arrangement.allocations.append(allocation)


def _add_together(
    arrangement: Arrangement,
    dtype: DType,
    records: list[Axis],
    inner: dict[Path, list[Axis]],
    lanes: int,
) -> None:
    """Structs, or with several lanes, blocks in which each number is a short array."""
    size, _, places = _packed(dtype, (), inner.keys(), lanes)
    # A plain array has one leaf, and the axis marked as its fields counts whole structs.
    marked = [] if members(dtype) else inner[()]
    record = size * math.prod(axis.extent for axis in marked)
    lane: list[Axis] = []
    if lanes > 1:
        blocks, *lane = _cut(records[-1], lanes, exactly=records[-1].digit.radix is not None)
        records = [*records[:-1], blocks]
    extents = tuple(axis.extent for axis in records)
    strides = dense_strides(extents, record)
    for path, (offset, steps) in places.items():
        item = leaves(dtype)[path].dtype.itemsize
        within = (*(size for _ in marked), *steps, *(item for _ in lane))
        axes = _strided([*records, *inner[path], *lane], strides + within, item, len(within) + 1)
        arrangement.homes[path] = Home(len(arrangement.allocations), offset, axes)
    if lanes > 1:
        # A vector that straddles two blocks reads the one after the last. Blocks have an axis of
        # their own, so that one field of them is a box, which can be copied without the rest.
        arrangement.allocations.append((extents[0] + 1, *extents[1:], record))
    else:
        arrangement.allocations.append((*extents[:-1], extents[-1] * record))


Places = dict[Path, tuple[int, tuple[int, ...]]]  # each leaf's offset and inner strides


def _packed(dtype: DType, at: Path, kept: Collection[Path], lanes: int) -> tuple[int, int, Places]:
    """Size, alignment and places of a C struct with only these leaves."""
    if at in kept:
        leaf = leaves(dtype)[()]
        size = leaf.dtype.itemsize * lanes
        return (
            size * math.prod(leaf.shape),
            math.gcd(size, _LINE),
            {at: (0, (size,) * len(leaf.shape))},
        )
    size, alignment, places = 0, 1, Places()
    for name, (field, _) in members(dtype).items():
        element, shape = unpacked(field)
        step, needs, inside = _packed(element, (*at, name), kept, lanes)
        if inside:
            size, alignment = size + -size % needs, max(alignment, needs)
            strides = dense_strides(shape, step)
            places |= {
                path: (size + offset, strides + rest) for path, (offset, rest) in inside.items()
            }
            size += step * math.prod(shape)
    return size + -size % alignment, alignment, places


def _arrange_expanded(
    arrangement: Arrangement, layout: Layout, dtype: DType, axes: list[Axis]
) -> None:
    """The numbers of a record, in order, are one more axis."""
    kinds = {leaf.dtype for leaf in leaves(dtype).values()}
    if len(kinds) != 1 or not members(dtype):
        held = ", ".join(sorted(map(str, kinds))) if members(dtype) else "no records"
        raise LayoutError(f"holds {held}, and `expand` needs records whose fields have one type")
    item, rank = kinds.pop().itemsize, len(axes)
    size, _, places = _packed(dtype, (), leaves(dtype), 1)
    order = _reshaped(axes, layout.reshapes, Axis(Digit.of_axis(rank), size // item))
    extents = tuple(axis.extent for axis in order)
    strided = _strided(order, dense_strides(extents, item), item, 1)
    for path, (offset, steps) in places.items():
        inner = tuple(step // item for step in steps)
        arrangement.homes[path] = Home(
            0, 0, tuple(_in_record(axis, rank, offset // item, inner) for axis in strided)
        )
    arrangement.allocations.append((*extents[:-1], extents[-1] * item))


def _in_record(axis: Axis, rank: int, start: int, inner: tuple[int, ...]) -> Axis:
    if len(axis.digit.weights) <= rank:
        return axis
    return axis._replace(digit=replace(axis.digit, weights=(0,) * rank + inner, start=start))


def _reshaped(
    axes: list[Axis],
    reshapes: tuple[tuple[str, tuple[int, ...]], ...],
    expanded: Axis | None = None,
) -> list[Axis]:
    """The digits in the order of memory. Each axis on the way is a run of them."""
    runs = [[axis] for axis in axes]
    for name, numbers in reshapes:
        if name == "expand" and expanded:
            runs.append([expanded])
        elif name == "redim":
            runs = _redimensioned([axis for run in runs for axis in run], numbers)
        elif sorted(numbers) == list(range(len(runs))):
            runs = [runs[number] for number in numbers]
        else:
            raise LayoutError(
                f"has {len(runs)} axes here, and {numbers} is not an order of 0 to {len(runs) - 1}"
            )
    return _merged([axis for run in runs for axis in run])


def _merged(axes: list[Axis]) -> list[Axis]:
    """Two digits of one index that still meet are one."""
    order: list[Axis] = []
    for axis in axes:
        if order and _meet(order[-1].digit, axis.digit):
            coarse = order.pop()
            radix = None if coarse.digit.radix is None else coarse.digit.radix * axis.extent
            axis = Axis(replace(axis.digit, radix=radix), coarse.extent * axis.extent)
        order.append(axis)
    return order


def _meet(coarse: Digit, fine: Digit) -> bool:
    if coarse.weights != fine.weights or fine.radix is None:
        return False
    return coarse.divisor == fine.divisor * fine.radix


def _redimensioned(digits: list[Axis], shape: tuple[int, ...]) -> list[list[Axis]]:
    old = tuple(axis.extent for axis in digits)
    misfit = LayoutError(f"has the shape {old} here, which does not divide into {shape}")
    known = math.prod(extent for extent in shape if extent != -1)
    if shape.count(-1) == 1 and known > 0:
        shape = tuple(math.prod(old) // known if extent == -1 else extent for extent in shape)
    if min(shape) < 1 or math.prod(shape) != math.prod(old):
        raise misfit
    runs: list[list[Axis]] = []
    for wanted in reversed(shape):
        runs.insert(0, [])
        while wanted > 1:
            axis = digits.pop()
            if wanted % axis.extent:
                if axis.extent % wanted:
                    raise misfit
                rest, axis = _cut(axis, wanted, exactly=True)
                digits.append(rest)
            runs[0].insert(0, axis)
            wanted //= axis.extent
    runs[0][:0] = digits  # each of extent 1
    return runs


def _cut(axis: Axis, width: int, exactly: bool) -> tuple[Axis, Axis]:
    digit = axis.digit
    if exactly and axis.extent % width:
        raise LayoutError(f"has an axis of {axis.extent} here, which {width} lanes do not divide")
    radix = None if digit.radix is None else digit.radix // width
    coarse = replace(digit, divisor=digit.divisor * width, radix=radix)
    return Axis(coarse, -(-axis.extent // width)), Axis(replace(digit, radix=width), width)
