"""Floating-point operations, counted on the source as it is written."""

from __future__ import annotations

from portamark import ir
from portamark.ir.functions import LIBRARY_MATH

_ARITHMETIC = frozenset({"+", "-", "*", "/", "//", "%"})


def flops(node: ir.Node) -> int:
    """What `node` itself counts, without its operands.

    Arithmetic, square roots and library functions count one each. Signs, comparisons, `abs`,
    `min`, `max`, rounding and conversions count nothing.
    """
    match node:
        case ir.Binary(op, operand) | ir.Reduce(op, value=operand) | ir.Atomic(op, value=operand):
            return int(op in _ARITHMETIC and operand.type.is_float)
        case ir.Call(name):
            return int(name in LIBRARY_MATH or name == "sqrt")
    return 0
