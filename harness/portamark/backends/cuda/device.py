"""The CUDA runtime, over the driver of a GPU or of the emulator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from portamark import ir
from portamark.backends import trace
from portamark.backends.cuda.driver import DEVICE_TO_HOST, HOST_TO_DEVICE, Driver, Function, Stream
from portamark.backends.cuda.graphs import Graph, Graphs
from portamark.backends.device import (
    MAIN,
    Block,
    Buffer,
    Call,
    DeviceWithMemory,
    Event,
    Executable,
    Queue,
    Target,
)
from portamark.codegen.c_text import c_text
from portamark.codegen.dialects import CUDA
from portamark.codegen.printer import identifier
from portamark.transform.schedule import Grid, Traits

WARP = 32


class CudaQueue(Queue):
    def __init__(self, name: str, driver: Driver) -> None:
        super().__init__(name)
        self._driver = driver
        self.stream = driver.default_stream if name == MAIN else driver.stream()

    def run(self, kind: trace.Kind, name: str, give: Callable[[], None], size: int = 0) -> None:
        """Give it an operation, between two events if a trace is being taken."""
        if (taken := trace.current.get()) is None:
            return give()
        before = self.record()
        give()
        after = self.record()
        return taken.add(self.name, kind, name, lambda: (before.time(), after.time()), size)

    def copy(self, buffer: Buffer, block: Block, to_device: bool, blocking: bool = False) -> None:
        there, here = buffer.pointer + block.offset, block.address
        stream = None if blocking and self.name == MAIN else self.stream
        if to_device:
            give = partial(self._driver.copy, there, here, block, HOST_TO_DEVICE, stream)
        else:
            give = partial(self._driver.copy, here, there, block, DEVICE_TO_HOST, stream)
        self.run("to_device" if to_device else "to_host", "copy", give, block.size)
        if blocking and stream is not None:
            self.record().wait()

    def record(self) -> Event:
        return self._driver.record(self.stream)

    def wait_for(self, event: Event) -> None:
        self._driver.wait_for(self.stream, event)

    def flush(self) -> None:
        """A stream's work begins by itself."""


class _Kernel:
    def __init__(self, program: ir.Program, function: Function, main: Any) -> None:
        self.name, self._function, self._main = program.name, function, main
        scalars = [var.type.dtype.type for var in program.scalars]
        self._kinds = [np.uint64] * len(program.pointers) + scalars

    def start(
        self, grid: Grid, pointers: Sequence[Any], scalars: Sequence[Any], stream: Stream
    ) -> None:
        values = zip(self._kinds, (*pointers, *scalars), strict=True)
        self._function(*grid, tuple([kind(value) for kind, value in values]), stream)

    def __call__(
        self, grid: Grid, pointers: Sequence[Any], scalars: Sequence[Any], queue: Any = None
    ) -> None:
        queue = queue or self._main
        if trace.current.get() is None:
            self.start(grid, pointers, scalars, queue.stream)
        else:
            start = partial(self.start, grid, pointers, scalars, queue.stream)
            queue.run("kernel", self.name, start)


class CudaDevice(DeviceWithMemory):
    records_graphs = True

    main: CudaQueue

    def __init__(self, target: Target, driver: Driver) -> None:
        self._driver = driver
        self.memory_bytes = self.largest_buffer = driver.memory_bytes
        self._graphs = Graphs(self._capture)
        traits = Traits(True, driver.multiprocessors, warp=WARP, device_types=("cuda", "gpu"))
        super().__init__(target, traits)

    def text(self, program: ir.Program) -> str:
        return c_text(program, CUDA)

    def compile(self, program: ir.Program, text: str) -> Executable:
        return _Kernel(program, self._driver.load(identifier(program.name), text), self.main)

    def replay(self, calls: Sequence[Call]) -> bool:
        graph = self._graphs.of(calls) if len(calls) > 1 else None
        if graph is None:
            return super().replay(calls)
        graph()
        return True

    def _capture(self, calls: Sequence[Call]) -> Graph:
        kernels: list[Any] = [call.executable for call in calls]

        def launch_all(stream: Stream) -> None:
            for kernel, call in zip(kernels, calls, strict=True):
                kernel.start(call.grid, call.pointers, call.scalars, stream)

        names = ", ".join(dict.fromkeys(kernel.name for kernel in kernels))
        name = f"graph of {len(calls)} launches: {names}"
        return partial(self.main.run, "kernel", name, self._driver.capture(launch_all))

    def _new_queue(self, name: str) -> Queue:
        return CudaQueue(name, self._driver)

    def _allocate(self, size: int) -> Buffer:
        return self._driver.allocate(size)

    def _pin(self, size: int) -> Buffer:
        return self._driver.pin(size)

    def finish(self) -> None:
        self._driver.finish()
