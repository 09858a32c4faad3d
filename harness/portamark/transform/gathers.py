"""Whether a loop's gathers are worth its vector lanes, and how to keep many streams supplied."""

from __future__ import annotations

import itertools
from collections.abc import Hashable

from portamark import ir
from portamark.analysis.counts import flops
from portamark.ir import build
from portamark.ir.functions import LANE_MATH
from portamark.ir.types import INT
from portamark.ir.walk import assigned_in, contains, find, names_in, substitute, walk
from portamark.transform.columns import fields_by_records, loaded_row, stored_rows
from portamark.transform.lanes import Lanes
from portamark.transform.reach import Adjacent, Scattered, Stepped, Straddling

# What each costs or saves for a lane, in scalar flops.
_GATHER, _TRANSPOSED, _VECTOR_ACCESS, _STREAMED, _LIBRARY_CALL = 3.0, 1.0, 1.5, 2.0, 10.0
_INNER_TRIPS = 16  # a guess, to weigh what an inner loop does

_LINE = 64
_MANY_STREAMS = 8  # hardware prefetchers follow this many
_LINES_AHEAD, _LINES_IN_FLIGHT = 8, 96  # in one stream, and in all
_RECORDS_AHEAD, _LARGEST_PREFETCHED_RECORD = 4096, 512  # bytes


def _accesses(tree: ir.Node | ir.Block) -> list[ir.Load | ir.Store]:
    return [*find(tree, ir.Load), *find(tree, ir.Store)]


def field_counters(lanes: Lanes) -> set[str]:
    """The counters of inner loops that move a gather from field to field."""
    stepped = (
        a
        for a in _accesses(lanes.body)
        if lanes.varies(a.index[0]) and isinstance(lanes.reach(a), Stepped)
    )
    used = {name for access in stepped for name in names_in(lanes.resolved(access.index[0]))}
    return used & {loop.range.var.name for loop in find(lanes.body, ir.For)}


def pays(lanes: Lanes, transposes: bool) -> bool:
    moving = [access for access in _accesses(lanes.body) if lanes.varies(access.index[0])]
    reaches = {access: lanes.reach(access) for access in moving}
    if lanes.diverges and contains(lanes.body, ir.Forever):
        return True  # scalar code would wait for each miss, and mispredict each exit
    if all(isinstance(each, Adjacent | Straddling) for each in reaches.values()):
        return True
    stepped = [access for access in moving if isinstance(reaches[access], Stepped) and transposes]
    read, written = (
        fields_by_records((a for a in stepped if isinstance(a, kind)), lanes.locate)
        for kind in (ir.Load, ir.Store)
    )
    loaded = {load.array for load in find(lanes.body, ir.Load)}

    def saving(access: ir.Load | ir.Store) -> float:
        if not isinstance(reaches[access], Stepped | Scattered):
            return _VECTOR_ACCESS + _STREAMED * (access in lanes.streamed)
        return -(_TRANSPOSED if access in stepped and is_in_row(access) else _GATHER)

    def is_in_row(access: ir.Load | ir.Store) -> bool:
        records, field = lanes.locate(access)
        if isinstance(access, ir.Load):
            return loaded_row(field, read[records], lanes.count) is not None
        rows = [] if access.array in loaded else stored_rows(written[records], lanes.count)
        return any(start <= field < start + width for start, width in rows)

    def total(block: ir.Block, changing: set[str]) -> float:
        gain = 0.0
        for statement in block:
            if isinstance(statement, ir.For):
                gain += _INNER_TRIPS * total(
                    statement.body, {v.name for v in assigned_in(statement)}
                )
                continue
            gain += sum(map(flops, walk(statement)))
            gain += _LIBRARY_CALL * sum(call.name in LANE_MATH for call in find(statement, ir.Call))
            for access in filter(reaches.__contains__, _accesses(statement)):
                hoisted = changing and not changing & names_in(lanes.resolved(access.index[0]))
                gain += saving(access) / (_INNER_TRIPS if hoisted else 1)
        return gain

    return total(lanes.body, set()) > 0


def prefetches(lanes: Lanes, streamed: set[ir.Array]) -> ir.Block:
    """For records that are gathered, and for more streams than the hardware follows."""
    inner = {var.name for var in assigned_in(lanes.body)}
    streams: dict[Hashable, ir.Address] = {}
    lines: dict[Hashable, list[ir.Expr]] = {}
    for access in _accesses(lanes.body):
        offset, size = lanes.resolved(access.index[0]), access.array.type.size
        if not lanes.varies(access.index[0]) or names_in(offset) & inner or find(offset, ir.Load):
            continue
        records, field = lanes.locate(access)
        match None if access.array in streamed else lanes.reach(access):
            case Adjacent() | Straddling() if isinstance(access, ir.Load):
                streams.setdefault(
                    (records, round(field * size / _LINE)), ir.Address(access.array, (offset,))
                )
            case Stepped(ir.Const(step)) if 0 < step * size <= _LARGEST_PREFETCHED_RECORD:
                span, place = lanes.count * int(step) * size, ir.Address(access.array, (offset,))
                argument = access.array.name.partition(".")[0]  # fields of each type have a pointer
                ahead = max(_RECORDS_AHEAD, 2 * span)
                lines.setdefault(
                    (span, argument),
                    [build.add(place, ahead + skip) for skip in range(0, span, _LINE)],
                )
    places: list[ir.Expr] = []
    is_many = len(streams) > _MANY_STREAMS and not lanes.window  # a stencil's rows are not new
    for stream in streams.values() if is_many else ():
        ahead = max(2, min(_LINES_AHEAD, _LINES_IN_FLIGHT // len(streams))) * _LINE
        places.append(
            substitute(
                stream, {lanes.var.name: build.add(lanes.var, ahead // stream.array.type.size)}
            )
        )
    places += [place for each in lines.values() for place in each] if len(lines) <= 2 else []
    return tuple(ir.Effect(ir.Call("prefetch", (place,), INT)) for place in places)


def spread_among(body: ir.Block, hints: ir.Block) -> ir.Block:
    """A burst of prefetches would fill the queue of misses, and stall."""
    ends = [len(hints) * position // max(1, len(body)) for position in range(len(body) + 1)]
    steps = zip(body, itertools.pairwise(ends), strict=True)
    return tuple(each for statement, (low, high) in steps for each in (statement, *hints[low:high]))
