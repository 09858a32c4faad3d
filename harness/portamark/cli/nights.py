"""`portamark nightly` and `portamark history`."""

from __future__ import annotations

import contextlib
import io
import shlex
import time
from pathlib import Path

import psutil

from portamark.campaign.night import Night
from portamark.campaign.plans import Plan, Request
from portamark.cli import terminal
from portamark.cli.progress import follow, print_targets, resumable
from portamark.cli.running import require_folders, resumed
from portamark.measure import catalogue
from portamark.measure.lock import machine_held
from portamark.measure.provenance import commit_dates
from portamark.records.store import Store
from portamark.report.history import verdict_files
from portamark.report.history.verdict import FAILURES, Verdict


def nightly_command(
    request: Request,
    results: Path,
    reports: Path,
    timeout: float,
    resume: bool,
    budget: float,
    threshold: float,
    quiet: bool,
) -> bool:
    """Whether the night passed. The budget counts from the start of this process."""
    end = time.monotonic() + budget - (time.time() - psutil.Process().create_time())
    store = Store(results)
    require_folders(results, reports)
    verdict_files.forget_verdict(reports)
    silence = contextlib.redirect_stderr(io.StringIO()) if quiet else contextlib.nullcontext()
    with silence, machine_held(terminal.say, end - time.monotonic()), resumable(results):
        verdict_files.forget_verdict(reports)  # also that of a night that was waited for
        plan = (resume and resumed(request, store)) or Plan.of(
            request, catalogue.select(request.patterns) or catalogue.installed()
        )
        targets = plan.selection.targets(emulate=False)
        night = Night(plan, targets, store, threshold)
        plan.keep(store)
        print_targets(targets)
        follow(night.waiting, night.measure(timeout, night.deadline(end)), brief=True)
        began, verdict = time.monotonic(), night.verdict(terminal.warned)
        verdict_files.write_verdict(verdict, reports)
        if not quiet or verdict.is_news:
            _print_verdict(verdict, reports)
        _write_pages(store, reports, quiet)
        night.conclude(verdict, time.monotonic() - began)
    return verdict.passed


def _print_verdict(verdict: Verdict, reports: Path) -> None:
    out = terminal.console()
    out.print(f"Portamark on {verdict.machine}: {verdict.headline}", style="bold")
    out.print("\n".join([*verdict_files.summary(verdict), *verdict.faults]))
    for each in verdict.cases:
        if each.outcome in (*FAILURES, "unsure"):
            style = "red" if each.outcome in FAILURES else "yellow"
            text = f"{each.outcome}: {each.case} on {each.device}: {verdict_files.explained(each)}"
            out.print(text, style=style)
    out.print(f"Verdict: {reports / verdict_files.MARKDOWN}, and beside it as JSON and JUnit XML")


def _write_pages(store: Store, reports: Path, quiet: bool) -> None:
    from portamark.report.site import write_report

    lines = [history_command(store, reports), f"Report:  {write_report(store, reports)}"]
    if not quiet:
        terminal.console().print("\n".join(filter(None, lines)))


def history_command(store: Store, reports: Path) -> str:
    """Write asv's site, and say how to see it. Empty if no record belongs there."""
    from portamark.report.history.asv_files import history_records
    from portamark.report.history.asv_site import write_history

    if not (records := history_records(store)):
        return ""
    index = write_history(records, commit_dates(), reports / "history")
    serve = f"python3 -m http.server -b 127.0.0.1 -d {shlex.quote(str(index.parent))}"
    return f"History: {index}, which needs a web server: {serve}"
