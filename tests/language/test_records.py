"""Records and complex numbers mean what they do in NumPy."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import portamark as pm
from kernels import agree_in, define, filled, loop

POINT = [("x", "f4"), ("y", "f4")]
FIELDS = [
    *[("on", "?"), ("at", POINT), ("name", "S3"), ("m", "f8", (2, 2)), ("k", "i2")],
    *[("z", "c8"), ("hits", "i4"), ("ends", POINT, (2,)), ("none", "f4", (0,))],
]
PACKED, ALIGNED = np.dtype(FIELDS), np.dtype(FIELDS, align=True)
PAIR = np.dtype([("a", "i8"), ("b", "f8")])

FIELD_BY_FIELD = define(
    """
    def push(r, by):
        r = r.at
        r.x += by
        return r

    def f(p, q, counts):
        s = 0.0
        # pragma acc parallel loop reduction(+:s)
        for i in range(len(p)):
            r, before = p[i], p[i].at.copy()
            q[i] = r
            push(r, p.k[i])["y"] -= p["m"][i, 1, 0]
            r.on = r.at.x > before.x
            r.z *= r["z"].conjugate() + 1j
            for k in range(2):
                s += p.ends[i, k].y
            r = q[i]
            r["ends"][1], r["m"] = before, (i, 2)
            # pragma acc atomic
            counts[p[i].k % 3]["hits"] += 1
        return s
    """
)


def field_by_field(target, layout, dtype):
    p = filled(dtype, 37).view(np.recarray)
    agree_in(FIELD_BY_FIELD, target, layout, p, filled(dtype, 37, 1), filled(dtype, 3, 2))


def test_fields_helpers_atomics_and_reductions(target):
    field_by_field(target, "aos", PACKED)


@pytest.mark.parametrize(
    ("name", "layout"),
    [("cpu", "aosoa:3"), ("opencl:pocl", "soa"), ("cuda:emulator", "aosoa:4")],
)
def test_the_same_in_other_layouts(require_target, name, layout):
    field_by_field(require_target(name), layout, ALIGNED)


def test_oclgrind_finds_no_race_or_stray_access(require):
    require(shutil.which("oclgrind"), "oclgrind")
    script = (
        "import runpy, sys; test = runpy.run_path(sys.argv[1]); "
        "test['field_by_field']('opencl:oclgrind', 'aosoa:3', test['ALIGNED'])"
    )
    done = subprocess.run(
        ["oclgrind", "--data-races", sys.executable, "-c", script, __file__],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_whole_records_are_assigned_as_numpy_does():
    f = loop(
        "a, b, c, name",
        """
        b[i, 0] = a[i]
        b[i, 1] = (i, a[i][name])
        b[i, 2] = 3
        b[i, 3], b[i, 4] = b[i, 4], b[i, 3]
        c[i]["m"] = (a[i][-1], 7)
        c[i]["ends"] = [1, 2]
        c[i]["rows"] = (3, i)
        c[i]["n"] = c[i]["m"][1]
        """,
    )
    a, b = filled(PAIR, 9), filled([("u", "i1"), ("v", "f4")], (9, 5))
    a["a"] *= 100
    c = [("m", "f4", (2, 2)), ("n", "i4", (6, 2)), ("ends", POINT, 2), ("rows", POINT, (2, 2))]
    for name in "ab":
        agree_in(f, "cpu", "aos", a, b, filled(c, 9), name)


def test_a_copy_that_changes_its_own_index():
    a, b = np.array([(1, 1), (0, 2), (0, 3)], PAIR), np.array([(2, 9)], PAIR)
    agree_in(
        loop("a, b", "a[a[1]['a']] = b[0]; a[a[1]['a'] + 1] = b[0]", "seq", "1"), "cpu", "aos", a, b
    )


@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_fields_named_like_the_compilers_own(layout):
    fields = ["origin", "s0", "n0", "rows", "a b", "a_b", "é", "x#1", "x#2", "float32", "a.c"]
    dtype = [*((name, "f4") for name in fields), ("a", [("b", "f4"), ("n0", "i4")])]
    f = loop("a, b", "b[i, 1, 0] = a[i, 0, 1]")
    agree_in(f, "cpu", layout, filled(dtype, (5, 2, 3)), filled(dtype, (5, 2, 3), 1))


COMPLEX = [
    *["z + w", "z - x", "x - z", "z * w", "x * z", "z / w", "x / w", "z / 2", "z ** 3", "-z"],
    *["abs(z)", "np.conj(z) * c", "(z == w) + 2 * (z != x)", "complex(x, 2) * z", "z.imag"],
    *["np.complex64(x)", "z if x > 0 else x", "total", "t[1]", "turned(z)", "z / math.inf"],
    *["z * 1e-30 * 1e-30 != 0", "z / complex(math.inf, 1)"],
]


def test_complex_arithmetic(target):
    stores = "; ".join(f"out[i, {k}] = {text}" for k, text in enumerate(COMPLEX))
    f = define(
        f"""
        def turned(z):
            if z.real > 0:
                return 1
            z *= 1j
            return z

        def f(a, b, c, out):
            # pragma acc parallel loop
            for i in range(len(a)):
                z, w, x, total = a[i], b[i], b.real[i], 0
                t = np.zeros(2, np.complex64)
                for k in range(2):
                    total += z * k
                    t[k] = t[0] * w + z
                {stores}
        """
    )
    a, b = filled("c8", 40), filled("c8", 40, 1)
    b[:3] = 0, a[1], 1e30 + 1e30j
    agree_in(f, target, "source", a, b, 2 - 1j, np.zeros((40, len(COMPLEX)), "c16"), rtol=1e-5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a[i].k = 1", "`.k` needs a record array, and this is a structured one"),
        ("a[i]['nme'] = 1", "did you mean `name`?"),
        ("a[i]['name'] = 1", "field `name` has type |S3, which a kernel can only copy"),
        ("z[i] = a[i][-1][0]", "field `none` is empty"),
        ("z[i] = a[i]", "`a[i]` is a record, not a number"),
        ("a[i]['at'] = (1, 2, 3)", "this record has 2 fields"),
        ("a[i]['m'] = (1, 2, 3)", "the two sides may have different shapes"),
        ("a[i]['m'] = ((1, 2), 3)", "the rows differ in length"),
        ("a[i]['k'] = a[i - 1]['k']", "a race: one element of `a.k`"),
        ("a[i] = a[i - 1]", "a race"),
        ("a[a[i]['k']]['at']['x'] += 1", "may be updated by several iterations"),
        ("r = a[i]\nif i: r = a[0]\nz[i] = r['k']", "which one depends on the path"),
        ("if i: r = a[i]\nelse: r = a[0]\nz[i] = r['k']", "which one depends on the path"),
        ("z[i] = z[i] > 0", "complex numbers have no order"),
        ("z[i] = z[i] ** 0.5", "kernels lack this `**` on complex numbers"),
        ("z[i] = np.exp(z[i])", "`z[i]` is complex, and a real number is needed"),
    ],
)
def test_what_is_refused(body, message):
    with pytest.raises(pm.SourceError, match=re.escape(message)):
        loop("a, z", body)(filled(ALIGNED, 9), filled("c16", 9))


def test_fields_with_one_spelling_are_refused():
    with pytest.raises(pm.SourceError, match=r"two fields of `a` are spelt `at\.x`"):
        loop("a", "a[i] = 1")(np.zeros(3, [("at", POINT), ("at.x", "f4")]))
