"""A caller's array in another layout, and which parts of each field are out of date on each side."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from portamark import ir
from portamark.analysis.footprint import Box, Region
from portamark.ir.fields import Path, leaves
from portamark.language.loops import Translation
from portamark.language.records import leaf_array
from portamark.runtime import boxes
from portamark.runtime.clauses import part
from portamark.runtime.frames import Array, Geometry, unowned
from portamark.runtime.kernels import Analysed
from portamark.runtime.session import Session
from portamark.runtime.sites import Binding, share_memory
from portamark.transform.addressing import placement_of
from portamark.transform.conversion import Copy, conversion
from portamark.transform.layouts import Home, Layout, arrange

_MAX_PIECES = 32  # host code that goes record by record gets a whole field after this many
Pieces = list[tuple[Path, Box]]


class Converted:
    """The converted copy is in host memory, so only the fields in use cross to a device."""

    def __init__(
        self,
        array: Array,
        layout: Layout,
        allocate: Callable[[tuple[int, ...]], Array],
        inner: Session,
        cpu: Session,
    ) -> None:
        self.geometry, self._layout = Geometry.of(array), layout
        self.span = self.geometry.span
        self._array = unowned(self.geometry, array.dtype)  # a temporary may die, unconverted
        self._arrangement = arrange(layout, array.dtype, array.shape)
        self._allocate, self._inner, self._cpu = allocate, inner, cpu
        self.allocations: dict[int, Array] = {}
        self.stored: dict[Path, Array] = {}  # each leaf in use, with an axis for each digit
        self.originals: dict[Path, Array] = {}
        self._stale_here: dict[Path, list[Box]] = {}
        self._stale_in_original: dict[Path, list[Box]] = {}
        self._wanted: dict[Path, list[Box]] = {}  # by any launch so far
        self._last_supplied: list[tuple[Path, Region]] = []

    def use(self, path: Path) -> Array:
        if path not in self.stored:
            home, leaf = self._arrangement.homes[path], leaves(self._array.dtype)[path]
            if home.allocation not in self.allocations:
                self.allocations[home.allocation] = self._allocate(
                    self._arrangement.allocations[home.allocation]
                )
            shape, strides = (
                [axis.extent for axis in home.axes],
                [axis.stride for axis in home.axes],
            )
            self.stored[path] = np.ndarray(
                shape, leaf.dtype, self.allocations[home.allocation], home.offset, strides
            )
            self.originals[path] = leaf.of(self._array)
            self._stale_here[path], self._stale_in_original[path], self._wanted[path] = (
                [self._whole(path)],
                [],
                [],
            )
        return self.stored[path]

    def _whole(self, path: Path) -> Box:
        return tuple((0, extent) for extent in self.originals[path].shape)

    def placed(self, array: ir.Array, path: Path) -> ir.Array:
        """A kernel's array, addressing this copy."""
        homes = self._arrangement.homes
        home = homes[path]
        is_alone = sum(each.allocation == home.allocation for each in homes.values()) == 1
        owner = array.name.removesuffix("".join(f".{name}" for name in path))
        memory = array.name if is_alone else f"{owner}.{array.type}#{home.allocation}"
        digits = tuple(axis.digit for axis in home.axes)
        moving = [
            axis
            for axis in home.axes
            if any(axis.digit.weights[: self._array.ndim]) and not self._marks(axis.digit)
        ]
        closest = len(min(moving, key=lambda axis: axis.stride).digit.weights) - 1
        return replace(
            array,
            unit_axis=closest,
            placement=ir.Placement(memory, digits, home.offset // array.type.size),
        )

    def _marks(self, digit: ir.Digit) -> bool:
        return self._layout.field_axis is not None and digit == replace(
            ir.Digit.of_axis(self._layout.field_axis), stride=digit.stride
        )

    def stored_region(self, path: Path, region: Region) -> Region:
        return _stored_region(self._arrangement.homes[path], region, self._whole(path))

    def supply(self, uses: list[tuple[Path, Region]]) -> None:
        """Before a launch, convert what it reads, and what it may write but does not surely fill."""
        if uses == self._last_supplied:
            return
        pieces: Pieces = []
        for path, (read, written, filled) in uses:
            unfilled = boxes.without([written], filled) if written and filled else [written]
            for box in filter(None, (read, *unfilled)):
                if boxes.volume(box):
                    self._wanted[path] = boxes.joined(self._wanted[path], box)
                    pieces += _taken(self._stale_here, path, box)
        self._convert(pieces, inward=True)
        for path, region in uses:
            if region.written and boxes.volume(region.written):
                self._stale_here[path] = boxes.without(self._stale_here[path], region.written)
                self._stale_in_original[path] = boxes.joined(
                    self._stale_in_original[path], region.written
                )
        self._last_supplied = uses

    def supply_as_before(self) -> None:
        """Make current, on the device too, all that launches have needed so far."""
        wanted = [(path, box) for path, each in self._wanted.items() for box in each]
        self._convert(
            [piece for path, box in wanted for piece in _taken(self._stale_here, path, box)],
            inward=True,
        )
        for path, box in wanted:
            self._inner.to_device(self._stored_part(path, box))

    def hand_back(self) -> None:
        self._give([(path, self._whole(path)) for path in self.stored], writes=True)

    def to_original(self, view: Array, writes: bool, fills: bool = False) -> None:
        """Make the caller's array current where `view` is."""
        geometry = Geometry.of(view)
        if fills and geometry == self.geometry:
            self._stale_in_original = {path: [] for path in self.stored}
        touched = []
        for path, original in self.originals.items():
            pieces = len(self._stale_here[path]) + len(self._stale_in_original[path])
            box = self._whole(path) if pieces > _MAX_PIECES else self._rows(path, *geometry.span)
            if (writes or self._stale_in_original[path]) and share_memory(
                view, part(original, box)
            ):
                touched.append((path, box))
        self._give(touched, writes)

    def _rows(self, path: Path, low: int, high: int) -> Box:
        """The box of every record that these addresses may be in, cut along the outermost axis."""
        box, strides = list(self._whole(path)), self.geometry.strides
        moving = [axis for axis, extent in enumerate(self.geometry.shape) if extent > 1]
        axis = max(moving, key=lambda each: abs(strides[each]), default=0)
        if moving and strides[axis] > 0 and not self.geometry.repeats_elements:
            start = self.geometry.span[0]
            box[axis] = (
                max(0, (low - start) // strides[axis]),
                min(box[axis][1], (high - 1 - start) // strides[axis] + 1),
            )
        return tuple(box)

    def _give(self, touched: Pieces, writes: bool) -> None:
        self._last_supplied = []
        self._convert(
            [
                piece
                for path, box in touched
                for piece in _taken(self._stale_in_original, path, box)
            ],
            inward=False,
        )
        for path, box in touched if writes else ():
            self._stale_here[path] = boxes.joined(self._stale_here[path], box)

    def _stored_part(self, path: Path, box: Box) -> Array:
        return part(self.stored[path], self.stored_region(path, Region(box, None, None)).read)

    def _convert(self, pieces: Pieces, inward: bool) -> None:
        """One launch for each box of records, which copies all its fields in one pass."""
        batches: dict[Box, Pieces] = {}
        record_axes = [axis for axis in range(self._array.ndim) if axis != self._layout.field_axis]
        for path, box in pieces:
            self._inner.to_host(part(self.originals[path], box), writes=not inward)
            self._inner.to_host(self._stored_part(path, box), writes=inward)
            batches.setdefault(tuple(box[axis] for axis in record_axes), []).append((path, box))
        for records, batch in batches.items():
            copies, arrays = [], []
            for number, (path, box) in enumerate(batch):
                original = leaf_array("given", self._array, leaves(self._array.dtype)[path])
                stored = self.placed(replace(original, name=".".join(("converted", *path))), path)
                sides = [(stored, self.stored[path]), (original, self.originals[path])][
                    :: 1 if inward else -1
                ]
                inner = tuple(
                    None if axis in record_axes else range(*span) for axis, span in enumerate(box)
                )
                copies.append(Copy(*(_numbered(side, number) for side, _ in sides), inner))
                arrays += [(self.originals[path].shape, memory) for _, memory in sides]
            binding = Binding(
                _kernel(inward, tuple(copies)),
                [memory for _, memory in arrays],
                shapes=[shape for shape, _ in arrays],
            )
            scalars = tuple(end for span in records for end in span)
            self._cpu.submit(
                binding, (), scalars, *binding.kernel.footprint.survey(*scalars, *binding.extents)
            )


def _numbered(array: ir.Array, number: int) -> ir.Array:
    """A field may be in a batch twice, with different components."""
    return replace(array, name=f"{array.name}#{number}", placement=placement_of(array))


def _taken(stale: dict[Path, list[Box]], path: Path, box: Box) -> Pieces:
    pieces = boxes.within(stale[path], box)
    if pieces:
        stale[path] = boxes.without(stale[path], box)
    return [(path, piece) for piece in pieces]


@lru_cache(maxsize=256)
def _kernel(inward: bool, copies: tuple[Copy, ...]) -> Analysed:
    return Analysed(
        Translation(conversion("convert_in" if inward else "convert_out", copies), (), ())
    )


@lru_cache(maxsize=4096)
def _stored_region(home: Home, region: Region, whole: Box) -> Region:
    read, written, filled = (
        (box and boxes.volume(box) and tuple(axis.digit.span(box) for axis in home.axes)) or None
        for box in region
    )
    is_exact = (
        filled
        and region.filled
        and (
            (region.filled == whole and not any(a.digit.start for a in home.axes))
            or boxes.volume(filled) == boxes.volume(region.filled)
        )
    )
    return Region(read, written, filled if is_exact else None)
