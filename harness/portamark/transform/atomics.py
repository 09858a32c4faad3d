"""Atomics as plain loads and stores, where no two threads can meet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

from portamark import ir
from portamark.analysis.dependence import stay_apart
from portamark.analysis.flow import Flow
from portamark.ir.functions import CARRIED, READ, combine
from portamark.ir.walk import contains, rewrite


def commute(accesses: Sequence[ir.Load | ir.Store | ir.Atomic]) -> bool:
    """Whether all are updates with one operator, which may be gathered in any order."""
    operators = [a.op for a in accesses if isinstance(a, ir.Atomic) and a.is_plain_update]
    return len(operators) == len(accesses) and len(set(operators)) == 1


def unguarded(atomic: ir.Atomic) -> ir.Block:
    """What `atomic` does, for a thread that has the element to itself."""
    old: ir.Expr = ir.Load(atomic.array, atomic.index, where=atomic.where)
    block: list[ir.Stmt] = []
    if atomic.captured:
        block.append(ir.Assign(atomic.captured, old, where=atomic.where))
        old = atomic.captured
    if atomic.op != READ:
        new = combine(atomic.op, old, atomic.value)
        block.append(ir.Store(atomic.array, atomic.index, new, where=atomic.where))
    return tuple(block)


def without_needless_atomics(kernel: ir.Kernel) -> ir.Kernel:
    if not contains(kernel, ir.Atomic):
        return kernel
    flow = Flow(kernel)
    alone = {array for array in kernel.arrays if _needs_none(flow, array)}

    def rule(node: ir.Node) -> ir.Block | None:
        return unguarded(node) if isinstance(node, ir.Atomic) and node.array in alone else None

    return replace(kernel, body=rewrite(kernel.body, rule))


def _needs_none(flow: Flow, array: ir.Array) -> bool:
    """An update under `atomic` stays one: its author may know that indexes wrap and meet."""
    accesses, counters = flow.of(array), [loop.var.name for loop in flow.kernel.loops]
    atomics = [each.node for each in accesses if isinstance(each.node, ir.Atomic)]
    if not all(each.reduces or each.op in (CARRIED, READ) for each in atomics):
        return False
    stores = any(isinstance(each.node, ir.Store) for each in accesses)
    if not stores and all(each.op == READ for each in atomics):
        return True
    pairs = combinations_with_replacement(accesses, 2)
    return all(stay_apart(flow, pair, counters) for pair in pairs)
