"""The OpenCL backend, on any platform that can build a kernel."""

from __future__ import annotations

import contextlib
import os
import re
import threading
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np

from portamark import ir
from portamark.backends import host
from portamark.backends.device import Buffer, DeviceWithMemory, Executable, Target, host_buffer
from portamark.backends.opencl_queues import OpenClQueue, device_clock
from portamark.cache import cached
from portamark.codegen.c_text import c_text
from portamark.codegen.dialects import OPENCL
from portamark.codegen.printer import identifier
from portamark.errors import UnavailableError, UnsupportedError
from portamark.transform.schedule import Grid, Traits

_HOW_TO_GET = (
    "install your device's OpenCL driver; for a CPU, Portamark's extra `local` on x86-64 Linux, "
    "or PoCL (Debian's pocl-opencl-icd)"
)
_TRIAL = "__kernel void trial(__global int *a) { a[get_global_id(0)] = 1; }"


def _register_intel_runtime() -> None:
    """Its wheel's .icd file is a placeholder, so the loader must be told where the library is."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        files = metadata.files("intel-opencl-rt") or ()
        paths = [os.path.realpath(file.locate()) for file in files if file.name == "libintelocl.so"]
        known = filter(None, os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep))
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(dict.fromkeys([*known, *paths]))


@cache
def _working_devices() -> tuple[dict[str, tuple[Any, Any]], list[str]]:
    """Each target's device and context, and what was wrong with any other."""
    _register_intel_runtime()
    import pyopencl as cl

    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how the loader says that there is none
        platforms = []
    found, broken, seen = {}, [], Counter[str]()
    for platform in platforms:
        vendor = re.split(r"\W", platform.name.replace("Portable Computing Language", "pocl"))[
            0
        ].lower()
        try:
            for device in platform.get_devices():
                context = cl.Context([device])
                _build(context, device, _TRIAL)
                name = f"opencl:{vendor}" + "-gpu" * (not _is_host(device) and vendor != "oclgrind")
                seen[name] += 1
                found[name + (str(seen[name]) if seen[name] > 1 else "")] = device, context
        except cl.Error as error:
            broken.append(f"{platform.name} cannot build a kernel ({str(error).splitlines()[0]})")
    return found, broken


def _is_host(device: Any) -> bool:
    import pyopencl as cl

    return bool(device.type & cl.device_type.CPU and not device.type & cl.device_type.GPU)


def discover() -> list[Target]:
    found, broken = _working_devices()
    if not found:
        raise UnavailableError(
            f"{'; '.join(broken) or 'no OpenCL platform was found'}: {_HOW_TO_GET}"
        )
    targets = [_target(name, device) for name, (device, _) in found.items()]
    return sorted(targets, key=lambda target: (not target.is_gpu, target.name))


def _target(name: str, device: Any) -> Target:
    versions = {
        "pyopencl": metadata.version("pyopencl"),
        "platform": " ".join(f"{device.platform.name} {device.platform.version}".split()),
        "driver": device.driver_version,
    }
    if _is_host(device):
        return Target(
            name, host.device_name(), False, True, host.hardware(), versions, host.cache_bytes()
        )
    hardware = {"units": device.max_compute_units, "memory_bytes": device.global_mem_size}
    is_simulator = "oclgrind" in name
    return Target(name, device.name.strip(), True, not is_simulator, hardware, versions)


def _build(context: Any, device: Any, text: str) -> Any:
    import pyopencl as cl

    rounded = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
    options = ["-w"]  # PoCL prints its count of warnings to the user's terminal
    options += ["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(rounded)

    def built(program: Any) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # some log every success
            return program.build(options, cache_dir=False)

    key = (text, options, device.name, device.platform.version, device.driver_version)
    binary = cached(
        "opencl",
        (*key, host.processor_flags()),
        lambda: bytes(built(cl.Program(context, text)).binaries[0]),
    )
    return built(cl.Program(context, [device], [binary]))


class OpenClDevice(DeviceWithMemory):
    def __init__(self, target: Target) -> None:
        import pyopencl as cl

        self._cl = cl
        self._device, self._context = _working_devices()[0][target.name]
        self._clock = device_clock(cl, self._context)
        device = self._device
        self.memory_bytes, self.largest_buffer = device.global_mem_size, device.max_mem_alloc_size
        self.needs_pinning = target.is_gpu
        traits = Traits(
            target.is_gpu,
            device.max_compute_units if target.is_gpu else len(host.usable_cores()),
            float64=bool(device.double_fp_config),
            vector_bytes=max(16, device.native_vector_width_float * 4),
            group_size=min(256, 1 << (device.max_work_group_size.bit_length() - 1)),
            device_types=("opencl", "gpu" if target.is_gpu else "cpu"),
            **host.cache_traits(),
        )
        super().__init__(target, traits)

    def text(self, program: ir.Program) -> str:
        return c_text(program, OPENCL)

    def compile(self, program: ir.Program, text: str) -> Executable:
        for extension in re.findall(r"EXTENSION (\w+)", text):
            if extension not in self._device.extensions.split():
                mend = ": use float32 arrays and scalars" * extension.endswith("fp64")
                raise UnsupportedError(f"{self.target.device} lacks {extension}{mend}")
        kernel = self._cl.Kernel(
            _build(self._context, self._device, text), identifier(program.name)
        )
        kernel.set_scalar_arg_dtypes(
            [None] * len(program.pointers) + [v.type.dtype for v in program.scalars]
        )
        lock, name = threading.Lock(), program.name

        def launch(
            grid: Grid, pointers: Sequence[Any], scalars: Sequence[Any], queue: Any = self.main
        ) -> None:
            (x, y, z), threads = grid
            extents = (x * threads[0], y * threads[1], z * threads[2])
            with lock:  # a kernel object holds its arguments
                queue.launch(name, kernel, (extents, threads, *pointers, *scalars))

        return launch

    def _new_queue(self, name: str) -> OpenClQueue:
        joins = self.target.name.startswith("opencl:intel") and not self.target.is_gpu
        return OpenClQueue(name, self._cl, self._context, self._clock, joins)

    def _allocate(self, size: int) -> Buffer:
        cl, flags = self._cl, self._cl.mem_flags
        if size > self.largest_buffer:
            raise MemoryError(f"{self.target.name} allocates at most {self.largest_buffer} bytes")
        if self.target.is_gpu:
            try:
                return Buffer(size, cl.Buffer(self._context, flags.READ_WRITE, size))
            except cl.MemoryError as error:
                raise MemoryError(f"{self.target.device} has no room for {size} bytes") from error
        memory = host_buffer(size).owner  # as the CPU backend gets
        return Buffer(size, cl.Buffer(self._context, flags.USE_HOST_PTR, hostbuf=memory), memory)

    def _pin(self, size: int) -> Buffer:
        """OpenCL has no call for it. GPU drivers pin a mapped buffer that they allocated."""
        if not self.needs_pinning:
            return host_buffer(size)
        cl = self._cl
        buffer = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, size)
        access = cl.map_flags.READ | cl.map_flags.WRITE
        queue = cl.CommandQueue(self._context)
        memory, _ = cl.enqueue_map_buffer(queue, buffer, access, 0, (size,), np.uint8)
        return Buffer(size, memory.ctypes.data, (memory, buffer))

    def finish(self) -> None:
        queue: Any
        for queue in list(self._queues.values()):
            queue.finish()
