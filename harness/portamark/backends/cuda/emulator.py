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
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from portamark.backends.cuda.driver import Function, Stream, pitches
from portamark.backends.device import Block, Buffer, Event, Target, host_buffer
from portamark.cache import cached
from portamark.errors import UnavailableError

NAME = "cuda:emulator"
_FLAGS = (
    "-std=c++14",  # later ones take twice as long over <math.h>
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


Operation = Callable[[], None]


class _Passed:
    def __init__(self) -> None:
        self._time = time.perf_counter()

    def wait(self) -> None:
        pass

    def done(self) -> bool:
        return True

    def time(self) -> float:
        return self._time


def _at_once(operation: Operation) -> None:
    operation()


class EmulatorDriver:
    """A stream is a function that takes operations. These run each one as they are given it."""

    multiprocessors = 1
    memory_bytes = 2**40

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.default_stream = self.stream()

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

        def launch(
            grid: tuple[int, ...], block: tuple[int, ...], args: tuple[Any, ...], stream: Stream
        ) -> None:
            limits = zip((*grid, *block), (*_MAX_GRID, *_MAX_BLOCK), strict=True)
            if math.prod(block) > (int(bound[1]) if bound else 1024) or any(
                not 0 < n <= most for n, most in limits
            ):
                raise RuntimeError(f"a GPU would refuse to launch {name} as {grid} x {block}")
            stream(lambda: run((*grid, *block), args))

        def run(shape: tuple[int, ...], args: tuple[Any, ...]) -> None:
            values = [np.array(arg) for arg in args]
            places = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            with self._lock:
                if emulate((ctypes.c_uint * 6)(*shape), places, next(orders)):
                    raise RuntimeError(f"the threads of {name} do not all reach the same barrier")

        return launch

    def allocate(self, size: int) -> Buffer:
        buffer = host_buffer(size)
        ctypes.memset(buffer.pointer, _UNWRITTEN, size)
        return buffer

    pin = allocate

    def stream(self) -> Stream:
        return _at_once

    def copy(
        self, destination: int, source: int, block: Block, kind: int, stream: Stream = None
    ) -> None:
        to_pitch, from_pitch = pitches(block, kind)

        def run() -> None:
            for row in range(block.rows):
                ctypes.memmove(destination + row * to_pitch, source + row * from_pitch, block.width)

        (self.default_stream if stream is None else stream)(run)
        if stream is None:
            self.record(self.default_stream).wait()

    def record(self, stream: Stream) -> Event:
        return _Passed()

    def wait_for(self, stream: Stream, event: Any) -> None:
        """Every event has passed."""

    def capture(self, launch_all: Callable[[Stream], None]) -> Callable[[], None]:
        operations: list[Operation] = []
        launch_all(operations.append)

        def launch() -> None:
            for operation in operations:
                self.default_stream(operation)

        return launch

    def finish(self) -> None:
        """Every operation has finished."""
