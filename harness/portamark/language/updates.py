"""Recognising `x = x op value` in its several spellings, for reductions and atomics."""

from __future__ import annotations

import ast
from dataclasses import dataclass

_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "+",
    ast.Mult: "*",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.And: "and",
    ast.Or: "or",
}


@dataclass(frozen=True)
class Term:
    value: ast.expr
    subtracted: bool = False
    leads: bool = False  # the first argument of `min` or `max`, so a NaN in it would win


@dataclass(frozen=True)
class Update:
    target: ast.expr
    op: str
    terms: tuple[Term, ...]
    function: ast.expr | None = None  # what was called for `min` or `max`


def match_update(statement: ast.stmt) -> Update | None:
    match statement:
        case ast.AugAssign(target, op, value) if type(op) in _SYMBOLS:
            return Update(target, _SYMBOLS[type(op)], (Term(value, isinstance(op, ast.Sub)),))
        case ast.Assign([target], ast.Constant(bool(flag)) as value):
            return Update(target, "or" if flag else "and", (Term(value),))
        case ast.Assign([target], value):
            return _match_value(target, value)
        case ast.If(ast.Compare() as test, [ast.Assign([target], value)], []):
            return _match_comparison(target, value, test)
    return None


def is_same(left: ast.expr, right: ast.expr) -> bool:
    return ast.unparse(left) == ast.unparse(right)


def _match_value(target: ast.expr, value: ast.expr) -> Update | None:
    match value:
        case ast.BinOp(op=op) if type(op) in _SYMBOLS:
            terms = _terms_beside(target, value, _SYMBOLS[type(op)])
            return Update(target, _SYMBOLS[type(op)], tuple(terms)) if terms else None
        case ast.BoolOp(logic, operands):
            rest = [Term(each) for each in operands if not is_same(each, target)]
            found = len(rest) == len(operands) - 1
            return Update(target, _SYMBOLS[type(logic)], tuple(rest)) if found else None
        case ast.Call(ast.Name("min" | "max" as name) as function, args, []):
            rest = [Term(a, leads=a is args[0]) for a in args if not is_same(a, target)]
            found = len(rest) == len(args) - 1 > 0
            return Update(target, name, tuple(rest), function) if found else None
        case ast.IfExp(ast.Compare() as test, chosen, kept) if is_same(kept, target):
            return _match_comparison(target, chosen, test)
    return None


def _terms_beside(target: ast.expr, value: ast.expr, symbol: str) -> list[Term] | None:
    """The other operands of a chain of one operator, in which `target` is added once."""
    if is_same(value, target):
        return []
    if not isinstance(value, ast.BinOp) or _SYMBOLS.get(type(value.op)) != symbol:
        return None
    subtracts = isinstance(value.op, ast.Sub)
    if (terms := _terms_beside(target, value.left, symbol)) is not None:
        return [*terms, Term(value.right, subtracts)]
    if not subtracts and (terms := _terms_beside(target, value.right, symbol)) is not None:
        return [Term(value.left), *terms]
    return None


def _match_comparison(target: ast.expr, value: ast.expr, test: ast.Compare) -> Update | None:
    """`if value > target: target = value`."""
    if len(test.ops) != 1 or not isinstance(test.ops[0], ast.Gt | ast.GtE | ast.Lt | ast.LtE):
        return None
    larger, smaller = test.left, test.comparators[0]
    if isinstance(test.ops[0], ast.Lt | ast.LtE):
        larger, smaller = smaller, larger
    for op, winner, loser in (("max", larger, smaller), ("min", smaller, larger)):
        if is_same(winner, value) and is_same(loser, target):
            return Update(target, op, (Term(value),))
    return None
