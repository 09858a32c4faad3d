"""The output of `portamark tune`."""

from __future__ import annotations

import itertools
import statistics

from rich.text import Text

from portamark.backends import host
from portamark.backends.device import Target
from portamark.campaign.selection import Selection
from portamark.campaign.tuning import Tuned, forget, tune
from portamark.cli import terminal
from portamark.errors import UsageError
from portamark.measure import catalogue
from portamark.measure.jobs import Case
from portamark.measure.lock import machine_held
from portamark.records.export import spell_parameters
from portamark.records.schema import BAD_STATUSES
from portamark.report.labels import counted


def tune_command(patterns: list[str], selection: Selection, budget: float, forgets: bool) -> bool:
    """Whether the defaults of every case were right."""
    cases = selection.cases(catalogue.select(patterns or ["*"]))
    if len(selection.threads) > 1:
        raise UsageError("`tune` takes one count in --threads")
    for count in selection.threads:
        host.restrict_cores(count)
    targets, out = selection.targets(emulate=False), terminal.console()
    terminal.print_missing(targets.missing)
    pairs = list(itertools.product(cases, targets.found))
    if forgets:
        out.print(f"Forgot the parameters of {counted(sum(forget(*p) for p in pairs), 'case')}.")
        return True
    terminal.say(f"{counted(len(pairs), 'case')}, with up to {budget:g} s of search for each.")
    outcomes = []
    with machine_held(terminal.say):
        for case, target in pairs:
            outcomes.append(outcome := tune(case, target, budget))
            out.print(Text.assemble(_label(case, target), "  ", _verdict(outcome)))
            for values, reason in outcome.search.rejected:
                out.print(f"  rejected {spell_parameters(values)}: {reason}", style="yellow")
    searches = [each.search for each in outcomes if each.status == "ok"]
    if shares := [1 / each.gain if each.best else 1 for each in searches]:
        out.print(
            f"\nKept parameters for {sum(bool(each.best) for each in searches)} of "
            f"{counted(len(shares), 'case')}, which `portamark run` will use. The defaults reach "
            f"{statistics.geometric_mean(shares):.0%} of the tuned speed, and at least "
            f"{min(shares):.0%}."
        )
    return not any(each.status in BAD_STATUSES for each in outcomes)


def _label(case: Case, target: Target) -> str:
    axes = target.name, case.size, case.precision, case.layout, case.offload
    return " ".join((case.entry.name, *axes))


def _verdict(outcome: Tuned) -> Text:
    found = outcome.search
    if outcome.status != "ok":
        return Text.assemble(terminal.status(outcome.status), f": {outcome.reason}")
    effort = f"{found.tried} tried" + f", {found.untried} left" * bool(found.untried)
    if not found.best:
        return Text(f"the defaults stand ({effort})")
    return Text(f"{spell_parameters(found.best)}: {found.gain:.2f}x ({effort})", "green")
