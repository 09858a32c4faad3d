"""CUDA without a GPU: NVRTC's verdict, the emulator's strictness, and the calls into CuPy."""

import importlib.util
import re
import runpy
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from kernels import DTYPES, run
from portamark.backends.cuda import gpu
from portamark.backends.cuda.driver import DEVICE_TO_HOST, HOST_TO_DEVICE
from portamark.backends.cuda.emulator import EmulatorDriver
from portamark.backends.device import Block, Target
from portamark.measure.catalogue import select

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
            cubin, log = gpu.compile_without_spills(build.text, "80")
            assert cubin.startswith(b"\x7fELF")
            assert "warning" not in log
            assert not gpu.spilled_bytes(log)


@pytest.mark.parametrize("entry", select(["*"]), ids=lambda entry: entry.name)
def test_no_workload_spills(entry, emulator, cupy):
    """In its widest precision, which needs the most registers."""
    workload = entry.workload
    dtype = np.dtype(max(workload.precisions)).type
    arguments = workload.inputs(np.random.default_rng(0), dtype, **workload.sizes["test"])
    variant = workload.function.variant(device=emulator, offload="region")
    with variant.resident() as block:
        variant(*arguments)
    texts = {b.text for b in block.session.ledger.builds if b.device is variant.setting.device}
    assert texts
    for text in texts:
        log = gpu.compile_without_spills(text, "90")[1]
        assert "0 bytes spill" in log
        assert not gpu.spilled_bytes(log)


def exchanged(barrier):
    a = np.arange(100, 164, dtype=np.int32)
    driver = EmulatorDriver()
    launch = driver.load("exchange", EXCHANGE.replace("BARRIER", barrier))
    launch((1, 1, 1), (64, 1, 1), (np.uint64(a.ctypes.data),), driver.default_stream)
    return a.tolist() == list(range(163, 99, -1))


def test_the_emulator_shows_a_missing_or_divergent_barrier(emulator):
    assert exchanged("__syncthreads()")
    assert not exchanged("__shfl_down_sync(0xffffffffU, 0, 1)")
    with pytest.raises(RuntimeError, match="do not all reach the same barrier"):
        exchanged("if (threadIdx.x < 32) __syncthreads()")


@pytest.fixture
def fake(cupy, monkeypatch):
    """CuPy's names, with signatures wherever its compiled functions give them."""
    fake = mock.MagicMock(spec=[*dir(cupy)])
    fake.runtime = mock.MagicMock(spec=cupy.runtime)
    fake.Module.return_value = mock.MagicMock(spec=cupy.Module)
    for name in ("Stream", "Event", "PinnedMemory"):
        setattr(fake, name, mock.create_autospec(getattr(cupy, name)))
    fake.Stream.null = cupy.Stream.null
    fake.PinnedMemory.return_value.ptr = 4096
    fake.Stream.return_value.ptr = 77
    fake.Stream.return_value.record.return_value = fake.Event.return_value
    fake.Stream.return_value.end_capture.return_value = mock.MagicMock(spec=cupy.Graph)
    monkeypatch.setattr(gpu, "_cuda", lambda: fake)
    monkeypatch.setattr(gpu, "cached_cubin", lambda text, architecture: architecture.encode())
    return fake


@pytest.fixture
def driver(fake):
    hardware = {"units": 4, "compute_capability": "9.0", "memory_bytes": 2**30}
    yield gpu.GpuDriver(Target("cuda:1", "fake", True, True, hardware))
    assert {call.args for call in fake.Device.call_args_list} == {(1,)}


def test_the_driver_calls_what_cupy_has(cupy, fake, driver):
    driver.load("f_1", "")((2, 1, 1), (256, 1, 1), (7,), driver.default_stream)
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


def test_streams_copy_from_pinned_memory_as_cupy_does(cupy, fake, driver):
    def parameters(function):
        return re.findall(r"(\w+)[,)]", function.__doc__)

    stream = driver.stream()
    fake.Stream.assert_called_once_with(non_blocking=True)
    assert driver.pin(64).pointer == 4096
    assert cupy.PinnedMemory(0).ptr == 0
    driver.copy(10, 20, Block(0, 20, 8), HOST_TO_DEVICE, stream)
    driver.copy(20, 10, Block(0, 20, 8, 3, 32, spacing=8), DEVICE_TO_HOST, stream)
    assert parameters(cupy.runtime.memcpyAsync) == ["dst", "src", "size", "kind", "stream"]
    fake.runtime.memcpyAsync.assert_called_once_with(10, 20, 8, HOST_TO_DEVICE, 77)
    names = ["dst", "dpitch", "src", "spitch", "width", "height", "kind", "stream"]
    assert parameters(cupy.runtime.memcpy2DAsync) == names
    kind = cupy.runtime.memcpyDeviceToHost
    fake.runtime.memcpy2DAsync.assert_called_once_with(20, 8, 10, 32, 8, 3, kind, 77)


def test_events_are_timed_in_milliseconds_before_a_later_one(fake, driver):
    stream = driver.stream()
    event = driver.record(stream)
    driver.wait_for(stream, event)
    stream.wait_event.assert_called_once_with(event.native)
    assert event.done()
    fake.get_elapsed_time.return_value = 2000.0
    before = time.perf_counter()
    assert before < event.time() + 2 < time.perf_counter()
    event.native.synchronize.assert_called()


def test_a_graph_is_recorded_on_a_stream_of_its_own_and_runs_on_the_default(fake, driver):
    stream = fake.Stream.return_value
    launch = driver.capture(lambda given: given.synchronize())
    assert [call[0] for call in stream.method_calls] == [
        "begin_capture",
        "synchronize",
        "end_capture",
    ]
    launch()
    stream.end_capture.return_value.launch.assert_called_once_with(fake.Stream.null)
