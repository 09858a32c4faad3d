"""NVIDIA GPUs through CuPy, and NVRTC, which compiles without one."""

from __future__ import annotations

import importlib.util
import re
import time
from collections.abc import Callable
from typing import Any

from portamark.backends.clock import Clock
from portamark.backends.cuda.driver import Function, Stream, pitches
from portamark.backends.device import Block, Buffer, Event, Target
from portamark.cache import cached
from portamark.errors import UnavailableError

_VERBOSE = "--ptxas-options=-v"
_HOW_TO_GET = (
    "install Portamark's extra `cuda12` or `cuda13`, whichever your NVIDIA driver supports"
)


def _cuda() -> Any:
    if importlib.util.find_spec("cupy") is None:
        raise UnavailableError(f"CuPy is not installed: on a machine with a GPU, {_HOW_TO_GET}")
    try:
        import cupy
    except ImportError as error:
        raise UnavailableError(
            f"CuPy does not load ({str(error).strip()[:80]}): {_HOW_TO_GET}"
        ) from error
    return cupy.cuda


def nvrtc_version() -> str:
    cuda = _cuda()
    try:
        return "{}.{}".format(*cuda.nvrtc.getVersion())
    except (RuntimeError, OSError) as error:
        raise UnavailableError(f"NVRTC was not found: {_HOW_TO_GET}") from error


def compile_cubin(text: str, architecture: str, *options: str) -> tuple[bytes, str]:
    """Machine code and the compiler's log. CuPy's own path would flush denormals to zero."""
    nvrtc = _cuda().nvrtc
    program = nvrtc.createProgram(text, "kernel.cu", [], [])
    try:
        try:
            nvrtc.compileProgram(program, [f"--gpu-architecture=sm_{architecture}", *options])
        except nvrtc.NVRTCError as error:
            raise RuntimeError(f"NVRTC failed: {nvrtc.getProgramLog(program)}") from error
        return nvrtc.getCUBIN(program), nvrtc.getProgramLog(program)
    finally:
        nvrtc.destroyProgram(program)


def spilled_bytes(log: str) -> int:
    return max(map(int, re.findall(r"(\d+) bytes spill", log)), default=0)


def compile_without_spills(text: str, architecture: str) -> tuple[bytes, str]:
    """ptxas spills a few registers to fit more blocks in, unless it is told that one will do."""
    cubin, log = compile_cubin(text, architecture, _VERBOSE)
    roomy = re.sub(r"(__launch_bounds__\(\d+)\)", r"\1, 1)", text)
    if spilled_bytes(log) and roomy != text:
        return compile_cubin(roomy, architecture, _VERBOSE)
    return cubin, log


def cached_cubin(text: str, architecture: str) -> bytes:
    key = (text, architecture, nvrtc_version())
    return cached("cuda", key, lambda: compile_without_spills(text, architecture)[0])


def discover() -> list[Target]:
    runtime = _cuda().runtime
    try:
        count = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        cause = str(error).partition(":")[0]
        raise UnavailableError(
            f"no NVIDIA GPU with a driver for this CuPy was found ({cause})"
        ) from error
    import cupy

    versions = {
        "cupy": cupy.__version__,
        "nvrtc": nvrtc_version(),
        "driver": str(runtime.driverGetVersion()),
    }
    targets = []
    for number in range(count):
        facts = runtime.getDeviceProperties(number)
        hardware = {
            "units": facts["multiProcessorCount"],
            "memory_bytes": facts["totalGlobalMem"],
            "compute_capability": f"{facts['major']}.{facts['minor']}",
        }
        caches = {"L2": facts["l2CacheSize"]}
        targets.append(
            Target(f"cuda:{number}", facts["name"].decode(), True, True, hardware, versions, caches)
        )
    return targets


class GpuEvent:
    def __init__(self, native: Any, clock: Clock[Any]) -> None:
        self.native, self._clock = native, clock

    def wait(self) -> None:
        self.native.synchronize()

    def done(self) -> bool:
        return bool(self.native.done)

    def time(self) -> float:
        self.wait()
        return self._clock.time(self.native)


class GpuDriver:
    """Every call names its stream, whichever stream the caller's CuPy code is using."""

    def __init__(self, target: Target) -> None:
        self._cuda, self._target = _cuda(), target
        self._number = int(target.name.partition(":")[2])
        self.multiprocessors = int(target.hardware["units"])
        self.memory_bytes = int(target.hardware["memory_bytes"])
        self.default_stream = self._cuda.Stream.null
        self._clock = Clock(self._now, self._seconds_between)

    def _current(self) -> Any:
        return self._cuda.Device(self._number)

    def _now(self) -> tuple[float, Any, float]:
        idle = self.stream()
        with self._current():
            event = self._cuda.Event()
            before = time.perf_counter()
            idle.record(event)
            event.synchronize()
            return before, event, time.perf_counter()

    def _seconds_between(self, earlier: Any, later: Any) -> float:
        with self._current():
            return float(self._cuda.get_elapsed_time(earlier, later)) * 1e-3

    def load(self, name: str, text: str) -> Function:
        architecture = str(self._target.hardware["compute_capability"]).replace(".", "")
        cubin = cached_cubin(text, architecture)
        with self._current():
            self._cuda.runtime.free(0)  # makes the context that a module is loaded into
            module = self._cuda.Module()
            module.load(cubin)
            function = module.get_function(name)

        def launch(
            grid: tuple[int, ...], block: tuple[int, ...], args: tuple[Any, ...], stream: Stream
        ) -> None:
            with self._current():
                function(grid, block, args, 0, stream)

        return launch

    def allocate(self, size: int) -> Buffer:
        return self._memory(self._cuda.Memory, size, self._target.device)

    def pin(self, size: int) -> Buffer:
        return self._memory(self._cuda.PinnedMemory, size, "the host's pinned memory")

    def _memory(self, kind: Any, size: int, where: str) -> Buffer:
        with self._current():
            try:
                memory = kind(size)
            except self._cuda.runtime.CUDARuntimeError as error:
                raise MemoryError(f"{where} has no room for {size} bytes") from error
        return Buffer(size, memory.ptr, memory)

    def stream(self) -> Stream:
        with self._current():
            return self._cuda.Stream(non_blocking=True)

    def copy(
        self, destination: int, source: int, block: Block, kind: int, stream: Stream = None
    ) -> None:
        runtime, on = self._cuda.runtime, () if stream is None else (stream.ptr,)
        with self._current():
            if block.rows == 1:
                copy = runtime.memcpyAsync if on else runtime.memcpy
                copy(destination, source, block.width, kind, *on)
            else:
                copy = runtime.memcpy2DAsync if on else runtime.memcpy2D
                to_pitch, from_pitch = pitches(block, kind)
                copy(destination, to_pitch, source, from_pitch, block.width, block.rows, kind, *on)

    def record(self, stream: Stream) -> Event:
        with self._current():
            return GpuEvent(stream.record(), self._clock)

    def wait_for(self, stream: Stream, event: Any) -> None:
        with self._current():
            stream.wait_event(event.native)

    def capture(self, launch_all: Callable[[Stream], None]) -> Callable[[], None]:
        stream = self.stream()  # the default stream can run a graph, and cannot record one
        with self._current():
            stream.begin_capture()
            try:
                launch_all(stream)
            finally:
                graph = stream.end_capture()

        def launch() -> None:
            with self._current():
                graph.launch(self.default_stream)

        return launch

    def finish(self) -> None:
        self._current().synchronize()
