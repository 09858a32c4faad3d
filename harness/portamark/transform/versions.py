"""Inner loops over a range from memory, such as a sparse row: cheaper checks, and prefetching."""

from __future__ import annotations

from dataclasses import replace

from portamark import ir
from portamark.ir import build
from portamark.ir.types import INT
from portamark.ir.walk import contains, find, rewrite, substitute, written_in
from portamark.transform.loops import (
    bounds,
    changed_in,
    inlined,
    is_fixed,
    is_innermost,
    is_lazy,
    pace,
    size,
)

KEEP_SCALAR = ir.Effect(ir.Call("keep_scalar", (), INT))
_LARGEST_COPIED = 200  # nodes
_AHEAD = 48  # trips


def with_checks_at_ends(body: ir.Block) -> ir.Block:
    """An index that follows the counter is in range if it is at both ends. If not, test each."""

    def rule(loop: ir.Node) -> ir.Stmt | None:
        if not isinstance(loop, ir.For) or not is_innermost(loop) or size(loop) > _LARGEST_COPIED:
            return None
        span, changing, tests = loop.range, changed_in(loop), dict[ir.Expr, None]()
        is_plain = span.step == build.ONE and is_fixed(bounds(span), changing)
        if not is_plain or span.var.name in changed_in(loop.body):
            return None

        def unchecked(node: ir.Node) -> ir.Expr | None:
            match node:
                case ir.Call("checked_index", (index, extent, _)) if _is_sum(index):
                    step = pace(index, span.var, changing)
                    if step not in (-1, 0, 1) or not is_fixed(extent, changing):
                        return None
                    ends = span.start, build.subtract(span.stop, 1)
                    for value in (substitute(index, {span.var.name: end}) for end in ends):
                        tests[build.binary("<=", 0, value)] = None
                        tests[build.binary("<", value, extent)] = None
                    return index
            return None

        quick = rewrite(loop, unchecked)
        if not tests:
            return None
        holds = build.binary("<=", 0, span.start)  # so the count of trips cannot overflow
        for test in tests:
            holds = ir.Binary("&", holds, test)
        return ir.If(holds, (quick,), (replace(loop, body=(KEEP_SCALAR, *loop.body)),))

    return rewrite(body, rule)


def _is_sum(index: ir.Expr) -> bool:
    """So it is safe to work out even where the source would not."""
    return all(each.op in "+-*" for each in find(index, ir.Binary)) and not contains(index, ir.Call)


def with_gathers_prefetched(body: ir.Block) -> ir.Block:
    """For `x[columns[k]]` in a loop over k. It reads `columns` anywhere, so only on the host."""
    written = written_in(body)

    def rule(loop: ir.Node) -> ir.Stmt | None:
        if not isinstance(loop, ir.For) or not is_innermost(loop) or KEEP_SCALAR in loop.body:
            return None
        var, hints = loop.range.var, dict[ir.Stmt, None]()
        values = inlined(loop.body, lambda value: value.type.is_integer)
        always = tuple(
            each for each in loop.body if isinstance(each, ir.Assign) and not is_lazy(each)
        )
        lists = find(always, ir.Load)  # every trip reads these, so they are not empty
        for load in find(values, ir.Load):
            match tuple(map(_bare, load.index)):
                case (ir.Load(array, (index,)) as source,) if (
                    index == var and source in lists and not array.shape and not load.array.shape
                ) and array.name not in written:
                    last = build.subtract(array.extent(0), 1)
                    ahead = ir.Load(array, (build.least(build.add(var, _AHEAD), last),))
                    place = ir.Address(load.array, (build.cast(ahead, INT),))
                    hints[ir.Effect(ir.Call("prefetch", (place,), INT))] = None
        return replace(loop, body=(*loop.body, *hints)) if hints else None

    return rewrite(body, rule)


def _bare(index: ir.Expr) -> ir.Expr:
    match index:
        case ir.Call("checked_index", (inner, *_)) | ir.Cast(inner) if inner.type.is_integer:
            return _bare(inner)
    return index
