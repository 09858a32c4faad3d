"""A kernel body that is one inner loop with some statements around it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from portamark import ir
from portamark.analysis.flow import jumps
from portamark.ir import build
from portamark.ir.walk import contains, find, memory_accesses, rewrite
from portamark.transform.gpu.nest import Nest, certain_loads, is_arithmetic

_SHORT = 32


class Parts(NamedTuple):
    before: ir.Block
    loop: ir.For
    after: ir.Block


def parts_of(nest: Nest) -> Parts | None:
    """Around the first loop that may be long. An element that it accumulates becomes a variable."""
    body = nest.body
    position = next((k for k, each in enumerate(body) if _may_be_long(each)), None)
    if position is None or jumps(body, ir.Continue):
        return None
    loop = body[position]
    assert isinstance(loop, ir.For)
    if jumps(loop.body, ir.Break) or loop.range.step != build.ONE:
        return None
    loads, loop, stores = _promoted(nest, loop)
    return Parts((*body[:position], *loads), loop, (*stores, *body[position + 1 :]))


def _may_be_long(statement: ir.Stmt) -> bool:
    match statement:
        case ir.For(ir.Range(_, ir.Const(start), ir.Const(stop))):
            return stop - start > _SHORT
    return isinstance(statement, ir.For)


def if_it_runs(loop: ir.For, block: Collection[ir.Stmt]) -> ir.Block:
    """What an empty loop would have touched need not exist."""
    runs = build.binary("<", loop.range.start, loop.range.stop)
    return (ir.If(runs, tuple(block)),) if block else ()


def zeroed(variables: Collection[ir.Var]) -> ir.Block:
    return tuple(ir.Assign(var, build.cast(build.ZERO, var.type)) for var in variables)


def _promoted(nest: Nest, loop: ir.For) -> tuple[ir.Block, ir.For, ir.Block]:
    """`c[i, j] += ...` in every trip, as a load before the loop and a store after it."""
    held: dict[ir.Load, ir.Var] = {}
    is_plain = not contains(loop.body, ir.Continue) and is_arithmetic(loop.range.start)
    for store in (each for each in loop.body if is_plain and isinstance(each, ir.Store)):
        element = ir.Load(store.array, store.index)
        uses = [each for each in memory_accesses(loop) if each.array == store.array]
        if (
            element in certain_loads(loop.body)
            and all(map(nest.is_foreseen, store.index))
            and all(each.index == store.index and not isinstance(each, ir.Atomic) for each in uses)
            and not find(loop.range, ir.Load)
        ):
            held[element] = ir.Var(f"{store.array.name}.held", store.array.type)

    def rule(node: ir.Node) -> ir.Node | None:
        if isinstance(node, ir.Load | ir.Store) and (
            var := held.get(ir.Load(node.array, node.index))
        ):
            return ir.Assign(var, node.value) if isinstance(node, ir.Store) else var
        return None

    loads = [ir.Assign(var, element) for element, var in held.items()]
    stores = [ir.Store(element.array, element.index, var) for element, var in held.items()]
    opening = (*zeroed(held.values()), *if_it_runs(loop, loads))
    return opening, replace(loop, body=rewrite(loop.body, rule)), if_it_runs(loop, stores)
