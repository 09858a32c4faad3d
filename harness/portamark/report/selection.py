"""What makes two records the same platform, problem or case, and which records stand."""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from portamark.records.schema import CaseRecord, Provenance

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)


class Platform(NamedTuple):
    device: str
    machine: str

    @classmethod
    def of(cls, record: Provenance) -> Platform:
        return cls(record.device, record.machine)

    @property
    def processor(self) -> Platform:
        """Without its counts of cores, nodes and GPUs.

        It comes from the name, which the images give: `hardware` is that of the launching host.
        """
        return _processor(self)


@functools.cache
def _processor(platform: Platform) -> Platform:
    counts = r"( \(\d+ cores?\))?( x \d+ (nodes|GPUs))?$"
    return platform._replace(device=re.sub(counts, "", platform.device))


class Problem(NamedTuple):
    """Times are compared only within one of these."""

    workload: str
    definition: str
    parameters: tuple[tuple[str, int | float], ...]
    precision: str
    device_memory: int = 0  # the cap, or 0 for none

    @classmethod
    def of(cls, record: CaseRecord) -> Problem:
        parameters = tuple(sorted(record.parameters.items()))
        cap = record.device_memory or 0
        return cls(record.workload, record.definition, parameters, record.precision, cap)


class Case(NamedTuple):
    """Records that share one of these are repeats of one measurement."""

    problem: Problem
    platform: Platform
    implementation: str
    target: str
    layout: str
    offload: str
    threads: int
    images: int
    tuned: bool
    oversubscribed: bool

    @classmethod
    def of(cls, record: CaseRecord) -> Case:
        return cls(
            Problem.of(record),
            Platform.of(record),
            record.implementation,
            record.target,
            record.layout,
            record.offload,
            record.threads or 0,
            record.images,
            record.tuned,
            record.oversubscribed,
        )


@dataclass(frozen=True)
class Selection:
    records: list[CaseRecord]  # one for each case, ordered by problem, platform and variant
    repeated: int  # left out, because another record of the case stands
    outdated: dict[str, int]  # left out for another definition, by workload


def select(records: Iterable[CaseRecord]) -> Selection:
    """The newest record of each case, under the newest definition of its workload."""
    # `not-run` sorts first, so that it stands only where nothing was ever measured.
    ordered = sorted(records, key=lambda record: (record.status != "not-run", record.started))
    # An import's date is not that of its measurement, so it never hides Portamark's own results.
    by_origin = sorted(ordered, key=lambda record: (record.status != "not-run", not record.origin))
    definitions = {record.workload: record.definition for record in by_origin}
    outdated = Counter(r.workload for r in ordered if r.definition != definitions[r.workload])
    standing: dict[Case, CaseRecord] = {}
    twins = any(record.oversubscribed for record in ordered)
    for record in (r for r in ordered if r.definition == definitions[r.workload]):
        case = Case.of(record)
        standing[case] = record
        # A failure does not know whether it was oversubscribed, so it is a repeat of either.
        if not twins:
            continue
        other = standing.get(twin := case._replace(oversubscribed=not case.oversubscribed))
        if other and any(r.status != "ok" and not r.oversubscribed for r in (record, other)):
            del standing[twin]
    return Selection(
        records=[standing[case] for case in sorted(standing)],
        repeated=len(ordered) - outdated.total() - len(standing),
        outdated=dict(sorted(outdated.items())),
    )


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """Items by key, with both in their first order."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
