"""Telling slower code from a slower machine. docs/nightly.md gives the rule in words."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from portamark.records.samples import median_interval
from portamark.records.schema import CaseRecord
from portamark.report.history.lines import samples_of
from portamark.report.results import Clock

_ALIKE = 1.2  # beyond this, a control says that the machine differs, and not by how much
_SLOWER = 1.1  # a neighbour that slows the controls more may slow a case several times as much
_NIGHTS, _NIGHTS_OF_SPREAD = 3, 10
_CONFIRMATIONS, _MOST_VISITS = 3, 6

Nights = Sequence[Sequence[CaseRecord]]  # a case's records on each


class Look(Enum):
    """Whether to measure a case again."""

    NO = auto()
    LATE = auto()  # the machine was in another state, which may pass
    SOON = auto()


class Ratio(NamedTuple):
    """A time over an earlier one, with the machine's own change taken out."""

    least: float  # if the case felt the control that slowed most
    likely: float
    most: float
    machine: float
    now: CaseRecord
    then: CaseRecord
    over_quickest: float = 1.0  # `most`, against the quicker quarter of its past


@dataclass(frozen=True)
class Finding:
    outcome: str  # `slower`, `unsure`, `steady`, `faster`, or `new` with nothing alike to compare
    look: Look
    clock: Clock
    now: CaseRecord
    then: CaseRecord
    machine: float | None  # the controls' time over theirs then; None if they were far apart


def median_s(record: CaseRecord, clock: Clock) -> float:
    return statistics.median(samples_of(record, clock))


def _speeds(now: CaseRecord, then: CaseRecord) -> list[float]:
    return [
        statistics.median(now.controls[name]) / statistics.median(seconds)
        for name, seconds in then.controls.items()
        if name in now.controls
    ]


def _drifts(record: CaseRecord) -> list[float]:
    """Of each control, from before the samples to after them."""
    halves = (
        (seconds[: len(seconds) // 2], seconds[len(seconds) // 2 :])
        for seconds in record.controls.values()
    )
    return [statistics.median(after) / statistics.median(before) for before, after in halves]


def _are_alike(ratios: Sequence[float]) -> bool:
    return all(1 / _ALIKE < ratio < _ALIKE for ratio in ratios)


def _ratio(now: CaseRecord, then: CaseRecord, clock: Clock) -> Ratio | None:
    speeds = _speeds(now, then)
    if (
        not speeds
        or max(speeds) > _SLOWER
        or not _are_alike([*speeds, *_drifts(now), *_drifts(then)])
    ):
        return None
    machine, before = statistics.geometric_mean(speeds), median_s(then, clock)
    if now.threads is None:  # the controls run on the host, and cannot excuse a GPU
        speeds = [1.0]
    # A quicker machine counts half: it may be the earlier controls alone that were disturbed.
    excuse = max(max(speeds), math.sqrt(max(speeds)))
    least = median_interval(samples_of(now, clock))[0] / before / excuse
    raw = median_s(now, clock) / before
    return Ratio(
        least, raw / statistics.geometric_mean(speeds), raw / min(speeds), machine, now, then
    )


def _middle(ratios: Sequence[Ratio]) -> Ratio:
    return sorted(ratios, key=lambda ratio: ratio.least)[(len(ratios) - 1) // 2]


def _typical(visit: CaseRecord, nights: Nights, clock: Clock) -> Ratio | None:
    """Over the first few of these nights on which the machine was in a like state."""
    each_night = ([r for then in night if (r := _ratio(visit, then, clock))] for night in nights)
    alike = [*itertools.islice(filter(None, each_night), _NIGHTS_OF_SPREAD)]
    if not alike:
        return None
    typical = _middle([*map(_middle, alike[:_NIGHTS])])
    # Some cases have two speeds, by the luck of each process. Neither of them is news.
    leasts = sorted(ratio.least for night in alike for ratio in night)
    least = min(typical.least, leasts[len(leasts) // 4])
    mosts = sorted((ratio.most for night in alike for ratio in night), reverse=True)
    typical = typical._replace(over_quickest=mosts[len(mosts) // 4])
    # A single night may have been a lucky one.
    return typical._replace(least=least, likely=least if len(alike) == 1 else typical.likely)


def judge(visits: Sequence[CaseRecord], nights: Nights, clock: Clock, threshold: float) -> Finding:
    """`visits` are tonight's measurements of a case, each in a process of its own."""
    typical = [_typical(visit, nights, clock) for visit in visits]
    ratios, bar = [*filter(None, typical)], 1 + threshold
    if ratios:
        outcome, shown = _outcome(ratios, bar), _middle(ratios)
        if outcome == "steady":
            shown = min(ratios, key=lambda ratio: ratio.most)
        now, then, machine = shown.now, shown.then, shown.machine
        is_open = outcome == "unsure" or (
            outcome == "steady" and len(ratios) == 1 and shown.over_quickest < 1 / bar
        )
    else:
        quickest = partial(min, key=partial(median_s, clock=clock))
        now, then, machine = quickest(visits), quickest(nights[0]), None
        ratio = median_s(now, clock) / median_s(then, clock)
        excuse = max([1.0, *(_speeds(now, then) if now.threads else ())])
        outcome, is_open = "unsure" if ratio > bar * excuse else "new", True
    look = Look.NO
    if is_open and len(visits) < _MOST_VISITS:
        look = Look.SOON if typical[-1] else Look.LATE
    return Finding(outcome, look, clock, now, then, machine)


def _outcome(ratios: Sequence[Ratio], bar: float) -> str:
    if len(ratios) > 1 and all(each.over_quickest < 1 / bar for each in ratios):
        return "faster"
    if ratios[0].most <= bar or any(each.most <= math.sqrt(bar) for each in ratios):
        return "steady"
    above = sum(each.likely > bar and each.least > math.sqrt(bar) for each in ratios)
    if above >= _CONFIRMATIONS:
        return "slower"
    return "steady" if len(ratios) >= _CONFIRMATIONS and not above else "unsure"
