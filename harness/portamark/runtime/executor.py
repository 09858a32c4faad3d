"""Runs launches on a device with its own memory, moving the data that each needs."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from portamark.analysis.footprint import Ranges, Region
from portamark.backends.device import Block, Buffer, DeviceWithMemory
from portamark.runtime.frames import Array, Geometry
from portamark.runtime.kernels import Build, Mapper
from portamark.runtime.mirrors import Mirrors, Traffic
from portamark.runtime.results import FAULT
from portamark.runtime.sites import Binding, Plan, remember

_RESULTS_BYTES = 2**16


@dataclass(eq=False)
class Launch:
    """A loop on the queue. Its scalars are as they were when it was queued."""

    binding: Binding
    arrays: Sequence[Array]
    scalars: tuple[Any, ...]
    ranges: Ranges
    evidence: tuple[bool, ...]
    regions: Sequence[Region]
    starts: Sequence[Any]  # the reduction variables before it runs
    results: Sequence[Any] = ()  # and after


class Executor:
    def __init__(self, device: DeviceWithMemory, mapper: Mapper, builds: dict[Build, None]) -> None:
        self.device, self._mapper, self._builds = device, mapper, builds
        self.traffic = Traffic()
        self.mirrors = Mirrors(device, self.traffic)
        self.kept: list[Geometry] = []
        self._results: Buffer | None = None
        self._unreported: dict[Build, None] = {}  # builds with checks, run since the fault was read

    def run(self, launch: Launch) -> None:
        binding = launch.binding
        mirrors = self._mirrors_of(launch)
        key = (
            self.device,
            self._mapper,
            launch.ranges,
            launch.evidence,
            *(m and m.base for m in mirrors),
        )
        plan: Plan | None = binding.plans.get(key)
        if plan is None:
            bases = [mirror.base if mirror else 0 for mirror in mirrors]
            plan = binding.plan(self.device, self._mapper, launch.ranges, launch.evidence, bases)
            remember(binding.plans, key, plan)
        build, size = plan.build, plan.build.results.size(plan.groups)
        self._builds[build] = None
        results = self._results_buffer(size) if None in plan.pointers else None
        if build.fault_base is not None:
            self._expect_fault(build)
        uses = [
            use for use in zip(mirrors, binding.geometries, launch.regions, strict=True) if use[0]
        ]
        for mirror, geometry, region in uses:
            mirror.supply(geometry, region)
        buffers: list[Any] = [results if k is None else mirrors[k].buffer for k in plan.pointers]
        build.executable(
            plan.grid, [b.pointer for b in buffers], build.given(launch.scalars) + plan.placed
        )
        for mirror, geometry, region in uses:
            mirror.device_writes(geometry, region)
        if build.results.count:
            launch.results = build.results.finish(
                self._read_results(size), plan.groups, launch.starts
            )

    def _mirrors_of(self, launch: Launch) -> list[Any]:
        """None for an empty array. A new mirror may replace one just found, so look again then."""
        while True:
            made = self.mirrors.made
            pairs = zip(launch.arrays, launch.binding.geometries, strict=True)
            found = [
                self.mirrors.of(array, geometry) if array.size else None
                for array, geometry in pairs
            ]
            if made == self.mirrors.made:
                return found

    def _results_buffer(self, size: int) -> Buffer:
        if self._results is None or self._results.size < size:
            self.raise_fault()
            self._free_results()
            self._results = self.device.allocate(max(size, _RESULTS_BYTES))
        return self._results

    def _free_results(self) -> None:
        if self._results is not None:
            self.device.release(self._results)
            self._results = None

    def _expect_fault(self, build: Build) -> None:
        if not self._unreported:
            clear = ctypes.c_int32(0)
            self.device.upload(
                self._results_buffer(FAULT.size), Block(0, ctypes.addressof(clear), FAULT.size)
            )
        self._unreported[build] = None

    def _read_results(self, size: int) -> Any:
        assert self._results is not None
        memory = ctypes.create_string_buffer(size)
        self.device.download(self._results, Block(0, ctypes.addressof(memory), size))
        builds, self._unreported = self._unreported, {}
        for build in builds:
            if failure := build.failure(*FAULT.unpack_from(memory)):
                raise failure
        return memory

    def raise_fault(self) -> None:
        """Raise what any launch so far ran into."""
        if self._unreported:
            self._read_results(FAULT.size)

    def release(self) -> None:
        """Hand back every array that is not kept."""
        try:
            self.raise_fault()
        finally:
            self.kept = self.mirrors.release(self.kept)

    def close(self) -> None:
        self.kept = []
        try:
            self.release()
        finally:
            self._free_results()
            self.device.finish()
