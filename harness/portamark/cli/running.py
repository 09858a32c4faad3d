"""`portamark run`: its course, and its summary."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from portamark.campaign import run as campaign
from portamark.campaign.plans import Plan, Request, outcomes, to_resume, unfinished
from portamark.cli import terminal
from portamark.cli.progress import follow, print_targets, resumable
from portamark.cli.summary import label, print_summary, varied
from portamark.errors import UsageError
from portamark.measure import catalogue
from portamark.measure.lock import machine_held
from portamark.records.chrome_trace import chrome_trace
from portamark.records.schema import BAD_STATUSES, CaseRecord, Record
from portamark.records.store import Store
from portamark.records.timeline import Timeline
from portamark.report.labels import counted


def run_command(
    request: Request, results: Path, reports: Path, timeout: float, resume: bool, trace: Path | None
) -> bool:
    """Whether every case was right."""
    entries, store, out = catalogue.select(request.patterns), Store(results), terminal.console()
    require_folders(results, reports)
    if trace:
        _require_writable(trace, (results, reports))
    with machine_held(terminal.say), resumable(results):
        plan = resumed(request, store) if resume else None
        if resume and not plan and request.is_bare:
            raise UsageError(f"{results} has no run of this machine to resume")
        targets = (plan or request).selection.targets(emulate=False)
        chosen = entries or campaign.tour(targets.found, request.selection)
        plan = plan or Plan.of(request, chosen, quick=not entries)
        jobs = campaign.plan(plan.run, plan.entries, plan.selection, targets.found, store)
        plan.keep(store)
        print_targets(targets)
        waiting = unfinished(jobs, store.records(plan.run.name))
        follow(waiting, campaign.execute(waiting, store, timeout))
        print_summary(records := outcomes(store.records(plan.run.name)))
        from portamark.report.site import write_report

        out.print(f"\nRecords: {results / 'runs' / plan.run.name}.jsonl")
        if trace:
            _write_trace(trace, records, store)
        out.print(f"Report:  {write_report(store, reports)}")
        plan.keep(store, finished=True)
    if plan.run.quick:
        out.print("This was the quick tour. `portamark run '*'` runs every workload.")
    return not any(record.status in BAD_STATUSES for record in records)


def require_folders(*folders: Path) -> None:
    for folder in folders:
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"`{folder}` is a file, and a folder is needed there")


def resumed(request: Request, store: Store) -> Plan | None:
    if plan := to_resume(request, store):
        terminal.say(f"Resuming run {plan.run.name}. Its finished cases are not measured again.")
    else:
        terminal.say("This machine has no run with these arguments to resume.")
    return plan


def _require_writable(file: Path, made_later: Sequence[Path]) -> None:
    """Before the run, which may be long. The folders `made_later` need not exist yet."""
    folder = file.resolve().parent
    if folder in map(Path.resolve, made_later):
        folder = next(each for each in (folder, *folder.parents) if each.exists())
    if file.is_dir() or file.resolve() in map(Path.resolve, made_later):
        raise UsageError(f"--trace needs a file, and `{file}` is a folder")
    if not folder.is_dir():
        raise UsageError(f"cannot write the trace `{file}`: there is no folder `{file.parent}`")
    try:
        with file.open("a") if file.exists() else tempfile.TemporaryFile(dir=folder):
            pass
    except OSError as error:
        raise UsageError(f"cannot write the trace `{file}`: {error.strerror}") from None


def _write_trace(file: Path, records: Sequence[Record], store: Store) -> None:
    axes = list(dict.fromkeys([*varied(records), "offload"]))
    cases = [
        (label(record, axes) + " (host copies)" * record.host_copies, timeline)
        for record in records
        if isinstance(record, CaseRecord) and (timeline := Timeline.read(store.text(record.trace)))
    ]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(chrome_trace(cases), encoding="utf-8")
    cut = sum(bool(timeline.omitted) for _, timeline in cases)
    note = f", {cut} with the middle cut out" if cut else ""
    terminal.console().print(f"Trace:   {file} ({counted(len(cases), 'case')}{note})")
