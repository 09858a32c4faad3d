"""Telling slower code from a slower machine. docs/nightly.md gives the rule in words."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from portamark.records.samples import median_interval
from portamark.records.schema import CaseRecord
from portamark.report.history.lines import samples_of
from portamark.report.results import Clock

_ALIKE = 1.2  # beyond this, a control says that the machine differs, and not by how much
_CONFIRMATIONS, _MOST_VISITS = 3, 6


class Look(Enum):
    """Whether to measure a case again."""

    NO = auto()
    LATE = auto()  # the machine was in another state, which may pass
    SOON = auto()


class Ratio(NamedTuple):
    """A time over an earlier one, with the machine's own change taken out."""

    least: float  # if the case felt the control that slowed most
    most: float
    machine: float


@dataclass(frozen=True)
class Finding:
    outcome: str  # `slower`, `unsure`, `steady` or `faster`
    look: Look
    clock: Clock
    seconds: float
    before: CaseRecord
    before_s: float
    machine: float | None  # the controls' time over theirs then; None if they were far apart


def _ratio(now: CaseRecord, then: CaseRecord, clock: Clock) -> Ratio | None:
    speeds = [
        statistics.median(now.controls[name]) / statistics.median(seconds)
        for name, seconds in then.controls.items()
        if name in now.controls
    ]
    if not speeds or not all(1 / _ALIKE < speed < _ALIKE for speed in speeds):
        return None
    machine = statistics.geometric_mean(speeds)
    if now.threads is None:  # the controls run on the host, and cannot excuse a GPU
        speeds = [1.0]
    samples, before = samples_of(now, clock), statistics.median(samples_of(then, clock))
    # A quicker machine counts half: it may be the earlier controls alone that were disturbed.
    excuse = max(max(speeds), math.sqrt(max(speeds)))
    least = median_interval(samples)[0] / before / excuse
    return Ratio(least, statistics.median(samples) / before / min(speeds), machine)


def _typical(visit: CaseRecord, earlier: Sequence[CaseRecord], clock: Clock) -> Ratio | None:
    ratios = [ratio for then in earlier if (ratio := _ratio(visit, then, clock))]
    return Ratio(*map(statistics.median_low, zip(*ratios, strict=True))) if ratios else None


def judge(
    visits: Sequence[CaseRecord], earlier: Sequence[CaseRecord], clock: Clock, threshold: float
) -> Finding:
    """`visits` are tonight's measurements of a case, each in a process of its own."""
    seconds = min(statistics.median(samples_of(visit, clock)) for visit in visits)
    before_s = statistics.median_high(statistics.median(samples_of(r, clock)) for r in earlier)
    ratios = [ratio for visit in visits if (ratio := _typical(visit, earlier, clock))]
    bar, outcome, look = 1 + threshold, "unsure", Look.NO
    if not ratios:
        outcome = "unsure" if seconds > before_s * bar else "steady"
    elif ratios[0].most <= bar or any(each.most <= math.sqrt(bar) for each in ratios):
        is_faster = all(each.most < 1 / bar for each in ratios) and seconds < before_s / bar
        outcome = "faster" if is_faster else "steady"
    elif sum(each.least > bar for each in ratios) >= _CONFIRMATIONS:
        outcome = "slower"
    elif len(ratios) >= _CONFIRMATIONS and all(each.least <= bar for each in ratios):
        outcome = "steady"
    if outcome == "unsure" and len(visits) < _MOST_VISITS:
        look = Look.SOON if _typical(visits[-1], earlier, clock) else Look.LATE
    machine = statistics.median(each.machine for each in ratios) if ratios else None
    return Finding(outcome, look, clock, seconds, earlier[-1], before_s, machine)
