"""CUDA without a GPU: NVRTC's verdict, the emulator's strictness, and the calls into CuPy."""

import importlib.util
import re
import runpy
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from kernels import DTYPES, run
from portamark.backends.cuda import gpu
from portamark.backends.cuda.device import HOST_TO_DEVICE
from portamark.backends.cuda.emulator import EmulatorDriver
from portamark.backends.device import Block, Target

EXCHANGE = """
extern "C" __global__ void exchange(int *a) {
    __shared__ int seen[64];
    seen[threadIdx.x] = a[threadIdx.x];
    BARRIER;
    a[threadIdx.x] = seen[63 - threadIdx.x];
}
"""


@pytest.fixture
def emulator(require_target):
    return require_target("cuda:emulator")


@pytest.fixture
def cupy(require):
    require(importlib.util.find_spec("cupy"), "CuPy")
    return gpu._cuda()


def kernels_of_other_tests():
    def of(name):
        return runpy.run_path(str(Path(__file__).parents[1] / f"{name}.py"))

    operators, sums = of("language/test_operators"), of("language/test_accumulation")
    for dtype in DTYPES:
        for expressions in ("IN_LANES", "ONE_BY_ONE"):
            f, _, inputs, outputs = operators["table"](tuple(operators[expressions]), dtype, dtype)
            yield f, *inputs, *outputs
    whole, real = np.ones(8, np.int64), np.ones(8)
    yield sums["REDUCTIONS"], real.astype(np.float32), whole
    yield sums["FACTORIAL"], 5
    yield sums["ATOMICS"], whole, *(np.ones((8, 3), dtype) for dtype in DTYPES)
    yield of("codegen/test_names")["F"], real, real.copy(), 1.0
    yield of("language/test_statements")["FLOW"], whole, np.ones((8, 3), np.int64)
    yield of("transform/test_checks")["FAULTS"], real, whole, 2
    yield of("transform/test_mappings")["DEEP"], np.zeros((2,) * 5, np.int64), 2
    records = of("language/test_records")
    p, q, counts = (np.zeros(8, records["ALIGNED"]) for _ in range(3))
    yield records["FIELD_BY_FIELD"], p.view(np.recarray), q, counts


def test_nvrtc_compiles_without_warnings_or_spills(emulator, cupy):
    for f, *args in kernels_of_other_tests():
        for build in run(f, emulator, *args)[1]:
            cubin, log = gpu.compile_cubin(build.text, "80", "--ptxas-options=-v")
            assert cubin.startswith(b"\x7fELF")
            assert "warning" not in log
            assert set(re.findall(r"(\d+) bytes spill", log)) <= {"0"}


def exchanged(barrier):
    a = np.arange(100, 164, dtype=np.int32)
    launch = EmulatorDriver().load("exchange", EXCHANGE.replace("BARRIER", barrier))
    launch((1, 1, 1), (64, 1, 1), (np.uint64(a.ctypes.data),))
    return a.tolist() == list(range(163, 99, -1))


def test_the_emulator_shows_a_missing_or_divergent_barrier(emulator):
    assert exchanged("__syncthreads()")
    assert not exchanged("__shfl_down_sync(0xffffffffU, 0, 1)")
    with pytest.raises(RuntimeError, match="do not all reach the same barrier"):
        exchanged("if (threadIdx.x < 32) __syncthreads()")


def test_the_driver_calls_what_cupy_has(cupy, monkeypatch):
    fake = mock.MagicMock(spec=[*dir(cupy)])
    fake.runtime = mock.MagicMock(spec=cupy.runtime)
    fake.Module.return_value = mock.MagicMock(spec=cupy.Module)
    monkeypatch.setattr(gpu, "_cuda", lambda: fake)
    monkeypatch.setattr(gpu, "cached_cubin", lambda text, architecture: architecture.encode())
    hardware = {"units": 4, "compute_capability": "9.0"}
    driver = gpu.GpuDriver(Target("cuda:1", "fake", True, True, hardware))
    driver.load("f_1", "")((2, 1, 1), (256, 1, 1), (7,))
    driver.allocate(64)
    driver.copy(10, 20, Block(0, 20, 8), HOST_TO_DEVICE)
    driver.copy(10, 20, Block(0, 20, 8, rows=3, pitch=32), HOST_TO_DEVICE)
    module = fake.Module.return_value
    module.load.assert_called_once_with(b"90")
    launch = module.get_function.return_value
    launch.assert_called_once_with((2, 1, 1), (256, 1, 1), (7,), 0, fake.Stream.null)
    fake.Memory.assert_called_once_with(64)
    fake.runtime.memcpy.assert_called_once_with(10, 20, 8, cupy.runtime.memcpyHostToDevice)
    fake.runtime.memcpy2D.assert_called_once_with(10, 32, 20, 32, 8, 3, HOST_TO_DEVICE)
    assert {call.args for call in fake.Device.call_args_list} == {(1,)}
