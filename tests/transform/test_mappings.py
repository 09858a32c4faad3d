"""Lanes, tiles and GPU threads reach every iteration once, whatever the shapes and strides."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kernels import agree, define, loop, run
from portamark.backends.targets import find_target, open_device
from portamark.transform.threads import Threads

MASKED = loop(
    "a, b, low",
    """
    x = a[i]
    if x > 2:
        x = -x
        for k in range(3):
            x += k * i
    elif x < 0 or i == 9 * low:
        s += 1
    b[i] = x
    """,
    "reduction(+:s)",
    "low, len(a)",
    "s = 0",
    "return (s,)",
)
COPY = loop("a, b", "b[i] = 2 * a[i]")
GRID = define(
    """
    def f(a, b):
        s = 0.0
        # pragma acc parallel loop collapse(2) reduction(+:s)
        for j in range(1, a.shape[0]):
            for i in range(a.shape[1] - 1):
                b[j, i] += a[j - 1, i] - a[j, i + 1] + j
                s += a[j, i]
        return (s,)
    """
)
DEEP = define(
    """
    def f(a, step):
        s = 0
        # pragma acc parallel loop collapse(5) reduction(+:s)
        for m in range(a.shape[0]):
            for l in range(a.shape[1] - 1, -1, -1):
                for k in range(1, a.shape[2], step):
                    for j in range(1, a.shape[3]):
                        for i in range(0, a.shape[4], 2):
                            a[m, l, k, j, i] += m + 10 * l + 100 * k + j * i
                            s += l + k
        return (s,)
    """
)


def numbers(*shape):
    return np.random.default_rng(0).integers(-5, 6, shape).astype(np.float64)


def test_masks_at_every_length_and_misalignment(target):
    a, b = numbers(100), numbers(100)
    for length in range(70):
        for skew in (length % 8, 3):
            memory, part = b.copy(), slice(skew, skew + length)
            _, builds = agree(MASKED, target, a[1 : 1 + length], memory[part], length % 3)
            memory[part] = b[part]
            assert (memory == b).all()
    assert target != "cpu" or "vector lanes along" in builds[0].schedule.notes[0]


@pytest.mark.parametrize("view", [np.asarray, np.transpose, lambda a: a[::-2, 1::3]])
def test_transposed_and_strided_arrays(target, view):
    a = view(numbers(70, 131))
    agree(GRID, target, a, np.zeros(a.shape))


def test_collapse_of_five_loops(target):
    agree(DEEP, target, np.zeros((2, 3, 6, 4, 9), np.int64), 2)


@pytest.mark.parametrize("name", ["cpu", "opencl:intel", "opencl:pocl"])
def test_streaming_stores(name, require_target, monkeypatch):
    device = open_device(find_target(None, require_target(name)))
    monkeypatch.setattr(device, "traits", replace(device.traits, shared_cache_bytes=0))
    f = loop("a, b", "b[i] = 2 * a[i]")
    for skew in range(9):
        _, (build,) = agree(f, name, numbers(300), np.zeros(310)[skew : skew + 300])
    assert build.schedule.shape([300], 4800)[1]["streaming."]


def test_the_gpu_mapping_on_opencl(target):
    if target.startswith("opencl"):
        agree(DEEP, target, np.zeros((2, 3, 6, 4, 9), np.int64), 2, mapper=Threads)
    mapper = None if target == "cpu" else Threads
    agree(GRID, target, numbers(40, 131), numbers(40, 131), mapper=mapper)


def test_a_new_size_needs_no_new_build(target):
    builds = {b for n in (1, 7, 5000) for b in run(COPY, target, numbers(n), numbers(n))[1]}
    assert len(builds) == 1


UNDER_OCLGRIND = """
import runpy, sys
test = runpy.run_path(sys.argv[1])
a = test["numbers"](9, 70)
(total,), (build,) = test["agree"](test["GRID"], "opencl:oclgrind", a, a.copy())
print(type(build.schedule).__name__)
"""


def test_oclgrind_finds_no_race_or_stray_access(require):
    require(shutil.which("oclgrind"), "oclgrind")
    done = subprocess.run(
        ["oclgrind", "--data-races", sys.executable, "-c", UNDER_OCLGRIND, __file__],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr) == ("Threads\n", "")
