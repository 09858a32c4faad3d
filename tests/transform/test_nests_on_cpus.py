"""Products, strips, inner lanes, divergent lanes and private copies give what CPython does."""

import numpy as np
import pytest

from kernels import agree, filled, loop, run

CPUS = ["cpu", "opencl:intel"]


@pytest.fixture(params=CPUS)
def cpu(request, require_target):
    return require_target(request.param)


def notes(builds):
    return "\n".join(note for each in builds for note in each.schedule.notes)


def matrices(dtype, *shapes):
    return [filled(dtype, shape, seed) for seed, shape in enumerate(shapes)]


GEMM = loop(
    "c, a, b",
    """
    for j in range(c.shape[1]):
        c[i, j] *= 2
        for k in range(a.shape[1]):
            c[i, j] += a[i, k] * b[k, j]
    """,
    over="len(c)",
)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_product_of_any_shape_is_numpys(cpu, dtype):
    for n, m, depth in ((2, 9, 5), (7, 3, 40), (13, 33, 0), (401, 333, 290), (50, 700, 4)):
        c, a, b = matrices(dtype, (n, m), (n, depth), (depth, m))
        wanted = 2 * c + a @ b
        builds = run(GEMM, cpu, c, a, b)[1]
        np.testing.assert_array_equal(c, wanted)
    assert "a product" in notes(builds)


PRODUCTS = {
    "a band with empty rows": """
        c[i, 0] = 7
        for j in range(2 * i - 9, min(40, 3 * i - 20)):
            best = c[i, j]
            for k in range(1, a.shape[1]):
                best = min(best, a[i, k] + b[j, k - 1])
            c[i, j] = best
        c[i, 1] += 1
    """.replace("2 * i - 9", "max(2, 2 * i - 9)"),
    "columns innermost": """
        for j in range(i + 1):
            c[i, j] *= 3
        for k in range(a.shape[1]):
            x = a[i, k]
            for j in range(i + 1):
                c[i, j] += x * b[j, k] + a[j, k] * k
    """,
    "two sums": """
        for j in range(len(b)):
            near = far = 0.0
            for k in range(a.shape[1]):
                d = a[i, k] - b[j, k]
                near += d * d
                far = max(far, abs(d))
            c[i, j] = near - far
    """,
}
NO_PRODUCTS = {
    "a column needs the last": """
        for j in range(1, len(b)):
            s = c[i, j - 1] % 3
            for k in range(a.shape[1]):
                s += a[i, k] * b[j, k]
            c[i, j] = s
    """,
    "a scalar passes between columns": """
        s = 0.0
        for j in range(len(b)):
            for k in range(a.shape[1]):
                s += a[i, k] * b[j, k]
            c[i, j] = s
    """,
    "an operand is stored": """
        for j in range(a.shape[1]):
            for k in range(a.shape[1]):
                a[i, j] += a[i, k] * b[j, k] % 2
    """,
    "a guarded load": """
        for j in range(len(b)):
            s = 0.0
            for k in range(a.shape[1]):
                s += a[i, k] * (b[j, k - i] if k >= i else 1.0)
            c[i, j] = s
    """,
}


@pytest.mark.parametrize("name", [*PRODUCTS, *NO_PRODUCTS])
def test_only_a_true_product_is_reordered(name):
    f = loop("c, a, b", (PRODUCTS | NO_PRODUCTS)[name], over="len(c)")
    builds = agree(f, "cpu", *matrices("f8", (41, 41), (41, 11), (41, 11)))[1]
    assert ("a product" in notes(builds)) == (name in PRODUCTS)


COLUMNS = loop(
    "y, a, x",
    """
    s = y[i]
    t = s * 2
    for k in range(len(x) - 2, -1, -1):
        s += a[k, i] * x[k]
        a[k, i] = a[k + 1, i] - t
    y[i] = s + t
    """,
    over="1, len(y)",
)


def test_strips_keep_each_columns_order(cpu):
    for rows, columns in ((0, 5), (1, 70), (19, 131), (9, 4500)):
        builds = agree(COLUMNS, cpu, *matrices("f8", columns, (rows, columns), rows))[1]
    assert "in strips" in notes(builds)


ROWS = {
    "sums": (True, "for k in range(m):\n    y[i] -= a[i, k] * x[k]\n    total += a[i, k]"),
    "updates": (True, "for k in range(2, m):\n    a[i, k] -= a[i, 1] * x[k]"),
    "a triangle": (True, "for k in range(min(i, m)):\n    y[i] += a[i, k]"),
    "a recurrence": (False, "for k in range(1, m):\n    a[i, k] += a[i, k - 1]"),
    "a running sum": (False, "s = 0.0\nfor k in range(m):\n    s += x[k]\n    a[i, k] = s"),
    "a changing pivot": (False, "for k in range(m):\n    a[i, k] -= a[i, m // 2]"),
    "its own element": (False, "for k in range(m):\n    a[i, m // 2] += a[i, k]"),
    "the last value": (False, "s = 0.0\nfor k in range(m):\n    s = a[i, k]\ny[i] = s"),
}


@pytest.mark.parametrize("name", ROWS)
def test_an_inner_loop_gets_lanes_only_if_its_trips_are_independent(cpu, name):
    has_lanes, text = ROWS[name]
    clause = "reduction(+:total)" * ("total" in text)
    f = loop("y, a, x", text, clause, before="m, total = len(x), 0.0", after="return (total,)")
    for rows, columns in ((3, 4), (9, 8), (70, 53)):
        builds = agree(f, cpu, *matrices("f8", rows, (rows, columns), columns))[1]
    assert ("along the inner" in notes(builds)) == has_lanes


def test_an_element_that_no_trip_updates_need_not_exist():
    f = loop("y, a", "for k in range(a.shape[1] - i):\n    y[i] += a[i, k]")
    guarded = np.arange(9.0)
    agree(f, "cpu", guarded[:3], filled("f8", (9, 3)))
    assert guarded[3:].tolist() == [3, 4, 5, 6, 7, 8]


SPARSE = loop(
    "y, starts, columns, x",
    "for k in range(starts[i], starts[i + 1]):\n    y[i] += x[columns[k]]",
    over="len(y)",
)


def test_a_sparse_row_still_wraps_and_fails(cpu):
    columns, x = np.array([0, 2, -1, 1, 1]), np.array([1.0, 10, 100])
    agree(SPARSE, cpu, np.zeros(4), np.array([-2, 1, 1, 5, 0]), columns, x)
    for starts, last in (([0, 6], 1), ([-6, 0], 1), ([0, 5], 3)):
        columns[-1] = last
        with pytest.raises(IndexError):
            run(SPARSE, cpu, np.zeros(1), np.array(starts), columns, x)


DIVERGENT = {
    "halving": """
        x, steps = a[i], 0
        while x > 1:
            x = x / 2 if steps % 2 else x - 1
            steps += 1
        out[i] = x + steps
        total += steps
    """,
    "breaks within branches": """
        x = a[i]
        for k in range(40):
            last = x + k
            if x > 20:
                if k > 2:
                    break
                x -= 7
            x += 1
            if x == 9:
                out[i] = -1
                break
        out[i] += x + last
    """,
    "a search in a ragged loop": """
        for k in range(i % 4, 0, -1):
            at = 0
            while at < len(a) and a[at] < a[i] - k:
                at += 1
            out[i] += at
    """,
}


@pytest.mark.parametrize("name", DIVERGENT)
def test_lanes_leave_a_loop_one_by_one(cpu, name):
    clause = "reduction(+:total)" * ("total" in DIVERGENT[name])
    f = loop("out, a", DIVERGENT[name], clause, before="total = 0", after="return (total,)")
    for length in (1, 37, 300):
        a = np.random.default_rng(length).integers(0, 40, length).astype(float)
        builds = agree(f, cpu, np.zeros(length), a)[1]
    assert cpu != "cpu" or "vector lanes along" in notes(builds)


def test_a_search_that_runs_off_its_array_fails():
    f = loop("out, a", "k = i\nwhile a[k] < 1:\n    k += 1\nout[i] = k")
    with pytest.raises(IndexError):
        run(f, "cpu", np.zeros(50), np.zeros(50))


COUNTING = loop(
    "h, top, a",
    """
    if a[i] != 2:
        # pragma acc atomic
        h[a[i], i % 2] += i
    # pragma acc atomic
    top[a[i]] = max(top[a[i]], i * 0.5)
    """,
)


@pytest.mark.parametrize(("length", "bins"), [(9, 6), (30_001, 6), (30_001, 40_000)])
def test_atomics_agree_with_and_without_private_copies(cpu, length, bins):
    h, top = np.ones((2 * bins, 2), np.int64)[::2], np.full(bins, 3.0)
    builds = agree(COUNTING, cpu, h, top, filled("i4", length))[1]
    assert "a copy of `h`" in notes(builds)


TURNING = loop(
    "out, a, b",
    "for j in range(1, out.shape[1]):\n    x = a[j - 1, i]\n    out[i, j] = x * b[j] + x - i",
    over="len(out)",
)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_squares_cover_any_shape(cpu, dtype):
    for rows, columns in ((2, 3), (16, 64), (37, 71), (1100, 50)):
        arrays = matrices(dtype, (rows, columns), (columns, rows), columns)
        builds = agree(TURNING, cpu, *arrays)[1]
    assert "transposed in registers" in notes(builds)
