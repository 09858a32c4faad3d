"""The output of `portamark show`."""

from __future__ import annotations

from rich.syntax import Syntax

from portamark.campaign.selection import Selection
from portamark.campaign.show import listings, problem_of
from portamark.cli import terminal
from portamark.errors import PortamarkError, describe
from portamark.measure import catalogue
from portamark.measure.jobs import Case
from portamark.measure.reference import Counts
from portamark.records.export import spell_parameters


def show_command(pattern: str, selection: Selection) -> None:
    out = terminal.console()
    for case in selection.cases(catalogue.select([pattern]), size="test"):
        out.print(f"{case.entry.name}: {case.entry.summary}", style="bold")
        if reason := case.why_unsupported(backend=""):
            out.print(f"unsupported: {reason}\n")
            continue
        try:
            problem = problem_of(case)
        except (Exception, SystemExit) as error:  # the workload's own code ran
            raise PortamarkError(describe(error)) from None
        _print_counts(case, problem.reference.counts)
        for listing in listings(problem, case.layout, selection):
            out.print(f"\n{listing.kernel} on {listing.target}", style="bold")
            out.print("".join(f"  - {note}\n" for note in listing.notes))
            if out.is_terminal:
                out.print(Syntax(listing.text, listing.language, theme="ansi_dark", word_wrap=True))
            else:
                print(listing.text)


def _print_counts(case: Case, counts: Counts) -> None:
    headers = ["launches", "iterations", "bytes", "flops", "bytes each", "flops each"]
    rows = [
        [
            f"{work.kernel.kernel.name} (line {getattr(work.kernel.kernel.where, 'line', '')})",
            *(f"{number:,}" for number in (work.launches, work.iterations, work.bytes, work.flops)),
            *(f"{number / work.iterations:.4g}" for number in (work.bytes, work.flops)),
        ]
        for work in counts.loops.values()
    ]
    out = terminal.console()
    out.print(
        f"Size {case.size} ({spell_parameters(case.parameters)}), {case.precision}, "
        f"layout {case.layout}: {counts.bytes:,} bytes and {counts.flops:,} flops a call\n"
    )
    out.print(terminal.table(["loop", *headers], rows, headers))
