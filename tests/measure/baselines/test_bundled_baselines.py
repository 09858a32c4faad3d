import copy
from dataclasses import replace

import pytest

from portamark.backends.targets import find_target, open_device
from portamark.measure.baselines.application import Application
from portamark.measure.baselines.cases import Runner
from portamark.measure.baselines.declared import baselines_of
from portamark.measure.baselines.places import Kernels
from portamark.measure.catalogue import installed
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
