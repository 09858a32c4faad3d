"""The tables at the end of `portamark run`, and the names of its cases."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rich.text import Text

from portamark.cli import terminal
from portamark.records.export import spell_parameters
from portamark.records.schema import CaseRecord, CeilingRecord, Record
from portamark.report.ceilings import Ceilings
from portamark.report.granularities import SAME_CORES, Rank, rank_granularities
from portamark.report.labels import counted, exact_size, number, percent, ratio, size, whole
from portamark.report.results import (
    NOT_RESIDENT,
    ONLY_MESSAGES,
    OVERSUBSCRIBED,
    REGION,
    Result,
    derive,
    only_communicates,
)
from portamark.report.scaling import Point, Scaling, scalings

Row = tuple[CaseRecord, Sequence[str | Text]]

_AXES: dict[str, Callable[[CaseRecord], object]] = {
    "code": lambda r: "tuned" if r.tuned else r.implementation,
    "size": lambda r: spell_parameters(r.parameters) if r.size == "custom" else r.size,
    "precision": lambda r: r.precision,
    "layout": lambda r: r.layout,
    "offload": lambda r: r.offload,
    "threads": lambda r: r.threads or "",
    "images": lambda r: r.images,
}


def label(record: Record, axes: Sequence[str]) -> str:
    if isinstance(record, CeilingRecord):
        return f"ceilings of {record.device}"
    return " ".join(filter(None, _names(record, axes, with_units=True)))


def _names(record: CaseRecord, axes: Sequence[str], with_units: bool = False) -> list[str]:
    names = [record.workload, record.target]
    for axis in axes:
        value = _AXES[axis](record)
        name = counted(value, axis[:-1]) if with_units and isinstance(value, int) else str(value)
        names.append(name + f" ({OVERSUBSCRIBED})" * (axis == "images" and record.oversubscribed))
    return names


def varied(records: Sequence[Record]) -> list[str]:
    """The axes that tell apart the cases of one workload on one target.

    A granularity other than `region` is always named, and so are several images.
    """
    cases = [record for record in records if isinstance(record, CaseRecord)]
    pairs = len({(case.workload, case.target) for case in cases})
    always = ["size", *["offload"] * any(case.offload != REGION for case in cases)]
    always += ["code"] * any(case.tuned for case in cases)
    always += ["images"] * any(case.images > 1 or case.oversubscribed for case in cases)
    return [
        axis
        for axis, value in _AXES.items()
        if axis in always or len({(c.workload, c.target, value(c)) for c in cases}) > pairs
    ]


def print_summary(records: Sequence[Record]) -> None:
    cases = [record for record in records if isinstance(record, CaseRecord)]
    ceilings = Ceilings(record for record in records if isinstance(record, CeilingRecord))
    results = sorted(derive(cases, ceilings), key=lambda result: result.record.started)
    axes, has_mops = varied(cases), any(result.mop_per_s for result in results)
    figures = ["time_s", "total_s", *["Mop/s"] * has_mops, "GB/s", "GFLOP/s", "roof"]
    rows: list[Row] = [
        (r.record, [terminal.status(r.record.status), *_figures(r, has_mops)]) for r in results
    ]
    _print_table(axes, ["status", *figures], figures, rows)
    _print_notes(
        "time_s: data resident. total_s: with copies. Rates use time_s.",
        "roof: the share of the measured roofline reached.",
        *[f"No time_s: {NOT_RESIDENT}."] * any(r.total_s and not r.time_s for r in results),
        *["Mop/s: by the benchmark's own count of operations."] * has_mops,
        *[f"{OVERSUBSCRIBED}: images share a core or a GPU, so there is no roof or scaling."]
        * any(case.oversubscribed for case in cases),
        *(
            f"No rates for {workload}: {ONLY_MESSAGES}."
            for workload in dict.fromkeys(c.workload for c in cases if only_communicates(c))
        ),
        *(f"Device memory: {exact_size(cap)}." for cap in {c.device_memory for c in cases} if cap),
    )
    if ranks := [rank for ranking in rank_granularities(results) for rank in ranking.timed]:
        _print_granularities(axes, ranks)
    if scaled := [each for each in scalings(results) if each.has_speedups]:
        _print_scalings(axes, scaled)


def _print_scalings(axes: Sequence[str], scaled: Sequence[Scaling]) -> None:
    # One clock for the table: time_s, unless that would leave out a granularity.
    resident = [each for each in scaled if each.clock == "time_s"]
    total = [each for each in scaled if each.clock == "total_s"]
    shown = resident if len(resident) >= len(total) else total
    figures = [shown[0].clock, "speed-up", "efficiency"]
    rows: list[Row] = [
        (point.result.record, [each.kind, *_gains(point)])
        for each in shown
        for point in each.points
    ]
    _print_table(axes, ["scaling", *figures], figures, rows)
    _print_notes(
        "speed-up and efficiency: over the fewest images; ~ is within noise.",
        *["weak: the problem grows, and speed-up is that of work per second."]
        * any(each.kind == "weak" for each in shown),
    )


def _print_granularities(axes: Sequence[str], ranks: Sequence[Rank]) -> None:
    figures = ["total_s", "speed-up", "launches", "to device", "to host"]
    _print_table(axes, figures, figures, [(rank.result.record, _costs(rank)) for rank in ranks])
    hosted = sorted({r.result.record.target for r in ranks if r.result.record.host_copies})
    _print_notes(
        "Only total_s compares granularities. speed-up: over region; ~ is within noise.",
        *[f"Copies to {' and '.join(hosted)} are host copies, and cross no link."] * bool(hosted),
        *[SAME_CORES] * any(rank.result.same_cores for rank in ranks),
    )


def _print_table(
    axes: Sequence[str], headers: Sequence[str], numeric: Sequence[str], rows: Sequence[Row]
) -> None:
    apart = [[*_names(record, axes), *cells] for record, cells in rows]
    table = terminal.table(["workload", "target", *axes, *headers], apart, numeric)
    if not terminal.fits(table):  # one column of names can break between words
        joined = [[label(record, axes), *cells] for record, cells in rows]
        table = terminal.table(["case", *headers], joined, numeric)
    terminal.console().print()
    terminal.console().print(table)


def _print_notes(*notes: str) -> None:
    terminal.console().print("\n".join(notes), style="dim")


def _figures(result: Result, has_mops: bool) -> list[str]:
    mops = [number(result.mop_per_s) if result.mop_per_s else ""] * has_mops
    rates = [terminal.rate(rate) for rate in (result.gb_per_s, result.gflop_per_s)]
    share = result.architectural.efficiency
    roof = "" if share is None else f"{'▲' * (share > 1)}{share:.0%}"
    return [
        terminal.duration(result.time_s),
        terminal.duration(result.total_s),
        *mops,
        *rates,
        roof,
    ]


def _gains(point: Point) -> list[str]:
    speedup = ratio(point.speedup, point.doubtful)
    return [terminal.duration(point.seconds), speedup, percent(point.efficiency)]


def _costs(rank: Rank) -> list[str]:
    record = rank.result.record
    return [
        terminal.duration(rank.result.total_s),
        ratio(rank.speedup, rank.doubtful),
        whole(record.launches),
        size(record.to_device_bytes),
        size(record.to_host_bytes),
    ]
