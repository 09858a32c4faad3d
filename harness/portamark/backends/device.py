"""What the runtime asks of a device."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from portamark import ir
from portamark.backends import host
from portamark.backends.pool import Pool
from portamark.transform.schedule import Grid, Traits
from portamark.transform.tuning import Tuning

# Starts a kernel with its pointers and scalars. It may return before the kernel has finished.
Executable = Callable[[Grid, Sequence[Any], Sequence[Any]], None]
MAIN = "main"


class Call(NamedTuple):
    executable: Executable
    grid: Grid
    pointers: Sequence[Any]
    scalars: Sequence[Any]

    def start(self) -> None:
        self.executable(self.grid, self.pointers, self.scalars)


@dataclass(frozen=True)
class Target:
    """A backend on a device."""

    name: str  # such as `cpu`, `opencl:pocl` or `cuda:0`
    device: str  # the same for every target on one piece of hardware
    is_gpu: bool
    timed: bool = True  # emulators only verify
    hardware: dict[str, str | int] = field(default_factory=dict, compare=False)
    versions: dict[str, str] = field(default_factory=dict, compare=False)
    cache_bytes: dict[str, int] = field(default_factory=dict, compare=False)

    @property
    def backend(self) -> str:
        return self.name.partition(":")[0]


class Device(ABC):
    records_graphs = False

    def __init__(self, target: Target, traits: Traits) -> None:
        self.target, self.traits = target, traits

    def tuned(self, tuning: Tuning) -> Self:
        """The same device, threads, queues and memory, for which other code is scheduled."""
        traits, device = self.traits, copy.copy(self)
        if traits.is_gpu:
            traits = replace(traits, group_size=tuning.choose("block", traits.group_size))
        else:
            widest, cache_bytes = traits.vector_bytes, traits.core_cache_bytes
            traits = replace(
                traits,
                vector_bytes=min(widest, tuning.choose("vector", widest)),
                core_cache_bytes=tuning.choose("tile", cache_bytes >> 10) << 10,
            )
        device.traits = replace(traits, tuning=tuning)
        return device

    @abstractmethod
    def text(self, program: ir.Program) -> str: ...

    @abstractmethod
    def compile(self, program: ir.Program, text: str) -> Executable: ...

    def replay(self, calls: Sequence[Call]) -> bool:
        """Start these in order. Tell whether they went as one recorded graph."""
        for call in calls:
            call.start()
        return False


class Block(NamedTuple):
    """Rows of bytes in a buffer and in host memory."""

    offset: int  # in the buffer
    address: int  # on the host
    width: int
    rows: int = 1
    pitch: int = 0
    spacing: int = 0  # the pitch on the host, if that is another

    @property
    def size(self) -> int:
        return self.width * self.rows

    @property
    def host_pitch(self) -> int:
        return self.spacing or self.pitch

    @property
    def host_span(self) -> int:
        return (self.rows - 1) * self.host_pitch + self.width


@dataclass(eq=False)
class Buffer:
    size: int
    pointer: Any  # what a kernel is given; for pinned memory, its address
    owner: object = None


class Event(Protocol):
    """A point in a queue, which passes when all that was given before it is done."""

    def wait(self) -> None:
        """Make the host wait for it."""

    def done(self) -> bool: ...

    def time(self) -> float:
        """Wait, and tell when it passed, on the clock of `perf_counter`."""


class Queue(ABC):
    """Its operations run in order, at some time after they are given. Only events order queues.

    Until a copy is done, its host memory must stay alive and be left alone.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def start(self, call: Call) -> None:
        """On a device with queues, an executable takes one as a fourth argument."""
        launch: Callable[..., None] = call.executable
        launch(call.grid, call.pointers, call.scalars, self)

    @abstractmethod
    def copy(self, buffer: Buffer, block: Block, to_device: bool, blocking: bool = False) -> None:
        """If `blocking`, return only when the host's side may be used again."""

    def upload(self, buffer: Buffer, block: Block) -> None:
        self.copy(buffer, block, True)

    def download(self, buffer: Buffer, block: Block) -> None:
        self.copy(buffer, block, False)

    @abstractmethod
    def record(self) -> Event:
        """It flushes too, so that the event passes with no further call."""

    @abstractmethod
    def wait_for(self, event: Event) -> None:
        """Hold back what is given from now on until the event has passed."""

    @abstractmethod
    def flush(self) -> None:
        """Let the device begin what it has been given."""


class DeviceWithMemory(Device):
    """Plain launches and copies go to the queue `main`. Those copies wait for the host's side."""

    memory_bytes: int
    largest_buffer: int
    needs_pinning = True  # copies overlap other work only from and to `pinned` memory

    def __init__(self, target: Target, traits: Traits) -> None:
        super().__init__(target, traits)
        self._pool = Pool(self._allocate, before_freeing=self.finish)
        self._pinned_pool = Pool(self._pin, before_freeing=self.finish)
        self._queues: dict[str, Queue] = {}
        self.main = self.queue(MAIN)

    def queue(self, name: str) -> Queue:
        """The same one each time. Its name is its lane in a trace."""
        return self._queues.get(name) or self._queues.setdefault(name, self._new_queue(name))

    def allocate(self, size: int) -> Buffer:
        return self._pool.take(rounded(size))

    def release(self, buffer: Buffer) -> None:
        """Its next user starts on `main`, so `main` must have waited for any other queue's use."""
        self._pool.give(buffer.size, buffer)

    def pinned(self, size: int) -> Buffer:
        """Host memory that the device can copy by itself."""
        return self._pinned_pool.take(size)

    def release_pinned(self, memory: Buffer) -> None:
        """No copy may still be using it."""
        self._pinned_pool.give(memory.size, memory)

    def upload(self, buffer: Buffer, block: Block) -> None:
        self.main.copy(buffer, block, True, blocking=True)

    def download(self, buffer: Buffer, block: Block) -> None:
        self.main.copy(buffer, block, False, blocking=True)

    def transfer(self, buffer: Buffer, blocks: Sequence[Block], to_device: bool) -> None:
        """Like `upload` or `download` for each, with one wait."""
        for block in blocks[:-1]:
            self.main.copy(buffer, block, to_device, blocking=self.needs_pinning)
        for block in blocks[-1:]:
            (self.upload if to_device else self.download)(buffer, block)

    @abstractmethod
    def _new_queue(self, name: str) -> Queue: ...

    @abstractmethod
    def _allocate(self, size: int) -> Buffer:
        """Raise `MemoryError` if there is no room."""

    @abstractmethod
    def _pin(self, size: int) -> Buffer: ...

    @abstractmethod
    def finish(self) -> None:
        """Wait until everything given so far, to any queue, is done."""


def rounded(size: int) -> int:
    """What a buffer of this size takes. An atomic on a byte touches its whole word."""
    return -(-size // 64) * 64


def host_buffer(size: int) -> Buffer:
    memory = host.aligned_array((size,), np.dtype(np.uint8))
    return Buffer(size, memory.ctypes.data, memory)
