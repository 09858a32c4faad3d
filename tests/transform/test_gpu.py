"""Each GPU mapping is chosen where it should be, and is right at every edge of its tiles."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from kernels import agree, define, filled, loop, run
from portamark.backends.targets import find_target, open_device
from portamark.transform.tuning import Tuning
from simulated import OCLGRIND, under_oclgrind


def nest(body, clauses="collapse(2)", rows="len(b)", columns="b.shape[1]"):
    body = "\n".join(" " * 12 + line for line in body.splitlines())
    return define(
        f"def f(a, b):\n    s, n = 0.0, len(a)\n    # pragma acc parallel loop {clauses}\n"
        f"    for j in range({rows}):\n        for i in range({columns}):\n{body}\n    return (s,)"
    )


def lines(body, clauses=""):
    return loop("a, b", body, clauses, "len(b)", "s, n = 0.0, len(a)", "return (s,)")


INSIDE = {"rows": "1, len(b) - 1", "columns": "2, b.shape[1] - 1"}
CROSS = "b[j, i] = a[j - 1, i] + a[j + 1, i] * a[j, i - 2] - a[j, i + 1]"
# Each has a word of its note, and a function of a square `a` and a `b` that is no larger.
CASES = {
    "transpose": ("of `a` go through shared", nest("b[j, i] = a[i, j] + a[i, 0]")),
    "tile": ("tiles of 64 x", nest(CROSS, "tile(64, 4)", **INSIDE)),
    "cache": (
        "of `a` go through shared",
        nest(
            "# pragma acc cache(a)\nfor d in range(-1, 2):\n    s += a[j + d, i - d]",
            "collapse(2) reduction(+:s)",
            **INSIDE,
        ),
    ),
    "cached line": (
        "of `a` go through shared",
        lines("# pragma acc cache(a[0:1][i:2])\nb[i, 0] = a[0, i] - a[0, i + 1]"),
    ),
    "march": ("walks along `j`", nest(CROSS, **INSIDE)),
    "product": (
        "trips of the inner loop",
        nest("t = 1.0\nfor k in range(1, n):\n    t += a[j, k] * a[k, i] - a[0, k]\nb[j, i] += t"),
    ),
    "product in place": (
        "trips of the inner loop",
        nest("for k in range(len(b) - 3):\n    b[j, i] += a[k, j] * a[i, k] + a[j, i]"),
    ),
    "triangular product": (
        "trips of the inner loop",
        nest("for k in range(n):\n    b[j, i] += a[k, j] * a[k, i]", "", columns="j"),
    ),
    "upper product": (
        "trips of the inner loop",
        nest("for k in range(n):\n    b[j, i] += a[j, k] * a[i, k]", "", columns="j + 1, n - 1"),
    ),
    "column sums": (
        "where iterations are few",
        lines("for k in range(1, n):\n    b[i, 0] += a[k, i] * a[k, 0]"),
    ),
    "all pairs": (
        "trips of the inner loop",
        lines("t = -9.0\nfor k in range(n):\n    t = max(t, a[k, 0] * a[i, 1])\nb[i, 0] = t"),
    ),
    "row sums": (
        "share the loop over `k`",
        lines(
            "b[i, 0], top = 1, -9.0\nfor k in range(i, n):\n    b[i, 0] -= a[i, k]\n"
            "    top = max(top, a[i, k])\n    s += k\nb[i, 1] = top",
            "reduction(+:s)",
        ),
    ),
    "triangle": ("share the loop over `k`", lines("for k in range(i):\n    b[i, k] += a[i, k]")),
    "scan": ("", lines("# pragma acc loop\nfor k in range(1, i):\n    b[i, k] += b[i, k - 1]")),
    "bins": (
        "gathers its updates of `b`",
        nest("b[int(a[j, i]) % len(b), int(a[i, j]) % 3] += 1", "collapse(2) reduction(+:b)"),
    ),
    "wide": (
        "to a load or store",
        nest("t = b[j, i] * a[j, 0]\nb[j, i] = t + i\ns += b[j, i]", "collapse(2) reduction(+:s)"),
    ),
}
SIZES = [(3, 4), (32, 64), (67, 70)]


def check(name, target, sizes=SIZES, dtype="f4"):
    note, f = CASES[name]
    for rows, columns in sizes:
        a, b = filled(dtype, (columns + 1,) * 2), filled(dtype, (rows, columns), 1)
        for _ in range(2):  # the emulator takes its threads in the other order next time
            _, (build,) = agree(f, target, a, b)
    return note, "\n".join(build.schedule.notes)


@pytest.mark.parametrize("name", CASES)
def test_mappings(name, require_target):
    wanted, notes = check(name, require_target("cuda:emulator"))
    assert wanted in notes
    assert wanted or "share" not in notes


@pytest.mark.parametrize(("block", "unroll"), [(32, 16), (128, 2), (1024, 8)])
def test_tuning_changes_no_result(block, unroll, require_target, monkeypatch):
    device = open_device(find_target(None, require_target("cuda:emulator")))
    tuned = replace(device.traits, group_size=block, tuning=Tuning.of({"unroll": unroll}))
    monkeypatch.setattr(device, "traits", tuned)
    for name, (note, f) in CASES.items():
        monkeypatch.setitem(CASES, name, (note, type(f)(f.py_func)))  # with no builds yet
        check(name, device.target.name, [(35, 40)], "f8")


def test_bins_past_the_shared_ones_are_updated_in_place(require_target):
    f, keys = loop("a, h", "h[a[i]] += 1", "reduction(+:h)"), np.arange(30_000) ** 2 % 9000
    h = np.zeros(9000, int)
    run(f, require_target("cuda:emulator"), keys, h)
    np.testing.assert_array_equal(h, np.bincount(keys, minlength=9000))


def simulate():
    for name in CASES:
        wanted, notes = check(name, OCLGRIND, [(9, 36)])
        assert wanted in notes


def test_oclgrind_finds_nothing_in_any_mapping(require):
    require(shutil.which("oclgrind"), "oclgrind")
    code = "from transform.test_gpu import simulate; simulate()"
    assert under_oclgrind(code) == ("", "")


def test_oclgrind_would_find_a_race(require):
    require(shutil.which("oclgrind"), "oclgrind")
    code = (
        "from kernels import *\n"
        f"run(loop('a, b', 'b[a[i]] = i'), {OCLGRIND!r}, np.zeros(9, int), np.zeros(1))"
    )
    assert "data race" in under_oclgrind(code)[1]
