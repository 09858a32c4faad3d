"""The mapping for CPUs: each worker takes a run of tiles, and vector lanes span the last axis.

Tile sizes are launch parameters. The same tiles share the work out, keep a stencil's planes in the
cache, and cut a float sum into short pieces.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from portamark import ir
from portamark.analysis.flow import Flow
from portamark.analysis.strides import is_transposing, leading_rows, memory_order, reused_bytes
from portamark.ir import build
from portamark.ir.functions import combine
from portamark.ir.types import INT
from portamark.ir.walk import (
    assigned_in,
    contains,
    find,
    memory_accesses,
    names_in,
    substitute,
    walk,
)
from portamark.transform import gathers
from portamark.transform.addressing import flat, flatten
from portamark.transform.columns import Transposer
from portamark.transform.factoring import factored
from portamark.transform.interior import Split, idealised
from portamark.transform.lanes import Lanes, NotVectorisedError
from portamark.transform.reach import blocks_in
from portamark.transform.schedule import (
    CompensatedSum,
    Grid,
    Schedule,
    Traits,
    is_float_sum,
    place,
    start,
    widen_sums,
    widened,
)
from portamark.transform.unrolling import jammed, unrolled

_TILES = build.counter("tiles.")
_STREAMING = build.counter("streaming.")
_KEEP_SCALAR = ir.Effect(ir.Call("keep_scalar", (), INT))
_SUMMED_PER_TILE = 8192
_TRANSPOSED_TILE = 64
_ROW_MULTIPLE = 64  # a cut row keeps whole vectors and cache lines
_WORK_PER_WORKER = 40_000  # IR nodes run; less than this costs less than waking a thread
_PREFETCH_BYTES = 2048
_LINE = 64
LAYERS = 2  # of the outermost axis that a stencil takes at once
_PAIRED_LOADS = 1.75  # over those of one layer
_WIDE_REGISTERS = 24  # of the 32 that come with 64-byte vectors
_CHAINS = 4  # independent vectors that hide the latency of an accumulation
_SMALL_BODY = 100  # IR nodes; a larger one hides that latency itself, and needs the registers


class Tiles(Schedule):
    def __init__(self, flow: Flow, proved: Collection[int], traits: Traits) -> None:
        super().__init__(flow, proved, traits)
        self.ideal = flow = idealised(flow)
        self._order = memory_order(flow)
        self._ordered = [self.axes[position] for position in self._order]
        outer, inner = self._ordered[0].loop.var, self._ordered[-1].loop.var
        nested = len(self.axes) > 1
        self._reused_bytes = reused_bytes(flow, outer) if nested else 0
        self._transposing = nested and is_transposing(flow, inner)
        self._repeats = contains(self.body, ir.For, ir.Forever)
        # Inner loops may be of any length, so they always get every worker.
        self._work = _WORK_PER_WORKER if self._repeats else sum(1 for _ in walk(self.body))
        self._sums = any(map(is_float_sum, self.reductions))
        last = self._ordered[-1]
        self._split = Split(self.kernel, last.loop, self.indexed)
        self._general, self._interior = (
            (*last.prologue, *flatten(body)) for body in (self._split.general, self._split.interior)
        )
        self._lanes = self._choose_lanes()
        self._pair = self._lanes and self._paired(self._lanes)
        if self._pair:
            self._reused_bytes += self._reused_bytes // 2
            self.notes.append(
                f"two layers along `{outer.name.partition('#')[0]}` run together, and share loads"
            )
        if self._lanes and self._split.margins:
            self.notes.append(
                f"rows are split: `{inner.name.partition('#')[0]}` meets clamps, wraps, guards"
                " and checks only at the ends, which are scalar"
            )
        if self._split.setup:
            self.notes.append("indexes that are the same along a row are worked out before it")
        if self._reused_bytes or self._transposing:
            self.notes.append("blocked for the cache where the data is large enough")

    def _factored(self, body: ir.Block, hints: ir.Block) -> Lanes | None:
        """Its columns need masks for the ends of rows, and room in the registers."""
        counters, loop = [axis.loop.var.name for axis in self.axes], self._ordered[-1].loop
        is_wide = self.traits.vector_bytes >= _LINE
        registers = _WIDE_REGISTERS if is_wide else _WIDE_REGISTERS // 2
        for slides_rows in dict.fromkeys((is_wide, False)) if self.traits.masks else ():
            with contextlib.suppress(NotVectorisedError):
                changed = factored(body, loop, counters, slides_rows)
                lanes = changed and self._vectorised(flatten(changed), hints, chains=False)
                if lanes and lanes.window.held_bytes <= registers * self.traits.vector_bytes:
                    return lanes
        return None

    def _paired(self, lanes: Lanes) -> Lanes | None:
        """Two neighbouring layers at once, where they read many of the same rows."""
        loop, split = self._ordered[0].loop, self._split
        is_plain = not (self.tests or split.setup or split.margins) and loop.step == build.ONE
        if not (lanes.window and self._reused_bytes and is_plain):
            return None
        hints = self.prefetches()
        hints += substitute(hints, {loop.var.name: build.add(loop.var, 1)})
        pair = self._factored(jammed(split.interior, loop.var, LAYERS), hints)
        if not pair or contains(pair.body, ir.For) or pair.count != lanes.count:
            return None
        single, both = (len({*find(each.body, ir.Load)}) for each in (lanes, pair))
        return pair if both <= _PAIRED_LOADS * single else None

    def _choose_lanes(self) -> Lanes | None:
        hints = self.prefetches()
        try:
            lanes = self._factored(self._split.interior, hints)
            lanes = lanes or self._vectorised(self._interior, hints)
        except NotVectorisedError as reason:
            self.notes.append(f"vector lanes are left to the backend's compiler: {reason}")
            return None
        self.notes.append(f"{lanes.count} vector lanes along `{lanes.var.name.partition('#')[0]}`")
        if columns := len(lanes.window):
            self.notes.append(
                f"the stencil is factored into {columns} column{'s' * (columns > 1)}, "
                "kept in registers along the row"
            )
        for name in dict.fromkeys(store.array.name.partition("#")[0] for store in lanes.streamed):
            self.notes.append(f"stores to `{name}` bypass the cache when the data exceeds it")
        if any(call.name == "prefetch" for call in find(lanes.body, ir.Call)):
            self.notes.append(
                f"each array's leading row is prefetched {_PREFETCH_BYTES} bytes ahead"
            )
        return lanes

    def _vectorised(self, body: ir.Block, hints: ir.Block, chains: bool = True) -> Lanes:
        sizes = [access.array.type.size for access in memory_accesses(body)]
        count = self.traits.vector_bytes // max(sizes, default=8)
        waits = chains and (bool(self.reductions) or _accumulates(body))
        default = _CHAINS if waits and sum(1 for _ in walk(body)) < _SMALL_BODY else 1
        count *= self.traits.tuning.choose("unroll", default) if chains else 1
        blocks = (1 << (lanes.bit_length() - 1) for _, lanes, _ in blocks_in(body))
        count = max(2, min(count, self.traits.max_lanes, *blocks))
        body = widen_sums(body) if self._repeats else body
        # Chains stride over several lines, and their long bodies lose more by hints than they gain.
        body = body if _accumulates(body) else (*body, *hints)
        reduced = {reduction.var.name for reduction in self.reductions}
        if any(each.target.name in reduced for each in find(body, ir.Assign)):
            raise NotVectorisedError("a reduction is tested for overflow")
        lanes = Lanes(self._ordered[-1].counter, body, count, self.traits.masks)
        if counters := gathers.field_counters(lanes):
            lanes = Lanes(lanes.var, unrolled(body, counters), count, self.traits.masks)
        if not gathers.pays(lanes, self.traits.masks):
            raise NotVectorisedError("too little arithmetic pays for gathering its elements")
        return lanes

    def prefetches(self) -> ir.Block:
        places = (ir.Address(row.array, row.index) for row in leading_rows(self.ideal))
        ahead = (build.add(place, _PREFETCH_BYTES) for place in places)
        return flatten(tuple(ir.Effect(ir.Call("prefetch", (each,), INT)) for each in ahead))

    def thread_body(self) -> ir.Block:
        worker, workers, tile = place("group"), place("groups"), build.counter("tile.")
        first, last = (
            build.binary("//", build.multiply(each, _TILES), workers)
            for each in (worker, build.add(worker, 1))
        )
        sums = {r: CompensatedSum(widened(r)) for r in self.reductions if is_float_sum(r)}
        before: list[ir.Stmt] = []
        opening: list[ir.Stmt] = []
        closing: list[ir.Stmt] = []
        after: list[ir.Stmt] = []
        for reduction in self.reductions:
            running, total = widened(reduction), sums.get(reduction)
            (opening if total else before).append(start(reduction, running))
            if self._lanes:
                vector = self._lanes.widened(running if self._repeats else reduction.var)
                opening.append(start(reduction, vector))
                closing += _folded(reduction.op, vector, running)
            if total:
                before += total.begin()
                closing += total.add(running)
            after.append(self.hand_in(reduction, total.value if total else running, worker))
        work = (*self._bounds(tile), *opening, *self._nest(), *closing)
        if any(store.streaming for store in find(work, ir.Store)):
            after.append(ir.Effect(ir.Call("fence", (), tile.type)))
        return (*before, build.loop(tile, first, last, work), *after)

    def _bounds(self, tile: ir.Expr) -> ir.Block:
        """The first axis changes fastest, so consecutive tiles reuse each other's planes."""
        block: list[ir.Stmt] = []
        for axis in self._ordered:
            low, size, count = (axis.parameter(name) for name in ("low", "tile", "tiles"))
            position = tile if axis is self._ordered[-1] else build.binary("%", tile, count)
            block.append(ir.Assign(low, build.add(axis.start, build.multiply(position, size))))
            block.append(
                ir.Assign(axis.parameter("high"), build.least(build.add(low, size), axis.stop))
            )
            tile = build.binary("//", tile, count)
        return tuple(block)

    def _nest(self) -> ir.Block:
        *outer, last = (
            ir.Range(axis.counter, axis.parameter("low"), axis.parameter("high"), build.ONE)
            for axis in self._ordered
        )
        prologues = (each for axis in self._ordered[:-1] for each in axis.prologue)
        opening, pairs = (*prologues, *self._split.setup), ir.Block()
        if self._pair:
            layers, *rows = outer
            first = build.least(layers.start, layers.stop)  # a piece of a loop has spare tiles
            odd = build.binary("&", build.subtract(layers.stop, first), LAYERS - 1)
            even = replace(
                layers, stop=build.subtract(layers.stop, odd), step=build.integer(LAYERS)
            )
            pairs = build.nest((even, *rows), (*opening, *self._row(last, self._pair)))
            outer = [replace(layers, start=even.stop), *rows]
        return (*pairs, *build.nest(tuple(outer), (*opening, *self._row(last, self._lanes))))

    def _row(self, row: ir.Range, lanes: Lanes | None) -> ir.Block:
        scalar = widen_sums(self._general)
        if lanes is None:
            # Left alone, LLVM vectorises over records with gathers, at several times the cost.
            has_records = any(array.placement for array in self.kernel.arrays)
            return build.nest((row,), (_KEEP_SCALAR, *scalar) if has_records else scalar)
        vectors = partial(
            lanes.loop,
            streaming=_STREAMING,
            edge=widen_sums(self._interior),
            improve=partial(self._for_whole_vectors, lanes),
        )
        if not self._split.margins:
            return (*self.ends_ahead(row, lanes), *vectors(row.start, row.stop))
        # One copy of the general body serves both ends, and faults keep their order.
        first, last, side = map(self._ordered[-1].parameter, ("first", "last", "side"))
        is_left = build.binary("==", side, 0)
        start, stop = ir.Select(is_left, row.start, last), ir.Select(is_left, first, row.stop)
        end = build.loop(row.var, start, stop, (_KEEP_SCALAR, *scalar))
        middle = ir.If(
            ir.Binary("&", is_left, build.binary("<", first, last)), vectors(first, last)
        )
        bounds = self._split.margins.bounds(row.start, row.stop, first, last)
        return (*bounds, build.loop(side, 0, 2, (end, middle)))

    def ends_ahead(self, row: ir.Range, lanes: Lanes) -> ir.Block:
        """The lines at the ends of a streamed row are stored in part, so they must be read."""
        if not lanes.window or len(self._ordered) < 2:
            return ()
        rows, last = self._ordered[-2].counter, build.subtract(row.stop, 1)
        places = (
            ir.Address(
                store.array,
                substitute(store.index, {row.var.name: at, rows.name: build.add(rows, 1)}),
            )
            for store in lanes.streamed
            if names_in(store.index).isdisjoint(var.name for var in assigned_in(lanes.body))
            for at in (row.start, build.subtract(last, lanes.count), last)
        )
        return tuple(ir.Effect(ir.Call("prefetch", (place,), INT)) for place in places)

    def _for_whole_vectors(self, lanes: Lanes, body: ir.Block) -> ir.Block:
        if self.traits.masks:
            body = Transposer(lanes.locate, self.traits.vector_bytes, _STREAMING).transposed(body)
        streamed = {store.array for store in find(body, ir.Store) if store.streaming}
        return gathers.spread_among(body, gathers.prefetches(lanes, streamed))

    def shape(self, trips: list[int], data_bytes: int) -> tuple[Grid, dict[str, int]]:
        trips = [trips[position] for position in self._order]
        workers = max(1, min(self.traits.units, math.prod(trips) * self._work // _WORK_PER_WORKER))
        sizes = self._tile_sizes(trips, workers)
        counts = [-(-trip // size) for trip, size in zip(trips, sizes, strict=True)]
        values = {
            _TILES.name: math.prod(counts),
            _STREAMING.name: int(data_bytes > self.traits.shared_cache_bytes),
        }
        for axis, size, count in zip(self._ordered, sizes, counts, strict=True):
            values |= {axis.parameter("tile").name: size, axis.parameter("tiles").name: count}
        return Grid(groups=(min(workers, values[_TILES.name]), 1, 1)), values

    def _tile_sizes(self, trips: list[int], workers: int) -> list[int]:
        sizes = list(trips)
        if self._transposing:
            sizes[-2:] = (min(trip, _TRANSPOSED_TILE) for trip in trips[-2:])
        elif self._reused_bytes:
            points = self.traits.core_cache_bytes // self._reused_bytes
            whole_row = sizes[-1] if sizes[-1] <= points else 0  # cut rows stream less well
            self._limit(sizes, max(points // 2, whole_row), first=1)
        if self._sums:
            self._limit(sizes, _SUMMED_PER_TILE, first=0)
        # Cut further until the workers get equal shares, or so many that a spare one is no matter.
        for axis in range(len(sizes)):
            tiles = math.prod(-(-trip // size) for trip, size in zip(trips, sizes, strict=True))
            if tiles % workers == 0 or tiles >= 16 * workers:
                break
            pieces = -(-trips[axis] // sizes[axis]) * workers
            sizes[axis] = self._even(trips, axis, pieces)
        return sizes

    def _limit(self, sizes: list[int], points: int, first: int) -> None:
        """Shrink a tile, outer axes first, until its axes from `first` on hold this many points."""
        for axis in range(first, len(sizes)):
            allowed = max(1, points // math.prod(sizes[axis + 1 :]))
            sizes[axis] = self._even(sizes, axis, -(-sizes[axis] // allowed))

    def _even(self, extents: list[int], axis: int, pieces: int) -> int:
        size = -(-extents[axis] // pieces)
        if axis == len(extents) - 1 and size > _ROW_MULTIPLE:
            size = -(-size // _ROW_MULTIPLE) * _ROW_MULTIPLE
        return min(size, extents[axis])


def _accumulates(body: ir.Block) -> bool:
    """Whether each trip of some inner loop waits for the one before."""
    inside = tuple(find(body, ir.For))
    carried = (each.target.name in names_in(each.value) for each in find(inside, ir.Assign))
    return contains(inside, ir.Reduce) or any(carried)


def _folded(op: str, vector: ir.Var, running: ir.Var) -> ir.Block:
    """Combine the lanes of `vector` into `running`."""
    count, lane = vector.type.lanes, build.counter("lane.")
    memory = flat(ir.Array(f"{vector.name}.lanes", vector.type.with_lanes(1), 1, shape=(count,)))
    stored: ir.Expr = vector
    value: ir.Expr = ir.Load(memory, (lane,))
    if vector.type.is_bool:
        one, zero = (
            ir.Cast(ir.Const(bit, memory.type), memory.type.with_lanes(count)) for bit in (1, 0)
        )
        stored, value = (
            ir.Select(vector, one, zero),
            ir.Binary("!=", value, ir.Const(0, memory.type)),
        )
    step = ir.Assign(running, combine(op, running, build.cast(value, running.type)))
    return ir.Store(memory, (build.ZERO,), stored), build.loop(lane, 0, count, (step,))
