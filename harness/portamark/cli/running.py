"""The progress and summary of `portamark run`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from portamark.campaign.run import execute, plan, tour
from portamark.campaign.selection import Selection
from portamark.cli import terminal
from portamark.errors import UsageError
from portamark.measure import catalogue
from portamark.measure.jobs import Job
from portamark.measure.provenance import Run
from portamark.records.export import spell_parameters
from portamark.records.schema import MEMORY, CaseRecord, CeilingRecord, Record
from portamark.records.store import Store
from portamark.report.ceilings import Ceilings
from portamark.report.results import Result, derive

_AXES: dict[str, Callable[[CaseRecord], object]] = {
    "size": lambda r: spell_parameters(r.parameters) if r.size == "custom" else r.size,
    "precision": lambda r: r.precision,
    "layout": lambda r: r.layout,
    "offload": lambda r: r.offload,
    "threads": lambda r: r.threads or "",
    "images": lambda r: r.images,
}


def run_command(
    patterns: list[str],
    selection: Selection,
    results: Path,
    reports: Path,
    machine: str | None,
    timeout: float,
) -> bool:
    """Whether every case was right."""
    entries = catalogue.select(patterns)
    for folder in (results, reports):
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"`{folder}` is a file, and a folder is needed there")
    targets = selection.targets(emulate=False)
    store, run, out = Store(results), Run.begin(machine), terminal.console()
    jobs = plan(run, entries or tour(targets.found, selection), selection, targets.found, store)
    terminal.print_missing(targets.missing)
    for device in dict.fromkeys(target.device for target in targets.found):
        names = ", ".join(target.name for target in targets.found if target.device == device)
        terminal.console(stderr=True).print(f"{device}: {names}", style="bold")
    try:
        records = _follow(jobs, store, timeout)
    except KeyboardInterrupt:
        terminal.console(stderr=True).print(f"Stopped. The finished cases are stored in {results}.")
        raise
    _print_summary(store.records(run.name))
    from portamark.report.site import write_report

    out.print(f"\nRecords: {results / 'runs' / run.name}.jsonl")
    out.print(f"Report:  {write_report(store, reports)}")
    if not entries:
        out.print("This was the quick tour. `portamark run '*'` runs every workload.")
    return not any(record.status in terminal.BAD_STATUSES for record in records)


def _label(record: Record, axes: Sequence[str]) -> str:
    if isinstance(record, CeilingRecord):
        return f"ceilings of {record.device}"
    return " ".join(_names(record, axes))


def _names(record: CaseRecord, axes: Sequence[str]) -> list[str]:
    return [record.workload, record.target, *(str(_AXES[axis](record)) for axis in axes)]


def _varied(records: Sequence[Record]) -> list[str]:
    """The axes that tell apart the cases of one workload on one target."""
    cases = [record for record in records if isinstance(record, CaseRecord)]
    pairs = len({(case.workload, case.target) for case in cases})
    return [
        axis
        for axis, value in _AXES.items()
        if axis == "size" or len({(c.workload, c.target, value(c)) for c in cases}) > pairs
    ]


def _follow(jobs: list[Job], store: Store, timeout: float) -> list[Record]:
    console = terminal.console(stderr=True)
    records: list[Record] = []
    axes = _varied([job.blank for job in jobs])
    columns = (
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    # Drawn only between cases: a refresh thread would take a core from the one being timed.
    bar = Progress(
        *columns,
        console=console,
        transient=True,
        auto_refresh=False,
        disable=not console.is_terminal,
    )
    with bar, contextlib.closing(execute(jobs, store, timeout)) as finished:
        task = bar.add_task("", total=len(jobs))
        for job in jobs:
            bar.update(
                task, description=_label(job.blank, axes), completed=len(records), refresh=True
            )
            records.append(record := next(finished))
            count = f"[{len(records):{len(str(len(jobs)))}}/{len(jobs)}] "
            console.print(
                Text.assemble(
                    count,
                    _label(record, axes),
                    "  ",
                    terminal.status(record.status),
                    _outcome(record),
                )
            )
    return records


def _outcome(record: Record) -> str:
    if record.status != "ok":
        return f": {record.reason}"
    if isinstance(record, CaseRecord):
        return f"  {terminal.duration(record.time_s)}"
    peaks = "".join(
        f", {rate / 1e9:.0f} GFLOP/s {name}" for name, rate in record.flops_per_s.items()
    )
    return f"  {record.bytes_per_s[MEMORY] / 1e9:.0f} GB/s{peaks}"


def _print_summary(records: list[Record]) -> None:
    cases = [record for record in records if isinstance(record, CaseRecord)]
    ceilings = Ceilings(record for record in records if isinstance(record, CeilingRecord))
    axes, figures = _varied(cases), ["time_s", "total_s", "GB/s", "GFLOP/s", "roof"]
    results = sorted(derive(cases, ceilings), key=lambda result: result.record.started)
    names = ["workload", "target", *axes]
    rows: list[list[str | Text]] = [
        [*_names(r.record, axes), terminal.status(r.record.status), *_figures(r)] for r in results
    ]
    out, table = terminal.console(), terminal.table([*names, "status", *figures], rows, figures)
    if not terminal.fits(table):  # one column of names can break between words
        rows = [
            [_label(r.record, axes), *row[len(names) :]]
            for r, row in zip(results, rows, strict=True)
        ]
        table = terminal.table(["case", "status", *figures], rows, figures)
    out.print()
    out.print(table)
    out.print("time_s: data resident. total_s: with copies. Rates use time_s.", style="dim")
    out.print("roof: the share of the measured roofline reached.", style="dim")


def _figures(result: Result) -> list[str]:
    rates = [terminal.rate(rate) for rate in (result.gb_per_s, result.gflop_per_s)]
    share = result.architectural.efficiency
    roof = "" if share is None else f"{'▲' * (share > 1)}{share:.0%}"
    return [terminal.duration(result.time_s), terminal.duration(result.total_s), *rates, roof]
