"""Short ways to make index arithmetic and loops, with constants folded."""

from __future__ import annotations

from functools import reduce

from portamark.ir.nodes import Binary, Block, Call, Cast, Const, Expr, For, Range, Unary, Var
from portamark.ir.types import INT, PYTHON_BOOL, Type

ZERO = Const(0, INT)
ONE = Const(1, INT)
TRUE = Const(True, PYTHON_BOOL)
FALSE = Const(False, PYTHON_BOOL)

_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


def integer(value: Expr | int) -> Expr:
    return Const(value, INT) if isinstance(value, int) else value


def counter(name: str) -> Var:
    return Var(name, INT)


def add(*terms: Expr | int) -> Expr:
    parts = [integer(term) for term in terms]
    constant = sum(int(part.value) for part in parts if isinstance(part, Const))
    rest = [part for part in parts if not isinstance(part, Const)]
    if not rest:
        return integer(constant)
    total = reduce(lambda left, right: Binary("+", left, right), rest)
    return Binary("+-"[constant < 0], total, integer(abs(constant))) if constant else total


def subtract(left: Expr | int, right: Expr | int) -> Expr:
    left, right = integer(left), integer(right)
    return add(left, -int(right.value)) if isinstance(right, Const) else Binary("-", left, right)


def multiply(left: Expr | int, right: Expr | int) -> Expr:
    left, right = integer(left), integer(right)
    if isinstance(left, Const) and isinstance(right, Const):
        return integer(int(left.value * right.value))
    if ZERO in (left, right):
        return ZERO
    return right if left == ONE else left if right == ONE else Binary("*", left, right)


def binary(op: str, left: Expr | int, right: Expr | int) -> Expr:
    return Binary(op, integer(left), integer(right))


def least(left: Expr | int, right: Expr | int) -> Expr:
    return Call("min", (integer(left), integer(right)), INT)


def negated(condition: Expr) -> Expr:
    match condition:
        case Unary("not", operand):
            return operand
        case Const(value, kind):
            return Const(not value, kind)
        case Binary(op, left, right) if op in _OPPOSITES and not left.type.is_float:
            return Binary(_OPPOSITES[op], left, right)
    return Unary("not", condition)


def cast(value: Expr, kind: Type) -> Expr:
    """`value` as `kind`, as C would convert it."""
    if value.type == kind:
        return value
    if isinstance(value, Const) and kind.lanes == 1:
        number = value.value
        if kind.is_integer:
            low, high = kind.limits
            return Const((int(number) - low) % (high - low + 1) + low, kind)
        return Const(kind.dtype.type(number).item(), kind)
    return Cast(value, kind, where=value.where)


def loop(var: Var, start: Expr | int, stop: Expr | int, body: Block, step: Expr | int = 1) -> For:
    """An ascending loop."""
    return For(Range(var, integer(start), integer(stop), integer(step), True), body)


def nest(ranges: tuple[Range, ...], body: Block) -> Block:
    """`body` inside these loops, outermost first."""
    for each in reversed(ranges):
        body = (For(each, body),)
    return body
