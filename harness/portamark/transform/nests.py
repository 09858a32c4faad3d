"""Loop nests for a CPU thread's tile, where plain lanes along its rows would do badly."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from portamark import ir
from portamark.ir import build
from portamark.ir.walk import find
from portamark.transform.inner_lanes import InnerLanes, follows_rows
from portamark.transform.lanes import NotVectorisedError
from portamark.transform.loops import walks_across
from portamark.transform.panels import Panels
from portamark.transform.products import product_in
from portamark.transform.promotion import promoted
from portamark.transform.schedule import Traits
from portamark.transform.sizing import ROW_MULTIPLE
from portamark.transform.squares import Squares, turned_loads
from portamark.transform.strips import Strips, walks_down_columns
from portamark.transform.versions import with_checks_at_ends, with_gathers_prefetched

_TURNED_TILE, _MIXED_TILE = (1024, 1024), (64, 512)
_LINE = 8  # elements; a cut between them would share a cache line between threads


@dataclass(frozen=True)
class Nest:
    """A flat `body` that covers a tile's last `axes`."""

    axes: int
    body: ir.Block
    notes: tuple[str, ...]
    limits: tuple[int, ...] = ()  # on the tile, along those axes
    multiple: int = ROW_MULTIPLE  # of a cut along the last axis
    on_demand: bool = False  # its tiles are long, and share no data


def reordered(
    ranges: tuple[ir.Range, ...], body: ir.Block, is_whole: bool, traits: Traits
) -> Nest | None:
    """For a body with inner loops. `ranges` are the tile's last, or if `is_whole`, all of them."""
    with contextlib.suppress(NotVectorisedError):
        if product := product_in(ranges, body):
            panels = Panels(product, traits)
            limits: tuple[int, ...] = (panels.rows, panels.columns)
            if product.columns not in ranges:  # rows may differ in length, so take fewer at once
                limits = (max(1, panels.rows // panels.height // 2) * panels.height,)
            return Nest(len(limits), panels.nest(), (panels.note,), limits, 1, on_demand=True)
    body, span = promoted(body), ranges[-1]
    with contextlib.suppress(NotVectorisedError):
        if is_whole and len(ranges) == 1 and walks_down_columns(body, span.var):
            strips = Strips(span, body, traits)
            return Nest(1, strips.nest(), (strips.note,))
    return along_inner_loops(span, (), body, traits) if follows_rows(body, span.var) else None


def transposed(
    rows: ir.Range, columns: ir.Range, body: ir.Block, streaming: ir.Var, traits: Traits
) -> Nest | None:
    """For a body with no inner loops."""
    with contextlib.suppress(NotVectorisedError):
        if loads := turned_loads(body, rows.var, columns.var):
            squares = Squares(rows, columns, body, traits)
            note = f"squares of {squares.edge} x {squares.edge} are transposed in registers"
            # Whatever else is read goes down the columns too, and must stay in the cache.
            others = {load for load in find(body, ir.Load) if walks_across(load, rows.var)}
            limits = _MIXED_TILE if others - {*loads} else _TURNED_TILE
            return Nest(2, squares.nest(streaming), (note,), limits)
    return None


def along_inner_loops(span: ir.Range, prologue: ir.Block, body: ir.Block, traits: Traits) -> Nest:
    """`span` stays scalar, and the inner loops get what they can use."""
    body = with_checks_at_ends((*prologue, *body))
    inner = InnerLanes(with_gathers_prefetched(body) if traits.in_place else body, span.var, traits)
    nest: ir.Block = (ir.For(span, inner.single),)
    if inner.bundled:
        first = build.least(span.start, span.stop)  # a piece of a loop has spare tiles
        rest = build.binary("%", build.subtract(span.stop, first), inner.bundle)
        stop = build.subtract(span.stop, rest)
        bundles = build.loop(span.var, span.start, stop, inner.bundled, inner.bundle)
        nest = bundles, build.loop(span.var, stop, span.stop, inner.single)
    return Nest(1, nest, tuple(inner.notes), multiple=max(_LINE, inner.bundle))
