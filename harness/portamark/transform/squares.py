"""A transposing loop in squares, which are read by rows and turned in registers."""

from __future__ import annotations

from dataclasses import replace

from portamark import ir
from portamark.ir import build
from portamark.ir.walk import (
    assigned_in,
    find,
    memory_accesses,
    names_in,
    rewrite,
    substitute,
    written_in,
)
from portamark.transform.addressing import flatten
from portamark.transform.lanes import Lanes
from portamark.transform.loops import (
    changed_in,
    has_checks,
    is_fixed,
    is_lazy,
    size,
    walks_along,
)
from portamark.transform.schedule import Traits

_BAND = 16  # rows that are read side by side
_LINE = 64
_LARGEST_BODY, _MOST_TURNED = 80, 2
_LANE = build.counter("square.lane")


def turned_loads(body: ir.Block, row: ir.Var, column: ir.Var) -> list[ir.Load]:
    """Those that `row` takes along memory, if all else that `column` moves is adjacent."""
    is_plain = all(isinstance(each, ir.Assign | ir.Store) for each in body)
    if not is_plain or size(body) > _LARGEST_BODY or has_checks(body) or is_lazy(body):
        return []
    accesses, written = memory_accesses(body), written_in(body)
    if any(a.array.shape or a.array.placement or a.array.type.is_bool for a in accesses):
        return []
    if not all(is_fixed(each.index, changed_in(body)) for each in accesses):
        return []
    moving = (each for each in accesses if column.name in names_in(each.index))
    across = list(dict.fromkeys(each for each in moving if not walks_along(each, column)))
    loads = [
        each
        for each in across
        if isinstance(each, ir.Load) and each.array.name not in written and walks_along(each, row)
    ]
    stores = find(body, ir.Store)
    is_adjacent = bool(stores) and all(walks_along(store, column) for store in stores)
    return loads if is_adjacent and len(loads) == len(across) <= _MOST_TURNED else []


class Squares:
    """It raises `NotVectorisedError` for a body that has no lanes."""

    def __init__(self, rows: ir.Range, columns: ir.Range, body: ir.Block, traits: Traits) -> None:
        self._rows, self._columns, self._body, self._masks = rows, columns, body, traits.masks
        widest = max(each.array.type.size for each in memory_accesses(body))
        self.edge = max(2, min(_BAND, traits.vector_bytes // widest))

    def nest(self, streaming: ir.Var) -> ir.Block:
        rows, columns, edge = self._rows, self._columns, self.edge
        left, right, bottom, band = (
            build.counter(f"square.{name}") for name in ("left", "right", "bottom", "band")
        )
        store = find(self._body, ir.Store)[0]
        corner = {rows.var.name: rows.start, columns.var.name: columns.start}
        before_line = build.subtract(0, ir.Address(store.array, substitute(store.index, corner)))
        lead = build.binary("//", build.binary("&", before_line, _LINE - 1), store.array.type.size)
        across = build.loop(
            columns.var, band, build.add(band, _BAND), self._square(streaming), edge
        )
        down = build.loop(rows.var, rows.start, bottom, (across,), edge)
        rest = ir.Select(build.binary("<", rows.var, bottom), right, left)
        fringes = (replace(columns, stop=left), replace(columns, start=rest))
        return (
            *flatten((ir.Assign(left, build.least(build.add(columns.start, lead), columns.stop)),)),
            ir.Assign(right, _whole(left, columns.stop, _BAND)),
            ir.Assign(bottom, _whole(build.least(rows.start, rows.stop), rows.stop, edge)),
            build.loop(band, left, right, (down,), _BAND),
            ir.For(rows, tuple(ir.For(each, flatten(self._body)) for each in fringes)),
        )

    def _square(self, streaming: ir.Var) -> ir.Block:
        row, column, block = self._rows.var, self._columns.var, list[ir.Stmt]()
        loads = turned_loads(self._body, row, column)
        turned = {load: self._turned(load, k, block) for k, load in enumerate(loads)}
        for k in range(self.edge):

            def rule(node: ir.Node, k: int = k) -> ir.Expr | None:
                return turned[node][k] if isinstance(node, ir.Load) and node in turned else None

            own = {v.name: ir.Var(f"{v.name}#r{k}", v.type) for v in assigned_in(self._body)}
            moved = {row.name: build.add(row, k), column.name: build.add(column, _LANE)}
            block += substitute(rewrite(self._body, rule), {**own, **moved})
        lanes = Lanes(_LANE, flatten(tuple(block)), self.edge, self._masks)
        return substitute(lanes.whole(streaming), {_LANE.name: build.ZERO})

    def _turned(self, load: ir.Load, serial: int, block: list[ir.Stmt]) -> list[ir.Var]:
        """Each round takes the even elements of neighbouring vectors, and then the odd ones."""
        row, column, name = self._rows.var, self._columns.var, load.array.name.partition("#")[0]
        values: list[ir.Expr] = [
            substitute(load, {row.name: build.add(row, _LANE), column.name: build.add(column, k)})
            for k in range(self.edge)
        ]
        for turn in range(self.edge.bit_length()):
            held = [ir.Var(f"{name}.turn#{serial}_{turn}_{k}", load.type) for k in range(self.edge)]
            block += map(ir.Assign, held, values)
            values = [
                ir.Call("slide", (*pair, *map(build.integer, (2, 1, offset))), load.type)
                for offset in (0, 1)
                for pair in zip(held[::2], held[1::2], strict=True)
            ]
        return held


def _whole(start: ir.Expr, stop: ir.Expr, step: int) -> ir.Expr:
    """Where the last whole step ends."""
    return build.add(start, build.binary("&", build.subtract(stop, start), -step))
