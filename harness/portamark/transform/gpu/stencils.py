"""Loads at fixed distances from an iteration: kept in registers, or in a shared tile."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from portamark import ir
from portamark.analysis.flow import jumps
from portamark.analysis.linear import linear
from portamark.ir import build
from portamark.ir.walk import find, names_in, rewrite, substitute
from portamark.transform.addressing import flatten
from portamark.transform.gpu import elements
from portamark.transform.gpu.nest import (
    BARRIER,
    WARP,
    Mapping,
    Nest,
    Shape,
    along_z,
    certain_loads,
    corner,
    listed,
    pieces,
    rolled,
    spread,
    strided,
    tile_shape,
    tiled,
)
from portamark.transform.schedule import Axis, place
from portamark.transform.unrolling import stencil_counters, unrolled

_WIDEST = 16  # distance between two loads of one stencil
_REGISTER_BYTES = 160  # for all the queues of a thread
_MARCH = build.counter("march.")
_LONGEST_MARCH = 16
_GROUPS_PER_UNIT = 8  # that keep a multiprocessor busy

Offsets = tuple[int, ...]


@dataclass
class _Neighbours:
    """Loads of one array that differ only by constants added to some counters."""

    loads: dict[ir.Load, Offsets] = field(default_factory=dict)

    def low(self, dimension: int) -> int:
        return min(offsets[dimension] for offsets in self.loads.values())

    def reach(self, dimension: int) -> int:
        return max(offsets[dimension] for offsets in self.loads.values()) - self.low(dimension)

    @property
    def example(self) -> ir.Load:
        return next(iter(self.loads))

    def at(self, counters: Sequence[ir.Var], values: Sequence[ir.Expr]) -> ir.Load:
        """The load whose offsets are the lowest, when the counters have these values."""
        shifts = (self.low(d) - offset for d, offset in enumerate(self.loads[self.example]))
        moved = zip(counters, map(build.add, values, shifts), strict=True)
        return substitute(self.example, {counter.name: value for counter, value in moved})


def _neighbours(nest: Nest, counters: Sequence[ir.Var]) -> list[_Neighbours]:
    """Each counter steps along one axis of the array. All between the loads is inside it."""
    groups: dict[object, _Neighbours] = {}
    for load in filter(nest.is_steady, certain_loads(nest.body)):
        forms, offsets = [linear(part) for part in load.index], []
        for counter in counters:
            axes = [k for k, part in enumerate(load.index) if counter.name in names_in(part)]
            rest = (forms[axes[0]] - linear(counter)).terms if len(axes) == 1 else None
            moving = {each.name for each in counters}
            if rest is None or any(names_in(atom) & moving for atom, _ in rest):
                break
            offsets.append(forms[axes[0]].constant)
            forms[axes[0]] = replace(forms[axes[0]], constant=0)
        else:
            groups.setdefault((load.array, *forms), _Neighbours()).loads[load] = tuple(offsets)
    dimensions = range(len(counters))
    return [each for each in groups.values() if all(each.reach(d) <= _WIDEST for d in dimensions)]


def _written_out(nest: Nest) -> Nest:
    """A short loop over neighbours gives each its own load."""
    if any(jumps(loop.body, ir.Break, ir.Continue) for loop in find(nest.body, ir.For)):
        return nest
    counters = stencil_counters(nest.body, [axis.counter.name for axis in nest.axes])
    return replace(nest, body=unrolled(nest.body, counters))


def marching(nest: Nest) -> Mapping | None:
    """A thread walks along the outermost axis, and keeps what it will load again in registers."""
    if not 2 <= len(nest.axes) <= 3 or jumps(nest.body, ir.Continue):
        return None
    *across, axis = nest.axes
    room, queues = _REGISTER_BYTES, []
    for each in sorted(_neighbours(nest, [axis.counter]), key=lambda each: -len(each.loads)):
        needed = (each.reach(0) + 1) * each.example.type.size
        if each.reach(0) and needed <= room:
            room -= needed
            queues.append(each)
    if not queues:
        return None
    first, last = corner(axis), len(across)
    opening, fetch, shift = list[ir.Stmt](), list[ir.Stmt](), list[ir.Stmt]()
    held: dict[ir.Load, ir.Expr] = {}
    for number, each in enumerate(queues):
        name, kind = each.example.array.name, each.example.type
        *older, newest = slots = [
            ir.Var(f"{name}.{k}#q{number}", kind) for k in range(each.reach(0) + 1)
        ]
        opening += (
            ir.Assign(slot, each.at([axis.counter], [build.add(first, k)]))
            for k, slot in enumerate(older)
        )
        fetch.append(
            ir.Assign(newest, each.at([axis.counter], [build.add(axis.counter, len(older))]))
        )
        shift += map(ir.Assign, older, slots[1:])
        held |= {load: slots[offset - each.low(0)] for load, (offset,) in each.loads.items()}
    body = rewrite(nest.body, lambda node: held.get(node) if isinstance(node, ir.Load) else None)
    stop = build.least(build.add(first, _MARCH), axis.stop)
    block = flatten((*opening, rolled(axis.counter, first, stop, (*fetch, *body, *shift))))
    for dimension, other in enumerate(across):
        block = strided(dimension, other, block)
    longest = nest.traits.tuning.choose("unroll", _LONGEST_MARCH)
    note = f"each thread walks along `{nest.label(last)}`, with {listed(held)} in registers"
    return Mapping(
        spread(last, first, axis.start, axis.stop, block, _MARCH),
        partial(_march, nest, longest),
        note,
    )


def _march(nest: Nest, longest: int, trips: list[int], data_bytes: int) -> Shape:
    """Walks are as long as leaves enough groups for the device."""
    enough = nest.traits.units * _GROUPS_PER_UNIT * nest.traits.group_size
    length = max(1, min(longest, math.prod(trips) // enough))
    walks = [*trips[:-1], pieces(trips[-1], length)]
    return elements.shape(nest, 1, walks, data_bytes)._replace(values={_MARCH.name: length})


def _is_transposed(each: _Neighbours, axes: Sequence[Axis]) -> bool:
    unit = each.example.array.unit_axis
    return unit is not None and axes[1].counter.name in names_in(each.example.index[unit])


def shared_tiles(nest: Nest) -> Mapping | None:
    """A group reads a tile along its rows, for a transpose or where the source asks for it."""
    is_asked = any(map(nest.tile, range(len(nest.axes))))
    nest = _written_out(nest) if is_asked or nest.cached else nest
    axes, group = nest.axes[:2], nest.traits.group_size
    across = min(WARP, group) if axes[1:] else group
    threads = (across, group // across)
    wanted = [
        each
        for each in _neighbours(nest, [axis.counter for axis in axes])
        if (axes[1:] and _is_transposed(each, axes))
        or (len(each.loads) > 1 and (is_asked or each.example.array.name in nest.cached))
    ]
    defaults = (WARP, WARP) if axes[1:] else (group,)
    tile = [max(nest.tile(k) or default, threads[k]) for k, default in enumerate(defaults)]
    while wanted and sum(_bytes(each, tile) for each in wanted) > nest.shared_bytes:
        if max(tile) > WARP or (len(wanted) == 1 and max(tile) > 1):
            tile[tile.index(max(tile))] //= 2
        else:
            wanted.pop()
    if not wanted:
        return None
    fills, held = list[ir.Stmt](), dict[ir.Load, ir.Expr]()
    for number, each in enumerate(wanted):
        array = each.example.array
        extents = _extents(each, tile)
        shared = ir.Array(
            f"{array.name}.tile#s{number}", array.type, len(axes), shape=extents, shared=True
        )
        fills += _filled(shared, each, axes, tile)
        for load, offsets in each.loads.items():
            within = (
                build.add(build.subtract(axis.counter, corner(axis)), offset - each.low(d))
                for d, (axis, offset) in enumerate(zip(axes, offsets, strict=True))
            )
            held[load] = ir.Load(shared, tuple(within)[::-1])
    block = rewrite(nest.body, lambda node: held.get(node) if isinstance(node, ir.Load) else None)
    for dimension, axis in enumerate(axes):
        first = build.add(corner(axis), place("thread", dimension))
        stop = build.least(build.add(corner(axis), tile[dimension]), axis.stop)
        block = (build.loop(axis.counter, first, stop, block, threads[dimension]),)
    block = flatten((*fills, BARRIER, *block, BARRIER))
    for dimension, axis in enumerate(axes):
        block = tiled(dimension, axis, tile[dimension], block)
    note = f"tiles of {' x '.join(map(str, tile))} of {listed(held)} go through shared memory"
    return Mapping(
        along_z(nest.axes[2:], block), lambda trips, _: tile_shape(trips, [*tile, 1], threads), note
    )


def _extents(each: _Neighbours, tile: list[int]) -> tuple[int, ...]:
    """Rows have an odd length, so that a column lies in different banks."""
    x, *rest = (length + each.reach(dimension) for dimension, length in enumerate(tile))
    return (*rest, x | 1)


def _bytes(each: _Neighbours, tile: list[int]) -> int:
    return math.prod(_extents(each, tile)) * each.example.type.size


def _filled(shared: ir.Array, each: _Neighbours, axes: Sequence[Axis], tile: list[int]) -> ir.Block:
    """Neighbouring threads load neighbouring elements, whichever counter those follow."""
    within = [axis.parameter("within") for axis in axes]
    values = [build.add(corner(axis), step) for axis, step in zip(axes, within, strict=True)]
    load = each.at([axis.counter for axis in axes], values)
    block: ir.Block = (ir.Store(shared, tuple(within[::-1]), load),)
    order = (1, 0) if axes[1:] and _is_transposed(each, axes) else range(len(axes))
    for dimension, which in enumerate(order):
        left = build.subtract(axes[which].stop, corner(axes[which]))
        stop = build.add(build.least(left, tile[which]), each.reach(which))
        first, step = place("thread", dimension), place("threads", dimension)
        block = (build.loop(within[which], first, stop, block, step),)
    return block
