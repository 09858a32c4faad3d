"""An element that an inner loop keeps updating, as in `c[i, j] += ...`, becomes a variable."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from portamark import ir
from portamark.ir import build
from portamark.ir.functions import identity
from portamark.ir.walk import contains, memory_accesses, rewrite
from portamark.transform.loops import Access, bounds, changed_in, is_fixed, never_meet


def promoted(body: ir.Block, serials: Iterator[int] | None = None) -> ir.Block:
    serials, done = serials or itertools.count(), list[ir.Stmt]()
    for statement in body:
        if isinstance(statement, ir.If):
            sides = (promoted(side, serials) for side in (statement.then, statement.otherwise))
            done.append(ir.If(statement.condition, *sides))
        elif isinstance(statement, ir.For):
            loop, after = replace(statement, body=promoted(statement.body, serials)), ir.Block()
            while element := _updated_element(loop):
                name = element.array.name.partition("#")[0]
                held = ir.Var(f"{name}.held#p{next(serials)}", element.array.type)
                after += _hold(element, held, loop.range, done)
                loop = _in_variable(loop, element, held)
            done += (loop, *after)
        else:
            done.append(statement)
    return tuple(done)


def _is_same(one: Access, other: Access) -> bool:
    return (one.array, one.index) == (other.array, other.index)


def _updated_element(loop: ir.For) -> ir.Store | None:
    """One that every trip stores, and that no other access of the loop can reach."""
    changing, accesses = changed_in(loop), memory_accesses(loop.body)
    is_plain = loop.range.step == build.ONE and is_fixed(bounds(loop.range), changing)
    if not is_plain or contains(loop.body, ir.Break, ir.Continue):
        return None
    for store in loop.body:
        if (
            isinstance(store, ir.Store)
            and not store.array.shape
            and is_fixed(store.index, changing)
        ):
            others = [each for each in accesses if each.array == store.array]
            if not contains(tuple(others), ir.Atomic) and all(
                _is_same(store, each) or never_meet(store, each, loop) for each in others
            ):
                return store
    return None


def _hold(element: ir.Store, held: ir.Var, span: ir.Range, before: list[ir.Stmt]) -> ir.Block:
    """Give `held` its first value in `before`, and return what stores its last."""
    store = replace(element, value=held)
    if before and isinstance(last := before[-1], ir.Store) and _is_same(last, element):
        before[-1] = ir.Assign(held, last.value)
        return (store,)
    runs = build.binary("<", span.start, span.stop)  # or else the element need not exist
    before.append(ir.Assign(held, identity("+", held.type)))
    before.append(ir.If(runs, (ir.Assign(held, ir.Load(element.array, element.index)),)))
    return (ir.If(runs, (store,)),)


def _in_variable(loop: ir.For, element: ir.Store, held: ir.Var) -> ir.For:
    def rule(node: ir.Node) -> ir.Node | None:
        if not isinstance(node, ir.Load | ir.Store) or not _is_same(node, element):
            return None
        return held if isinstance(node, ir.Load) else ir.Assign(held, node.value)

    return rewrite(loop, rule)
