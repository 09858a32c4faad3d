"""The mapping for CPUs: each worker takes a run of tiles, and vector lanes span the last axis.

Tile sizes are launch parameters. The same tiles share the work out, keep a stencil's planes in the
cache, and cut a float sum into short pieces.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from itertools import takewhile

from portamark import ir
from portamark.analysis.flow import Flow
from portamark.analysis.strides import is_transposing, leading_rows, memory_order, reused_bytes
from portamark.ir import build
from portamark.ir.functions import LIBRARY_MATH
from portamark.ir.types import INT
from portamark.ir.walk import (
    assigned_in,
    contains,
    find,
    memory_accesses,
    names_in,
    substitute,
)
from portamark.transform import gathers
from portamark.transform.addressing import flatten
from portamark.transform.columns import Transposer
from portamark.transform.factoring import factored
from portamark.transform.interior import Split, idealised
from portamark.transform.lanes import Lanes, NotVectorisedError
from portamark.transform.loops import size, with_plain_indexes
from portamark.transform.nests import Nest, along_inner_loops, reordered, transposed
from portamark.transform.privates import WORTH, Privates
from portamark.transform.promotion import promoted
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
from portamark.transform.serial import folded
from portamark.transform.sizing import ROW_MULTIPLE, Sizing
from portamark.transform.turns import TILE, TILES, in_rotation, in_runs, is_uneven, on_demand
from portamark.transform.unrolling import jammed, unrolled
from portamark.transform.variation import with_while_loops
from portamark.transform.versions import KEEP_SCALAR

_STREAMING = build.counter("streaming.")
_INNER_TRIPS = 16  # a guess
_TRANSPOSED_TILE = 64
_WORK_PER_WORKER = 40_000  # IR nodes run; less than this costs less than waking a thread
_LIBRARY_CALL, _LANES_GAIN = 40, 4  # in those nodes, and what lanes divide them by
_PREFETCH_BYTES = 2048
_LINE = 64
LAYERS = 2  # of the outermost axis that a stencil takes at once
_PAIRED_LOADS = 1.75  # over those of one layer
_WIDE_REGISTERS = 24  # of the 32 that come with 64-byte vectors
_CHAINS = 4  # independent vectors that hide the latency of an accumulation
_SEARCHES = 8  # vectors, so that many misses of the cache overlap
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
        self._ranges = tuple(
            ir.Range(axis.counter, axis.parameter("low"), axis.parameter("high"), build.ONE)
            for axis in self._ordered
        )
        self._names = [(a.parameter("tile").name, a.parameter("tiles").name) for a in self._ordered]
        self._privates = Privates(self.indexed)
        self.notes += self._privates.notes
        self._lanes: Lanes | None = None
        body = self._privates.body
        plain = with_plain_indexes(body) if self._repeats else body
        self._uneven = is_uneven(plain, {axis.loop.var.name for axis in self.axes})
        self._own = self._reordered(plain) or self._along_rows(
            promoted(plain) if self._repeats else body
        )
        self.notes += self._own.notes if self._own else ()
        self._work = self._work_of_an_iteration()
        self._sizing, self._turns = self._choose_sizing(), self._choose_turns()

    def _reordered(self, body: ir.Block) -> Nest | None:
        count = sum(1 for _ in takewhile(lambda axis: not axis.prologue, reversed(self._ordered)))
        if count > 1 and self._transposing and not self._repeats:
            rows, columns = self._ranges[-2:]
            return transposed(rows, columns, with_plain_indexes(body), _STREAMING, self.traits)
        if not (count and self._repeats):
            return None
        return reordered(self._ranges[-count:], body, count == len(self.axes), self.traits)

    def _work_of_an_iteration(self) -> float:
        if self._repeats:  # inner loops may be of any length, so they always get every worker
            return _WORK_PER_WORKER
        calls = sum(call.name in LIBRARY_MATH for call in find(self.body, ir.Call))
        return (size(self.body) + _LIBRARY_CALL * calls) / (_LANES_GAIN if self._lanes else 1)

    def _choose_sizing(self) -> Sizing:
        limits, cached = [0] * len(self.axes), 0
        if self._own and self._own.limits:
            limits[-self._own.axes :] = self._own.limits
        elif self._transposing:
            limits[-2:] = _TRANSPOSED_TILE, _TRANSPOSED_TILE
        elif self._reused_bytes:
            cached = max(1, self.traits.core_cache_bytes // self._reused_bytes)
        asked = [axis.loop.hint(self.traits.device_types).tile or 0 for axis in self._ordered]
        if any(asked):
            self.notes.append("tiles are no larger than `tile` asks")
        elif cached or self._transposing:
            self.notes.append("blocked for the cache where the data is large enough")
        return Sizing(
            tuple(own or limit for own, limit in zip(asked, limits, strict=True)),
            cached,
            any(map(is_float_sum, self.reductions)),
            self._uneven,
            self._own.multiple if self._own else ROW_MULTIPLE,
        )

    def _choose_turns(self) -> Callable[[ir.Block], ir.Block]:
        if self.traits.units == 1 or not (self._uneven or (self._own and self._own.on_demand)):
            return in_runs
        # A float's rounding must not depend on which thread comes first.
        if self.traits.in_place and not any(r.var.type.is_float for r in self.reductions):
            self.notes.append("threads take the next tile when they are free")
            return on_demand
        self.notes.append("threads take tiles in rotation")
        return in_rotation

    def _along_rows(self, body: ir.Block) -> Nest | None:
        """Choose lanes along the last axis, or else give a nest for the inner loops."""
        last = self._ordered[-1]
        outer, inner = self._ordered[0].loop.var, last.loop.var
        self._split = Split(self.kernel, last.loop, body)
        self._general, self._interior = (
            (*last.prologue, *flatten(each)) for each in (self._split.general, self._split.interior)
        )
        self._lanes = self._choose_lanes()
        if self._repeats and not self._lanes:
            return along_inner_loops(self._ranges[-1], last.prologue, body, self.traits)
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
        return None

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
        searches = any(contains(each, ir.Load) for each in find(body, ir.Forever))
        default = _CHAINS if waits and size(body) < _SMALL_BODY else 1
        default = _SEARCHES if searches else default
        count *= self.traits.tuning.choose("unroll", default) if chains else 1
        blocks = (1 << (lanes.bit_length() - 1) for _, lanes, _ in blocks_in(body))
        count = max(2, min(count, self.traits.max_lanes, *blocks))
        body = widen_sums(body) if self._repeats else body
        # Chains stride over several lines, and their long bodies lose more by hints than they gain.
        body = body if _accumulates(body) else (*body, *hints)
        var, reduced = self._ordered[-1].counter, [each.var.name for each in self.reductions]
        body = with_while_loops(body, var)
        lanes = Lanes(var, body, count, self.traits.masks, reductions=reduced)
        if not lanes.diverges and (counters := gathers.field_counters(lanes)):
            lanes = Lanes(var, unrolled(body, counters), count, self.traits.masks, (), reduced)
        if not gathers.pays(lanes, self.traits.masks):
            raise NotVectorisedError("too little arithmetic pays for gathering its elements")
        return lanes

    def prefetches(self) -> ir.Block:
        places = (ir.Address(row.array, row.index) for row in leading_rows(self.ideal))
        ahead = (build.add(place, _PREFETCH_BYTES) for place in places)
        return flatten(tuple(ir.Effect(ir.Call("prefetch", (each,), INT)) for each in ahead))

    def thread_body(self) -> ir.Block:
        worker = place("group")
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
                closing += folded(reduction.op, vector, running)
            if total:
                before += total.begin()
                closing += total.add(running)
            after.append(self.hand_in(reduction, total.value if total else running, worker))
        work = (*self._bounds(TILE), *opening, *self._nest(), *closing)
        if any(store.streaming for store in find(work, ir.Store)):
            after.append(ir.Effect(ir.Call("fence", (), INT)))
        return (*before, *self._privates.around(self._turns(work)), *after)

    def _bounds(self, tile: ir.Expr) -> ir.Block:
        """The first axis changes fastest, so consecutive tiles reuse each other's planes."""
        block: list[ir.Stmt] = []
        for axis in self._ordered:
            low, length, count = (axis.parameter(name) for name in ("low", "tile", "tiles"))
            position = tile if axis is self._ordered[-1] else build.binary("%", tile, count)
            block.append(ir.Assign(low, build.add(axis.start, build.multiply(position, length))))
            block.append(
                ir.Assign(axis.parameter("high"), build.least(build.add(low, length), axis.stop))
            )
            tile = build.binary("//", tile, count)
        return tuple(block)

    def _nest(self) -> ir.Block:
        *outer, last = self._ranges
        if self._own:
            covered, body = self._own.axes, self._own.body
            prologues = (each for axis in self._ordered[:-covered] for each in axis.prologue)
            return build.nest(self._ranges[:-covered], (*prologues, *body))
        outside = (each for axis in self._ordered[:-1] for each in axis.prologue)
        opening, pairs = (*outside, *self._split.setup), ir.Block()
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
            return build.nest((row,), (KEEP_SCALAR, *scalar) if has_records else scalar)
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
        end = build.loop(row.var, start, stop, (KEEP_SCALAR, *scalar))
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
        points = math.prod(trips)
        workers = max(1, min(self.traits.units, int(points * self._work) // _WORK_PER_WORKER))
        is_one_tile = workers == 1 and points <= self._sizing.uncut_points
        sizes, tiles = trips if is_one_tile else self._sizing.sizes(trips, workers), 1
        values = {
            _STREAMING.name: int(data_bytes > self.traits.shared_cache_bytes),
            WORTH.name: points * (_INNER_TRIPS if self._repeats else 1) // (2 * workers),
        }
        for (size_name, count_name), trip, each in zip(self._names, trips, sizes, strict=True):
            values[size_name], values[count_name] = each, (count := -(-trip // each))
            tiles *= count
        values[TILES.name] = tiles
        return Grid((min(workers, tiles), 1, 1)), values


def _accumulates(body: ir.Block) -> bool:
    """Whether each trip of some inner loop waits for the one before."""
    inside = (*find(body, ir.For), *find(body, ir.Forever))
    carried = (each.target.name in names_in(each.value) for each in find(inside, ir.Assign))
    return contains(inside, ir.Reduce) or any(carried)
