"""A translated kernel with its analyses, and its builds for each device."""

from __future__ import annotations

import copy
import itertools
import operator
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from portamark import ir
from portamark.analysis.flow import Flow
from portamark.analysis.footprint import Footprint
from portamark.analysis.races import Races
from portamark.backends.device import Device
from portamark.ir.fields import leaves
from portamark.ir.walk import contains, find, rewrite, written_in
from portamark.language.loops import Translation
from portamark.runtime.frames import Array
from portamark.runtime.results import Results
from portamark.transform.addressing import is_bytewise
from portamark.transform.checks import discharge
from portamark.transform.collapse import collapse
from portamark.transform.registers import to_registers
from portamark.transform.schedule import Schedule, Traits
from portamark.transform.sequential import Sequential
from portamark.transform.threads import Threads
from portamark.transform.tiles import Tiles

Mapper = type[Schedule] | None  # None is the device's own


def picker(positions: Sequence[Any]) -> Callable[[Any], tuple[Any, ...]]:
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return (lambda values: (values[positions[0]],)) if positions else lambda values: ()


class Analysed:
    def __init__(self, translation: Translation, collapses: bool = True) -> None:
        kernel = to_registers(translation.kernel)
        self.kernel = collapse(kernel) if collapses else kernel
        self.flow = Flow(self.kernel)
        self.footprint = Footprint(self.flow)
        self.races = Races(self.flow, self.footprint)
        self.array_slots = translation.array_slots
        self.scalars = picker(translation.scalar_slots)
        written = written_in(self.kernel)
        self.written = [array.name in written for array in self.kernel.arrays]
        self.has_atomics = contains(self.kernel.body, ir.Atomic)
        self._builds: dict[tuple[Device, Mapper, frozenset[int]], Build] = {}
        self._placed: dict[tuple[ir.Array, ...], Analysed] = {}
        self._tested: dict[tuple[bool, ...], bool] = {}

    def has_tests(self, evidence: tuple[bool, ...]) -> bool:
        """Whether a launch could raise an error."""
        if evidence not in self._tested:
            tests = discharge(self.kernel.body, self.footprint.proved(evidence))[1]
            self._tested[evidence] = bool(tests)
        return self._tested[evidence]

    def arrays(self, values: Sequence[Any]) -> list[Array]:
        """Each of the kernel's arrays: an argument, or a field of one."""
        return [
            leaves(values[slot].dtype)[path].of(values[slot]) if path else values[slot]
            for slot, path in self.array_slots
        ]

    def with_arrays(self, arrays: tuple[ir.Array, ...]) -> Analysed:
        """The same kernel over other layouts. Indexes mean what they did, so the proofs hold."""
        if arrays not in self._placed:
            moved = dict(zip(self.kernel.arrays, arrays, strict=True))

            def rule(node: ir.Node) -> ir.Node | None:
                if isinstance(node, ir.Load | ir.Store | ir.Atomic) and node.array in moved:
                    return replace(node, array=moved[node.array])
                return None

            placed = copy.copy(self)
            placed.kernel = replace(rewrite(self.kernel, rule), arrays=arrays)
            placed.flow, placed._builds, placed._placed = Flow(placed.kernel), {}, {}
            self._placed[arrays] = placed
        return self._placed[arrays]

    def schedule(self, traits: Traits, mapper: Mapper, evidence: tuple[bool, ...]) -> Schedule:
        own = Threads if traits.is_gpu else Tiles
        unaligned = any(is_bytewise(atomic.array) for atomic in find(self.kernel, ir.Atomic))
        loops = self.kernel.loops
        in_order = unaligned or not loops or loops[0].hint(traits.device_types).sequential
        mapper = mapper or (Sequential if in_order else own)
        return mapper(self.flow, self.footprint.proved(evidence), traits)

    def build(self, device: Device, mapper: Mapper, evidence: tuple[bool, ...]) -> Build:
        key = (device, mapper, self.footprint.proved(evidence))
        if key not in self._builds:
            self._builds[key] = Build(
                device, lambda: self.schedule(device.traits, mapper, evidence)
            )
        return self._builds[key]


_fault_bases = itertools.count(0, 1 << 16)


class Build:
    """One compiled program. Its scalars are some of the kernel's, and then the launch's own."""

    def __init__(self, device: Device, scheduled: Callable[[], Schedule]) -> None:
        started = time.perf_counter()
        self.device = device
        self.schedule = schedule = scheduled()
        self.program, kernel = schedule.program, schedule.kernel
        self.text = device.text(self.program)
        self.executable = device.compile(self.program, self.text)
        self.compile_s = time.perf_counter() - started
        positions = {var.name: position for position, var in enumerate(kernel.scalars)}
        names = [var.name for var in self.program.scalars]
        self.given = picker([positions[name] for name in names if name in positions])
        self.placed = [name for name in names if name not in positions]
        self.in_place = picker(self.placed)
        self.fault_base = next(_fault_bases) % 2**31 if schedule.tests else None
        self.results = Results(schedule)

    def failure(self, code: int) -> Exception | None:
        """What CPython would have raised, if `code` is one of this build's faults."""
        number = code - (self.fault_base or 0) - 1
        if not 0 <= number < len(self.schedule.tests):
            return None
        check = self.schedule.tests[number]
        assert check.where is not None
        return check.failure.error(check.where.explain(check.failure.problem, check.failure.mend))
