"""A verdict as Markdown, JSON and JUnit XML."""

from __future__ import annotations

import dataclasses
import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from portamark.files import write_atomically
from portamark.report.history.verdict import FAILURES, Outcome, Verdict
from portamark.report.tables import markdown_text, to_markdown

MARKDOWN, JSON, JUNIT = "verdict.md", "verdict.json", "verdict.xml"
SECTIONS = {
    "Regressions": ("broke", "gone", "slower"),
    "Failing, and not newly": ("failing",),
    "Slower, but not confirmed": ("unsure",),
    "Better": ("mended", "faster"),
}
_SKIPPED = ("not-run", "unsupported", "unsure")
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def forget_verdict(folder: Path) -> None:
    """So that a night that ends early cannot pass for the one before."""
    for name in (MARKDOWN, JSON, JUNIT):
        (folder / name).unlink(missing_ok=True)


def write_verdict(verdict: Verdict, folder: Path) -> None:
    write_atomically(folder / MARKDOWN, _markdown(verdict).encode(errors="replace"))
    write_atomically(folder / JSON, json.dumps(as_fields(verdict), indent=1).encode() + b"\n")
    write_atomically(folder / JUNIT, _junit(verdict))


def as_fields(verdict: Verdict) -> dict[str, Any]:
    return {"passed": verdict.passed, "counts": verdict.counts} | dataclasses.asdict(verdict)


def summary(verdict: Verdict) -> list[str]:
    """The sentences below the headline."""
    commit = f" at commit {verdict.commit[:8]}" * bool(verdict.commit)
    counts = ", ".join(f"{count} {outcome}" for outcome, count in verdict.counts.items())
    dirty = "The code has uncommitted changes, so this night stays out of the history."
    return [f"Run {verdict.run}{commit}: {counts or 'no cases'}.", *[dirty] * verdict.dirty]


def _markdown(verdict: Verdict) -> str:
    blocks = [f"# Portamark on {markdown_text(verdict.machine)}: {verdict.headline}\n"]
    blocks.append(markdown_text(" ".join(summary(verdict))) + "\n")
    for title, outcomes in SECTIONS.items():
        rows = [
            (each.case, each.device, each.outcome, each.detail, "; ".join(each.changes))
            for each in verdict.cases
            if each.outcome in outcomes
        ]
        if rows:
            frame = pd.DataFrame(
                rows, columns=["case", "device", "outcome", "detail", "what changed"]
            )
            blocks += [f"## {title}\n", to_markdown(frame)]
    for title, lines in (("Other faults", verdict.faults), ("Notes", verdict.notes)):
        if lines:
            blocks += [f"## {title}\n", "".join(f"- {markdown_text(line)}\n" for line in lines)]
    return "\n".join(blocks)


def explained(outcome: Outcome) -> str:
    since = f". Changed: {'; '.join(outcome.changes)}" * bool(outcome.changes)
    return f"{outcome.detail}{since}"


def _junit(verdict: Verdict) -> bytes:
    def add(parent: ElementTree.Element, tag: str, **values: object) -> ElementTree.Element:
        texts = {name: _NOT_XML.sub("?", str(value)) for name, value in values.items()}
        return ElementTree.SubElement(parent, tag, texts)

    root, counts = ElementTree.Element("testsuites"), verdict.counts
    suite = add(
        root,
        "testsuite",
        name=f"portamark nightly on {verdict.machine}",
        tests=len(verdict.cases) + len(verdict.faults),
        failures=sum(counts.get(outcome, 0) for outcome in FAILURES),
        errors=len(verdict.faults),
        skipped=sum(counts.get(outcome, 0) for outcome in _SKIPPED),
    )
    for each in verdict.cases:
        name = f"{each.case} on {each.device}"
        case = add(
            suite, "testcase", classname=each.workload, name=name, time=f"{each.seconds or 0:.6f}"
        )
        if each.outcome in FAILURES:
            failure = add(case, "failure", type=each.outcome, message=explained(each))
            failure.text = failure.get("message")
        elif each.outcome in _SKIPPED:
            add(case, "skipped", message=f"{each.outcome}: {each.detail}")
    for fault in verdict.faults:
        case = add(suite, "testcase", classname="portamark", name=fault.partition(": ")[0])
        add(case, "error", message=fault)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
