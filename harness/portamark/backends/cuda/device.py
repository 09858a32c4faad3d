"""The CUDA runtime. Only a driver's few calls differ between a GPU and the emulator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from portamark import ir
from portamark.backends.device import Block, Buffer, DeviceWithMemory, Executable, Target
from portamark.codegen.c_text import c_text
from portamark.codegen.dialects import CUDA
from portamark.codegen.printer import identifier
from portamark.transform.schedule import Grid, Traits

WARP = 32
HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2  # cudaMemcpyKind
Function = Callable[[tuple[int, ...], tuple[int, ...], tuple[np.generic, ...]], None]


class Driver(Protocol):
    multiprocessors: int

    def load(self, name: str, text: str) -> Function:
        """A kernel, to be called with its grid, its block and its arguments as NumPy scalars."""

    def allocate(self, size: int) -> tuple[int, object]:
        """An address, and what keeps it allocated."""

    def copy(self, destination: int, source: int, block: Block, kind: int) -> None: ...

    def finish(self) -> None: ...


class CudaDevice(DeviceWithMemory):
    def __init__(self, target: Target, driver: Driver) -> None:
        super().__init__(target, Traits(True, driver.multiprocessors, warp=WARP))
        self._driver = driver

    def text(self, program: ir.Program) -> str:
        return c_text(program, CUDA)

    def compile(self, program: ir.Program, text: str) -> Executable:
        function = self._driver.load(identifier(program.name), text)
        kinds = [np.uint64] * len(program.pointers) + [
            var.type.dtype.type for var in program.scalars
        ]

        def launch(grid: Grid, pointers: Sequence[Any], scalars: Sequence[Any]) -> None:
            values = zip(kinds, (*pointers, *scalars), strict=True)
            function(grid.groups, grid.threads, tuple(kind(value) for kind, value in values))

        return launch

    def _allocate(self, size: int) -> Buffer:
        return Buffer(size, *self._driver.allocate(size))

    def upload(self, buffer: Buffer, block: Block) -> None:
        self._driver.copy(buffer.pointer + block.offset, block.address, block, HOST_TO_DEVICE)

    def download(self, buffer: Buffer, block: Block) -> None:
        self._driver.copy(block.address, buffer.pointer + block.offset, block, DEVICE_TO_HOST)

    def finish(self) -> None:
        self._driver.finish()
