"""Small C functions that give Python's meaning to an operation. `T` is the operands' type."""

from __future__ import annotations

from string import Template

from portamark import ir

_FAIL = "if (!*fault) *fault = code;"  # later failures may only be effects of the first
_CHECK = "int code, int *fault"

# Each is its parameters and its body. `$W` is an unsigned word, `$F` a float function's suffix.
_ANY = {
    "min": ("$T a, $T b", "return b < a ? b : a;"),
    "max": ("$T a, $T b", "return b > a ? b : a;"),
}
_INTEGER = {
    "integer_power": (
        "$T base, $T exponent",
        "$W result = 1, square = base;\n"
        "for (; exponent > 0; exponent >>= 1, square *= square)\n"
        "    if (exponent & 1) result *= square;\n"
        "return result;",
    ),
    "checked_index": (
        f"$T index, $T extent, {_CHECK}",
        "if (index < 0) index += extent;\n"
        f"if (($W)index < ($W)extent) return index;\n{_FAIL}\nreturn 0;",
    ),
    "checked_range": (
        f"$T value, $T low, $T high, {_CHECK}",
        f"if (low <= value && value <= high) return value;\n{_FAIL}\nreturn 0;",
    ),
    "checked_nonzero": (f"$T value, {_CHECK}", f"if (value) return value;\n{_FAIL}\nreturn 1;"),
    "checked_sum": (
        f"$T a, $T b, {_CHECK}",
        "$T sum = ($T)(($W)a + ($W)b);\n"
        f"if (((a ^ sum) & (b ^ sum)) >= 0) return sum;\n{_FAIL}\nreturn 0;",
    ),
    "checked_product": (
        f"$T a, $T b, {_CHECK}",
        f"if (fabs$F((float)a * (float)b) < 9.2233e18f) return a * b;\n{_FAIL}\nreturn 0;",
    ),
    "checked_power": (
        f"$T base, $T exponent, {_CHECK}",
        "if (pow$F(fabs$F((float)base), (float)exponent) < 9.2233e18f)\n"
        f"    return integer_power_int64(base, exponent);\n{_FAIL}\nreturn 0;",
    ),
}
_SIGNED = {
    "cycled": (
        "$T a, $T b",
        "if (b <= 0) return remainder_int64(a, b);\n"
        "$T near = a < 0 ? a + b : a >= b ? a - b : a;\n"
        "return ($W)near < ($W)b ? near : remainder_int64(a, b);",
    ),
    "abs": ("$T a", "return a < 0 ? ($T)(0 - ($W)a) : a;"),
    "quotient": (
        "$T a, $T b",
        "if (b == 0 || b == -1) return ($T)(($W)a * ($W)b);\n"
        "return a / b - (a % b != 0 && (a < 0) != (b < 0));",
    ),
    "remainder": (
        "$T a, $T b",
        "if (b == 0 || b == -1) return 0;\n"
        "$T rest = a % b;\n"
        "return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;",
    ),
}
_UNSIGNED = {
    "quotient": ("$T a, $T b", "return b ? a / b : 0;"),
    "remainder": ("$T a, $T b", "return b ? a % b : 0;"),
}
_FLOAT = {
    "scalb": ("$T a, $T b", "return ldexp$F(a, (int)b);"),
    "drem": ("$T a, $T b", "return remainder$F(a, b);"),
    "checked_magnitude": (
        f"$T value, $T most, {_CHECK}",
        f"if (fabs$F(value) <= most) return value;\n{_FAIL}\nreturn 0;",
    ),
    "quotient": (
        "$T a, $T b",
        "if (b == 0) return a / b;\n"
        "$T rest = fmod$F(a, b), whole = (a - rest) / b;\n"
        "if (rest != 0 && (rest < 0) != (b < 0)) whole -= 1;\n"
        "return whole != 0 ? rint$F(whole) : copysign$F(whole, a / b);",
    ),
    "remainder": (
        "$T a, $T b",
        "$T rest = fmod$F(a, b);\n"
        "if (rest == 0) return copysign$F(rest, b);\n"
        "return (rest < 0) != (b < 0) ? rest + b : rest;",
    ),
}

NEEDS = {"checked_power": "integer_power", "cycled": "remainder"}  # the helper that each calls

# The word that holds the element is swapped until no other thread has changed it meanwhile.
COMPARE_AND_SWAP = Template("""\
${A}char *bytes = (${A}char *)place;
int skipped = (int)((size_t)bytes % sizeof($W));
$A$W *word = ($A$W *)(bytes - skipped);
union { $W bits; $T parts[sizeof($W) / sizeof($T)]; } next;
$W seen = $FIRST, old;
$T held;
do {
    next.bits = old = seen;
    held = next.parts[skipped / sizeof($T)];
    next.parts[skipped / sizeof($T)] = $UPDATED;
    seen = $SWAP(word, old, next.bits);
} while (seen != old);
return held;""")

STREAM = Template("""\
#ifdef __clang__
if (streaming && (size_t)place % sizeof($T) == 0) {
    __builtin_nontemporal_store(value, (__global $T *)place);
    return;
}
#endif
vstore$LANES(value, 0, place);""")

# Each is its result, its parameters, what it does for lane k, and the body around those steps.
LANE_BY_LANE = {
    "gather": (
        "{T}",
        "__global const {E} *place, long step",
        "value.s{k:x} = place[{k} * step];",
        "{T} value;\n{}\nreturn value;",
    ),
    "pick": (
        "{T}",
        "__global const {E} *memory, long{N} at",
        "value.s{k:x} = memory[at.s{k:x}];",
        "{T} value;\n{}\nreturn value;",
    ),
    "scatter": (
        "void",
        "__global {E} *place, {T} value, long step",
        "place[{k} * step] = value.s{k:x};",
        "{}",
    ),
    # PoCL's vector `pow` is far off for a subnormal base in double precision.
    "power": (
        "{T}",
        "{T} a, {T} b",
        "a.s{k:x} = pow(a.s{k:x}, b.s{k:x});",
        "if (!any(a != 0 && fabs(a) < DBL_MIN)) return pow(a, b);\n{}\nreturn a;",
    ),
    "store_masked": (
        "void",
        "__global {E} *place, {T} value, int{N} mask",
        "if (mask.s{k:x}) place[{k}] = value.s{k:x};",
        "{}",
    ),
}

PREFETCH = """\
#ifdef __clang__
__builtin_prefetch((const void *)address);
#endif"""


def template(name: str, kind: ir.Type) -> tuple[Template, Template] | None:
    """The parameters and body of a helper, or None where C's own function serves."""
    own = _FLOAT if kind.is_float else _INTEGER | (_SIGNED if kind.is_signed else _UNSIGNED)
    found = (_ANY | own).get(name)
    return (Template(found[0]), Template(found[1])) if found else None
