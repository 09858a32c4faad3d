"""A sequential build that also counts its flops, and marks each element that it reads or writes.

Counting while running is exact for branches, gathers and triangular loops alike.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from portamark import ir
from portamark.analysis.counts import flops
from portamark.analysis.flow import Flow
from portamark.ir import build, functions
from portamark.ir.types import UINT8
from portamark.ir.walk import children
from portamark.transform.schedule import Traits
from portamark.transform.sequential import Sequential

READ, WRITTEN = 1, 2  # bits of a mark. A read of what the launch wrote comes from the cache.
_FLOPS = build.counter("flops.")


def marks_of(array: ir.Array) -> str:
    return f"{array.name}.marks"


class Census(Sequential):
    """Its last reduction is the flop count. Marks have the offsets of their array's elements."""

    aliased = True  # overlapping views share their marks

    def __init__(self, flow: Flow, proved: Collection[int], traits: Traits) -> None:
        super().__init__(flow, proved, traits)
        self.reductions = (*self.reductions, ir.Reduction("+", _FLOPS))
        self.body = _counted(self.body)


def _counted(block: ir.Block) -> ir.Block:
    counted: list[ir.Stmt] = []
    for statement in block:
        match statement:
            case ir.If(condition, then, otherwise):
                counted += [
                    *_tally(condition),
                    ir.If(condition, _counted(then), _counted(otherwise)),
                ]
            case ir.For(loop, body):
                counted += [*_tally(loop), replace(statement, body=_counted(body))]
            case ir.Forever(body):
                counted.append(ir.Forever(_counted(body)))
            case _:
                counted += [*_tally(statement), statement]
    return tuple(counted)


def _tally(root: ir.Node) -> ir.Block:
    """The statements that count what evaluating `root` does."""
    block: list[ir.Stmt] = []

    def visit(node: ir.Node) -> int:
        match node:
            case ir.Select(test, then, otherwise):
                block.append(ir.If(test, _tally(then), _tally(otherwise)))
                return visit(test)
            case ir.Binary("and" | "or" as op, left, right):
                block.append(ir.If(left if op == "and" else build.negated(left), _tally(right)))
                return visit(left)
        count = flops(node) + sum(map(visit, children(node)))
        if isinstance(node, ir.Load | ir.Store | ir.Atomic) and not node.array.shape:
            block.append(_mark(node))
        return count

    count = visit(root)
    return (*block, ir.Reduce("+", _FLOPS, build.integer(count))) if count else tuple(block)


def _mark(access: ir.Load | ir.Store | ir.Atomic) -> ir.Stmt:
    marks = ir.Array(marks_of(access.array), UINT8, 1)
    mark: ir.Expr = ir.Load(marks, access.index)
    op = access.op if isinstance(access, ir.Atomic) else None
    only_writes = isinstance(access, ir.Atomic) and op == functions.CARRIED and not access.captured
    if not isinstance(access, ir.Store) and not only_writes:
        mark = ir.Call("max", (mark, ir.Const(READ, UINT8)), UINT8)
    if not isinstance(access, ir.Load) and op != functions.READ:
        mark = ir.Binary("|", mark, ir.Const(WRITTEN, UINT8))
    return ir.Store(marks, access.index, mark)
