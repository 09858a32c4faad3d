"""Operators, casts and library functions on awkward values, against CPython with NumPy."""

import math
import warnings
from functools import cache

import numpy as np
import pytest

import portamark as pm
from kernels import DTYPES, agree, edge_values, interpret, loop, run

IN_LANES = [
    *(f"x {op} y" for op in ("+", "-", "*", "/", "&", "|", "^", "<<", ">>", "<", ">=", "==")),
    *("-x", "~x", "not x", "abs(x)", "min(x, y)", "max(x, y)", "x and y", "x or y", "x * 0.1"),
    *("x + 1", "x < -1", "x < 2**63", "x != 2**64", "np.float32(x)", "np.minimum(x, y)"),
]
ONE_BY_ONE = [
    *("x // y", "x % y", "x // 4", "x % 4", "x ** 3", "x ** (y & 7)", "x * y - x", "x >> y"),
    *("-x", "abs(x)", "np.sign(x)", "np.fmax(x, y)", "bool(x)", "float(x)", "x <= y != 1"),
]
WIDE = {"b": "int64", "i": "int64", "u": "uint64", "f": "float64"}


def evaluate(expression, x, y):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return eval(expression, {"np": np, "math": math, "x": x, "y": y})


@cache
def table(expressions, left, right, reads="a[i], b[i]"):
    """A kernel for the expressions that NumPy defines, and what CPython makes of it."""
    a, b = (each.ravel() for each in np.meshgrid(edge_values(left), edge_values(right)))
    rows = {}
    for expression in expressions:
        try:
            kind = np.asarray(evaluate(expression, *eval(reads, {"a": a, "b": b, "i": -1})))
        except (TypeError, OverflowError):
            continue
        rows[expression] = WIDE[kind.dtype.kind]
    stores = [f"{wide}s[{k}, i] = {text}" for k, (text, wide) in enumerate(rows.items())]
    f = loop("a, b, int64s, uint64s, float64s", "\n".join([f"x, y = {reads}", *stores]))
    outputs = [np.zeros((len(rows), len(a)), wide) for wide in ("int64", "uint64", "float64")]
    return f, list(rows), (a, b), interpret(f, a, b, *outputs)[1][2:]


def check(target, f, rows, inputs, expected, rtol=0):
    outputs = [np.zeros_like(each) for each in expected]
    run(f, target, *inputs, *outputs)
    wrong = {}
    for actual, wanted in zip(outputs, expected, strict=True):
        same = actual == wanted
        if wanted.dtype.kind == "f":
            same = np.isclose(actual, wanted, rtol=rtol, atol=rtol, equal_nan=True)
        for k, i in np.argwhere(~same):
            wrong[rows[k]] = (inputs[0][i], inputs[1][i], actual[k, i], wanted[k, i])
    assert not wrong


@pytest.mark.parametrize("dtype", DTYPES)
def test_operators_in_vector_lanes(target, dtype):
    check(target, *table(tuple(IN_LANES), dtype, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_operators_one_element_at_a_time(target, dtype):
    rtol = 4 * np.finfo(dtype).eps if dtype.startswith("float") else 0
    check(target, *table(tuple(ONE_BY_ONE), dtype, dtype), rtol=rtol)


@pytest.mark.parametrize(
    ("left", "right"), [("uint64", "int64"), ("int8", "uint32"), ("float32", "int16")]
)
def test_mixed_types_and_casts(target, left, right):
    expressions = ("x + y", "x * y", "x < y", "y <= x", "x == y", "x != y", "x > -1")
    casts = tuple(f"np.{dtype}(y)" for dtype in DTYPES)
    check(target, *table(expressions + casts, left, right))


def test_python_numbers(target):
    expressions = (
        *("x // (y or 3)", "x % (y or -3)", "x / (y or 1)", "x * y", "x >> abs(y)", "~x", "x ** 2"),
        *("x << (y & 31)", "x ** (y & 3)", "divmod(x, 7)[1]", "(x < y) + (x > 0)", "x // 2.5"),
        *("round(x / 2)", "int(x / 3)", "math.floor(x / 3)", "math.ceil(x / 3)", "x % -2.5"),
        *("x < 2**63", "-(2**70) < x"),
    )
    check(target, *table(expressions, "int16", "int8", "int(a[i]), int(b[i])"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_numpy_functions(target, dtype):
    unary = "sqrt exp exp2 expm1 log log2 log10 log1p cbrt tanh sinh cosh arcsin arccos arctan "
    unary += "arcsinh arccosh arctanh sin cos tan floor ceil trunc rint fabs square isnan isinf "
    binary = "hypot arctan2 fmod copysign power maximum fmin mod floor_divide"
    expressions = (
        *(f"np.{name}(x)" for name in (unary + "isfinite").split()),
        *(f"np.{name}(x, y)" for name in binary.split()),
        *("np.clip(x, -1, 2)", "x ** 0.5", "x ** -2"),
    )
    check(target, *table(expressions, dtype, dtype), rtol=16 * np.finfo(dtype).eps)


def test_math_functions(target):
    names = "sqrt exp log log1p sin acos atanh erf erfc gamma lgamma degrees radians fabs isnan"
    calls = [f"math.{name}(a[i])" for name in names.split()]
    calls += ["math.log(a[i], 3)", "math.hypot(a[i], 1, 2)", "math.pow(a[i], 1.5)"]
    f = loop("a, b", "\n".join(f"b[{k}, i] = {call}" for k, call in enumerate(calls)))
    agree(f, target, np.linspace(0.1, 0.9, 9), np.zeros((len(calls), 9)), rtol=1e-13)


def test_min_of_integers_that_no_type_holds_is_refused():
    f = loop("a, b", "a[i] = min(a[i], b[i])")
    with pytest.raises(pm.SourceError, match="no integer type holds both uint64 and int64"):
        f(np.ones(3, np.uint64), np.ones(3, np.int64))
