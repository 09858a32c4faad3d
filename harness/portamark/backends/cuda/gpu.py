"""NVIDIA GPUs through CuPy, and NVRTC, which compiles without one."""

from __future__ import annotations

import importlib.util
from typing import Any

from portamark.backends.cuda.device import Function
from portamark.backends.device import Block, Target
from portamark.cache import cached
from portamark.errors import UnavailableError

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


def cached_cubin(text: str, architecture: str) -> bytes:
    key = (text, architecture, nvrtc_version())
    return cached("cuda", key, lambda: compile_cubin(text, architecture)[0])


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


class GpuDriver:
    """Everything goes to the default stream, whichever stream the caller's CuPy code is using."""

    def __init__(self, target: Target) -> None:
        self._cuda, self._target = _cuda(), target
        self._number = int(target.name.partition(":")[2])
        self.multiprocessors = int(target.hardware["units"])

    def _current(self) -> Any:
        return self._cuda.Device(self._number)

    def load(self, name: str, text: str) -> Function:
        architecture = str(self._target.hardware["compute_capability"]).replace(".", "")
        cubin = cached_cubin(text, architecture)
        with self._current():
            self._cuda.runtime.free(0)  # makes the context that a module is loaded into
            module = self._cuda.Module()
            module.load(cubin)
            function = module.get_function(name)

        def launch(grid: tuple[int, ...], block: tuple[int, ...], args: tuple[Any, ...]) -> None:
            with self._current():
                function(grid, block, args, 0, self._cuda.Stream.null)

        return launch

    def allocate(self, size: int) -> tuple[int, object]:
        with self._current():
            try:
                memory = self._cuda.Memory(size)
            except self._cuda.runtime.CUDARuntimeError as error:
                raise MemoryError(f"{self._target.device} has no room for {size} bytes") from error
        return memory.ptr, memory

    def copy(self, destination: int, source: int, block: Block, kind: int) -> None:
        runtime = self._cuda.runtime
        with self._current():
            if block.rows == 1:
                runtime.memcpy(destination, source, block.width, kind)
            else:
                runtime.memcpy2D(
                    destination, block.pitch, source, block.pitch, block.width, block.rows, kind
                )

    def finish(self) -> None:
        self._current().synchronize()
