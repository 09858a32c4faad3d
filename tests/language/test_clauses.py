"""Tiles, caches, device types, and reductions of arrays, of complex numbers and in inner loops."""

import numpy as np
import pytest

import portamark as pm
from kernels import agree, agree_in, analyse, define, filled, interpret, loop, run
from portamark import ir
from portamark.ir.walk import contains
from portamark.transform.sequential import Sequential

HINTED = define("""
    def f(a, b):
        # pragma acc parallel loop tile(16, *) device_type(gpu) tile(32, 8) device_type(host) seq
        for j in range(1, a.shape[0] - 1):
            for i in range(1, a.shape[1] - 1):
                # pragma acc cache(readonly: a[j - 1 : 3][i - 1 : 3])
                b[j, i] = a[j - 1, i] + a[j + 1, i] - a[j, i - 1] * a[j, i + 1]
    """)


def test_hints_leave_the_result_alone(target):
    _, (build,) = agree(HINTED, target, filled("f4", (37, 70)), filled("f4", (37, 70), 1))
    assert isinstance(build.schedule, Sequential) == (not target.startswith("cuda"))


def test_tile_sizes_are_innermost_first_and_follow_the_device():
    kernel = analyse(HINTED, a=np.zeros((4, 4)), b=np.zeros((4, 4))).flow.kernel
    assert [each.hint(("cuda", "gpu")).tile for each in kernel.loops] == [8, 32]
    assert [each.hint(("cpu",)).tile for each in kernel.loops] == [None, 16]
    assert kernel.cached == ("a",)


def test_a_loop_that_is_parallel_on_one_device_must_be_independent():
    f = loop("a", "a[i] += a[i - 1]", "seq device_type(gpu) gang")
    with pytest.raises(pm.SourceError, match="a race"):
        f(np.ones(9))


ARRAYS = define("""
    def tally(table, k, x):
        table[k] = max(table[k], x)

    def f(k, x, h, top, seen, p, rows):
        made, total = np.ones(5), 0
        # pragma acc parallel loop reduction(+:h[0:5], made, p, total, rows) reduction(max:top) \\
        # reduction(or:seen)
        for i in range(len(k)):
            h[k[i]] += 1
            made[k[i] - 5] = made[k[i] - 5] - x[i] + 2
            tally(top, k[i], x[i])
            if x[i] > 4:
                seen[k[i]] = True
            p[k[i]]["z"] += x[i] * 1j + 1
            p[0]["n"] += 1
            total += k[i]
            row = rows[i % 2]
            # pragma acc loop reduction(+:row)
            for j in range(3):
                row[j] += j * x[i]
        return total, made.tolist()
    """)


@pytest.mark.parametrize("layout", ["source", "soa"])
def test_array_reductions(target, layout):
    k, x = abs(filled("i8", 900)) % 5, filled("f8", 900, 1)
    records = filled(np.dtype([("z", "c16"), ("n", "i4")], align=True), 5)
    small = filled("i4", 5), np.full(5, -9.0), np.zeros(6, bool), records, filled("f8", (2, 3))
    agree_in(ARRAYS, target, layout, k, x, *small)


def test_an_array_reduction_whose_iterations_never_meet_needs_no_atomic():
    f = loop("a, h", "h[i] += a[i]\na[i] = h[i]", "reduction(+:h)")
    assert not contains(analyse(f, a=np.ones(3), h=np.ones(3)).flow.kernel, ir.Atomic)


def test_a_row_sum_under_an_array_reduction_stays_with_its_row():
    f = loop("a, h", "for j in range(len(h)):\n    h[i] += a[i, j]", "reduction(+:h)")
    assert not contains(analyse(f, a=np.ones((3, 3)), h=np.ones(3)).flow.kernel, ir.Atomic)


INNER = define("""
    def f(a, x, y, z):
        total = 0.0
        # pragma acc parallel loop gang reduction(+:total)
        for j in range(len(a)):
            s, top, c = 0.0, -9.0, 0j
            # pragma acc loop vector reduction(+:s, c, total) reduction(max:top)
            for i in range(j, a.shape[1]):
                s += a[j, i] * x[i]
                c += a[j, i] * 1j
                top = max(top, a[j, i])
                total += x[i]
            y[j] = s + top + c.imag
        # pragma acc parallel loop
        for j in range(len(a)):
            # pragma acc loop reduction(+:z[j])
            for i in range(a.shape[1]):
                z[j] += a[j, i]
        return (total,)
    """)


def test_reductions_in_inner_loops(target):
    agree(INNER, target, filled("f8", (45, 77)), filled("f8", 77, 1), np.zeros(45), np.ones(45))


COMPLEX = loop(
    "a, x, s",
    "s += a[i] * a[i]\ns -= x[i]\nt = t - a[i]\nn += 1\n# pragma acc atomic\nh[i % 2] -= a[i]",
    "reduction(+:s, n, t)",
    before="n, t, h = 0, 1, np.zeros(2, a.dtype)",
    after="return s, n, t, h",
)


@pytest.mark.parametrize(("dtype", "start"), [("c8", 2j), ("c8", np.float64(1)), ("c16", 0)])
def test_complex_sums(target, dtype, start):
    args = filled(dtype, 700), filled("u1", 700), start
    result, _ = agree(COMPLEX, target, *args)
    assert list(map(type, result)) == list(map(type, interpret(COMPLEX, *args)[0]))


@pytest.mark.parametrize("offload", ["fused", "streamed", "split"])
def test_complex_sums_in_parts(target, offload):
    f = loop("a, n", "s += a[i] * n", "reduction(+:s)", before="s = 1j", after="return s")
    a = filled("c16", 5000)
    assert f.variant(device=target, offload=offload)(a, 3) == 1j + 3 * a.sum()


def test_complex_products_and_carried_values_run_in_order(target):
    a = np.array([1j, 1 + 1j, -1, 2j, 1 - 1j] * 3)
    body, keys = "p *= a[i]\nh[i % 2] *= a[i]\nn += 1", {"after": "return p, n"}
    for clauses, start in (("reduction(*:p, h) reduction(+:n)", "1"), ("seq", "2j")):
        f = loop("a, h", body, clauses, before=f"p, n = {start}, 5", **keys)
        agree(f, target, a, np.ones(2, complex))


@pytest.mark.parametrize(
    ("clause", "body", "expected"),
    [
        ("", "# pragma acc atomic\na[0] *= 1j", "only a sum of complex numbers can be atomic"),
        ("", "# pragma acc atomic capture\ns = a[0]\na[0] += 1", "cannot be captured in one step"),
        ("reduction(max:s)", "s = max(s, a[i])", "is complex, and a real number is needed"),
    ],
)
def test_what_complex_numbers_lack(clause, body, expected):
    with pytest.raises(pm.SourceError, match=expected):
        loop("a", body, clause, before="s = 0")(np.ones(3, complex))


SPELLINGS = [
    "slot = n[0]\nn[0] += 1\nout[0, slot] = i",
    "n[1] = n[1] + 1\nslot = n[1]\nout[1, slot - 1] = i",
    "slot = n[2] = 1 + n[2]\nout[2, slot - 1] = i",
    "slot, n[3] = n[3], n[3] - 1\nout[3, -slot] = i",
    "last = n[4]\nn[4] = i + 1\nout[4, last] = i",
]
CAPTURES = loop("a, n, out", "\n".join(f"# pragma acc atomic capture\n{s}" for s in SPELLINGS))


@pytest.mark.parametrize("dtype", ["i2", "i4", "i8"])
def test_every_iteration_captures_another_value(target, dtype):
    count = 20_000
    n, out = np.zeros(5, dtype), np.full((5, count + 1), -1)
    run(CAPTURES, target, np.zeros(count), n, out)
    assert n[:4].tolist() == [count, count, count, -count]
    np.testing.assert_array_equal(np.sort(out), [np.arange(-1, count)] * 5)


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f4", "f8"])
def test_one_iteration_wins_each_element(target, dtype):
    f = loop(
        "a, taken, best, flag",
        """
        # pragma acc atomic read
        seen = taken[a[i]]
        if not seen:
            # pragma acc atomic capture
            old = taken[a[i]]
            taken[a[i]] = True
            if not old:
                winners += 1
        # pragma acc atomic capture
        before = best[a[i]]
        best[a[i]] = max(best[a[i]], a[i] >= 0)
        if not before:
            winners += 100
        # pragma acc atomic write
        flag[0] = a[i] >= 0
        """,
        "reduction(+:winners)",
        before="winners = 0",
        after="return (winners,)",
    )
    agree(f, target, np.arange(30_000) % 7, *np.zeros((3, 9), dtype))


def test_a_capture_into_an_array_from_a_packed_field(target):
    f = loop("a, p", '# pragma acc atomic capture\na[i] = p[0]["n"]\np[0]["n"] += 1')
    a, p = np.zeros(500), np.zeros(1, [("flag", "u1"), ("n", "i4")])
    f.variant(device=target)(a, p)
    assert (sorted(a), p.tolist()) == (list(range(500)), [(0, 500)])


def test_a_capture_in_an_inner_loop_keeps_its_order(target):
    body = """
        for j in range(a.shape[1]):
            # pragma acc atomic capture
            n[i] += j
            a[i, j] = n[i]
        """
    agree(loop("a, n", body), target, np.zeros((3, 300), int), np.zeros(3, int))
