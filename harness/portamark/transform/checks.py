"""Dropping the checks that are proved, and turning the rest into tests."""

from __future__ import annotations

from collections.abc import Collection

from portamark import ir
from portamark.ir.build import ZERO
from portamark.ir.functions import FAULT
from portamark.ir.types import INT32
from portamark.ir.walk import rewrite

FAILED = ir.Binary("!=", ir.Load(FAULT, (ZERO,)), ir.Const(0, INT32))


def discharge(body: ir.Block, proved: Collection[int]) -> tuple[ir.Block, list[ir.Check]]:
    """The body without `Check` nodes, and those that it tests. Fault k + 1 is test k failing."""
    tested: list[ir.Check] = []

    def lower(node: ir.Node) -> ir.Expr | None:
        if not isinstance(node, ir.Check):
            return None
        if node.serial in proved:
            return node.unchecked
        tested.append(node)
        return ir.Call(
            f"checked_{node.rule}", (*node.args, ir.Const(len(tested), INT32)), node.type
        )

    def stop_on_fault(node: ir.Node) -> ir.Stmt | None:
        # A search that ran off its array would otherwise go on for ever.
        if isinstance(node, ir.Forever):
            return ir.Forever((*node.body[:1], ir.If(FAILED, (ir.Break(),)), *node.body[1:]))
        return None

    body = rewrite(body, lower)
    return (rewrite(body, stop_on_fault) if tested else body), tested
