"""Naming the part of an offset that several accesses have in common.

Compilers find it too. This is for the reader, and for Numba, whose time grows with the text.
"""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import replace

from portamark import ir
from portamark.ir import build
from portamark.ir.types import INT
from portamark.ir.walk import assigned_in, contains, find, memory_accesses, names_in, rewrite

_SIMPLE = (ir.Assign, ir.Store, ir.Reduce, ir.Atomic, ir.Effect)
_LEAST_USES = 3


def with_shared_offsets(body: ir.Block) -> ir.Block:
    serials = itertools.count()

    def shared(block: ir.Block) -> ir.Block:
        runs = itertools.groupby(block, key=lambda statement: isinstance(statement, _SIMPLE))
        return tuple(
            each
            for simple, run in runs
            for each in (_named(tuple(run), serials) if simple else run)
        )

    def rule(node: ir.Node) -> ir.Node | None:
        if isinstance(node, ir.If):
            return replace(node, then=shared(node.then), otherwise=shared(node.otherwise))
        return (
            replace(node, body=shared(node.body)) if isinstance(node, ir.For | ir.Forever) else None
        )

    return shared(rewrite(body, rule))


def _split(offset: ir.Expr) -> tuple[ir.Expr, int]:
    match offset:
        case ir.Binary("+" | "-" as op, base, ir.Const(number)):
            return base, int(number) if op == "+" else -int(number)
    return offset, 0


def _named(run: ir.Block, serials: itertools.count[int]) -> ir.Block:
    """A base is worked out before its first use, and holds until one of its variables changes."""
    uses = Counter(_split(access.index[0])[0] for access in memory_accesses(run))
    names: dict[ir.Expr, ir.Var] = {}
    block: list[ir.Stmt] = []

    def rule(node: ir.Node) -> ir.Node | None:
        if not isinstance(node, ir.Load | ir.Store | ir.Atomic):
            return None
        base, constant = _split(node.index[0])
        if uses[base] < _LEAST_USES or not isinstance(base, ir.Binary) or base.type != INT:
            return None
        if contains(base, ir.Load) or find(base, ir.Call):
            return None
        if base not in names:
            names[base] = build.counter(f"{node.array.name}.at#s{next(serials)}")
            block.append(ir.Assign(names[base], base))
        return replace(node, index=(build.add(names[base], constant),))

    for statement in run:
        block.append(rewrite(statement, rule))
        for var in assigned_in(statement):
            names = {base: name for base, name in names.items() if var.name not in names_in(base)}
    return tuple(block)
