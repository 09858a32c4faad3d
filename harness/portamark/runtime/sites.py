"""From a loop's host values to its kernel, with the arguments checked. Repeats cost a look-up."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from portamark.analysis.flow import extents
from portamark.analysis.footprint import Patch, Ranges, Region
from portamark.backends.device import Device
from portamark.errors import SourceError, UsageError
from portamark.language.captures import kind_of, unit_axis
from portamark.language.loops import Loop
from portamark.language.records import alignment
from portamark.runtime.frames import Array, Geometry, address_of
from portamark.runtime.kernels import Analysed, Build, Mapper
from portamark.transform.addressing import origin, placement_of, stride
from portamark.transform.schedule import FAULT_BASE, SLOT_BYTES, Grid

_MAX_REMEMBERED = 4096
_OVERLAP_EFFORT: Any = 100_000  # NumPy's stubs allow only its two named efforts
_NUMBERS = (int, float, np.generic)
_COMMON_NUMBERS = frozenset((int, float, np.float64, np.float32, np.int64, np.int32))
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
            if kind in _COMMON_NUMBERS:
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
        aliases = _check_arrays(kernel, values)
        if not aliases:
            return Binding(kernel, kernel.arrays(values))
        names = {
            slot: _label(array.name).removesuffix("".join(f".{field}" for field in path))
            for (slot, path), array in zip(kernel.array_slots, kernel.kernel.arrays, strict=True)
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
                (type(v), v.dtype, v.ndim, unit_axis(v), alignment(v))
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


def remember(
    memory: dict[Any, Any], key: Hashable, value: Any, most: int = _MAX_REMEMBERED
) -> None:
    if len(memory) >= most:
        memory.clear()
    memory[key] = value


def _label(name: str) -> str:
    return name.partition("#")[0]


def _with_note(error: SourceError, note: str) -> SourceError:
    return SourceError(error.where, f"{error.problem} ({note})", error.mend) if note else error


def _check_arrays(kernel: Analysed, values: Sequence[Any]) -> dict[int, int]:
    """Refuse what has no parallel meaning. Give the slots of arrays that were passed twice."""
    aliases: dict[int, int] = {}
    arrays, slots = kernel.arrays(values), [slot for slot, _ in kernel.array_slots]
    names = [_label(array.name) for array in kernel.kernel.arrays]
    wholes = [(Geometry.of(values[slot]), values[slot].dtype) for slot in slots]
    for position, (array, name) in enumerate(zip(arrays, names, strict=True)):
        written = kernel.written[position]
        if written and not array.flags.writeable:
            raise UsageError(f"`{name}` is read-only, and the loop stores into it")
        if written and array.size and Geometry.of(array).repeats_elements:
            raise UsageError(f"elements of `{name}` share memory, and the loop stores into it")
        for earlier, other in enumerate(arrays[:position]):
            at_risk = slots[earlier] != slots[position] and (written or kernel.written[earlier])
            if not at_risk or not share_memory(array, other):
                continue
            if wholes[earlier] != wholes[position]:
                raise UsageError(
                    f"`{names[earlier]}` and `{name}` overlap in memory, and the loop stores into "
                    f"`{name if written else names[earlier]}`: pass a copy of one of them"
                )
            first = slots[wholes.index(wholes[position])]
            aliases |= {slots[k]: first for k in (earlier, position) if slots[k] != first}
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


class Outline(NamedTuple):
    """What plans share, whatever their ranges: a triangular nest has new ones in each launch."""

    build: Build
    data_bytes: int
    values: dict[str, int]
    pointers: tuple[int | None, ...]

    def plan(self, ranges: Ranges) -> Plan:
        build, data_bytes, fixed, pointers = self
        grid, values = build.schedule.launch(ranges, data_bytes)
        x, y, z = grid.groups
        return Plan(build, grid, x * y * z, build.in_place(values | fixed), pointers)


class Binding:
    """A kernel, for arrays of known addresses, shapes and strides."""

    def __init__(
        self,
        kernel: Analysed,
        arrays: Sequence[Array],
        note: str = "",
        shapes: Sequence[tuple[int, ...]] = (),
    ) -> None:
        """`arrays` have an axis for each digit. `shapes` are the source's, if those differ."""
        self.kernel, self._note = kernel, note
        self.geometries = [Geometry.of(array) for array in arrays]
        self.shapes = shapes or [array.shape for array in arrays]
        pairs = zip(kernel.kernel.arrays, self.shapes, strict=True)
        self.extents = tuple(
            n for array, shape in pairs for n in shape[: array.rank - len(array.inner)]
        )
        self.plans: dict[Hashable, Any] = {}  # sessions keep what they work out here
        self._survey, self._scalars = kernel.footprint.survey, kernel.scalars

    @cached_property
    def spans(self) -> list[tuple[int, int, bool]]:
        """Each array's addresses, and whether the kernel may write it."""
        pairs = zip(self.geometries, self.kernel.written, strict=True)
        return [(*geometry.span, written) for geometry, written in pairs if geometry.size]

    def arrays(self, values: Sequence[Any]) -> Sequence[Array]:
        """For each of the kernel's arrays, one with the same base, which keeps it alive."""
        return self.kernel.arrays(values)

    def regions(self, ranges: Ranges, scalars: Sequence[Any]) -> Sequence[Region]:
        """In the axes of `geometries`."""
        return self.kernel.footprint.regions(*ranges, *scalars, *self.extents)

    def patches(self, ranges: Ranges, scalars: Sequence[Any]) -> Sequence[Patch] | None:
        """Finer than `regions`, or None."""
        patches = self.kernel.footprint.patches
        return patches(*ranges, *scalars, *self.extents) if patches else None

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
        key = (Outline, device, mapper, evidence, *bases)
        outline: Outline | None
        if (outline := self.plans.get(key)) is None:
            remember(self.plans, key, outline := self.outline(device, mapper, evidence, bases))
        return outline.plan(ranges)

    def outline(
        self, device: Device, mapper: Mapper, evidence: tuple[bool, ...], bases: Sequence[int]
    ) -> Outline:
        build, arrays = self.kernel.build(device, mapper, evidence), self.kernel.kernel.arrays
        names = (var.name for var in extents(self.kernel.kernel))
        values = dict(zip(names, self.extents, strict=True))
        values[FAULT_BASE.name] = build.fault_base or 0
        positions: dict[str, int | None] = {}
        for position, (array, geometry) in enumerate(zip(arrays, self.geometries, strict=True)):
            placement = placement_of(array)
            if placement.memory in positions:
                continue  # fields that share a pointer
            # Any access to an empty array fails its check, and then lands in the results buffer.
            empty, unit = not geometry.size, 1 if placement.bytewise else geometry.itemsize
            positions[placement.memory] = None if empty else position
            distance = SLOT_BYTES if empty else geometry.address - bases[position]
            values[origin(placement).name] = distance // unit - placement.offset
            for digit, step in enumerate(geometry.strides):
                values[stride(placement, digit).name] = 0 if empty else step // unit
        pointers = tuple(positions.get(array.name) for array in build.program.pointers)
        return Outline(build, sum(each.size for each in self.geometries), values, pointers)

    def too_large(self, scalars: Sequence[Any]) -> OverflowError | None:
        """The error for a Python int that no kernel can take."""
        for value in scalars:
            if type(value) is int and not -(2**63) <= value < 2**63:
                var = self.kernel.kernel.scalars[scalars.index(value)]
                return OverflowError(
                    f"`{_label(var.name)}` is {value}, which does not fit in 64 bits"
                )
        return None
