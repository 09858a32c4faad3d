"""The tests of `checked_` calls, on vectors."""

from __future__ import annotations

from collections.abc import Callable

from portamark import ir
from portamark.ir.functions import identity

CHECKS = frozenset({"checked_index", "checked_range", "checked_magnitude", "checked_sum"})


def tested(
    name: str, args: list[ir.Expr], hold: Callable[[str, ir.Expr], ir.Var]
) -> tuple[ir.Expr, ir.Expr]:
    """The call's value, and the lanes that pass. `hold` gives a value a variable."""
    value, limits = hold("checked", args[0]), args[1:]
    zero = ir.Cast(identity("+", value.type.with_lanes(1)), value.type)
    if name == "checked_index":
        wrapped = ir.Select(ir.Binary("<", value, zero), ir.Binary("+", value, limits[0]), value)
        value = hold("wrapped", wrapped)
        return value, ir.Binary("&", ir.Binary(">=", value, zero), ir.Binary("<", value, limits[0]))
    if name == "checked_sum":
        terms = value, hold("term", limits[0])
        value = hold("sum", ir.Binary("+", *terms))
        flips = ir.Binary("&", *(ir.Binary("^", term, value) for term in terms))
        return value, ir.Binary(">=", flips, zero)
    if name == "checked_range":
        low, high = limits
        return value, ir.Binary("&", ir.Binary(">=", value, low), ir.Binary("<=", value, high))
    return value, ir.Binary("<=", ir.Call("abs", (value,), value.type), limits[0])
