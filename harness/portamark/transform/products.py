"""Recognising a matrix product in the wide sense, however its three loops are written.

For each row i and column j, a loop over k folds values of (i, k) and of (j, k) into a few scalars.
The fold may be any arithmetic, so distances and shortest paths are products too.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from portamark import ir
from portamark.ir import build
from portamark.ir.walk import (
    assigned_in,
    contains,
    find,
    map_children,
    memory_accesses,
    names_in,
    substitute,
    written_in,
)
from portamark.transform.loops import (
    bounds,
    changed_in,
    conflicts,
    has_checks,
    inlined,
    is_fixed,
    is_lazy,
    is_short,
    keep_to_their_trips,
    leaving,
    pace,
    read_first,
)
from portamark.transform.promotion import promoted

_MOST_STATE, _MOST_OPERANDS = 3, 3


@dataclass(frozen=True)
class Product:
    """Each row runs `first`, then `before`, `fold` and `after` for each column, and then `last`."""

    rows: ir.Range
    columns: ir.Range  # its bounds may depend on the row
    first: ir.Block
    before: ir.Block
    fold: ir.For
    after: ir.Block
    last: ir.Block
    state: tuple[ir.Var, ...]  # what passes from `before` to the rest
    step: ir.Block  # the fold's body, over the operands' variables
    of_row: dict[ir.Expr, ir.Var]
    of_column: dict[ir.Expr, ir.Var]


def product_in(ranges: tuple[ir.Range, ...], body: ir.Block) -> Product | None:
    """Over the last two of `ranges`, or over the last and a loop of the body."""
    if has_checks(body) or contains(body, ir.Atomic, ir.Reduce, ir.Forever, ir.Break, ir.Continue):
        return None
    if any(access.array.shape for access in memory_accesses(body)):
        return None
    if len(ranges) > 1 and (found := _matched(ranges[-2], ranges[-1], (), promoted(body), ())):
        return found
    body = _with_columns_outside(body) or body
    if not (parts := _around_one_loop(body)):
        return None
    first, loop, last = parts
    cell = promoted(loop.body)
    if (changed_in(body) & {*read_first((loop,)), *read_first(last)}) or (
        changed_in(cell) & {*read_first(cell), loop.range.var.name}
    ):
        return None
    found = _matched(ranges[-1], loop.range, first, cell, last)
    if not found or loop.range.step != build.ONE or not is_fixed(bounds(loop.range), ()):
        return None
    pairs = conflicts(memory_accesses(found.before), memory_accesses(found.after))
    return found if all(keep_to_their_trips(*pair, loop) for pair in pairs) else None


def _around_one_loop(body: ir.Block) -> tuple[ir.Block, ir.For, ir.Block] | None:
    loops = [(k, each) for k, each in enumerate(body) if isinstance(each, ir.For)]
    if len(loops) != 1:
        return None
    [(position, loop)] = loops
    return body[:position], loop, body[position + 1 :]


def _with_columns_outside(body: ir.Block) -> ir.Block | None:
    """`for j: ...` and `for k: for j: ...`, in any sequence, as one loop over j."""
    innermost = [loop for loop in find(body, ir.For) if not contains(loop.body, ir.For)]
    if len({bounds(loop.range) for loop in innermost}) != 1:
        return None
    span, cell = innermost[0].range, list[ir.Stmt]()
    for loop in innermost:
        if leaving(loop, body) or changed_in(loop.body) & {*read_first(loop.body)}:
            return None

    def opened(loop: ir.For) -> ir.Block:
        return substitute(loop.body, {loop.range.var.name: span.var})

    for statement in body:
        match statement:
            case ir.For() if statement in innermost:
                cell += opened(statement)
            case ir.For(_, (*values, ir.For() as inner)) if inner in innermost and all(
                isinstance(each, ir.Assign) for each in values
            ):
                cell.append(replace(statement, body=(*values, *opened(inner))))
            case _:
                return None
    whole, accesses = ir.For(span, tuple(cell)), memory_accesses(tuple(cell))
    is_legal = is_fixed(bounds(span), changed_in(body)) and all(
        one.index == other.index and keep_to_their_trips(one, other, whole)
        for one, other in conflicts(accesses, accesses)
    )
    return (whole,) if is_legal else None


def _matched(
    rows: ir.Range, columns: ir.Range, first: ir.Block, cell: ir.Block, last: ir.Block
) -> Product | None:
    if not (parts := _around_one_loop(cell)):
        return None
    before, fold, after = parts
    changing = {rows.var.name, columns.var.name, *changed_in(cell)}
    if is_short(fold.range) or is_short(columns) or fold.range.step != build.ONE:
        return None
    if not is_fixed(bounds(fold.range), changing) or not _is_plain(fold, rows.var, columns.var):
        return None
    if {load.array.name for load in find(fold, ir.Load)} & written_in((*first, *cell, *last)):
        return None
    state = tuple(
        v for v in dict.fromkeys(assigned_in(before)) if v.name in names_in((fold, *after))
    )
    if not leaving(fold, cell) <= {var.name for var in state} or len(state) > _MOST_STATE:
        return None
    operands = _Operands(rows.var, columns.var, fold.range.var, changed_in(cell))
    step = tuple(map(operands.named, inlined(fold.body, lambda value: True)))
    sides = operands.of_row, operands.of_column
    if contains(step, ir.Load) or names_in(step) & {rows.var.name, columns.var.name}:
        return None
    if not all(0 < len(side) <= _MOST_OPERANDS for side in sides):
        return None
    return Product(rows, columns, first, before, fold, after, last, state, step, *sides)


def _is_plain(fold: ir.For, *counters: ir.Var) -> bool:
    """Whether its loads are safe for every row and column between two that the source visits."""
    indexes = (part for load in find(fold.body, ir.Load) for part in load.index)
    if any(pace(part, var) is None for part in indexes for var in counters) or is_lazy(fold.body):
        return False
    if any(each.op in ("//", "%") for each in find(fold.body, ir.Binary)):
        return False
    only_assigns = all(isinstance(each, ir.Assign) for each in fold.body)
    return only_assigns and fold.range.var.name not in changed_in(fold.body)


class _Operands:
    """Names the largest parts of a fold that the row alone decides, or the column alone."""

    def __init__(self, row: ir.Var, column: ir.Var, depth: ir.Var, changing: set[str]) -> None:
        self.of_row: dict[ir.Expr, ir.Var] = {}
        self.of_column: dict[ir.Expr, ir.Var] = {}
        self._sides = (self.of_row, column.name, "row"), (self.of_column, row.name, "column")
        self._counters, self._changing = {row.name, column.name}, changing - {depth.name}

    def named(self, node: ir.Node) -> ir.Stmt:
        return map_children(node, self._part)  # type: ignore[return-value]

    def _part(self, value: ir.Expr) -> ir.Expr:
        names = names_in(value)
        moves = bool(names & self._counters) or contains(value, ir.Load)
        if moves and names.isdisjoint(self._changing) and not value.type.is_bool:
            for side, other, label in self._sides:
                if other not in names:
                    return side.setdefault(value, ir.Var(f"{label}.value#{len(side)}", value.type))
        return map_children(value, self._part)
