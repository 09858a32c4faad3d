"""A CUDA driver that runs kernels on the host, to verify them where there is no GPU."""

from __future__ import annotations

import ctypes
import itertools
import math
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
import threading
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from portamark.backends import host
from portamark.backends.cuda.device import Function
from portamark.backends.device import Block, Target
from portamark.cache import cached
from portamark.errors import UnavailableError

NAME = "cuda:emulator"
_FLAGS = (
    "-std=c++17",
    "-O1",
    "-shared",
    "-fPIC",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-w",
)
_MAX_GRID, _MAX_BLOCK = (2**31 - 1, 65535, 65535), (1024, 1024, 64)
_UNWRITTEN = 0xA5  # new memory is never zero, so a missing copy shows


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def discover() -> list[Target]:
    if not shutil.which(_compiler()[0]):
        raise UnavailableError("the CUDA emulator needs a C++ compiler: install g++, or set CXX")
    return [Target(NAME, "CUDA emulator", is_gpu=True, timed=False)]


def _shared_library(source: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "kernel.so"
        command = [*_compiler(), *_FLAGS, "-x", "c++", "-", "-o", str(output)]
        result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        if result.returncode:
            raise RuntimeError(f"the CUDA emulator's compiler failed: {result.stderr}")
        return output.read_bytes()


class EmulatorDriver:
    multiprocessors = 1

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def load(self, name: str, text: str) -> Function:
        header = Path(__file__).with_name("emulator.h").read_text()
        synchronises = "__syncthreads" in text or "_sync(" in text
        source = f"{header}\n{text}\nEMULATE({name}, {int(synchronises)})\n"
        key = (source, _compiler(), _FLAGS, platform.machine(), platform.libc_ver())
        with tempfile.NamedTemporaryFile(suffix=f"-{uuid.uuid4().hex}.so") as file:
            file.write(cached("emulator", key, lambda: _shared_library(source)))
            file.flush()
            emulate = ctypes.CDLL(file.name).emulate
        bound = re.search(r"__launch_bounds__\((\d+)\)", text)
        orders = itertools.cycle((0, 1))

        def launch(grid: tuple[int, ...], block: tuple[int, ...], args: tuple[Any, ...]) -> None:
            limits = zip((*grid, *block), (*_MAX_GRID, *_MAX_BLOCK), strict=True)
            if math.prod(block) > (int(bound[1]) if bound else 1024) or any(
                not 0 < n <= most for n, most in limits
            ):
                raise RuntimeError(f"a GPU would refuse to launch {name} as {grid} x {block}")
            values = [np.array(arg) for arg in args]
            places = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            with self._lock:
                if emulate((ctypes.c_uint * 6)(*grid, *block), places, next(orders)):
                    raise RuntimeError(f"the threads of {name} do not all reach the same barrier")

        return launch

    def allocate(self, size: int) -> tuple[int, object]:
        memory = host.aligned_array((size,), np.dtype(np.uint8))
        memory.fill(_UNWRITTEN)
        return memory.ctypes.data, memory

    def copy(self, destination: int, source: int, block: Block, kind: int) -> None:
        for row in range(block.rows):
            ctypes.memmove(destination + row * block.pitch, source + row * block.pitch, block.width)

    def finish(self) -> None:
        """Every launch has finished when it returns."""
