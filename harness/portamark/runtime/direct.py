"""The session on the CPU: kernels run at once on the caller's arrays, so nothing is tracked."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from portamark.analysis.footprint import Ranges
from portamark.backends import trace
from portamark.backends.cpu.device import CpuKernel
from portamark.backends.device import Device
from portamark.backends.trace import Kind
from portamark.language.host import Mode
from portamark.runtime.kernels import Build, Mapper
from portamark.runtime.launch import Launch
from portamark.runtime.results import FAULT
from portamark.runtime.session import Session
from portamark.runtime.sites import Binding, Outline, Plan, remember


def _with_results(plan: Plan | Outline, addresses: list[int], groups: int) -> tuple[list[int], Any]:
    """The kernel's pointers, and the buffer of zeros that some of them stand for."""
    results = (ctypes.c_int64 * (plan.build.results.size(groups) // 8 + 1))()
    spare = ctypes.addressof(results)
    return [spare if k is None else addresses[k] for k in plan.pointers], results


class _Ready:
    """One thread's launches of one build on the same arrays."""

    def __init__(self, outline: Outline, addresses: list[int]) -> None:
        self._outline, self._addresses, self._room = outline, addresses, 1
        self.pointers, self.results = _with_results(outline, addresses, self._room)
        self.plans: dict[Ranges, Plan] = {}

    def planned(self, ranges: Ranges) -> Plan:
        plan = self._outline.plan(ranges)
        if plan.groups > self._room:
            self._room = plan.groups
            self.pointers, self.results = _with_results(plan, self._addresses, plan.groups)
        remember(self.plans, ranges, plan)
        return plan


class DirectSession(Session):
    mode: ClassVar[Mode] = "direct"

    def __init__(self, device: Device, mapper: Mapper = None, kind: Kind = "kernel") -> None:
        super().__init__()
        self.device, self._mapper, self._kind = device, mapper, kind

    def submit(self, launch: Launch) -> Sequence[Any]:
        binding, ranges = launch.binding, launch.ranges
        key = (self.device, self._mapper, launch.evidence, threading.get_ident())
        if (ready := binding.plans.get(key)) is None:
            addresses = [geometry.address for geometry in binding.geometries]
            outline = binding.outline(self.device, self._mapper, launch.evidence, addresses)
            remember(binding.plans, key, ready := _Ready(outline, addresses))
        if (plan := ready.plans.get(ranges)) is None:
            plan = ready.planned(ranges)
        return self.run(plan, ready.pointers, ready.results, launch.scalars, launch.values)

    def frozen(self, launch: Launch) -> tuple[Build, Callable[[], None]]:
        """For a launch that cannot fail and gives nothing. Its caller keeps the ledger."""
        plan, pointers, _ = self.prepare(launch.binding, None, launch.ranges, launch.evidence)
        build = plan.build
        assert isinstance(build.executable, CpuKernel)
        assert None not in plan.pointers
        scalars = build.given(launch.scalars) + plan.placed
        return build, build.executable.frozen(plan.grid, pointers, scalars)

    def prepare(
        self, binding: Binding, mapper: Mapper, ranges: Ranges, evidence: tuple[bool, ...]
    ) -> tuple[Plan, list[int], Any]:
        addresses = [geometry.address for geometry in binding.geometries]
        plan = binding.plan(self.device, mapper, ranges, evidence, addresses)
        return plan, *_with_results(plan, addresses, plan.groups)

    def run(
        self,
        plan: Plan,
        pointers: Sequence[int],
        results: Any,
        scalars: tuple[Any, ...],
        starts: Sequence[Any],
    ) -> Sequence[Any]:
        build = plan.build
        self.ledger.builds[build] = None
        self.ledger.launches += 1
        if (taken := trace.current.get()) is None:
            build.executable(plan.grid, pointers, build.given(scalars) + plan.placed)
        else:
            with taken.on_host(self._kind, build.program.name):
                build.executable(plan.grid, pointers, build.given(scalars) + plan.placed)
        if build.fault_base is not None and results[0]:
            failure, results[0] = build.failure(*FAULT.unpack_from(results)), 0
            raise failure or AssertionError("a fault from no check")
        return build.results.finish(results, plan.groups, starts) if build.results.count else ()
