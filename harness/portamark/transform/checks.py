"""Dropping the checks that are proved, and turning the rest into tests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from portamark import ir
from portamark.errors import Location
from portamark.ir.build import ZERO
from portamark.ir.functions import FAULT
from portamark.ir.types import INT, INT32
from portamark.ir.walk import assigned_in, find, rewrite, walk
from portamark.language.operators import TOO_LARGE

FAILED = ir.Binary("!=", ir.Load(FAULT, (ZERO,)), ir.Const(0, INT32))
_STOP = ir.If(FAILED, (ir.Break(),))


def discharge(body: ir.Block, proved: Collection[int]) -> tuple[ir.Block, list[ir.Check]]:
    """The body without `Check` nodes, and those that it tests. Fault k + 1 is test k failing."""
    tested: list[ir.Check] = []

    def lower(node: ir.Node) -> ir.Expr | None:
        if not isinstance(node, ir.Check):
            return None
        return node.unchecked if node.serial in proved else _test(node, tested)

    def stop_on_fault(node: ir.Node) -> ir.Stmt | None:
        # A search that ran off its array would otherwise go on for ever.
        match node:
            case ir.Forever((ir.If(_, (ir.Break(),), ()) as condition, *rest)):
                return ir.Forever((condition, _STOP, *rest))
            case ir.Forever(whole):
                return ir.Forever((_STOP, *whole))
        return None

    body = _without_wrapping(rewrite(body, lower), tested)
    return (rewrite(body, stop_on_fault) if tested else body), tested


def _test(check: ir.Check, tested: list[ir.Check]) -> ir.Expr:
    tested.append(check)
    return ir.Call(f"checked_{check.rule}", (*check.args, ir.Const(len(tested), INT32)), check.type)


def exactly(
    op: str, left: ir.Expr, right: ir.Expr, where: Location | None, tested: list[ir.Check]
) -> ir.Expr:
    """`+`, `-` or `*` of Python's ints, with a test for overflow that joins `tested`."""
    operands = (left, ir.Unary("-", right) if op == "-" else right)
    rule: ir.Rule = "product" if op == "*" else "sum"
    return _test(ir.Check(rule, operands, 0, TOO_LARGE, where=where), tested)


def _without_wrapping(body: ir.Block, tested: list[ir.Check]) -> ir.Block:
    """Test the sums and reductions of Python's ints that can grow. Index arithmetic stays bare."""
    large = _large_variables(body)

    def rule(node: ir.Node) -> ir.Node | None:
        match node:
            case ir.Reduce("+" | "*" as op, target, value) if target.type == INT:
                if op == "*" or not _is_small(value):
                    return ir.Assign(target, exactly(op, target, value, node.where, tested))
            case ir.Binary("+" | "-" as op, left, right) if node.type == INT and node.where:
                if not (_is_small(left) or _is_small(right)) and _may_be_large(node, large):
                    return exactly(op, left, right, node.where, tested)
        return None

    return rewrite(body, rule)


def _is_small(value: ir.Expr) -> bool:
    """Whether `value` has 32 bits at most, so that a thread would have to add 2^31 of them."""
    match value:
        case ir.Const(number):
            return abs(number) < 2**32
        case ir.Cast(inner):
            return not inner.type.is_float and inner.type.size < INT.size
        case ir.Unary(_, inner):
            return _is_small(inner)
        case ir.Select(_, then, otherwise):
            return _is_small(then) and _is_small(otherwise)
    return False


def _may_be_large(value: ir.Expr, large: Collection[str]) -> bool:
    """Whether `value` holds more than counters, scalars and their proved products."""
    match value:
        case ir.Var(name):
            return name in large
        case ir.Cast() | ir.Const():
            return not _is_small(value)
        case ir.Call("checked_product" | "checked_power" | "checked_sum"):
            return True
        case ir.Unary(_, inner):
            return _may_be_large(inner, large)
        case ir.Binary(_, left, right) | ir.Select(_, left, right):
            return _may_be_large(left, large) or _may_be_large(right, large)
        case ir.Call(_, args):
            return any(_may_be_large(arg, large) for arg in args)
    return False


def _large_variables(body: ir.Block) -> set[str]:
    """Those that an inner loop changes, and those that take their values from large ones."""
    times = Counter(var.name for var in assigned_in(body))
    loops = tuple(node for node in walk(body) if isinstance(node, ir.For | ir.Forever))
    large = {each.target.name for each in find(loops, ir.Assign) if times[each.target.name] > 1}
    for assignment in find(body, ir.Assign):
        if _may_be_large(assignment.value, large):
            large.add(assignment.target.name)
    return large
