import copy
import sys
from dataclasses import replace
from unittest.mock import MagicMock

import numpy as np
import pytest

from portamark.backends.device import Target
from portamark.backends.targets import find_target, open_device
from portamark.measure.baselines.application import Application
from portamark.measure.baselines.cases import Runner
from portamark.measure.baselines.declared import baselines_of
from portamark.measure.baselines.places import InCupy, Kernels
from portamark.measure.catalogue import installed, select
from portamark.measure.problem import Problem


def having(name):
    entries = [entry for entry in installed() if name in (b.name for b in baselines_of(entry))]
    return pytest.mark.parametrize("entry", entries, ids=lambda entry: entry.name)


def problems_of(entry, **changes):
    workload = entry.workload
    parameters, precision = {**workload.sizes["test"], **changes}, workload.precisions[0]
    every = (*workload.other_inputs, workload.inputs)
    return [Problem(workload, parameters, precision, inputs, padded=True) for inputs in every]


def named(entry, name, target):
    return next(b for b in baselines_of(entry) if b.name == name and b.runs_on(target))


@having("numpy")
def test_array_expressions_are_right(entry):
    target = find_target("cpu")
    Runner(entry, named(entry, "numpy", target), target).verified(problems_of(entry))


@having("hand-tuned")
def test_hand_tuned_kernels_are_right(entry, target):
    target = find_target(None, target)
    if target.backend != "cpu":
        Runner(entry, named(entry, "hand-tuned", target), target).verified(problems_of(entry) * 2)


@having("hand-tuned")
@pytest.mark.parametrize(
    "traits",
    [{"shared_cache_bytes": 0, "core_cache_bytes": 2**14, "units": 3}, {"is_gpu": True}],
    ids=["beyond the cache", "on an OpenCL GPU"],
)
def test_hand_tuned_kernels_are_right_on_other_devices(entry, traits, require_target):
    target = find_target(None, require_target("opencl:pocl"))
    device = copy.copy(open_device(target))
    device.traits = replace(device.traits, **traits)
    (problem,) = problems_of(entry, n=144 if entry.name != "stencil.heat3d" else 37)
    Application(problem, Kernels(device), named(entry, "hand-tuned", target).function).verified()


class OnGpu(np.ndarray):
    """Stands in for CuPy's array, whose memory is reached only by `set` and `get`."""

    def set(self, values):
        self[...] = values

    def get(self, out=None):
        return np.positive(np.asarray(self), out=out)


@pytest.mark.parametrize("name", ["stream.dot", "stencil.heat3d", "layout.nbody"])
def test_the_same_text_runs_on_arrays_that_are_copied_in_and_out(name, monkeypatch):
    cupy = MagicMock(ndarray=OnGpu, empty=lambda *args: np.ones(*args).view(OnGpu))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    (entry,), gpu = select([name]), Target("cuda:0", "a GPU", is_gpu=True)
    application = Application(*problems_of(entry), InCupy(gpu), named(entry, "cupy", gpu).function)
    application.verified()
    assert (
        len(application.fetched) == {"stream.dot": 0, "stencil.heat3d": 2, "layout.nbody": 1}[name]
    )
