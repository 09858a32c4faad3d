"""Vector lanes over records, strides and blocks give what one iteration at a time gives."""

import ctypes
import mmap
from dataclasses import replace

import numpy as np
import pytest

from kernels import agree, agree_in, filled, loop, run
from portamark.backends.targets import find_target, open_device

WORK = "(x * x + 1) * (x - 2) + (x + 3) * (x - 4) * x + (x + 5) * (x - 1) * (x + 2) - 7 * x"


def has_lanes(builds):
    return any("vector lanes along" in note for each in builds for note in each.schedule.notes)


def at_page_edge(array):
    """A copy after whose last byte any access is a segmentation fault."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), 1, 0) == 0
    copy = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


NEIGHBOURS = loop(
    "a, b, low",
    """
    b[i + 1]["u"] = a[i - 1]["u"] + a[i + 2]["v"]
    b[i]["v"] = a[i]["u"] + b[i]["w"]
    """,
    over="low, len(a) - 2",
)
THREE = np.dtype([(name, "f4") for name in "uvw"])


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        *(("cpu", f"aosoa{lanes}") for lanes in ("", ":1", ":3", ":64")),
        *[("opencl:intel", "aosoa:4"), ("opencl:pocl", "aosoa:3")],
    ],
)
def test_shifted_neighbours_in_blocks(require_target, name, layout):
    for length in (*range(3, 36), 64, 65, 131):
        a, b = filled(THREE, length), filled(THREE, length, 1)
        agree_in(NEIGHBOURS, require_target(name), layout, a, b, 1 + length % 5)


def rows(kind, size, fields):
    """Turn these fields round, from records at a page's edge to records between guards."""
    dtype = np.dtype([(f"f{k}", kind) for k in range(size)])
    pairs = zip(fields, [*fields[1:], fields[0]], strict=True)
    lines = [f"b[i]['f{to}'] = a[i]['f{of}'] * x + x * x - x" for to, of in pairs]
    f = loop("a, b", "\n".join([f"x = a[i]['f{fields[0]}']", *lines]))
    for length in (1, 15, 16, 17, 64, 131, 256):
        for skew in (0, 1, 3):
            memory = filled(kind, (length + 2) * size + 3, 1)
            inside = slice(size + skew, size + skew + length * size)
            before = memory.copy()
            _, builds = agree(
                f, "cpu", at_page_edge(filled(dtype, length)), memory[inside].view(dtype)
            )
            memory[inside] = before[inside]
            assert (memory == before).all()
    return builds


@pytest.mark.parametrize(
    ("kind", "size", "fields"),
    [
        *[("f4", 2, range(2)), ("f4", 7, range(7)), ("f8", 5, range(5)), ("u1", 19, range(19))],
        ("i2", 40, [1, 2, 3, 4, 5, 9, 36, 37, 38, 39]),
    ],
)
def test_transposed_and_streamed_rows(kind, size, fields, monkeypatch):
    device = open_device(find_target(None, "cpu"))
    monkeypatch.setattr(device, "traits", replace(device.traits, shared_cache_bytes=0))
    monkeypatch.setattr("portamark.transform.gathers.pays", lambda lanes, transposes: True)
    assert has_lanes(rows(kind, size, fields))


def test_a_row_ignores_loads_that_do_not_run():
    f = loop("a, b", f"x = a[i, 0] + a[i, 1]\nif a.shape[1] > 7:\n    x += a[i, 7]\nb[i] = {WORK}")
    for length in range(32, 48):
        agree(f, "cpu", at_page_edge(filled("f4", (length, 2))), np.zeros(length, "f4"))


def test_gathers_scatters_and_their_checks(target):
    f = loop("a, b, k, t", f"x = a[i] + t[k[i]]\nb[i] = {WORK}")
    for length in range(1, 40):
        a, b = filled("f8", 3 * length)[::-3], np.zeros(2 * length)[::2]
        _, builds = agree(f, target, a, b, filled("i4", length), filled("f8", 6))
    assert target != "cpu" or has_lanes(builds)
    for lane in (0, 13, 38):
        k = np.where(np.arange(39) == lane, 6, 0).astype("i4")
        with pytest.raises(IndexError):
            run(f, target, a, b, k, filled("f8", 6))


def test_a_lane_that_is_off_fails_no_check():
    f = loop(
        "a, k, t",
        f"x = t[k[i]] if k[i] < 3 else 0.0\nif k[i] < 2:\n    x += t[k[i] + 1]\na[i] = {WORK}",
    )
    for length in range(20, 40):
        k = at_page_edge(abs(filled("i8", length)))
        _, builds = agree(f, "cpu", np.zeros(length), k, filled("f8", 3))
    assert has_lanes(builds)


def test_a_reduction_in_a_loop_over_fields(target):
    body = f"for k in range(4):\n    x = a[i]['v'][k]\n    s += {WORK}"
    f = loop("a", body, "reduction(+:s)", before="s = 0.0", after="return (s,)")
    agree(f, target, filled([("v", "f8", 4)], 50))


def test_local_arrays_in_registers(target):
    f = loop(
        "a, b",
        """
        t, u = np.empty(3), np.empty(2)
        for m in range(len(b)):
            if m == 0 or a[i] > m:
                t[0] = a[i] + m
            b[m, i] = t[0]
        if a[i] > 99:
            b[0, i] = t[2]
        for k in range(2):
            u[k] = a[i]
            if k > 0:
                b[1, i] += u[k - 1] + 6 // k + 1 / k + (1, 2)[k - 1]
            if k < 1:
                b[2, i] += (3, 4)[k + 1] << (0 - k)
            b[3, i] += (1 << k - 1 if k else 0) + (k > 0 and 1 << k - 1)
        """,
    )
    agree(f, target, filled("f8", 40), np.zeros((4, 40)))


def test_stores_with_a_gap_keep_what_is_in_it(target):
    f = loop("a", "a[i]['m'][0, 0] = a[i]['m'][1, 1] = a[i]['v'][0] = a[i]['v'][2] = i")
    agree_in(f, target, "soa", filled([("m", "f4", (2, 2)), ("v", "f4", 3)], 20))
