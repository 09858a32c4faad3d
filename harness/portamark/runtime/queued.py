"""The session on a device with its own memory: launches wait until the host needs a value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from portamark.analysis.footprint import Ranges
from portamark.backends.device import DeviceWithMemory
from portamark.runtime.barriers import Barriers
from portamark.runtime.executor import Executor, Launch
from portamark.runtime.frames import Array, Geometry, covered
from portamark.runtime.granularities import Granularity
from portamark.runtime.kernels import Mapper
from portamark.runtime.sites import Binding


class QueuedSession(Barriers):
    def __init__(
        self, device: DeviceWithMemory, granularity: Granularity, mapper: Mapper = None
    ) -> None:
        super().__init__()
        self._granularity = granularity
        self._executor = Executor(device, mapper, self.builds)
        self.traffic = self._executor.traffic
        self._queue: list[Launch] = []
        self._kept: Sequence[Array] = ()
        self._uses_others = False  # than the kept arrays, since the last call ended

    def submit(
        self,
        binding: Binding,
        values: Sequence[Any],
        scalars: tuple[Any, ...],
        ranges: Ranges,
        evidence: tuple[bool, ...],
    ) -> Sequence[Any]:
        if error := binding.too_large(scalars):
            raise error
        kernel, kept = binding.kernel, self._executor.kept
        regions = binding.regions(ranges, scalars)
        starts = values[: len(kernel.kernel.reductions)]
        launch = Launch(binding, binding.arrays(values), scalars, ranges, evidence, regions, starts)
        self._uses_others = self._uses_others or any(
            each not in kept for each in binding.geometries
        )
        self._queue.append(launch)
        if starts or len(self._queue) > self._granularity.waiting:
            self._drain()
        return launch.results

    def _drain(self) -> None:
        launches, self._queue = self._queue, []
        self._granularity.drain(self._executor, launches)

    def settle(self) -> None:
        self._drain()
        self._executor.raise_fault()

    def to_host(self, array: Array, writes: bool = False, fills: bool = False) -> None:
        self.settle()
        geometry, mirrors = Geometry.of(array), self._executor.mirrors
        for mirror in mirrors.overlapping(geometry):
            low, high = geometry.span
            inside = mirror.frame.start <= low and high <= mirror.frame.stop
            box, exact = (inside and covered(mirror.frame, geometry)) or (mirror.frame.whole, False)
            if writes:
                mirror.host_writes(box, fills and exact)
            else:
                mirror.to_host(box)

    def to_device(self, array: Array) -> None:
        if array.size:
            self._drain()
            geometry = Geometry.of(array)
            mirror = self._executor.mirrors.of(array, geometry)
            self._uses_others = self._uses_others or geometry not in self._executor.kept
            mirror.to_device((covered(mirror.frame, geometry) or (mirror.frame.whole,))[0])

    def pin(self, arrays: Sequence[Array]) -> None:
        self._kept = arrays
        self._executor.kept = [Geometry.of(array) for array in arrays if array.size]

    def hand_back(self) -> None:
        self.settle()
        self._executor.mirrors.hand_back()

    def end_call(self, always: bool = False) -> None:
        if always or self._uses_others:
            self._uses_others = False
            try:
                self._drain()
            finally:
                self._executor.release()

    def finish(self) -> None:
        self.settle()
        self._executor.device.finish()

    def close(self) -> None:
        try:
            self._drain()
        finally:
            self._executor.close()
