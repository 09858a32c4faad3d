"""From a loop's host values to its kernel, with the arguments checked. Repeats cost a look-up."""

from __future__ import annotations

import math
import threading
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from portamark.analysis.footprint import Ranges
from portamark.backends.device import Device
from portamark.errors import SourceError, UsageError
from portamark.language.captures import kind_of, unit_axis
from portamark.language.loops import Loop
from portamark.runtime.frames import Array, Geometry, address_of
from portamark.runtime.kernels import Analysed, Build, Mapper
from portamark.transform.addressing import origin, stride
from portamark.transform.schedule import FAULT_BASE, SLOT_BYTES, Grid

_MAX_REMEMBERED = 4096
_OVERLAP_EFFORT: Any = 100_000  # NumPy's stubs allow only its two named efforts
_NUMBERS = (int, float, np.generic)
_translating = threading.RLock()


class Site:
    def __init__(self, loop: Loop) -> None:
        self.loop, self.captures = loop, loop.captures
        self.result_count = len(loop.results)
        self._kernels: dict[Hashable, Analysed] = {}
        self._bindings: dict[Hashable, Binding] = {}

    def bind(self, roots: tuple[Any, ...]) -> tuple[Binding, Sequence[Any]]:
        """The binding, and the value in each of the loop's slots."""
        captures = self.captures
        values = captures.resolve(roots) if captures.paths else roots
        parts: list[Any] = []
        for value in values:
            kind = type(value)
            if kind is float or kind is int:
                parts.append(kind)
            elif isinstance(value, np.ndarray):
                parts += (
                    address_of(value),
                    value.shape,
                    value.strides,
                    value.dtype,
                    value.flags.writeable,
                    kind,
                )
            else:
                parts.append(kind_of(value))
        key = (*parts, *self._pinned(values)) if captures.pinned else tuple(parts)
        binding = self._bindings.get(key)
        if binding is not None:
            return binding, values
        with _translating:
            known = len(captures.paths), len(captures.pinned)
            binding = self._new_binding(roots)
            if known != (len(captures.paths), len(captures.pinned)):
                return self.bind(roots)  # the key has grown
            remember(self._bindings, key, binding)
        return binding, values

    def _pinned(self, values: Sequence[Any]) -> list[Any]:
        """What is compiled in: a number, or the shape of a private array."""
        found = [values[slot] for slot in self.captures.pinned]
        # As text, 0.0 and -0.0 differ, and NaN equals itself.
        return [repr(v) if isinstance(v, _NUMBERS) else getattr(v, "shape", None) for v in found]

    def _new_binding(self, roots: tuple[Any, ...]) -> Binding:
        kernel = self._kernel(roots, {})
        values = self.captures.resolve(roots)
        aliases = _check_arrays(kernel, kernel.arrays(values))
        if not aliases:
            return Binding(kernel, kernel.arrays(values), "")
        names = {
            slot: _label(array.name)
            for slot, array in zip(kernel.array_slots, kernel.kernel.arrays, strict=True)
        }
        note = "; ".join(
            f"`{names[one]}` and `{names[other]}` are one array" for one, other in aliases.items()
        )
        try:
            kernel = self._kernel(roots, aliases)
        except SourceError as error:
            raise _with_note(error, note) from None
        return Binding(kernel, kernel.arrays(values), note)

    def _kernel(self, roots: tuple[Any, ...], aliases: dict[int, int]) -> Analysed:
        def key() -> tuple[object, ...]:
            values = self.captures.resolve(roots)
            kinds = [
                (type(v), v.dtype, v.ndim, unit_axis(v))
                if isinstance(v, np.ndarray)
                else kind_of(v)
                for v in values
            ]
            return *kinds, *self._pinned(values), *aliases.items()

        if key() not in self._kernels:
            try:
                analysed = Analysed(self.loop.translate(self.captures.resolve(roots), aliases))
            except RecursionError:
                problem = "an expression in this loop is nested too deeply"
                raise SourceError(self.loop.directive.where, problem, "name its parts") from None
            self._kernels[key()] = analysed
        return self._kernels[key()]


def remember(memory: dict[Any, Any], key: Hashable, value: Any) -> None:
    if len(memory) >= _MAX_REMEMBERED:
        memory.clear()
    memory[key] = value


def _label(name: str) -> str:
    return name.partition("#")[0]


def _with_note(error: SourceError, note: str) -> SourceError:
    return SourceError(error.where, f"{error.problem} ({note})", error.mend) if note else error


def _check_arrays(kernel: Analysed, arrays: Sequence[Array]) -> dict[int, int]:
    """Refuse what has no parallel meaning. Give the slots of arrays that were passed twice."""
    aliases: dict[int, int] = {}
    names, slots = [_label(array.name) for array in kernel.kernel.arrays], kernel.array_slots
    for position, (array, name) in enumerate(zip(arrays, names, strict=True)):
        geometry, written = Geometry.of(array), kernel.written[position]
        if any(
            part % array.itemsize for part in (geometry.address, *(s for s, _ in geometry.axes))
        ):
            raise UsageError(f"`{name}` is not aligned for its dtype: pass a copy of it")
        if written and not array.flags.writeable:
            raise UsageError(f"`{name}` is read-only, and the loop stores into it")
        if written and array.size and geometry.repeats_elements:
            raise UsageError(f"elements of `{name}` share memory, and the loop stores into it")
        for earlier, other in enumerate(arrays[:position]):
            if not (written or kernel.written[earlier]) or not share_memory(array, other):
                continue
            if geometry != Geometry.of(other) or array.dtype != other.dtype:
                raise UsageError(
                    f"`{names[earlier]}` and `{name}` overlap in memory, and the loop stores into "
                    f"`{name if written else names[earlier]}`: pass a copy of one of them"
                )
            first = next(k for k, each in enumerate(arrays) if Geometry.of(each) == geometry)
            aliases |= {slots[k]: slots[first] for k in (earlier, position) if k != first}
    return aliases


def share_memory(one: Array, other: Array) -> bool:
    try:
        return np.shares_memory(one, other, max_work=_OVERLAP_EFFORT)
    except np.exceptions.TooHardError:
        return True


class Plan(NamedTuple):
    """A launch, but for its pointers and the kernel's own scalars."""

    build: Build
    grid: Grid
    groups: int
    placed: tuple[int, ...]
    pointers: tuple[int | None, ...]  # for each, its array's position; None for the results


class Binding:
    """A kernel, for arrays of known addresses, shapes and strides."""

    def __init__(self, kernel: Analysed, arrays: Sequence[Array], note: str) -> None:
        self.kernel, self._note = kernel, note
        self.geometries = [Geometry.of(array) for array in arrays]
        self.extents = tuple(extent for array in arrays for extent in array.shape)
        self.plans: dict[Hashable, Any] = {}  # sessions keep what they work out here
        self._survey, self._scalars = kernel.footprint.survey, kernel.scalars

    def survey(
        self, span: range, values: Sequence[Any]
    ) -> tuple[tuple[Any, ...], Ranges, tuple[bool, ...]]:
        """The kernel's scalars, its ranges, and the evidence for its checks."""
        scalars = (span.start, span.stop, span.step, *self._scalars(values))
        ranges, evidence = self._survey(*scalars, *self.extents)
        races = self.kernel.races
        if (races.suspected or False in evidence) and all(ranges):
            try:
                races.check(ranges, (*scalars, *self.extents), may_wrap=False in evidence)
            except SourceError as error:
                raise _with_note(error, self._note) from None
        return scalars, ranges, evidence

    def plan(
        self,
        device: Device,
        mapper: Mapper,
        ranges: Ranges,
        evidence: tuple[bool, ...],
        bases: Sequence[int],
    ) -> Plan:
        """`bases` holds the host address that each array's pointer stands for."""
        build, arrays = self.kernel.build(device, mapper, evidence), self.kernel.kernel.arrays
        grid, values = build.schedule.launch(ranges, sum(each.size for each in self.geometries))
        values[FAULT_BASE.name] = build.fault_base or 0
        positions: dict[str, int | None] = {}
        for position, (array, geometry, base) in enumerate(
            zip(arrays, self.geometries, bases, strict=True)
        ):
            # Any access to an empty array fails its check, and then lands in the results buffer.
            empty, size = not geometry.size, geometry.itemsize
            positions[array.name] = None if empty else position
            values[origin(array).name] = (SLOT_BYTES if empty else geometry.address - base) // size
            for axis, (extent, step) in enumerate(
                zip(geometry.shape, geometry.strides, strict=True)
            ):
                values[f"{array.name}.n{axis}"] = extent
                values[stride(array, axis).name] = 0 if empty else step // size
        placed = tuple(values[name] for name in build.placed)
        pointers = tuple(positions.get(array.name) for array in build.program.pointers)
        return Plan(build, grid, math.prod(grid.groups), placed, pointers)

    def too_large(self, scalars: Sequence[Any]) -> OverflowError | None:
        """The error for a Python int that no kernel can take."""
        for var, value in zip(self.kernel.kernel.scalars, scalars, strict=True):
            if isinstance(value, int) and not -(2**63) <= value < 2**63:
                return OverflowError(
                    f"`{_label(var.name)}` is {value}, which does not fit in 64 bits"
                )
        return None
