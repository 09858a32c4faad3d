"""Case records as CSV, for a spreadsheet or a script."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Mapping
from typing import TextIO

from portamark.records.outside.finding import Finding
from portamark.records.schema import HOST, KINDS, CaseRecord, Decision, Record

COLUMNS = (
    "run", "commit", "machine", "device", "backend", "workload", "size", "layout", "offload",
    "images", "threads", "precision", "parameters", "implementation", "tuned", "status", "reason",
    "time_s", "time_min_s", "total_s", "samples", "bytes", "flops", "to_device_bytes",
    "to_host_bytes", "launches", "compile_s", "answer",
    "target", "definition", "started", "dirty", "data_bytes", "host_copies",
    "device_memory", "traced_s", "kernel_s", "to_device_s", "to_host_s", "staging_s",
    "conversion_s", "host_s", "overlap_s", "trace", "decisions",
    "operations", "mop_per_s", "nodes", "oversubscribed", "origin", "counts_as_best", "as_given",
    "quick",
)  # fmt: skip

_TIMES = [name for name in COLUMNS if name.endswith("_s")]
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(records: Iterable[Record], stream: TextIO) -> None:
    """Write a header, then one row for each case record. Ceiling records are left out."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows(_row(record) for record in records if isinstance(record, CaseRecord))


def write_p3(findings: Iterable[Finding], stream: TextIO) -> None:
    """The P3 Analysis Library's long table. `fom` is empty where an application does not work."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(("problem", "platform", "application", "fom"))
    for each in findings:
        if each.status != "not-run":
            writer.writerow(
                map(spell_cell, (each.problem, each.platform, each.application, each.value))
            )


def spell_parameters(parameters: Mapping[str, int | float]) -> str:
    """As `--set` takes them, and sorted so that one problem has one spelling."""
    return ",".join(f"{name}={value}" for name, value in sorted(parameters.items()))


def spell_decision(decision: Decision) -> str:
    verdict = "" if decision["applied"] else "not "
    return f"{decision['loops']}: {verdict}{decision['granularity']}, {decision['how']}"


def _row(record: CaseRecord) -> list[str]:
    derived: dict[str, object] = {
        "parameters": spell_parameters(record.parameters),
        "time_min_s": min(record.time_samples, default=None),
        "samples": len(record.time_samples),
        "decisions": "; ".join(map(spell_decision, record.decisions)),
        **{f"{kind}_s": record.busy_s(kind) for kind in (*KINDS, HOST)},
    }
    if record.status != "ok":
        derived |= dict.fromkeys(_TIMES)
    return [
        spell_cell(derived[name] if name in derived else getattr(record, name)) for name in COLUMNS
    ]


def spell_cell(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case str():
            # csv leaves a lone carriage return unquoted on older Pythons, which splits the row.
            text = value.replace("\r\n", "\n").replace("\r", "\n")
            is_formula = text.startswith("\t") or text.lstrip().startswith(_FORMULA_STARTS)
            return "'" + text if is_formula else text
        case _:
            return str(value)
