"""Which tiles each CPU thread takes."""

from __future__ import annotations

from portamark import ir
from portamark.ir import build
from portamark.ir.types import INT, INT32
from portamark.ir.walk import contains, find, names_in
from portamark.transform.loops import bounds, changed_in
from portamark.transform.schedule import FAULTS, place

TILE, TILES = build.counter("tile."), build.counter("tiles.")
_DRAWN = (build.ONE,)  # beside the fault, in the results buffer


def is_uneven(body: ir.Block, counters: set[str]) -> bool:
    """Whether its inner loops may be longer in some iterations than in others."""
    changing = counters | changed_in(body)
    return (
        contains(body, ir.Forever, ir.Break)
        or any(contains(branch, ir.For) for branch in find(body, ir.If))
        or any(
            contains(bounds(span), ir.Load) or names_in(bounds(span)) & changing
            for span in find(body, ir.Range)
        )
    )


def in_runs(work: ir.Block) -> ir.Block:
    """Neighbouring tiles, which may reuse each other's data."""
    first, last = (
        build.binary("//", build.multiply(each, TILES), place("groups"))
        for each in (place("group"), build.add(place("group"), 1))
    )
    return (build.loop(TILE, first, last, work),)


def in_rotation(work: ir.Block) -> ir.Block:
    return (build.loop(TILE, place("group"), TILES, work, place("groups")),)


def on_demand(work: ir.Block) -> ir.Block:
    """A thread draws its next tile after each. The last draw leaves the counter at 0 again."""
    drawn = ir.Var("drawn.", INT32)
    is_last = build.binary("==", build.cast(drawn, INT), build.subtract(TILES, 1))
    trip = (
        ir.If(build.binary(">=", TILE, TILES), (ir.Break(),)),
        *work,
        ir.Atomic("+", FAULTS, _DRAWN, ir.Const(1, INT32), drawn),
        ir.If(is_last, (ir.Store(FAULTS, _DRAWN, ir.Const(0, INT32)),)),
        ir.Assign(TILE, build.add(build.cast(drawn, INT), place("groups"))),
    )
    return ir.Assign(TILE, place("group")), ir.Forever(trip)
