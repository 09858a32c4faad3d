"""Control flow, local arrays, host values and helpers, against CPython."""

import numpy as np

from kernels import agree, define, loop

FLOW = loop(
    "a, b",
    """
    n, steps = int(a[i]), 0
    while n > 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
        if steps == 20:
            break
    if i % 5 == 4:
        continue
    x, y = 0, 1
    for k in range(i, -1, -2):
        if k % 3 == 0:
            continue
        x, y = y, x + k
    window = np.zeros((2, 3), np.int64)
    for k in range(1, i, i % 3 + 1):
        window[k % 2, -(k % 3)] += k
    b[i, 0], b[i, 1], b[i, -1] = steps, x - y, window[1, 2] + (4, 5, 6)[i % 3] + a[-i]
    """,
)
HELPERS = define(
    """
    def find(row, wanted, missing=-1):
        for j in range(len(row)):
            for k in range(2):
                if row[j] + k == wanted:
                    return j
        return missing

    def ordered(x, y, *, scale=2):
        if x > y:
            return y * scale, x
        elif x == y:
            x += 1
        return x, y

    def bump(out, i):
        out[i, 3] += 1
        if i % 2:
            return 5
        out[i, 3] *= 7
        return 6

    def f(a, out):
        # pragma acc parallel loop
        for i in range(len(a)):
            out[i, 0] = find(a[i], 3) + find(a[i], wanted=99, missing=i)
            out[i, 1], out[i, 2] = ordered(a[i, 0], a[i, 1])
            out[i, 4] = out[i, 3] + bump(out, i) + out[i, 3] + (i > 3 and bump(out, i))
    """
)
CLAUSES = define(
    """
    def f(a, b):
        work = np.empty(3)
        # pragma acc parallel loop private(work)
        for i in range(len(a) - 1, 0, -2):
            for k in range(3):
                work[k] = a[i] + k
            b[i] = work[0] * work[2]
        last = 0.0
        # pragma acc parallel loop seq
        for i in range(1, len(a)):
            a[i] += a[i - 1]
            last = last + a[i]
            if last > 500:
                break
        return (last,)
    """
)
HOST_VALUES = define(
    """
    SCALE = 2
    offset = 1

    def make(step):
        def shifted(x):
            return x * SCALE + step + offset

        def f(a):
            # pragma acc parallel loop
            for i in range(len(a)):
                a[i] = shifted(a[i]) + SCALE + step
        return f

    f = make(10)
    """
)


def test_branches_loops_and_local_arrays(target):
    agree(FLOW, target, np.arange(1, 30), np.zeros((29, 3), np.int64))


def test_helpers(target):
    a = np.random.default_rng(0).integers(0, 6, (20, 4))
    agree(HELPERS, target, a, np.zeros((20, 5), np.int64))


def test_private_and_seq(target):
    agree(CLAUSES, target, np.arange(40.0), np.zeros(40))


def test_changed_module_values_are_seen(target):
    for scale, offset in ((2, 1), (3, 5)):
        HOST_VALUES.py_func.__globals__.update(SCALE=scale, offset=offset)
        agree(HOST_VALUES, target, np.arange(9))


def test_an_array_field_is_read_whole_before_it_is_unpacked(target):
    a = np.zeros(9, [("x", "f8", 3)])
    a["x"] = np.arange(27).reshape(9, 3)
    body = "a[i]['x'][2], y, z = a[i]['x']\nb[i] = y + 100 * z"
    agree(loop("a, b", body), target, a, np.zeros(9))
