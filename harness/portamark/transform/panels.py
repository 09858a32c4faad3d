"""A product in blocks for the cache, from packed operands, with a tile of it in registers."""

from __future__ import annotations

import math
from dataclasses import replace

from portamark import ir
from portamark.ir import build
from portamark.ir.functions import identity
from portamark.ir.walk import assigned_in, find, names_in, substitute
from portamark.transform.addressing import flatten
from portamark.transform.lanes import Lanes
from portamark.transform.loops import walks_along
from portamark.transform.products import Product
from portamark.transform.schedule import Traits

_MOST_ROWS = 12  # in registers
_MOST_SCRATCH = 5 * 2**17  # bytes of a thread's stack
_LEAST_COLUMNS, _LEAST_DEPTH = 8, 4  # below these, the loops run as they are written

_TOP, _BOTTOM, _LEFT, _RIGHT = (
    build.counter(f"block.{n}") for n in ("top", "bottom", "left", "right")
)
_FRONT, _DEPTH = build.counter("block.front"), build.counter("block.depth")
_ROW, _COLUMN, _STEP, _LANE = (
    build.counter(f"panel.{n}") for n in ("row", "column", "step", "lane")
)


def _greatest(left: ir.Expr, right: ir.Expr) -> ir.Expr:
    return ir.Call("max", (left, right), left.type)


def _rounded_up(value: ir.Expr, multiple: int) -> ir.Expr:
    return build.multiply(build.binary("//", build.add(value, multiple - 1), multiple), multiple)


class Panels:
    """It raises `NotVectorisedError` for a fold that has no lanes."""

    def __init__(self, product: Product, traits: Traits) -> None:
        self._product = product
        operands = [*product.of_row.values(), *product.of_column.values()]
        self._held = [var for var in product.state if var.name in names_in(product.step)]
        is_wide = traits.vector_bytes >= 64
        per_vector = max(
            2, traits.vector_bytes // max(v.type.size for v in (*operands, *self._held))
        )
        vectors = traits.tuning.choose("unroll", 4 if is_wide and len(operands) == 2 else 2)
        self.width = min(traits.max_lanes, per_vector * vectors)
        registers = (24 if is_wide else 12) // max(1, self.width // per_vector * len(self._held))
        self.height = max(1, min(_MOST_ROWS, registers))
        # A block is `edge` square and half as deep, and all of its scratch stays in the cache.
        room = min(_MOST_SCRATCH, traits.core_cache_bytes * 5 // 8)
        each = sum(v.type.size for v in product.state) + sum(v.type.size for v in operands) / 2
        edge = math.isqrt(int(room / each))
        self.rows, self.columns = (max(1, edge // n) * n for n in (self.height, self.width))
        self._depth = max(_LEAST_DEPTH, edge // 2)
        sizes = dict.fromkeys(product.state, self.rows * self.columns)
        sizes |= dict.fromkeys(product.of_row.values(), self.rows * self._depth)
        sizes |= dict.fromkeys(product.of_column.values(), self.columns * self._depth)
        self._scratch = {
            var: ir.Array(f"block.{var.name}", replace(var.type, weak=False), 1, shape=(count,))
            for var, count in sizes.items()
        }
        self._in_registers = self._register_tile(traits)
        self.note = (
            f"a product: operands are packed in blocks of {self.rows} x {self.columns} x "
            f"{self._depth}, and {self.height} x {self.width} results stay in registers"
        )

    def nest(self) -> ir.Block:
        """Over all of the product's rows and columns."""
        product, rows, fold = self._product, self._product.rows, self._product.fold.range
        low, high = build.counter("block.low"), build.counter("block.high")
        start, stop = build.counter("block.start"), build.counter("block.stop")
        cell = (*product.before, product.fold, *product.after)
        as_written = build.loop(rows.var, low, high, (ir.For(product.columns, cell),))
        block = (
            ir.Assign(_RIGHT, build.least(build.add(_LEFT, self.columns), stop)),
            *self._block(),
        )
        is_large = ir.Binary(
            "and",
            build.binary(">=", build.subtract(stop, start), _LEAST_COLUMNS),
            build.binary(">=", build.subtract(fold.stop, fold.start), _LEAST_DEPTH),
        )
        first, last = (
            (build.loop(rows.var, low, high, part),) if part else ()
            for part in (product.first, product.last)
        )
        work = (
            ir.Assign(high, build.least(build.add(low, self.rows), rows.stop)),
            *first,
            *self._hull(low, high, (_TOP, _BOTTOM, start, stop)),
            ir.If(is_large, (build.loop(_LEFT, start, stop, block, self.columns),), (as_written,)),
            *last,
        )
        return flatten((build.loop(low, rows.start, rows.stop, work, self.rows),))

    def _hull(self, low: ir.Expr, high: ir.Expr, box: tuple[ir.Var, ...]) -> ir.Block:
        """The least box around the cells of these rows. With no cell, it has no columns."""
        row, columns, (top, bottom, left, right) = (
            self._product.rows.var,
            self._product.columns,
            box,
        )
        opened = map(ir.Assign, (top, left, right), (row, columns.start, columns.stop))
        widened = (
            ir.If(build.binary("==", left, right), tuple(opened)),
            ir.Assign(bottom, build.add(row, 1)),
            ir.Assign(left, build.least(left, columns.start)),
            ir.Assign(right, _greatest(right, columns.stop)),
        )
        has_cells = build.binary("<", columns.start, columns.stop)
        zeros = (ir.Assign(var, build.ZERO) for var in box)
        return (*zeros, build.loop(row, low, high, (ir.If(has_cells, widened),)))

    def _cells(self, body: ir.Block) -> ir.For:
        row, columns = self._product.rows.var, self._product.columns
        start, stop = _greatest(_LEFT, columns.start), build.least(_RIGHT, columns.stop)
        return build.loop(row, _TOP, _BOTTOM, (build.loop(columns.var, start, stop, body),))

    def _block(self) -> ir.Block:
        product, fold, scratch = self._product, self._product.fold.range, self._scratch
        row = build.multiply(build.subtract(product.rows.var, _TOP), self.columns)
        place = (build.add(row, build.subtract(product.columns.var, _LEFT)),)
        zeros = {var: identity("+", var.type) for var in product.state}
        used = build.multiply(_rounded_up(build.subtract(_BOTTOM, _TOP), self.height), self.columns)
        # What lies around the cells is computed too, and must not be slow numbers.
        cleared = tuple(ir.Store(scratch[var], (_LANE,), zero) for var, zero in zeros.items())
        saved = (ir.Store(scratch[var], place, var) for var in product.state)
        restored = (ir.Assign(var, ir.Load(scratch[var], place)) for var in product.state)
        layer = (
            ir.Assign(_DEPTH, build.least(self._depth, build.subtract(fold.stop, _FRONT))),
            self._packed(product.of_column, product.columns.var, _LEFT, _RIGHT, self.width),
            self._packed(product.of_row, product.rows.var, _TOP, _BOTTOM, self.height),
            self._tiles(),
        )
        return (
            build.loop(_LANE, 0, used, cleared),
            self._cells((*map(ir.Assign, zeros, zeros.values()), *product.before, *saved)),
            build.loop(_FRONT, fold.start, fold.stop, layer, self._depth),
            self._cells((*restored, *product.after)),
        )

    def _place(self, panel: ir.Expr, lane: ir.Expr | int, width: int) -> tuple[ir.Expr]:
        """A panel holds `width` neighbours side by side, for each step of the fold."""
        return (build.add(build.multiply(panel, self._depth), build.multiply(_STEP, width), lane),)

    def _packed(
        self, operands: dict[ir.Expr, ir.Var], var: ir.Var, low: ir.Var, high: ir.Var, width: int
    ) -> ir.For:
        """The last panel is filled up with copies of its last neighbour."""
        depth, count = self._product.fold.range.var, build.subtract(high, low)
        own = build.add(low, _COLUMN, _LANE)

        def copies(position: ir.Expr) -> ir.Block:
            moved = {var.name: position, depth.name: build.add(_FRONT, _STEP)}
            place = self._place(_COLUMN, _LANE, width)
            return tuple(
                ir.Store(self._scratch[name], place, substitute(value, moved))
                for value, name in operands.items()
            )

        clamped = copies(build.least(own, build.subtract(high, 1)))
        if any(walks_along(load, var) for load in find(tuple(operands), ir.Load)):
            whole, cut = ((build.loop(_LANE, 0, width, each),) for each in (copies(own), clamped))
            panel = ir.If(build.binary("<=", build.add(_COLUMN, width), count), whole, cut)
            return build.loop(_STEP, 0, _DEPTH, (build.loop(_COLUMN, 0, count, (panel,), width),))
        if width <= _MOST_ROWS:  # few enough rows to read side by side
            panel_ = build.loop(_STEP, 0, _DEPTH, (build.loop(_LANE, 0, width, clamped),))
        else:
            panel_ = build.loop(_LANE, 0, width, (build.loop(_STEP, 0, _DEPTH, clamped),))
        return build.loop(_COLUMN, 0, count, (panel_,), width)

    def _tiles(self) -> ir.For:
        """Those of the block that hold a cell."""
        box = tuple(build.counter(f"panel.{name}") for name in ("top", "bottom", "left", "right"))
        top = build.add(_TOP, _ROW)
        hull = self._hull(top, build.least(build.add(top, self.height), _BOTTOM), box)
        start = build.binary("&", build.subtract(_greatest(box[2], _LEFT), _LEFT), -self.width)
        stop = build.subtract(build.least(box[3], _RIGHT), _LEFT)
        across = build.loop(_COLUMN, start, stop, self._in_registers, self.width)
        return build.loop(_ROW, 0, build.subtract(_BOTTOM, _TOP), (*hull, across), self.height)

    def _register_tile(self, traits: Traits) -> ir.Block:
        product, scratch = self._product, self._scratch
        loads: list[ir.Stmt] = []
        stores: list[ir.Stmt] = []
        step: list[ir.Stmt] = [
            ir.Assign(var, ir.Load(scratch[var], self._place(_COLUMN, _LANE, self.width)))
            for var in product.of_column.values()
        ]
        for row in range(self.height):
            own: dict[str, ir.Expr] = {
                var.name: ir.Load(scratch[var], self._place(_ROW, row, self.height))
                for var in product.of_row.values()
            }
            own[product.fold.range.var.name] = build.add(_FRONT, _STEP)
            named = {
                v: ir.Var(f"{v.name}#r{row}", v.type)
                for v in (*self._held, *assigned_in(product.step))
            }
            step += substitute(product.step, own | {v.name: new for v, new in named.items()})
            place = (
                build.add(build.multiply(_ROW, self.columns), _COLUMN, _LANE, row * self.columns),
            )
            loads += (ir.Assign(named[var], ir.Load(scratch[var], place)) for var in self._held)
            stores += (ir.Store(scratch[var], place, named[var]) for var in self._held)
        body = flatten((*loads, build.loop(_STEP, 0, _DEPTH, tuple(step)), *stores))
        lanes = Lanes(_LANE, body, self.width, traits.masks, {a.name for a in scratch.values()})
        return substitute(lanes.whole(), {_LANE.name: build.ZERO})
