"""Dropping the terms of a sum whose weight is a literal zero, as lattices and stencils have."""

from __future__ import annotations

from portamark import ir
from portamark.ir.walk import find, rewrite


def without_zero_terms(body: ir.Block) -> ir.Block:
    def rule(node: ir.Node) -> ir.Expr | None:
        match node:
            case ir.Binary("+" | "-", kept, term) if _is_zero(term):
                return kept
            case ir.Binary("+", term, kept) if _is_zero(term):
                return kept
        return None

    return rewrite(body, rule)


def _is_zero(term: ir.Expr) -> bool:
    match term:
        case ir.Binary("*", ir.Const(0), other) | ir.Binary("*", other, ir.Const(0)):
            tested = any(call.name.startswith("checked_") for call in find(other, ir.Call))
            return term.type.is_float and not tested
    return False
