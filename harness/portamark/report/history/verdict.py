"""What became of each case in a night."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from portamark.records.schema import BAD_STATUSES, CaseRecord, Record
from portamark.report.history.lines import Line, case_name, changes, clocks_of
from portamark.report.history.past import Past
from portamark.report.history.slowdowns import Finding, Look, judge, median_s
from portamark.report.labels import counted, seconds
from portamark.report.selection import grouped

OUTCOMES = (
    "broke", "gone", "slower", "failing", "unsure", "mended", "faster", "steady", "new",
    "not-run", "unsupported",
)  # fmt: skip
REGRESSIONS = OUTCOMES[:3]
FAILURES = OUTCOMES[:4]
_NIGHTS_OF_DOUBT = 3


@dataclass(frozen=True, kw_only=True)
class Outcome:
    case: str
    workload: str
    device: str
    status: str  # its record's, or `missing`
    outcome: str
    detail: str = ""
    changes: list[str] = field(default_factory=list)
    clock: str | None = None
    seconds: float | None = None
    before_s: float | None = None
    machine: float | None = None  # the controls' time over theirs then
    visits: int = 0


@dataclass(frozen=True, kw_only=True)
class Verdict:
    run: str
    machine: str
    commit: str
    dirty: bool
    scope: str
    threshold: float
    faults: list[str]  # what failed besides cases
    notes: list[str]
    cases: list[Outcome]

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(each.outcome for each in self.cases)
        return {outcome: found[outcome] for outcome in OUTCOMES if found[outcome]}

    @property
    def passed(self) -> bool:
        return not self.faults and not self.counts.keys() & FAILURES

    @property
    def is_empty(self) -> bool:
        return not any(each.status in ("ok", *BAD_STATUSES) for each in self.cases)

    @property
    def is_news(self) -> bool:
        """Also if it passed without watching anything, or cannot serve the nights to come."""
        return not self.passed or self.is_empty or self.dirty

    @property
    def headline(self) -> str:
        counts = self.counts
        regressions = sum(counts.get(outcome, 0) for outcome in REGRESSIONS)
        calm = "nothing was measured" if self.is_empty else "no regression"
        parts = [counted(regressions, "regression") if regressions else calm]
        failing = {"failing case": counts.get("failing"), "other fault": len(self.faults)}
        return ", ".join(parts + [counted(n, noun) for noun, n in failing.items() if n])


def _findings(visits: Sequence[CaseRecord], past: Past, threshold: float) -> list[Finding]:
    """For each clock, the gravest first."""
    if any(visit.status in BAD_STATUSES for visit in visits):
        return []
    timed = [visit for visit in visits if visit.status == "ok"]
    found = []
    for clock in clocks_of(timed[0]) if timed else ():
        own = [visit for visit in timed if clock in clocks_of(visit)]
        if nights := past.level(Line.of(timed[0]), clock):
            found.append(judge(own, nights[::-1], clock, threshold))
            creep = judge(own, nights, clock, threshold)  # against the first nights
            found += [creep] * (creep.machine is not None and creep.outcome in ("slower", "unsure"))
    return sorted(found, key=lambda each: OUTCOMES.index(each.outcome))


def look_at(visits: Sequence[CaseRecord], past: Past, threshold: float) -> Look:
    findings = _findings(visits, past, threshold)
    if visits[-1].status != "ok" or any(each.outcome == "slower" for each in findings):
        return Look.NO
    return max((each.look for each in findings), key=lambda look: look.value, default=Look.NO)


def verdict_on(records: Sequence[Record], past: Past, threshold: float) -> list[Outcome]:
    lines = grouped((record for record in records if isinstance(record, CaseRecord)), Line.of)
    found = [_outcome(visits, past, threshold) for visits in lines.values()]
    for name in sorted(past.expected - {each.case for each in found}):
        row = {key: past.last_row[name][key] for key in ("case", "workload", "device")}
        detail = "its workload, variant or target is no longer here"
        found.append(Outcome(**row, status="missing", outcome="gone", detail=detail))
    return sorted(found, key=lambda each: (OUTCOMES.index(each.outcome), each.case))


def _outcome(visits: Sequence[CaseRecord], past: Past, threshold: float) -> Outcome:
    record = min(visits, key=lambda each: (each.status not in BAD_STATUSES, each.status != "ok"))
    name, status = case_name(record), record.status
    was = past.last_row.get(name, {}).get("status")
    found = Outcome(
        case=name,
        workload=record.workload,
        device=record.device,
        status=status,
        outcome=status,
        detail=record.reason,
    )
    if status == "ok":
        found = _timed(found, visits, _findings(visits, past, threshold))
        if found.outcome == "unsure" and past.unsure_nights[name] + 1 >= _NIGHTS_OF_DOUBT:
            detail = f"{found.detail}; unconfirmed, but on {_NIGHTS_OF_DOUBT} nights in a row"
            found = replace(found, outcome="slower", detail=detail)
        is_mended = was in BAD_STATUSES and found.outcome not in ("slower", "unsure")
        return replace(found, outcome="mended") if is_mended else found
    is_bad = status in BAD_STATUSES
    if was == "ok" and status != "not-run":
        since = changes(past.last_ok[name], record) if name in past.last_ok else []
        found = replace(found, outcome="broke" if is_bad else "gone", changes=since)
    elif is_bad:
        found = replace(found, outcome="failing")
    return found if found.outcome == status else replace(found, detail=f"{status}: {record.reason}")


def _timed(found: Outcome, visits: Sequence[CaseRecord], findings: Sequence[Finding]) -> Outcome:
    timed = [visit for visit in visits if visit.status == "ok"]
    if not findings:
        clock = clocks_of(timed[0])[0]
        return replace(
            found, outcome="new", clock=clock, seconds=getattr(timed[0], clock), visits=len(timed)
        )
    first = findings[0]
    now, then = (median_s(record, first.clock) for record in (first.now, first.then))
    machine = (
        "the machine's speed was too different to tell"
        if first.machine is None
        else f"controls {first.machine - 1:+.0%}"
    )
    return replace(
        found,
        outcome=first.outcome,
        detail=f"{first.clock} {seconds(then)} \N{RIGHTWARDS ARROW} {seconds(now)} "
        f"({now / then - 1:+.0%}); {machine}; measured {counted(len(timed), 'time')}",
        changes=changes(first.then, first.now),
        clock=first.clock,
        seconds=now,
        before_s=then,
        machine=first.machine,
        visits=len(timed),
    )
