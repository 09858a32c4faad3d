"""Errors that CPython would raise, with the memory around the arrays left alone."""

import numpy as np
import pytest

from kernels import agree, loop, run

FAULTS = loop(
    "a, k, case",
    """
    n = int(k[i])
    if case == 0:
        a[n] = 1
    elif case == 1:
        a[i] = 7 // n
    elif case == 2:
        a[i] = n * n
    elif case == 3:
        while a[n] == 0:
            n += 1
    elif case == 4:
        while True:
            if a[n] == 0:
                n += 1
                continue
            break
    elif case == 5:
        a[i] = 7 // int(a[n + 100])
    elif case == 6:
        a[i] = 7 / n
    elif case == 7:
        a[i] = np.int8(n)
    else:
        a[i] = int(k[i] / k[i])
    """,
    over="len(k)",
)
SHIFT = loop("a, b, by", "b[i + by] = a[i]")
GUARDED = loop("a, b", "b[i] = (a[i + 1] if i + 1 < len(a) else 0) + (i > 0 and a[i - 1])")


@pytest.mark.parametrize(
    ("case", "value", "error"),
    [
        *((0, index, IndexError) for index in (8, -9, 2**62, -(2**63))),
        *((case, 0, IndexError) for case in (3, 4, 5)),
        *((case, 0, ZeroDivisionError) for case in (1, 6)),
        (2, 2**32, OverflowError),
        (7, 200, OverflowError),
        (8, 0, ValueError),
    ],
)
def test_a_fault_raises_and_corrupts_nothing(target, case, value, error):
    memory = np.full(24, -5.0)
    memory[8:16] = 0
    with pytest.raises(error, match=r"user\.py:\d+: "):
        run(FAULTS, target, memory[8:16], np.array([value]), case)
    assert (np.delete(memory, range(8, 16)) == -5).all()


def test_any_index_of_an_empty_array_fails(target):
    with pytest.raises(IndexError, match="axis 0 of `a`"):
        run(FAULTS, target, np.zeros(0), np.array([0]), 0)


def test_a_proof_holds_for_one_launch_only(target):
    for by in (0, -3):
        agree(SHIFT, target, np.arange(9.0), np.zeros(9), by)
    memory = np.zeros(12)
    with pytest.raises(IndexError):
        run(SHIFT, target, np.arange(9.0), memory[:9], 1)
    assert not memory[9:].any()


def test_guarded_accesses_need_no_test(target):
    _, (build,) = agree(GUARDED, target, np.arange(1.0, 40), np.zeros(39))
    assert not build.schedule.tests


FIBONACCI = loop("a, n", "x, y = 0, 1\nfor k in range(n):\n    x, y = y, x + y\na[i] = x - i")
CUBES = loop("n, k", "s += i**3 - int(k[0])", "reduction(+:s)", "n", "s = 0", "return (s,)")


def test_a_growing_python_int_never_wraps(target):
    agree(FIBONACCI, target, np.zeros(3, np.int64), 91)
    with pytest.raises(OverflowError, match="does not fit in the 64 bits"):
        run(FIBONACCI, target, np.zeros(3, np.int64), 95)


def test_a_sum_of_python_ints_is_exact_or_an_error(target):
    agree(CUBES, target, 3000, np.array([7]))
    with pytest.raises(OverflowError, match="does not fit in the 64 bits"):
        run(CUBES, target, 2_000_000, np.array([7]))


def test_a_sum_at_the_edge_of_64_bits(target):
    agree(loop("a", "a[i] = -(2**63) + i"), target, np.zeros(21, np.int64)[1:])
    with pytest.raises(OverflowError, match="does not fit in the 64 bits"):
        run(loop("a", "a[i] = 2**63 - 2 + i"), target, np.zeros(9))
