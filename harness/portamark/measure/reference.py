"""The oracle at large sizes: a plain sequential build, which also counts flops and bytes."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from portamark import ir
from portamark.analysis.footprint import Ranges
from portamark.analysis.formula import is_computable
from portamark.backends.targets import find_target, open_device
from portamark.cache import cached
from portamark.ir.walk import contains, find
from portamark.measure.usage import Usage
from portamark.runtime.barriers import Barriers
from portamark.runtime.direct import DirectSession
from portamark.runtime.frames import Array, Geometry
from portamark.runtime.kernels import Analysed
from portamark.runtime.launch import Launch
from portamark.runtime.sites import Binding
from portamark.transform.addressing import flat, is_bytewise
from portamark.transform.census import READ, WRITTEN, Census, marks_of
from portamark.transform.sequential import Sequential

_COUNTED = ("bytes", "flops", "written")


@dataclass
class Work:
    """What the launches of one loop add up to."""

    kernel: Analysed
    evidence: tuple[bool, ...]
    launches: int = 0
    iterations: int = 0
    bytes: int = 0
    flops: int = 0
    summed_flops: float = 0.0  # that go into one element through running sums

    def add_launch(self, iterations: int, moved: int, flops: int, written: int) -> None:
        """`written` counts the elements of the smallest float array that it stores into."""
        self.launches += 1
        self.iterations += iterations
        self.bytes += moved
        self.flops += flops
        kernel = self.kernel.kernel
        if not written and not any(each.var.type.is_float for each in kernel.reductions):
            return
        # Only atomics carry a sum from one parallel iteration to another.
        apart = bool(kernel.loops) and not any(
            atomic.array.type.is_float for atomic in find(kernel.body, ir.Atomic)
        )
        each = flops / max(1, written, iterations if apart else 0)
        if _updates_in_place(self.kernel):
            self.summed_flops += each
        elif contains(kernel.body, ir.For, ir.Forever):
            self.summed_flops = max(self.summed_flops, each)


@dataclass
class Counts:
    loops: dict[Analysed, Work] = field(default_factory=dict)

    @property
    def launches(self) -> int:
        return sum(work.launches for work in self.loops.values())

    @property
    def bytes(self) -> int:
        return sum(work.bytes for work in self.loops.values())

    @property
    def flops(self) -> int:
        return sum(work.flops for work in self.loops.values())

    @property
    def summed_flops(self) -> float:
        return sum(work.summed_flops for work in self.loops.values())


class Reference(DirectSession, Barriers):
    """One thread, no reordering, exact sums. It counts the work, and notes how arrays are used."""

    mode = "barriers"

    def __init__(self, usage: Usage) -> None:
        super().__init__(open_device(find_target("cpu")), Sequential)
        self.usage, self.counts = usage, Counts()
        self._used: set[Geometry] = set()
        self._census_texts: dict[tuple[Analysed, tuple[bool, ...]], str] = {}

    @property
    def used_bytes(self) -> int:
        """The size of the arrays and fields that the loops use."""
        return sum(geometry.size for geometry in self._used)

    @property
    def texts(self) -> list[str]:
        return list(self._census_texts.values())

    def to_host(self, array: Array, writes: bool = False, fills: bool = False) -> None:
        self.usage.host_uses(array, writes)

    def hand_back(self) -> None:
        self.usage.anything_happens()

    def exposed(self, value: Any, writes: bool = False) -> Any:
        self.usage.sees_storage |= isinstance(value, np.ndarray) and writes
        return super().exposed(value, writes)

    def submit(self, launch: Launch) -> Sequence[Any]:
        binding, values, scalars = launch.binding, launch.values, launch.scalars
        ranges, evidence = launch.ranges, launch.evidence
        kernel, results = binding.kernel, []
        self.usage.launch(binding.geometries, launch.regions)
        self._used.update(binding.geometries)

        def count() -> bytes:
            values_after, counted = self._census(binding, values, scalars, ranges, evidence)
            results.append(values_after)
            return json.dumps(counted).encode()

        key = self._census_key(binding, scalars, ranges, evidence)
        counted = json.loads(cached("counts", (key, _COUNTED), count) if key else count())
        iterations = math.prod(map(len, ranges)) if ranges else len(range(*scalars[:3]))
        work = self.counts.loops.setdefault(kernel, Work(kernel, evidence))
        work.add_launch(iterations, *counted)
        return results[0] if results else super().submit(launch)

    def _census_key(
        self, binding: Binding, scalars: tuple[Any, ...], ranges: Ranges, evidence: tuple[bool, ...]
    ) -> object:
        """All that the counts depend on, or None if the arrays' contents are part of that."""
        kernel = binding.kernel
        if (kernel, evidence) not in self._census_texts:
            program = kernel.schedule(self.device.traits, Census, evidence).program
            self._census_texts[kernel, evidence] = self.device.text(program)
        if _follows_data(kernel):
            return None
        text = self._census_texts[kernel, evidence]
        layout = [
            (g.address - start, *g[1:], group)
            for g, (group, start, _) in zip(binding.geometries, _groups(binding), strict=True)
        ]
        return (
            text,
            ranges,
            [s for s in scalars if not isinstance(s, float | np.floating)],
            layout,
        )

    def _census(
        self,
        binding: Binding,
        values: Sequence[Any],
        scalars: tuple[Any, ...],
        ranges: Ranges,
        evidence: tuple[bool, ...],
    ) -> tuple[list[Any], list[int]]:
        """Run the launch. Give its reductions, and the `_COUNTED` figures."""
        plan, pointers, results = self.prepare(binding, Census, ranges, evidence)
        names = [array.name for array in plan.build.program.pointers]
        marks: dict[int, tuple[Array, int]] = {}
        floats: set[int] = set()
        arrays = zip(
            binding.kernel.kernel.arrays, binding.geometries, _groups(binding), strict=True
        )
        for array, geometry, (group, start, stop) in arrays:
            unit = 1 if is_bytewise(array) else geometry.itemsize
            if array.type.is_float:
                floats.add(group)
            if group not in marks:
                marks[group] = np.zeros((stop - start) // unit + 8, np.uint8), geometry.itemsize
            if (name := marks_of(flat(array))) in names:
                names[position := names.index(name)] = ""  # its first field set the origin
                pointers[position] = (
                    marks[group][0].ctypes.data + (geometry.address - start) // unit
                )
        starts = (*values[: len(binding.kernel.kernel.results)], 0)
        *after, flops = self.run(plan, pointers, results, scalars, starts)
        read, written = (
            {group: int(np.count_nonzero(used & bit)) for group, (used, _) in marks.items()}
            for bit in (READ, WRITTEN)
        )
        moved = sum((read[group] + written[group]) * size for group, (_, size) in marks.items())
        return after, [moved, flops, min(filter(None, map(written.get, floats)), default=0)]


def _groups(binding: Binding) -> list[tuple[int, int, int]]:
    """For each array: the first that shares its marks, and their span.

    Arrays share if their spans meet or they have one pointer, and their elements are alike.
    """
    geometries, arrays = binding.geometries, binding.kernel.kernel.arrays
    groups = [
        (k, *(g.span if g.size else (g.address, g.address))) for k, g in enumerate(geometries)
    ]
    kinds = [(array.type.size, is_bytewise(array)) for array in arrays]
    for one, other in itertools.combinations(range(len(groups)), 2):
        a, b = groups[one], groups[other]
        meet = (a[1] < b[2] and b[1] < a[2]) or flat(arrays[one]) == flat(arrays[other])
        if meet and kinds[one] == kinds[other]:
            merged = (min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]))
            groups = [merged if each in (a, b) else each for each in groups]
    return groups


@cache
def _updates_in_place(kernel: Analysed) -> bool:
    """Whether a sum may run on from one launch to the next, as in `y[i] += x`."""
    floats = [access.node for access in kernel.flow.accesses if access.node.array.type.is_float]
    stored = {(node.array, node.index) for node in floats if isinstance(node, ir.Store)}
    return any(
        isinstance(node, ir.Atomic)
        or (isinstance(node, ir.Load) and (node.array, node.index) in stored)
        for node in floats
    )


@cache
def _follows_data(kernel: Analysed) -> bool:
    branches = contains(kernel.kernel, ir.Forever, ir.If, ir.Select) or any(
        node.op in ("and", "or") for node in find(kernel.kernel, ir.Binary)
    )
    bounds = find(kernel.kernel.body, ir.Range)
    steering = [
        *(i for access in kernel.flow.accesses for i in access.node.index),
        *(b for r in bounds for b in (r.start, r.stop, r.step)),
    ]
    floats = {var.name for var in kernel.kernel.scalars if var.type.is_float}  # not in the key
    known = (kernel.flow.scalars - floats) | {
        loop.var.name for loop in (*kernel.kernel.loops, *bounds)
    }
    return branches or not all(is_computable(each, known) for each in steering)
