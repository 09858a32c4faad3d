"""The functions that a `Call` may name, and the operators of reductions.

Besides the mathematical ones below, with C's names and float arguments:

    abs, min, max             as Python's, on any number
    integer_power(a, b)       wraps; b is not negative
    checked_<rule>(..., code) a `Check` that is tested; it sets `FAULT` and gives a safe value
    blocked(r, lanes, block)  r // lanes * block + r % lanes: a record's place in AoSoA
    cycled(i, n)              i % n, with no division if i is within a period of 0:n
    keep_scalar()             stops the backend's compiler from vectorising the loop around it
    columns(a, b, ...)        a `Store`'s value: each lane's elements, side by side
    lane(vector, k), packed(a, b, ...)    for a GPU's wide loads; a packed `Store` is aligned
    slid(column, steps, period, offset)   before there are lanes: see `transform.sliding`
    slide(a, b, steps, period, offset)    lane k is element (steps * k + offset) // period of a, b
    ramp(start)               start, start + 1, ... across the lanes
    any(mask)                 whether a lane is true
    thread(axis), threads(axis), group(axis), groups(axis)    a thread's place in the launch
    shuffle_down(value, by), barrier()                        within a warp, and a group
    prefetch(address)         a hint; any address will do
    prefetch_far(address)     the same, into the second cache
    fence()                   makes streaming stores visible
"""

from __future__ import annotations

import math

from portamark.ir.nodes import Array, Binary, Call, Const, Expr
from portamark.ir.types import INT32, Type

# These are single instructions, with or without lanes.
EXACT_MATH = frozenset({"sqrt", "floor", "ceil", "trunc", "rint", "copysign"})
LIBRARY_MATH = frozenset(
    {
        *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "cbrt", "hypot"),
        *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "fmod"),
        *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc", "tgamma", "lgamma"),
        *("nextafter", "logb", "scalb", "drem"),  # `ldexp` by a whole float, and IEEE's remainder
    }
)
LANE_MATH = frozenset({"exp", "log", "pow", "erf", "erfc", "sin", "cos"})  # these take vectors too
BINARY_MATH = frozenset({"pow", "hypot", "atan2", "fmod", "copysign", "nextafter", "scalb", "drem"})

REDUCTION_OPERATORS = ("+", "*", "min", "max", "&", "|", "^", "and", "or")

OPERATOR_NAMES = {
    "+": "add",
    "*": "mul",
    "min": "min",
    "max": "max",
    "&": "and",
    "|": "or",
    "^": "xor",
}
CARRIED = "="  # the operator of a scalar that a sequential kernel hands back
READ = "read"  # the operator of an atomic that changes nothing
ATOMIC_NAMES = OPERATOR_NAMES | {CARRIED: "exchange", READ: "read"}

FAULT = Array("fault#", INT32, 1, 0, (1,))  # the thread's first failed check, or 0


def combine(op: str, left: Expr, right: Expr) -> Expr:
    """One step of a reduction."""
    if op in (CARRIED, READ):
        return right if op == CARRIED else left
    if op in ("min", "max") and not left.type.is_bool:  # in OpenCL's lanes, true is below false
        return Call(op, (left, right), left.type)
    return Binary({"and": "&", "min": "&", "or": "|", "max": "|"}.get(op, op), left, right)


def identity(op: str, kind: Type) -> Const:
    """The value that a reduction ignores."""
    least, greatest = (-math.inf, math.inf) if kind.is_float else kind.limits
    all_bits = -1 if kind.is_signed else greatest
    values = {"*": 1, "and": 1, "min": greatest, "max": least, "&": all_bits}
    return Const(kind.dtype.type(values.get(op, 0)).item(), kind)
