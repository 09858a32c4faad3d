"""Integer expressions as sums of multiples of their non-linear parts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from portamark import ir

_LARGEST_FACTOR = 2**20  # with small operands, such sums cannot overflow


@dataclass(frozen=True)
class Linear:
    terms: frozenset[tuple[ir.Expr, int]] = frozenset()
    constant: int = 0

    def __add__(self, other: Linear) -> Linear:
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = factors.get(atom, 0) + factor
        terms = frozenset((atom, factor) for atom, factor in factors.items() if factor)
        return Linear(terms, self.constant + other.constant)

    def __mul__(self, scale: int) -> Linear:
        terms = frozenset((atom, factor * scale) for atom, factor in self.terms if scale)
        return Linear(terms, self.constant * scale)

    def __sub__(self, other: Linear) -> Linear:
        return self + other * -1

    def split(self, is_fixed: Callable[[ir.Expr], bool]) -> tuple[Linear, Linear]:
        """The part that varies, and the fixed rest with the constant."""
        fixed = frozenset(term for term in self.terms if is_fixed(term[0]))
        return Linear(self.terms - fixed), Linear(fixed, self.constant)


def linear(value: ir.Expr) -> Linear:
    wide = value.type.name == "int64"  # narrower sums wrap
    match value:
        case ir.Const(number) if abs(number) <= _LARGEST_FACTOR**2:
            return Linear(constant=int(number))
        case ir.Cast(inner) if wide and inner.type.is_integer and inner.type.name != "uint64":
            return linear(inner)
        case ir.Unary("-", operand) if wide:
            return linear(operand) * -1
        case ir.Binary("+", left, right) if wide:
            return linear(left) + linear(right)
        case ir.Binary("-", left, right) if wide:
            return linear(left) - linear(right)
        case ir.Binary("*", ir.Const(scale), other) | ir.Binary("*", other, ir.Const(scale)) if (
            wide
        ):
            scaled = linear(other) * int(scale)
            if all(abs(factor) <= _LARGEST_FACTOR for _, factor in scaled.terms):
                return scaled
    return Linear(frozenset({(value, 1)}))
