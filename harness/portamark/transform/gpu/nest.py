"""A kernel as the GPU mappings see it, and the loops that they are built from."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import islice
from typing import NamedTuple

from portamark import ir
from portamark.analysis.flow import jumps
from portamark.ir import build
from portamark.ir.types import INT, INT32
from portamark.ir.walk import (
    assigned_in,
    children,
    find,
    names_in,
    rewrite,
    substitute,
    walk,
    written_in,
)
from portamark.transform.schedule import Axis, Traits, place

BARRIER = ir.Effect(ir.Call("barrier", (), INT32))
WARP = 32
_MAX_DEFINITION = 48  # nodes


class Shape(NamedTuple):
    """A launch with a group for each piece of work. Fewer groups stride over the pieces."""

    groups: tuple[int, int, int]
    threads: tuple[int, int, int]
    values: dict[str, int]


class Mapping(NamedTuple):
    body: ir.Block  # over flat memory
    shape: Callable[[list[int], int], Shape]  # from the trips, x first, and the bytes of data
    note: str = ""
    shares_rows: bool = False  # consecutive threads run along an inner loop


@dataclass(frozen=True)
class Nest:
    """`axes` start with x, along which memory is adjacent. `body` still has its indexes."""

    axes: list[Axis]
    body: ir.Block
    traits: Traits
    shared_bytes: int  # that a mapping may take
    cached: Collection[str] = ()
    reduced: Collection[str] = field(default_factory=set)  # the kernel's reduction variables

    @cached_property
    def written(self) -> set[str]:
        return written_in(self.body)

    @cached_property
    def changing(self) -> set[str]:
        return {var.name for var in assigned_in(self.body)}

    def label(self, dimension: int) -> str:
        return label(self.axes[dimension].loop.var)

    def tile(self, dimension: int) -> int | None:
        return self.axes[dimension].loop.hint(self.traits.device_types).tile

    def is_foreseen(self, value: ir.Expr, counters: Collection[str] = ()) -> bool:
        """Whether any thread can work `value` out, from the kernel's counters and these."""
        return is_arithmetic(value) and names_in(value) & self.changing <= set(counters)

    def is_steady(self, load: ir.Load, counters: Collection[str] = ()) -> bool:
        """Whether `load` may be made earlier, or by another thread."""
        is_input = not load.array.shape and load.array.name not in self.written
        return is_input and all(self.is_foreseen(part, counters) for part in load.index)


def label(named: ir.Var | ir.Array) -> str:
    return named.name.partition("#")[0]


def listed(loads: Collection[ir.Load | ir.Atomic]) -> str:
    return ", ".join(dict.fromkeys(f"`{label(load.array)}`" for load in loads))


def can_fail(tree: ir.Node | ir.Block) -> bool:
    return any(call.name.startswith("checked_") for call in find(tree, ir.Call))


def is_arithmetic(value: ir.Expr) -> bool:
    return not find(value, ir.Load) and not can_fail(value)


def size(tree: ir.Node | ir.Block) -> int:
    return sum(1 for _ in walk(tree))


def spelt_out(body: ir.Block) -> ir.Block:
    """With values in place of the integers that follow from the kernel's counters alone."""
    times = Counter(var.name for var in assigned_in(body))
    values: dict[str, ir.Expr] = {}
    for each in find(body, ir.Assign):
        if each.target.type == INT and times[each.target.name] == 1:
            value = substitute(each.value, values)
            is_short = not any(islice(walk(value), _MAX_DEFINITION, None))
            if is_short and is_arithmetic(value) and names_in(value).isdisjoint(times):
                values[each.target.name] = value
    return substitute(
        rewrite(
            body, lambda n: () if isinstance(n, ir.Assign) and n.target.name in values else None
        ),
        values,
    )


def certain_loads(block: ir.Block) -> list[ir.Load]:
    """Those that every run of `block` makes. Only they are known to be inside their arrays."""

    def of(node: ir.Node) -> Iterator[ir.Load]:
        match node:
            case ir.Select(first) | ir.Binary("and" | "or", first) | ir.If(first):
                yield from of(first)
            case ir.For(loop):
                yield from of(loop)
            case ir.Forever():
                pass
            case _:
                yield from (load for child in children(node) for load in of(child))
                yield from [node] if isinstance(node, ir.Load) else []

    found: list[ir.Load] = []
    for statement in block:
        found += of(statement)
        if jumps((statement,), ir.Break, ir.Continue):
            break
    return list(dict.fromkeys(found))


def copy_names(tree: ir.Block, suffix: str, kept: Collection[str]) -> dict[str, ir.Expr]:
    """New names for the variables of one of several iterations that a thread runs side by side."""
    changed = (var for var in assigned_in(tree) if var.name not in kept)
    return {var.name: ir.Var(f"{var.name}#{suffix}", var.type) for var in changed}


def rolled(
    var: ir.Var, low: ir.Expr, high: ir.Expr, body: ir.Block, step: ir.Expr | int = 1
) -> ir.For:
    """A loop of few trips, or of long ones."""
    return replace(build.loop(var, low, high, body, step), rolled=True)


def strided(dimension: int, axis: Axis, body: ir.Block) -> ir.Block:
    """Each thread of the launch along `dimension` takes every so-manieth iteration."""
    return spread(dimension, axis.counter, axis.start, axis.stop, body)


def spread(
    dimension: int,
    var: ir.Var,
    low: ir.Expr,
    high: ir.Expr,
    body: ir.Block,
    step: ir.Expr | int = 1,
) -> ir.Block:
    threads = place("threads", dimension)
    number = build.add(
        build.multiply(place("group", dimension), threads), place("thread", dimension)
    )
    stride = build.multiply(build.multiply(place("groups", dimension), threads), step)
    return (rolled(var, build.add(low, build.multiply(number, step)), high, body, stride),)


def tiled(dimension: int, axis: Axis, length: ir.Expr | int, body: ir.Block) -> ir.Block:
    """Each group takes tiles that begin at `corner(axis)`. Its threads stay together."""
    first = build.add(axis.start, build.multiply(place("group", dimension), length))
    stride = build.multiply(place("groups", dimension), length)
    return (rolled(corner(axis), first, axis.stop, body, stride),)


def corner(axis: Axis) -> ir.Var:
    return axis.parameter("corner")


def unravelled(axes: Sequence[Axis], point: ir.Expr) -> tuple[ir.Block, ir.Expr]:
    """The counters of the iteration with this number, and how many there are."""
    count: ir.Expr = build.ONE
    counters = []
    for axis in axes:
        trips = axis.parameter("trips")
        within = point if axis is axes[-1] else build.binary("%", point, trips)
        counters.append(ir.Assign(axis.counter, build.add(axis.start, within)))
        point, count = build.binary("//", point, trips), build.multiply(count, trips)
    return tuple(counters), count


def along_z(axes: Sequence[Axis], body: ir.Block) -> ir.Block:
    """The axes past y share z."""
    if len(axes) < 2:
        return strided(2, axes[0], body) if axes else body
    point = build.counter("point.")
    counters, count = unravelled(axes, point)
    return spread(2, point, build.ZERO, count, (*counters, *body))


def numbered(kind: str) -> ir.Expr:
    """A thread's number in its group, or a group's in the launch."""
    number = place(kind, 2)
    for dimension in (1, 0):
        number = build.add(
            build.multiply(number, place(f"{kind}s", dimension)), place(kind, dimension)
        )
    return number


def all_of(*conditions: ir.Expr) -> ir.Expr:
    return reduce(partial(ir.Binary, "and"), conditions)


def tile_shape(trips: list[int], tile: Sequence[int], threads: Sequence[int]) -> Shape:
    """For tiles along x and y, and a group for each iteration of the other axes."""
    trips = [*trips, 1]
    groups = (pieces(trips[0], tile[0]), pieces(trips[1], tile[1]), math.prod(trips[2:]))
    return Shape(groups, (threads[0], threads[1], 1), {})


def pieces(length: int, each: int) -> int:
    return -(-length // each)


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def halvings(count: int) -> list[int]:
    return [count >> shift for shift in range(1, count.bit_length())]
