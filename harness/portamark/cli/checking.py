"""The output of `portamark check`."""

from __future__ import annotations

import itertools
from collections import Counter

from rich.text import Text

from portamark.backends import host
from portamark.campaign.check import NVRTC_ARCHITECTURE, Verdict, check, nvrtc_is_here
from portamark.campaign.selection import Selection
from portamark.cli import terminal
from portamark.errors import UsageError
from portamark.measure import catalogue
from portamark.measure.jobs import Case
from portamark.records.schema import BAD_STATUSES


def check_command(patterns: list[str], selection: Selection) -> bool:
    """Whether every variant was right."""
    entries = catalogue.select(patterns or ["*"])
    cases = selection.cases_with_baselines(entries, size="test", every_variant=True)
    if len(selection.threads) > 1:
        raise UsageError("`check` takes one count in --threads")
    for count in selection.threads:
        host.restrict_cores(count)
    targets, out = selection.targets(emulate=True), terminal.console()
    terminal.print_missing(targets.missing)
    emulated = any(target.backend == "cuda" and not target.timed for target in targets.found)
    nvrtc, tally = emulated and nvrtc_is_here(), Counter[str]()
    verified = Counter(dict.fromkeys(map(_kind, cases), 0))
    width = max(len(entry.name) for entry in entries)
    for name, group in itertools.groupby(
        check(cases, targets.found, nvrtc), key=lambda v: v.case.entry.name
    ):
        verdicts = list(group)
        tally.update(verdict.status for verdict in verdicts)
        out.print(
            Text.assemble(name.ljust(width), *(_cell(t.name, verdicts) for t in targets.found))
        )
        verified.update(_kind(verdict.case) for verdict in verdicts if verdict.status == "ok")
        _print_reasons(verdicts, all_of_them=bool(selection.offloads or selection.device_memory))
    out.print(
        "\nVariants: "
        + ", ".join(f"{count} {status}" for status, count in tally.most_common())
        + "."
    )
    out.print(f"Verified: {', '.join(f'{count} {name}' for name, count in verified.items())}.")
    if emulated:
        compiled = (
            f"and NVRTC compiled it for sm_{NVRTC_ARCHITECTURE}"
            if nvrtc
            else "which is no GPU; with the extra `cuda13`, NVRTC compiles it too"
        )
        out.print(f"CUDA text ran on the host emulator, {compiled}.")
    return not tally.keys() & BAD_STATUSES


def _kind(case: Case) -> str:
    return case.baseline.name if case.baseline else case.offload


def _cell(target: str, verdicts: list[Verdict]) -> Text:
    statuses = [verdict.status for verdict in verdicts if verdict.target.name == target]
    worst = min(statuses, key=[*BAD_STATUSES, "ok", "unsupported"].index)
    return Text.assemble(f"  {target} ", terminal.status(worst))


def _print_reasons(verdicts: list[Verdict], all_of_them: bool) -> None:
    """Each reason once. Unless it was asked for, `unsupported` needs one only where nothing ran."""
    passed = {verdict.target for verdict in verdicts if verdict.status == "ok" and not all_of_them}
    reasons: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        if verdict.reason and (verdict.status != "unsupported" or verdict.target not in passed):
            reasons.setdefault(verdict.reason, []).append(verdict)
    for reason, (first, *more) in reasons.items():
        case = first.case
        variant = f"{first.target.name} {case.size} {case.precision} "
        variant += case.baseline.name if case.baseline else f"{case.layout} {case.offload}"
        variant += f" on {case.images} images" * (case.images > 1)
        terminal.console().print(f"  {variant}{f' and {len(more)} more' * bool(more)}: {reason}")
