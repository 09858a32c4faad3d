"""Where a baseline's arrays live: on the host, in CuPy, or in a backend's device buffers."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from portamark import ir
from portamark.backends.device import Block, Buffer, Device, DeviceWithMemory, Executable, Target
from portamark.errors import UsageError
from portamark.ir.types import UINT8, Type
from portamark.measure.baselines.spelling import spelt
from portamark.runtime.cooperation import on_behalf
from portamark.runtime.direct import DirectSession
from portamark.runtime.frames import Array, address_of
from portamark.runtime.nested import map_arrays
from portamark.transform.schedule import Grid


class Place(ABC):
    has_copies = True  # a caller would wait for them
    launches: int | None = None  # so far, where they can be counted

    @abstractmethod
    def twin(self, array: Array) -> Any:
        """What the baseline gets for this argument, which is contiguous if there are copies."""

    @abstractmethod
    def write(self, twin: Any, array: Array) -> None: ...

    @abstractmethod
    def read(self, twin: Any, array: Array) -> None: ...

    @abstractmethod
    def call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any: ...

    def on_host(self, result: Any) -> Any:
        """A result's arrays that are no arguments, as NumPy's."""
        return result

    def finish(self) -> None:  # noqa: B027
        """Wait for all that has been started."""


class Host(Place):
    """The arrays themselves."""

    has_copies = False

    def __init__(self, device: Device) -> None:
        self._session = DirectSession(device)  # so that a subimage is the image itself

    def twin(self, array: Array) -> Array:
        return array

    def write(self, twin: Array, array: Array) -> None:
        pass

    def read(self, twin: Array, array: Array) -> None:
        pass

    def call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        return on_behalf(self._session, function, *arguments)


def _without_records(array: Array) -> Array:
    """CuPy cannot compute on them, so a record is its bytes, along one more axis."""
    return np.asarray(array)[..., None].view(np.uint8) if array.dtype.names else array


class InCupy(Place):
    def __init__(self, target: Target) -> None:
        import cupy

        self._cupy, self._gpu = cupy, cupy.cuda.Device(int(target.name.partition(":")[2]))

    def twin(self, array: Array) -> Any:
        with self._gpu:
            return self._cupy.empty((plain := _without_records(array)).shape, plain.dtype)

    def write(self, twin: Any, array: Array) -> None:
        with self._gpu:
            twin.set(_without_records(array))

    def read(self, twin: Any, array: Array) -> None:
        with self._gpu:
            twin.get(out=_without_records(array))

    def call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        with self._gpu:
            return function(*arguments)

    def on_host(self, result: Any) -> Any:
        return map_arrays(result, lambda array: array.get()[()], self._cupy.ndarray)

    def finish(self) -> None:
        self._gpu.synchronize()


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """Contiguous, in C's order."""

    buffer: Buffer
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]


@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works it out in Python, which takes as long as a launch."""
    return dtype.name


class Kernels(Place):
    """What a hand-written OpenCL or CUDA baseline gets as its first argument."""

    def __init__(self, device: Device) -> None:
        assert isinstance(device, DeviceWithMemory)
        self._device, self.traits, self.target = device, device.traits, device.target
        self._compiled: dict[object, Executable] = {}
        self._scratch: dict[object, DeviceArray] = {}
        self.texts: dict[str, None] = {}
        self.launches = 0

    def launch(
        self, text: str, name: str, groups: Sequence[int], threads: Sequence[int], *args: Any
    ) -> None:
        """Start the kernel `name` of `text`. Its arrays come first, and then its NumPy scalars."""
        if (executable := self._compiled.get((text, name))) is None:
            executable = self._compiled[text, name] = self._compile(text, name, args)
        pointers = [each.buffer.pointer for each in args if type(each) is DeviceArray]
        grid: Any = ((*groups, 1, 1)[:3], (*threads, 1, 1)[:3])
        executable(Grid(*grid), pointers, args[len(pointers) :])
        self.launches = (self.launches or 0) + 1

    def spelt(self, text: str, dtype: np.dtype[Any], **constants: int | str) -> str:
        """A kernel's template in this device's language, with `real` as `dtype`."""
        language = self.target.backend, self.traits.is_gpu
        return spelt(text, *language, _name_of(dtype), self.lanes(dtype), **constants)

    def lanes(self, dtype: np.dtype[Any]) -> int:
        """The numbers in a CPU's vector, or in a GPU's widest load."""
        return min(16, (16 if self.traits.is_gpu else self.traits.vector_bytes) // dtype.itemsize)

    def _compile(self, text: str, name: str, args: Sequence[Any]) -> Executable:
        count = sum(type(each) is DeviceArray for each in args)
        if not all(isinstance(each, np.generic) for each in args[count:]):
            raise UsageError(
                f"kernel `{name}` takes its arrays first, and then NumPy scalars of its own "
                "types, such as `np.int32(n)`"
            )
        pointers = tuple(ir.Array(f"array{k}", UINT8, 1) for k in range(count))
        scalars = tuple(ir.Var("scalar", Type(each.dtype.name)) for each in args[count:])
        self.texts[text] = None
        return self._device.compile(ir.Program(name, pointers, scalars, ()), text)

    def scratch(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """The same array in every call, so that allocating it is not timed."""
        if (key := (name, shape, dtype)) not in self._scratch:
            self._scratch[key] = self._empty(shape, np.dtype(dtype))
        return self._scratch[key]

    def get(self, array: DeviceArray) -> Array:
        """Wait for its values."""
        self.read(array, values := np.empty(array.shape, array.dtype))
        return values

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
        size = max(1, math.prod(shape) * dtype.itemsize)
        return DeviceArray(self._device.allocate(size), shape, dtype)

    def twin(self, array: Array) -> DeviceArray:
        return self._empty(array.shape, array.dtype)

    def write(self, twin: DeviceArray, array: Array) -> None:
        if array.size:
            self._device.upload(twin.buffer, Block(0, address_of(array), array.nbytes))

    def read(self, twin: DeviceArray, array: Array) -> None:
        if array.size:
            self._device.download(twin.buffer, Block(0, address_of(array), array.nbytes))

    def call(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        return function(self, *arguments)

    def on_host(self, result: Any) -> Any:
        return map_arrays(result, self.get, DeviceArray)

    def finish(self) -> None:
        self._device.finish()
