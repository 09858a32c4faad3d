"""What makes records one case over time, and what changed between two of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from portamark.records.export import spell_parameters
from portamark.records.schema import CUSTOM, GENERATED, CaseRecord
from portamark.report.frame import SAMPLES
from portamark.report.labels import counted, exact_size
from portamark.report.results import REGION, Clock

_UNSAID = ("large", "float64", "source", REGION, GENERATED)


class Line(NamedTuple):
    """An edit of the workload, a new library or tuning makes a step in a line, not a new one."""

    machine: str
    device: str
    name: str
    parameters: str

    @classmethod
    def of(cls, record: CaseRecord) -> Line:
        parameters = spell_parameters(record.parameters)
        return cls(record.machine, record.device, case_name(record), parameters)


def variant_words(record: CaseRecord) -> list[str]:
    """All that is not usual about a case, apart from its workload and where it runs."""
    size = spell_parameters(record.parameters) if record.size == CUSTOM else record.size
    axes = (size, record.precision, record.layout, record.offload, record.implementation)
    words = [word for word in axes if word not in _UNSAID]
    words += [counted(record.images, "image")] * (record.images > 1)
    words += record.asked
    return words + [f"cap {exact_size(cap)}" for cap in [record.device_memory] if cap]


def case_name(record: CaseRecord) -> str:
    return " ".join([record.workload, record.target, *variant_words(record)])


def is_history(record: CaseRecord) -> bool:
    """Whether a commit's own code measured it in full, at a named size."""
    return not (record.dirty or record.quick or record.origin or record.size == CUSTOM)


def samples_of(record: CaseRecord, clock: Clock) -> Sequence[float]:
    samples: Sequence[float] = getattr(record, SAMPLES[clock])
    return samples


def clocks_of(record: CaseRecord) -> list[Clock]:
    """Those that tell something: copies are a granularity's point, and `cpu` may have none."""
    if record.offload != REGION or not record.time_samples:
        return ["total_s"]
    is_apart = record.total_samples and record.total_samples != record.time_samples
    return ["time_s", "total_s"] if is_apart else ["time_s"]


def toolchain_changes(old: CaseRecord, new: CaseRecord) -> list[str]:
    """Drivers, compilers, libraries and hardware."""
    before, after = old.hardware | old.versions, new.hardware | new.versions
    return [
        f"{name} {before.get(name, 'none')} \N{RIGHTWARDS ARROW} {after.get(name, 'none')}"
        for name in sorted(before | after)
        if before.get(name) != after.get(name)
    ]


def workload_changes(old: CaseRecord, new: CaseRecord) -> list[str]:
    return [
        *[f"{new.workload} was edited"] * (old.definition != new.definition),
        *[f"{new.workload} was tuned anew"] * (old.tuning != new.tuning),
    ]


def changes(old: CaseRecord, new: CaseRecord) -> list[str]:
    """Everything on record that may explain a step."""
    commits = f"commits {old.commit[:8]}..{new.commit[:8]}"
    is_reworded = old.source != new.source and old.definition == new.definition
    return [
        *toolchain_changes(old, new),
        *[commits] * bool(old.commit and new.commit and old.commit != new.commit),
        *["uncommitted changes"] * new.dirty,
        *workload_changes(old, new),
        *[f"directives or comments of {new.workload} were edited"] * is_reworded,
        *["the generated code differs"] * bool(old.code and new.code and old.code != new.code),
    ]
