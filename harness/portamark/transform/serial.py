"""Statements that have no vector form, run for one lane after another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from portamark import ir
from portamark.ir import build
from portamark.ir.functions import combine
from portamark.ir.types import INT32
from portamark.transform.addressing import flat


def by_lane(
    name: str,
    vectors: Sequence[ir.Expr],
    mask: ir.Expr | None,
    step: Callable[..., ir.Stmt],
) -> ir.Block:
    """`step` gets a lane's element of each of `vectors`, in the lanes that `mask` leaves on."""
    lane, count = build.counter("lane."), vectors[0].type.lanes
    stores: list[ir.Stmt] = []

    def element(vector: ir.Expr) -> ir.Expr:
        kind = vector.type.with_lanes(1)
        stored = INT32 if kind.is_bool else replace(kind, weak=False)
        memory = flat(ir.Array(f"{name}.lanes#{len(stores)}", stored, 1, shape=(count,)))
        value: ir.Expr = ir.Load(memory, (lane,))
        if kind.is_bool:
            one, zero = (ir.Cast(ir.Const(k, INT32), INT32.with_lanes(count)) for k in (1, 0))
            vector, value = ir.Select(vector, one, zero), ir.Binary("!=", value, ir.Const(0, INT32))
        stores.append(ir.Store(memory, (build.ZERO,), vector))
        return build.cast(value, kind)

    statement = step(*map(element, vectors))
    if mask is not None:
        statement = ir.If(element(mask), (statement,))
    return *stores, build.loop(lane, 0, count, (statement,))


def folded(op: str, vector: ir.Var, running: ir.Var) -> ir.Block:
    """Combine the lanes of `vector` into `running`."""

    def step(value: ir.Expr) -> ir.Stmt:
        return ir.Assign(running, combine(op, running, build.cast(value, running.type)))

    return by_lane(f"{vector.name}.{vector.type.lanes}", (vector,), None, step)
