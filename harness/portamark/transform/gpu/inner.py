"""A kernel body that is one inner loop with some statements around it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import NamedTuple

from portamark import ir
from portamark.analysis.flow import jumps
from portamark.analysis.linear import linear
from portamark.ir import build
from portamark.ir.walk import contains, find, memory_accesses, names_in, rewrite
from portamark.transform.atomics import commute
from portamark.transform.gpu.nest import Nest, certain_loads, is_arithmetic

_SHORT = 32

Access = ir.Load | ir.Store | ir.Atomic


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


def trips_are_independent(nest: Nest, parts: Parts) -> bool:
    """It is proved here even under a `loop` directive, whose claim nothing has checked."""
    loop, around = parts.loop, memory_accesses((*parts.before, *parts.after))
    inside = memory_accesses(loop)
    if any(each.array.shape and not each.array.shared for each in inside):
        return False
    for name in {each.array.name for each in inside} & nest.written:
        uses = [each for each in inside if each.array.name == name]
        others = [each for each in around if each.array.name == name]
        if commute([*uses, *others]):
            continue
        pairs = combinations_with_replacement(uses, 2)
        if others or not all(_meet_in_one_trip(nest, loop.range.var, *pair) for pair in pairs):
            return False
    return True


def _meet_in_one_trip(nest: Nest, counter: ir.Var, one: Access, other: Access) -> bool:
    """Whether they can meet only at one value of `counter`, as `[i, k]` and `[k, i]` do."""
    pinned: tuple[set[object], set[object]] = (set(), set())
    for pair in zip(one.index, other.index, strict=True):
        if not all(nest.is_foreseen(part, [counter.name]) for part in pair):
            continue
        rests = [linear(part) - linear(counter) for part in pair]
        follows = [all(counter.name not in names_in(a) for a, _ in rest.terms) for rest in rests]
        if all(follows) and rests[0] == rests[1]:
            return True
        for side in (0, 1):
            if follows[side] and counter.name not in names_in(pair[1 - side]):
                pinned[side].add(linear(pair[1 - side]) - rests[side])
    return bool(pinned[0] & pinned[1])
