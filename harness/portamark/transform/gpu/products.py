"""Inner loops whose loads many iterations share, as in matrix products and all-pairs sums.

A group stages a stretch of the loop's loads in shared memory, and each thread runs that stretch
for several iterations of the kernel, whose sums stay in registers.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

from portamark import ir
from portamark.analysis.flow import jumps
from portamark.analysis.linear import linear
from portamark.ir import build
from portamark.ir.types import INT
from portamark.ir.walk import (
    assigned_in,
    contains,
    find,
    memory_accesses,
    names_in,
    rewrite,
    substitute,
    walk,
)
from portamark.transform.addressing import flatten
from portamark.transform.gpu.inner import Parts, if_it_runs, parts_of, trips_are_independent, zeroed
from portamark.transform.gpu.nest import (
    BARRIER,
    Mapping,
    Nest,
    all_of,
    along_z,
    can_fail,
    certain_loads,
    copy_names,
    corner,
    listed,
    numbered,
    size,
    tile_shape,
    tiled,
)
from portamark.transform.schedule import Axis, place

_DEPTH = 16  # trips of the inner loop in a stretch, where there are two axes
_ELEMENTS = 16
_HELD_BYTES = 128  # that a thread's iterations carry through the inner loop, for 256 threads
_COPIED_NODES = 2500
_STRETCH, _TRIP, _SLOT = (build.counter(name) for name in ("stretch.", "trip.", "slot."))

Staged = dict[ir.Load, int | None]  # with the axis that each follows besides the inner loop


def triangular_products(nest: Nest) -> Mapping | None:
    """The same over a triangle: a rectangle around it, of which tiles outside are passed over."""
    match nest.axes, nest.body:
        case [outer], (ir.For(span, body, order) as loop,) if order != "sequential":
            pass
        case _:
            return None
    if span.step != build.ONE or jumps(body, ir.Break):
        return None
    for bound in (span.start, span.stop):
        others = (atom for atom, _ in linear(bound).terms if atom != outer.counter)
        if not nest.is_foreseen(bound) or outer.counter.name in names_in(tuple(others)):
            return None
    if not trips_are_independent(nest, Parts((), loop, ())):
        return None
    axis = Axis(span)
    found = products(replace(nest, axes=[axis, outer], body=body), span)
    if not found:
        return None
    ends = map(
        ir.Assign,
        map(axis.parameter, ("start", "stop")),
        _hull(span, outer, outer.start, outer.stop),
    )
    # The host does not know the rows' lengths. It takes the rectangle for a square.
    return Mapping(
        (*ends, *found.body), lambda trips, size: found.shape(trips * 2, size), found.note, True
    )


def _hull(span: ir.Range, outer: Axis, low: ir.Expr, high: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
    """The start and the stop of all the ranges that `span` is, from `low` to `high` on `outer`."""
    ends = [substitute(span, {outer.counter.name: end}) for end in (low, build.subtract(high, 1))]
    return build.least(*(end.start for end in ends)), ir.Call(
        "max", tuple(e.stop for e in ends), INT
    )


def products(nest: Nest, triangle: ir.Range | None = None) -> Mapping | None:
    """`triangle` is the range along x, if that depends on y."""
    parts = parts_of(nest)
    if not parts or not _is_pure(nest, parts) or not (staged := _staged(nest, parts.loop)):
        return None
    if len(nest.axes) > 1 and not {0, 1} <= set(staged.values()):
        return None
    group = nest.traits.group_size
    across = 1 << (group.bit_length() // 2) if nest.axes[1:] else group
    blocking = _Blocking(
        nest, parts, staged, (across, group // across), _counts(nest, parts, across), triangle
    )
    if not blocking.depth:
        return None
    note = (
        f"{listed(staged)} go through shared memory, {blocking.depth} trips of the inner loop at a "
        f"time, and each thread takes {' x '.join(map(str, blocking.counts))} iterations"
    )
    tile, threads = [*blocking.tile, 1], blocking.threads
    return Mapping(blocking.body(), lambda trips, _: tile_shape(trips, tile, threads), note)


def _is_pure(nest: Nest, parts: Parts) -> bool:
    """Whether threads past the end can run the loop too, on zeros, with the rest of their group."""
    loop, moving = parts.loop, {axis.counter.name for axis in nest.axes[:2]}
    statements = [node for node in walk(loop.body) if isinstance(node, ir.Stmt)]
    return (
        all(isinstance(each, ir.Assign | ir.If) for each in statements)
        and not can_fail(loop)
        and all(map(nest.is_foreseen, (loop.range.start, loop.range.stop)))
        and names_in(loop.range).isdisjoint(moving)
        and not any(each.array.shape for each in memory_accesses(nest.body))
        and not contains((*parts.before, *parts.after), ir.Forever)
    )


def _staged(nest: Nest, loop: ir.For) -> Staged:
    """Empty unless each load in the loop is the same along it, or shared along an axis."""
    counter, certain, staged = loop.range.var.name, certain_loads(loop.body), Staged()
    for load in find(loop.body, ir.Load):
        names = names_in(load)
        follows = [k for k, axis in enumerate(nest.axes[:2]) if axis.counter.name in names]
        if load not in certain or not nest.is_steady(load, [counter]):
            return {}
        if counter in names:
            if len(follows) == len(nest.axes[:2]):
                return {}
            staged[load] = follows[0] if follows else None
    return staged


def _counts(nest: Nest, parts: Parts, across: int) -> tuple[int, ...]:
    """A thread's iterations along each axis: as many as its registers hold."""
    rank, group = len(nest.axes[:2]), nest.traits.group_size
    live = set(assigned_in(parts.before))
    room = _HELD_BYTES * 256 // max(group, 256) // max(1, sum(var.type.size for var in live))
    most = max(1, min(room, _COPIED_NODES // size(nest.body)))
    count = min(nest.traits.tuning.choose("unroll", _ELEMENTS if rank > 1 else 1), most)
    x = 1 << (count.bit_length() // rank if rank > 1 else count.bit_length() - 1)
    counts = (x, 1 << ((count // x).bit_length() - 1))[:rank]
    asked = (nest.tile(k) for k in range(rank))
    threads = (across, group // across)
    return tuple(
        min(count, max(1, tile // threads[k])) if tile else count
        for k, (count, tile) in enumerate(zip(counts, asked, strict=True))
    )


@dataclass
class _Blocking:
    nest: Nest
    parts: Parts
    staged: Staged
    threads: tuple[int, int]
    counts: tuple[int, ...]
    triangle: ir.Range | None

    def __post_init__(self) -> None:
        self.axes = self.nest.axes[:2]
        self.tile = [
            count * threads for count, threads in zip(self.counts, self.threads, strict=False)
        ]
        per_trip = sum(self._row(load) * load.type.size for load in self.staged)
        most = _DEPTH if self.axes[1:] else self.nest.traits.group_size
        self.depth = min(most, (1 << (self.nest.shared_bytes // per_trip).bit_length()) // 2)
        self._tiles = {
            load: ir.Array(
                f"{load.array.name}.tile#s{number}",
                load.type,
                2,
                shape=(self.depth, self._row(load)),
                shared=True,
            )
            for number, load in enumerate(self.staged)
        }

    def _width(self, load: ir.Load) -> int:
        axis = self.staged[load]
        return 1 if axis is None else self.tile[axis]

    def _row(self, load: ir.Load) -> int:
        return self._width(load) | 1  # so that a column lies in different banks

    def body(self) -> ir.Block:
        span, opening, work, closing = self.parts.loop.range, *(list[ir.Stmt]() for _ in range(3))
        for position in itertools.product(*map(range, self.counts)):
            for statements, part in zip(
                (opening, work, closing), self._iteration(position), strict=True
            ):
                statements += part
        fills = (each for load in self.staged for each in self._filled(load))
        trips = build.least(build.subtract(span.stop, _STRETCH), self.depth)
        is_whole = build.binary("<=", build.add(_STRETCH, self.depth), span.stop)
        whole, partial = (build.loop(_TRIP, 0, stop, tuple(work)) for stop in (self.depth, trips))
        stretch = (*fills, BARRIER, ir.If(is_whole, (whole,), (partial,)), BARRIER)
        loop = build.loop(_STRETCH, span.start, span.stop, stretch, self.depth)
        block = flatten((*opening, loop, *closing))
        if self.triangle:
            x, y = map(corner, self.axes)
            start, stop = _hull(self.triangle, self.axes[1], y, build.add(y, self.tile[1]))
            meets = build.binary("<", x, stop), build.binary("<", start, build.add(x, self.tile[0]))
            block = (ir.If(all_of(*meets), block),)
        for dimension, axis in enumerate(self.axes):
            block = tiled(dimension, axis, self.tile[dimension], block)
        return along_z(self.nest.axes[2:], block)

    def _iteration(self, position: tuple[int, ...]) -> list[ir.Block]:
        """What one of a thread's iterations does before the loop, in each trip, and after it."""
        before, loop, after = self.parts
        within = [
            build.add(place("thread", k), count * self.threads[k])
            for k, count in enumerate(position)
        ]
        fixed = [load for load in certain_loads(loop.body) if load not in self.staged]
        hoisted = {
            load: ir.Var(f"{load.array.name}.own#h{k}", load.type) for k, load in enumerate(fixed)
        }
        before += if_it_runs(loop, [ir.Assign(var, load) for load, var in hoisted.items()])
        held: dict[ir.Load, ir.Expr] = dict(hoisted)
        for load, which in self.staged.items():
            held[load] = ir.Load(
                self._tiles[load], (_TRIP, build.ZERO if which is None else within[which])
            )
        trip = rewrite(
            loop.body, lambda node: held.get(node) if isinstance(node, ir.Load) else None
        )
        inside = all_of(*(build.binary("<", axis.counter, axis.stop) for axis in self.axes))
        if span := self.triangle:
            inside = all_of(
                inside, ir.Binary("<=", span.start, span.var), ir.Binary("<", span.var, span.stop)
            )
        carried = [var for var in dict.fromkeys(assigned_in(before)) if var.name in names_in(trip)]
        blocks = [(*zeroed(carried), ir.If(inside, before)), trip, (ir.If(inside, after),)]
        names = copy_names(sum(blocks, ()), "p" + "_".join(map(str, position)), self.nest.reduced)
        names[loop.range.var.name] = build.add(_STRETCH, _TRIP)
        for axis, offset in zip(self.axes, within, strict=True):
            names[axis.counter.name] = build.add(corner(axis), offset)
        return [substitute(block, names) for block in blocks]

    def _filled(self, load: ir.Load) -> ir.Block:
        """Neighbouring threads load neighbouring elements, whichever counter those follow."""
        span, width, unit = self.parts.loop.range, self._width(load), load.array.unit_axis
        if unit is None or span.var.name in names_in(load.index[unit]):
            across, trip = (build.binary(op, _SLOT, self.depth) for op in ("//", "%"))
        else:
            trip, across = (build.binary(op, _SLOT, width) for op in ("//", "%"))
        values = {span.var.name: build.add(_STRETCH, trip)}
        inside = [build.binary("<", values[span.var.name], span.stop)]
        if (which := self.staged[load]) is not None:
            axis = self.axes[which]
            values[axis.counter.name] = build.add(corner(axis), across)
            inside.append(build.binary("<", values[axis.counter.name], axis.stop))
        value = ir.Select(
            all_of(*inside), substitute(load, values), build.cast(build.ZERO, load.type)
        )
        store = ir.Store(self._tiles[load], (trip, across), value)
        count, step = self.depth * width, math.prod(self.threads)
        return (build.loop(_SLOT, numbered("thread"), count, (store,), step),)
