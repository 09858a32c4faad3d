"""Reductions and atomic updates."""

import numpy as np
import pytest

import portamark as pm
from kernels import DTYPES, agree, interpret, loop, run

NAMES = "s, p, low, high, every, some, odd, ok, hit, count, top, least"
REDUCTIONS = loop(
    "a, k",
    """
    s = a[i] + s - 0.5
    p *= 1 + (k[i] == 7)
    if a[i] < low:
        low = a[i]
    high = max(high, a[i], -a[i])
    every &= k[i] | 64
    some = some | k[i]
    odd ^= k[i]
    ok = ok and k[i] < 49
    if k[i] == 5:
        hit = True
        count += 1
    top = max(top, k[i] == 5)
    least = min(least, k[i] != 5)
    """,
    "reduction(+:s, count) reduction(*:p) reduction(min:low, least) reduction(max:high, top) "
    "reduction(&:every) reduction(|:some) reduction(^:odd) reduction(&&:ok) reduction(or:hit)",
    before=f"{NAMES} = 1.0, 1, 9.0, 0.0, -1, 0, 3, True, False, 2, False, True",
    after=f"return {NAMES}",
)
SUM = loop("a", "s += a[i]", "reduction(+:s)", before="s = 0", after="return (s,)")
FACTORIAL = loop("n", "p *= i", "reduction(*:p)", "1, n", "p = 1", "return (p,)")
OPERATORS = {"+": "biuf", "-": "iuf", "*": "biuf", "&": "biu", "|": "biu", "^": "biu"}


@pytest.mark.parametrize("length", [0, 1, 37, 1500])
def test_every_operator_and_spelling(target, length):
    rng = np.random.default_rng(length)
    a, k = rng.integers(-9, 9, length).astype(np.float32), rng.integers(0, 50, length)
    result, _ = agree(REDUCTIONS, target, a, k)
    if length > 1000:
        expected, _ = interpret(REDUCTIONS, a, k)
        assert [np.asarray(x).dtype for x in result] == [np.asarray(x).dtype for x in expected]


def test_a_long_float32_sum_stays_accurate(target):
    a = np.full(3_000_000, 0.1, np.float32)
    (total,), _ = run(SUM, target, a)
    assert type(total) is np.float32
    assert total == pytest.approx(a.sum(dtype=np.float64), rel=2e-5)


def test_a_narrow_sum_is_refused():
    with pytest.raises(pm.SourceError, match="`s` would accumulate in uint8, and wrap around"):
        SUM(np.ones(300, np.uint8))


def test_a_product_of_python_ints_never_wraps(target):
    agree(FACTORIAL, target, 21)
    with pytest.raises(OverflowError, match="does not fit in the 64 bits"):
        run(FACTORIAL, target, 30)


def atomics():
    lines = []
    for dtype in DTYPES:
        kind, value = np.dtype(dtype).kind, f"np.{dtype}(a[i])"
        updates = [f"{{0}} {op}= {value}" for op, kinds in OPERATORS.items() if kind in kinds]
        updates += [f"{{0}} = {name}({{0}}, {value})" for name in ("min", "max")]
        for row, update in enumerate(updates):
            lines += ["# pragma acc atomic", update.format(f"h_{dtype}[{row}, i % 3]")]
    return loop(", ".join(["a", *(f"h_{dtype}" for dtype in DTYPES)]), "\n".join(lines))


ATOMICS = atomics()


def test_atomics_of_every_operator_and_type(target):
    a = np.random.default_rng(1).choice([-1, 1, 1, 2, -2], 60)
    agree(ATOMICS, target, a, *(np.ones((8, 3), dtype) for dtype in DTYPES))


def test_a_contended_histogram(target):
    f = loop("a, h", "# pragma acc atomic\nh[a[i]] += 1")
    a, h = np.arange(200_000) % 3, np.zeros(3, np.float32)
    run(f, target, a, h)
    assert h.tolist() == np.bincount(a).tolist()
