"""Atomic updates that a group gathers in shared memory, and hands on once."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from portamark import ir
from portamark.analysis.linear import linear
from portamark.ir import build
from portamark.ir.functions import identity
from portamark.ir.walk import find, memory_accesses, rewrite
from portamark.transform.addressing import flatten
from portamark.transform.atomics import commute
from portamark.transform.gpu.nest import BARRIER, Nest, listed, numbered

_MOST_BYTES = 16 * 1024  # more would leave room for too few groups on a multiprocessor
_BIN = build.counter("bin.")


class Bins(NamedTuple):
    """Around a mapping's body. Elements past the last bin are still updated in place."""

    nest: Nest
    opening: ir.Block = ()
    closing: ir.Block = ()
    note: str = ""


def with_bins(nest: Nest, room: int) -> Bins:
    """`room` is the bytes of shared memory that they may take."""
    atomics = {each.array: each for each in find(nest.body, ir.Atomic)}
    chosen = [each for array, each in atomics.items() if _is_contended(nest, array)]
    if not chosen:
        return Bins(nest)
    count = min(_MOST_BYTES, room) // sum(each.array.type.size for each in chosen)
    body, opening, closing = nest.body, list[ir.Stmt](), list[ir.Stmt]()
    for atomic in chosen:
        array, nothing = atomic.array, identity(atomic.op, atomic.array.type)
        bins = ir.Array(f"{array.name}.bins", array.type, 1, 0, (count,), shared=True)
        body = _redirected(body, array, bins, count)
        extents = [array.extent(axis) for axis in range(array.rank)]
        used, held = build.least(reduce(build.multiply, extents), count), ir.Load(bins, (_BIN,))
        # An untouched element may not be on the device.
        update = ir.Atomic(atomic.op, array, _unravelled(extents), held)
        steps: ir.Block = (
            ir.Store(bins, (_BIN,), nothing),
            ir.If(ir.Binary("!=", held, nothing), (update,)),
        )
        for block, step in zip((opening, closing), steps, strict=True):
            block.append(
                build.loop(_BIN, numbered("thread"), used, (step,), nest.traits.group_size)
            )
    note = (
        f"each group gathers its updates of {listed(chosen)} in shared memory, up to {count} bins"
    )
    return Bins(
        replace(nest, body=body), flatten((*opening, BARRIER)), flatten((BARRIER, *closing)), note
    )


def _is_contended(nest: Nest, array: ir.Array) -> bool:
    """Where neighbouring threads update neighbouring elements, bins would save nothing."""
    uses = [each for each in memory_accesses(nest.body) if each.array == array]
    x = nest.axes[0].counter
    return (
        commute(uses)
        and array.type.size >= 4
        and not any(x in dict(linear(part).terms) for each in uses for part in each.index)
    )


def _redirected(body: ir.Block, array: ir.Array, bins: ir.Array, count: int) -> ir.Block:
    index = [build.counter(f"{bins.name}.at{axis}") for axis in range(array.rank)]
    value = ir.Var(f"{bins.name}.term", array.type)
    number: ir.Expr = index[0]
    for axis in range(1, array.rank):
        number = build.add(build.multiply(number, array.extent(axis)), index[axis])

    def rule(node: ir.Node) -> ir.Block | None:
        if not isinstance(node, ir.Atomic) or node.array != array:
            return None
        near = ir.Atomic(node.op, bins, (number,), value)
        far = replace(node, index=tuple(index), value=value)
        choice = ir.If(build.binary("<", number, count), (near,), (far,))
        return (*map(ir.Assign, index, node.index), ir.Assign(value, node.value), choice)

    return rewrite(body, rule)


def _unravelled(extents: list[ir.Expr]) -> tuple[ir.Expr, ...]:
    rest: ir.Expr = _BIN
    index = []
    for extent in reversed(extents[1:]):
        index.append(build.binary("%", rest, extent))
        rest = build.binary("//", rest, extent)
    return (rest, *reversed(index))
