"""The workloads that have fields, in each layout on every target."""

import importlib.util

import pytest

from portamark.backends.cuda import gpu
from portamark.measure.calls import verify
from portamark.measure.catalogue import select
from portamark.measure.problem import Problem
from suites.problems import small_problems

ENTRIES = {entry.name: entry for entry in select(["layout", "stencil.himeno"])}
LAYOUTS = ("aos", "soa", "aosoa")


def builds(name, layout, target):
    """`verify` raises unless every array is CPython's, and the answer the known one."""
    workload = ENTRIES[name].workload
    variant = workload.function.variant(device=target, layout=layout)
    sessions = [
        verify(problem, variant) for problem in small_problems(name, workload.precisions[0])
    ]
    return {
        b
        for session in sessions
        for b in session.ledger.builds
        if b.device is variant.setting.device
    }


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ENTRIES)
def test_each_layout_equals_cpython(name, layout, target):
    assert builds(name, layout, target)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ENTRIES)
def test_nvrtc_compiles_without_warnings_or_spills(name, layout, require, require_target):
    require(importlib.util.find_spec("cupy"), "CuPy")
    for text in {build.text for build in builds(name, layout, require_target("cuda:emulator"))}:
        _, log = gpu.compile_without_spills(text, "80")
        assert "warning" not in log
        assert "0 bytes spill" in log
        assert not gpu.spilled_bytes(log)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_vortex_decays_at_the_viscosity_of_the_model(layout):
    workload = ENTRIES["layout.lbm"].workload
    size = workload.sizes["small"]
    problem = Problem(workload, size, "float32", workload.inputs, padded=True)
    problem.restore()
    answer = problem.verify(workload.function.variant(layout=layout)(*problem.arguments()))
    assert answer == pytest.approx(workload.expected(**size), rel=0.02)
