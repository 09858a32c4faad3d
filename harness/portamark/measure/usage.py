"""How one run uses its input arrays: what it overwrites unread, and what it reads and changes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from portamark.analysis.footprint import Box, Region
from portamark.backends.host import bytes_at
from portamark.runtime import boxes
from portamark.runtime.frames import Array, Frame, Geometry, base_of, covered

POISON = 0xFF  # in every byte: a NaN that no arithmetic makes, or -1


@dataclass
class _History:
    frame: Frame
    unseen: list[Box]
    needed: list[Box] = field(default_factory=list)  # their first values matter
    overwritten: list[Box] = field(default_factory=list)  # theirs do not
    changes_needed: bool = False

    def see(self, box: Box, into: list[Box]) -> None:
        into += boxes.within(self.unseen, box)
        self.unseen = boxes.without(self.unseen, box)

    def write(self, box: Box) -> None:
        self.see(box, self.needed)
        self.changes_needed |= bool(boxes.within(self.needed, box))


def _frame_of(array: Array) -> Frame:
    """A record's bytes are an axis, so that each field is a box."""
    base = base_of(array)
    frame = Frame.around(Geometry.of(base))
    if base.dtype.names and not frame.shape[-1] % base.itemsize:
        return frame._replace(
            shape=(*frame.shape[:-1], frame.shape[-1] // base.itemsize, base.itemsize)
        )
    return frame


class Usage:
    def __init__(self, arrays: Sequence[Array]) -> None:
        self._frames = {id(array): _frame_of(array) for array in arrays if array.size}
        self._histories = {frame: _History(frame, [frame.whole]) for frame in self._frames.values()}
        self.sees_storage = False  # host code hands an array to code that may reshape it

    def _places(
        self, geometry: Geometry, box: Box | None = None
    ) -> Iterator[tuple[_History, Box, bool]]:
        low, high = geometry.span
        for frame, history in self._histories.items():
            if (
                geometry.size
                and frame.start <= low
                and high <= frame.stop
                and (found := covered(frame, geometry, box))
            ):
                yield history, *found

    def launch(self, geometries: Sequence[Geometry], regions: Sequence[Region]) -> None:
        uses = list(zip(geometries, regions, strict=True))
        for geometry, region in uses:
            for history, box, _ in self._places(geometry, region.read) if region.read else ():
                history.see(box, history.needed)
        for geometry, region in uses:
            for history, box, exact in (
                self._places(geometry, region.filled) if region.filled else ()
            ):
                history.see(box, history.overwritten if exact else history.needed)
            for history, box, _ in self._places(geometry, region.written) if region.written else ():
                history.write(box)

    def host_uses(self, array: Array, writes: bool) -> None:
        for history, box, _ in self._places(Geometry.of(array)):
            box = history.frame.whole if len(history.unseen) > 32 else box
            history.write(box) if writes else history.see(box, history.needed)

    def anything_happens(self) -> None:
        self.sees_storage = True
        for history in self._histories.values():
            history.write(history.frame.whole)

    def reads_what_it_changes(self, array: Array) -> bool:
        return bool(array.size) and self._histories[self._frames[id(array)]].changes_needed

    def overwrites(self, array: Array) -> bool:
        return bool(array.size and self._histories[self._frames[id(array)]].overwritten)

    def poison(self, array: Array) -> None:
        """Spoil what the run overwrites unread, so that a missing store cannot pass."""
        if not array.size or array.dtype == np.bool_:
            return
        history = self._histories[self._frames[id(array)]]
        frame = history.frame
        memory = bytes_at(frame.start, frame.stop - frame.start).reshape(frame.shape)
        for box in history.overwritten:
            memory[tuple(slice(*span) for span in box)] = POISON
