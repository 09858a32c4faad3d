"""Generated code against each baseline, on the baseline's own target."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from portamark.records.schema import GENERATED
from portamark.report import metrics
from portamark.report.labels import series
from portamark.report.results import REGION, Result
from portamark.report.selection import Case, grouped

_AS_GIVEN = ("source", "aos")


@dataclass(frozen=True)
class Lead:
    """Above 1, the generated case is the faster."""

    result: Result
    ratio: float
    doubtful: bool  # the samples do not tell the two apart
    other_run: bool


@dataclass(frozen=True)
class Match:
    baseline: Result
    plain: Lead | None  # `region` in the layout that the baseline gets, by `time_s`
    best: Lead | None  # the fastest variant, by `total_s`


@dataclass(frozen=True)
class Rivalry:
    name: str
    matches: list[Match]

    def mean(self, side: str) -> tuple[float | None, int]:
        """The geometric mean of `plain` or `best`, and the count of problems that have one."""
        ratios = [lead.ratio for match in self.matches if (lead := getattr(match, side))]
        return statistics.geometric_mean(ratios) if ratios else None, len(ratios)


def against_baselines(results: Iterable[Result]) -> list[Rivalry]:
    """For the results of one device."""

    def setting(result: Result) -> Case:
        case = Case.of(result.record)
        return case._replace(implementation="", layout="", offload="", tuned=False)

    matches = []
    for cases in grouped((each for each in results if not each.record.origin), setting).values():
        own = [case for case in cases if case.record.implementation == GENERATED]
        plain = [c for c in own if c.record.offload == REGION and c.record.layout in _AS_GIVEN]
        for baseline in (case for case in cases if case.record.implementation != GENERATED):
            leads = _lead(plain, baseline, "time"), _lead(own, baseline, "total")
            matches.append(Match(baseline, *leads))
    named = grouped(matches, lambda match: series(match.baseline.record))
    return [Rivalry(name, own) for name, own in sorted(named.items())]


def _lead(cases: Sequence[Result], baseline: Result, clock: str) -> Lead | None:
    timed = [(seconds, case) for case in cases if (seconds := getattr(case, f"{clock}_s"))]
    if not timed or not (theirs := getattr(baseline, f"{clock}_s")):
        return None
    seconds, case = min(timed, key=lambda pair: pair[0])
    samples = (getattr(each.record, f"{clock}_samples") for each in (case, baseline))
    is_doubtful = metrics.within_noise(*samples) is not False
    return Lead(case, theirs / seconds, is_doubtful, case.record.run != baseline.record.run)
