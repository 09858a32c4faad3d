"""The history's horizontal axis: a point for each run of a machine at a commit."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from portamark.records.schema import CaseRecord
from portamark.report.history.lines import Line, toolchain_changes, workload_changes
from portamark.report.selection import grouped


class Point(NamedTuple):
    commit: str
    repeat: int  # machines share their first run of a commit, their second, and so on
    timestamp: float

    @property
    def name(self) -> str:
        """It starts like the commit, and asv shows only that start."""
        return f"{self.commit or 'nocommit'}r{self.repeat}"


def points_of(
    records: Sequence[CaseRecord], dates: Mapping[str, float], one_a_commit: bool = False
) -> dict[Point, list[CaseRecord]]:
    """In the order of `dates`. A commit that it lacks stands where it was first measured."""
    repeats, slots = (
        Counter[tuple[str, str]](),
        defaultdict[tuple[str, int], list[CaseRecord]](list),
    )
    for (machine, commit, _), own in grouped(
        records, lambda r: (r.machine, r.commit, r.run)
    ).items():
        slots[commit, repeats[machine, commit]] += own
        repeats[machine, commit] += not one_a_commit
    points = {}
    for (commit, repeat), own in slots.items():
        measured = datetime.fromisoformat(own[0].started).timestamp()
        points[Point(commit, repeat, measured if repeat else dates.get(commit, measured))] = own
    born = {point.commit: point.timestamp for point in points if not point.repeat}
    places = {commit: place for place, commit in enumerate(dates)}

    def order(point: Point) -> tuple[float, int, str, int]:
        return born[point.commit], places.get(point.commit, 0), point.commit, point.repeat

    return {point: points[point] for point in sorted(points, key=order)}


def marks_of(points: Mapping[Point, Sequence[CaseRecord]]) -> dict[Point, list[str]]:
    """What changed at each point, besides the commit."""
    marks = defaultdict[Point, dict[str, None]](dict)
    placed = [(point, r) for point, records in points.items() for r in records if r.status == "ok"]

    def pairs(key: Callable[[CaseRecord], Hashable]) -> list[tuple[Point, CaseRecord, CaseRecord]]:
        groups = grouped(placed, lambda each: key(each[1])).values()
        return [(p, old, new) for own in groups for (_, old), (p, new) in itertools.pairwise(own)]

    for point, old, new in pairs(lambda r: (r.machine, r.device, r.target, r.images > 1)):
        marks[point] |= {f"{new.machine}: {each}": None for each in toolchain_changes(old, new)}
    for point, old, new in pairs(Line.of):
        marks[point] |= dict.fromkeys(workload_changes(old, new))
    return {point: list(texts) for point, texts in marks.items() if texts}
