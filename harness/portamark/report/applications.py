"""Which applications are held against which platforms, and their efficiency on each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from portamark.errors import UsageError
from portamark.records.schema import GENERATED
from portamark.report.results import REGION
from portamark.report.selection import grouped

KINDS = ("backend", "variant", "best")
BEST_VARIANT = "best variant on each platform"
IMPORTED, BASELINE = " (imported)", " (baseline)"
FAILURES = ("wrong", "failed", "timeout", "unsupported")
NO_RECORD, NOT_TIMED, NO_ROOFLINE = "no record", "not timed", "no roofline"


class Measure(NamedTuple):
    clock: str
    ranking: str  # the column that picks an application's fastest case
    column: str
    title: str


MEASURES = {
    "total": Measure(
        "total_s", "total_efficiency", "total_efficiency", "Application efficiency by total_s"
    ),
    "application": Measure(
        "time_s",
        "application_efficiency",
        "application_efficiency",
        "Application efficiency by time_s",
    ),
    "architectural": Measure(
        "time_s",
        "application_efficiency",
        "architectural_efficiency",
        "Architectural efficiency by time_s",
    ),
}


class PlatformSet(NamedTuple):
    names: list[str]
    device: str = ""  # the only one, whose targets they then are


class _Case(NamedTuple):
    row: Any  # its label in the frame of results
    problem: str
    workload: str
    group: str
    platform: str
    target: str
    backend: str
    implementation: str
    origin: str
    counts_as_best: bool
    layout: str
    offload: str
    choice: str
    status: str
    rank: float
    efficiency: float


class Cell(NamedTuple):
    """A row of `efficiencies`."""

    workload: str
    group: str
    problem: str
    application: str
    platform: str
    status: str
    efficiency: float  # 0 where the application does not work, NaN where nobody knows
    measure: str
    choice: str  # the case that gave the efficiency
    winner: str  # the fastest case of any application or baseline on the device
    row: int  # of these two in the frame of results, or -1
    winner_row: int


def platform_set(frame: pd.DataFrame, wanted: Sequence[str] | None = None) -> PlatformSet:
    """The devices that ran generated code, or those named. One device stands for its targets.

    A name may be any part of a platform's, in any letter case, that fits no other. Where there
    is only one device, the names may be those of its targets.
    """
    usable = frame[~frame.oversubscribed]
    own = usable.implementation == GENERATED
    if wanted:
        known = sorted(set(usable.platform))
        if len(known) == 1 and set(wanted) <= set(usable.target[own]):
            return PlatformSet(list(dict.fromkeys(wanted)), known[0])
        names = list(dict.fromkeys(_platform_named(name, known) for name in wanted))
    else:
        names = sorted(set(usable.platform[own]) or set(usable.platform))
    if len(names) != 1:
        return PlatformSet(names)
    return PlatformSet(sorted(set(usable.target[own & (usable.platform == names[0])])), names[0])


def efficiencies(
    frame: pd.DataFrame,
    kind: str | None = None,
    measure: str = "total",
    platforms: Sequence[str] | PlatformSet | None = None,
) -> pd.DataFrame:
    """A row for each problem, application and platform of a frame of results. See `Cell`.

    `kind` is `backend` (the default for several devices), `variant` for a fixed layout and
    granularity, or `best` for the best variant on each platform and each platform's best choice
    kept on the others. `measure` is `total` or `application`, for application efficiency by
    `total_s` or `time_s`, or `architectural`.
    """
    chosen = platforms if isinstance(platforms, PlatformSet) else platform_set(frame, platforms)
    kind = kind or kinds_for(chosen)[0]
    cells = [cell for own in cells_by_problem(frame, kind, measure, chosen) for cell in own]
    return pd.DataFrame(cells, columns=list(Cell._fields)).astype({"efficiency": float})


def cells_by_problem(
    frame: pd.DataFrame, kind: str, measure: str, platforms: PlatformSet
) -> Iterator[list[Cell]]:
    kinds_for(platforms, [kind])
    if measure not in MEASURES:
        raise UsageError(f"the measure is one of {', '.join(MEASURES)}, not `{measure}`")
    problems = grouped(_cases(frame, MEASURES[measure], platforms), lambda case: case.problem)
    return (list(_cells(cases, kind, measure, platforms)) for cases in problems.values())


def kinds_for(platforms: PlatformSet, wanted: Sequence[str] = ()) -> list[str]:
    """The kinds of application that are wanted, or else all that the platforms allow."""
    for kind in wanted:
        if kind not in KINDS:
            raise UsageError(f"an application is one of {', '.join(KINDS)}, not `{kind}`")
        if kind == "backend" and platforms.device:
            raise UsageError(
                f"backends are compared across devices, and there is only {platforms.device}: "
                "choose the application `variant` or `best`"
            )
    return list(wanted) or [kind for kind in KINDS if kind != "backend" or not platforms.device]


def ranked_problems(frame: pd.DataFrame, platforms: PlatformSet) -> dict[str, list[str]]:
    """Each workload's problems: those on the most platforms first, and of those the largest.

    The first stands for the workload in its group and in the suite.
    """
    names = [platforms.device] if platforms.device else platforms.names
    usable = frame.loc[
        frame.current & ~frame.oversubscribed & frame.platform.isin(names),
        ["workload", "problem", "target", "platform", "status", "device_memory", "data_bytes"],
    ]
    place = usable.target if platforms.device else usable.platform
    facts = (
        usable.assign(place=place.where(usable.status != "not-run"))
        .groupby(["workload", "problem"], as_index=False)
        .agg(places=("place", "nunique"), cap=("device_memory", "max"), size=("data_bytes", "max"))
    )
    facts = facts.assign(uncapped=facts.cap.isna())
    facts = facts.sort_values(["places", "uncapped", "size", "problem"], ascending=False)
    return {str(name): list(each.problem) for name, each in facts.groupby("workload")}


def _platform_named(name: str, known: Sequence[str]) -> str:
    fitting = [name] if name in known else [k for k in known if name.lower() in k.lower()]
    if len(fitting) != 1:
        fault = "fits several platforms" if fitting else "is none of the platforms"
        raise UsageError(f"`{name}` {fault}: {'; '.join(fitting or known)}")
    return fitting[0]


def _cases(frame: pd.DataFrame, measure: Measure, platforms: PlatformSet) -> Iterator[_Case]:
    names = [platforms.device] if platforms.device else platforms.names
    usable = frame.current & ~frame.oversubscribed & frame.platform.isin(names)
    if measure.clock == "time_s":  # it leaves copies out, so it ranks one granularity only
        usable &= frame.offload == REGION
    columns = (*_Case._fields[1:-2], measure.ranking, measure.column)
    values = (frame[name][usable].tolist() for name in columns)
    return map(_Case, frame.index[usable].tolist(), *values)


def _cells(cases: list[_Case], kind: str, measure: str, platforms: PlatformSet) -> Iterator[Cell]:
    def place(case: _Case) -> str:
        return case.target if platforms.device else case.platform

    rivals = grouped(cases, lambda case: case.platform)
    winners = {
        name: _fastest([case for case in own if case.counts_as_best]) or _fastest(own)
        for name, own in rivals.items()
    }
    generated = [case for case in cases if case.implementation == GENERATED]
    if kind == "backend":
        found = grouped(generated, lambda case: case.backend)
        others = (case for case in cases if case.implementation != GENERATED)
        programs = grouped(others, _program)
        applications = dict(sorted(found.items())) | dict(sorted(programs.items()))
    else:
        applications = dict(sorted(grouped(generated, _fixed).items()))
    if kind == "best" and generated:
        places = grouped(generated, place)
        best = {name: _fastest(places.get(name, [])) for name in platforms.names}
        applications = {BEST_VARIANT: generated} | {
            f"choice of {name}": applications[_fixed(case)] for name, case in best.items() if case
        }
    about = cases[0].workload, cases[0].group, cases[0].problem
    for application, own in applications.items():
        places = grouped(own, place)
        for name in platforms.names:
            status, efficiency, case = _outcome(places.get(name, []))
            winner = winners.get(platforms.device or name)
            yield Cell(
                *about, application, name, status, efficiency, measure,
                case.choice if case else "", winner.choice if winner else "",
                case.row if case else -1, winner.row if winner else -1,
            )  # fmt: skip


def _program(case: _Case) -> str:
    return case.implementation + (IMPORTED if case.origin else BASELINE)


def _fixed(case: _Case) -> str:
    return f"{case.layout}, {case.offload}"


def _fastest(cases: list[_Case]) -> _Case | None:
    return max((case for case in cases if case.rank > 0), key=lambda c: c.rank, default=None)


def _outcome(cases: list[_Case]) -> tuple[str, float, _Case | None]:
    """An application on a platform is its fastest case there: only time ranks variants."""
    if fastest := _fastest(cases):
        return "ok" if fastest.efficiency > 0 else NO_ROOFLINE, fastest.efficiency, fastest
    statuses = {case.status for case in cases}
    if not statuses:
        return NO_RECORD, math.nan, None
    if "ok" in statuses:
        return NOT_TIMED, math.nan, None
    if "not-run" in statuses:  # it might have worked, whatever became of the others
        return "not-run", math.nan, None
    return ", ".join(status for status in FAILURES if status in statuses), 0.0, None
