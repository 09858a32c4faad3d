"""Neighbouring threads on neighbouring elements: one at a time, or 16 bytes at a time."""

from __future__ import annotations

import math
from functools import partial

from portamark import ir
from portamark.analysis.linear import linear
from portamark.ir import build
from portamark.ir.walk import find, memory_accesses, names_in, rewrite, substitute
from portamark.transform.addressing import flatten, is_bytewise
from portamark.transform.gpu.nest import (
    Mapping,
    Nest,
    Shape,
    all_of,
    along_z,
    can_fail,
    certain_loads,
    copy_names,
    pieces,
    power_of_two,
    rolled,
    size,
    spread,
    strided,
)

_MAX_DEPTH = 64  # threads along z
_ROW_THREADS = 64
_WIDE_BYTES = 16
_MOST_LANES = 4
_MOST_STREAMS = 12
_LARGEST_WIDE_BODY = 400  # nodes; a larger one is bound by arithmetic, and needs its registers

Stream = tuple[ir.Array, ir.Expr]  # flat memory, and an offset that rises with x


def one_by_one(nest: Nest) -> Mapping:
    each = nest.traits.tuning.choose("unroll", 1)
    row = strided(0, nest.axes[0], flatten(nest.body))
    note = f"each thread takes {each} elements" * (each > 1)
    return Mapping(_rows(nest, row), partial(shape, nest, each), note)


def _rows(nest: Nest, row: ir.Block) -> ir.Block:
    return along_z(nest.axes[2:], strided(1, nest.axes[1], row) if nest.axes[1:] else row)


def shape(nest: Nest, each: int, trips: list[int], data_bytes: int) -> Shape:
    """A thread takes `each` elements of its row."""
    trips, group = [*trips, 1, 1], nest.traits.group_size
    extents = (pieces(trips[0], each), trips[1], math.prod(trips[2:]))
    across = min(power_of_two(nest.tile(0) or _ROW_THREADS), group, power_of_two(extents[0]))
    rows = min(extents[1], nest.tile(1) or group) if nest.axes[1:] else 1
    down = min(group // across, power_of_two(rows))
    deep = min(group // (across * down), power_of_two(extents[2]), _MAX_DEPTH)
    x, y, z = map(pieces, extents, threads := (group // (down * deep), down, deep))
    return Shape((x, y, z), threads, {})


def wide(nest: Nest) -> Mapping | None:
    """Straight code over adjacent elements. A row that is not aligned goes one by one."""
    body, axis = flatten(nest.body), nest.axes[0]
    streams = _streams(nest, body)
    if not streams or len(streams) > _MOST_STREAMS or size(body) > _LARGEST_WIDE_BODY:
        return None
    lanes = min(_MOST_LANES, _WIDE_BYTES // max(array.type.size for array, _ in streams))
    phases = {(array, linear(at).terms, linear(at).constant % lanes) for array, at in streams}
    if len(phases) > len({phase[:2] for phase in phases}):
        return None  # neighbours are never aligned alike
    each = max(lanes, nest.traits.tuning.choose("unroll", lanes))
    first = axis.parameter("first")
    whole = build.binary("<=", build.add(first, lanes), axis.stop)
    tail = rolled(axis.counter, first, axis.stop, body)
    vectors = ir.If(whole, _side_by_side(nest, body, streams, first, lanes), (tail,))
    places = (
        ir.Address(a, (substitute(at, {axis.counter.name: axis.start}),)) for a, at in streams
    )
    aligned = all_of(
        *(
            build.binary("==", build.binary("&", at, lanes * at.array.type.size - 1), 0)
            for at in places
        )
    )
    fast = spread(0, first, axis.start, axis.stop, (vectors,), step=lanes)
    note = f"each thread takes {each} elements, {lanes} to a load or store where rows are aligned"
    row = ir.If(aligned, fast, strided(0, axis, body))
    return Mapping(_rows(nest, (row,)), partial(shape, nest, each), note)


def _streams(nest: Nest, body: ir.Block) -> list[Stream]:
    """The accesses that move with x, if all of them step to the next element and always happen."""
    accesses, x = memory_accesses(nest.body), nest.axes[0].counter
    stored = {(each.array, each.index) for each in accesses if each.array.name in nest.written}
    if (
        not all(isinstance(each, ir.Assign | ir.Store | ir.Reduce) for each in body)
        or can_fail(body)
        or any(each.array.shape or is_bytewise(each.array) for each in accesses)
        or len(stored) > len(nest.written)
    ):
        return []
    if not all(nest.is_foreseen(part) for each in accesses for part in each.index):
        return []
    certain: list[ir.Node] = [*certain_loads(body), *find(body, ir.Store)]
    streams: dict[Stream, None] = {}
    for access in memory_accesses(body):
        (at,) = access.index
        if x.name in names_in(at) or isinstance(access, ir.Store):
            rest = linear(at) - linear(x)
            if access not in certain or any(x.name in names_in(atom) for atom, _ in rest.terms):
                return []
            streams[access.array, at] = None
    return list(streams)


def _side_by_side(
    nest: Nest, body: ir.Block, streams: list[Stream], first: ir.Var, lanes: int
) -> ir.Block:
    """All the loads, then `lanes` iterations on registers, then all the stores."""
    x = nest.axes[0].counter.name
    held = {
        (array, at): [ir.Var(f"{array.name}.{lane}#w{k}", array.type) for lane in range(lanes)]
        for k, (array, at) in enumerate(streams)
    }
    loaded, stored = set[Stream](), set[Stream]()
    loads, stores = list[ir.Stmt](), list[ir.Stmt]()
    for statement in body:
        loaded |= {(each.array, each.index[0]) for each in find(statement, ir.Load)} - stored
        stored |= {(each.array, each.index[0]) for each in find(statement, ir.Store)}
    for (array, at), parts in held.items():
        index, kind = (substitute(at, {x: first}),), array.type.with_lanes(lanes)
        if (array, at) in loaded:
            vector = ir.Var(f"{parts[0].name}.all", kind)
            loads.append(ir.Assign(vector, ir.Load(array, index, lanes, aligned=True)))
            for lane, part in enumerate(parts):
                loads.append(
                    ir.Assign(part, ir.Call("lane", (vector, build.integer(lane)), part.type))
                )
        if (array, at) in stored:
            stores.append(ir.Store(array, index, ir.Call("packed", tuple(parts), kind)))

    def in_registers(lane: int, node: ir.Node) -> ir.Node | None:
        if not isinstance(node, ir.Load | ir.Store) or (node.array, node.index[0]) not in held:
            return None
        part = held[node.array, node.index[0]][lane]
        return ir.Assign(part, node.value) if isinstance(node, ir.Store) else part

    work: list[ir.Stmt] = []
    for lane in range(lanes):
        names = copy_names(body, f"w{lane}", nest.reduced) | {x: build.add(first, lane)}
        work += substitute(rewrite(body, partial(in_registers, lane)), names)
    return (*loads, *work, *stores)
