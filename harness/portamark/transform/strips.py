"""Inner loops that walk down columns, turned round so that memory is read a few rows at a time.

A strip of the parallel loop goes through each part of the body before the next, and keeps its
variables in local arrays meanwhile.
"""

from __future__ import annotations

from dataclasses import replace

from portamark import ir
from portamark.ir import build
from portamark.ir.functions import identity
from portamark.ir.walk import assigned_in, contains, find, memory_accesses, names_in
from portamark.transform.addressing import flatten
from portamark.transform.lanes import Lanes, NotVectorisedError
from portamark.transform.loops import (
    bounds,
    changed_in,
    has_checks,
    is_fixed,
    is_short,
    leaving,
    size,
    walks_across,
    walks_along,
)
from portamark.transform.schedule import Traits

_STRIP_BYTES = 2**15  # of its variables
_ROWS = 8  # streams that the hardware's prefetcher follows
_CHAINS = 4
_LARGEST_BODY = 250  # nodes
_FIRST, _LAST = build.counter("strip.first"), build.counter("strip.last")


def walks_down_columns(body: ir.Block, var: ir.Var) -> bool:
    """Whether `body` has one long loop, at its top, that goes down the column which `var` picks.

    With several, plain lanes do better: the later ones find the columns in the cache.
    """
    loops = find(body, ir.For)
    if len(loops) != 1 or has_checks(body) or size(body) > _LARGEST_BODY:
        return False
    if contains(body, ir.Atomic, ir.Reduce, ir.Forever, ir.Break, ir.Continue):
        return False
    [loop], accesses = loops, memory_accesses(loops[0])
    return (
        loop in body
        and not is_short(span := loop.range)
        and span.step in (build.ONE, build.integer(-1))
        and is_fixed(bounds(span), {var.name, *changed_in(body)})
        and span.var.name not in {each.target.name for each in find(body, ir.Assign)}
        and span.var.name not in leaving(loop, body)
        and not any(each.array.shape or each.array.placement for each in memory_accesses(body))
        and not any(walks_across(each, var) for each in accesses)
        and any(walks_along(each, var) and walks_across(each, span.var) for each in accesses)
    )


class Strips:
    """It raises `NotVectorisedError` for a body that has no lanes."""

    def __init__(self, span: ir.Range, body: ir.Block, traits: Traits) -> None:
        self._span, self._masks = span, traits.masks
        widest = max(each.array.type.size for each in memory_accesses(body))
        count = traits.vector_bytes // widest * traits.tuning.choose("unroll", _CHAINS)
        self._count = min(count, traits.max_lanes)
        at = next(k for k, each in enumerate(body) if isinstance(each, ir.For))
        self._parts = [part for part in (body[:at], body[at : at + 1], body[at + 1 :]) if part]
        shared = [
            var
            for var in dict.fromkeys(each.target for each in find(body, ir.Assign))
            if sum(var.name in names_in(part) for part in self._parts) > 1
        ]
        if any(not var.type.is_float for var in shared if var.name in _indexing(body)):
            raise NotVectorisedError("an index is worked out before its inner loop")
        most = _STRIP_BYTES // max(8, sum(var.type.size for var in shared))
        self.width = max(64, 1 << (most.bit_length() - 1))
        self._kept = {
            var: ir.Array(
                f"{var.name}.strip", replace(var.type, weak=False), 1, shape=(self.width,)
            )
            for var in shared
        }
        self._body = tuple(each for k in range(len(self._parts)) for each in self._part(k))
        self.note = (
            f"{self._count} vector lanes along `{span.var.name.partition('#')[0]}`, in strips of "
            f"{self.width} that take {_ROWS} rows at a time"
        )

    def nest(self) -> ir.Block:
        last = ir.Assign(_LAST, build.least(build.add(_FIRST, self.width), self._span.stop))
        return (
            build.loop(_FIRST, self._span.start, self._span.stop, (last, *self._body), self.width),
        )

    def _part(self, position: int) -> ir.Block:
        part, place = self._parts[position], (build.subtract(self._span.var, _FIRST),)
        earlier = {var for each in self._parts[:position] for var in assigned_in(each)}
        opening = tuple(
            ir.Assign(var, ir.Load(array, place) if var in earlier else identity("+", var.type))
            for var, array in self._kept.items()
            if var.name in names_in(part)
        )
        closing = tuple(
            ir.Store(array, place, var)
            for var, array in self._kept.items()
            if var.name in changed_in(part)
        )
        if not isinstance(loop := part[0], ir.For):
            return (
                build.loop(self._span.var, _FIRST, _LAST, flatten((*opening, *part, *closing))),
            )
        if not {var for var in self._kept if var.name in changed_in(part)} <= earlier:
            raise NotVectorisedError("an inner loop gives a variable its first value")
        span, row = loop.range, build.counter(f"{loop.range.var.name}.rows")
        stride = build.multiply(span.step, _ROWS)
        nearer = "min" if span.step == build.ONE else "max"
        stop = ir.Call(nearer, (build.add(row, stride), span.stop), row.type)
        few = replace(loop, range=replace(span, start=row, stop=stop))
        across = self._in_lanes(flatten((*opening, few, *closing)))
        return (ir.For(replace(span, var=row, step=stride), across),)

    def _in_lanes(self, body: ir.Block) -> ir.Block:
        own = {array.name for array in self._kept.values()}
        lanes = Lanes(self._span.var, body, self._count, self._masks, own)
        return lanes.plain_loop(_FIRST, _LAST)


def _indexing(body: ir.Block) -> set[str]:
    return names_in(tuple(part for access in memory_accesses(body) for part in access.index))
