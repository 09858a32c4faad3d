"""What is stored about each measurement. docs/records.md describes every field."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypedDict

SCHEMA_VERSION = 3  # older formats lack only fields that have defaults

Status = Literal["ok", "wrong", "failed", "timeout", "unsupported", "not-run"]
BAD_STATUSES = ("wrong", "failed", "timeout")
CUT_OFF = "the budget ran out during it"  # the reason of a `not-run` that had its turn
GENERATED = "generated"
CUSTOM = "custom"  # the size after `--set`
MEMORY = "memory"

KERNEL = "kernel"
KINDS = (KERNEL, "to_device", "to_host", "staging", "conversion")  # of work in a traced call
HOST = "host"  # the host's lane, and the time in which none of those runs
TOGETHER = "+"  # joins the kinds that ran at once


class Decision(TypedDict):
    """What a granularity made of some loops."""

    loops: str
    granularity: str
    applied: bool
    how: str  # or why not


class Section(TypedDict):
    """The seconds of one call in one part of one level of a solver, averaged over the images."""

    level: int | None  # 0 is the finest
    part: str  # `interior`, `boundary`, `halo`, or a workload's own
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where, when and with what a measurement was made."""

    run: str
    started: str  # ISO 8601, UTC
    machine: str
    commit: str  # empty when the installation has no history
    dirty: bool
    device: str  # a CPU's name includes its usable cores
    backend: str
    target: str  # the backend and its runtime, such as `opencl:pocl`
    threads: int | None  # of each image; None on a GPU
    hardware: dict[str, str | int] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    quick: bool = False  # of the tour or `asv run --quick`, which stay out of the history


@dataclass(frozen=True, kw_only=True)
class CaseRecord(Provenance):
    """One variant of one workload at one size on one target."""

    workload: str
    definition: str  # a hash of the problem: results under different ones are never compared
    size: str  # a named size, or `custom` after --set
    parameters: dict[str, int | float]
    precision: str
    layout: str
    offload: str
    images: int = 1
    implementation: str = GENERATED
    tuned: bool = False
    status: Status
    reason: str = ""
    time_samples: list[float] = field(default_factory=list)  # seconds a call, data resident
    total_samples: list[float] = field(
        default_factory=list
    )  # seconds a call, with all copies and conversion
    bytes: int | None = None
    flops: int | None = None
    data_bytes: int | None = None  # the size of the arrays, which decides the cache level
    to_device_bytes: int | None = None
    to_host_bytes: int | None = None
    host_copies: bool = False  # the device is the host's CPU, so its copies cross no link
    launches: int | None = None
    compile_s: float | None = None
    answer: float | None = None
    source: str = ""  # content hashes of texts in the store
    code: str = ""
    device_memory: int | None = None  # the cap, in bytes
    breakdown: dict[str, float] = field(default_factory=dict)  # seconds of the traced call
    trace: str = ""  # the hash of that call's timeline
    decisions: list[Decision] = field(default_factory=list)
    operations: int | None = None  # by the benchmark's own count, for Mop/s
    nodes: int = 1
    oversubscribed: bool = False  # images share a core or a GPU
    sections: list[Section] = field(default_factory=list)
    origin: str = ""  # an imported result's format and file name; empty if Portamark measured it
    counts_as_best: bool = True  # False for an imported result whose device the user did not name
    as_given: str = ""  # the numbers in that file from which its time comes
    controls: dict[str, list[float]] = field(default_factory=dict)  # seconds, around the samples
    asked: list[str] = field(
        default_factory=list
    )  # options that set it apart: `2 threads`, `untuned`
    tuning: dict[str, int] = field(default_factory=dict)  # the tuned parameters that were used

    @property
    def time_s(self) -> float | None:
        return statistics.median(self.time_samples) if self.time_samples else None

    @property
    def total_s(self) -> float | None:
        return statistics.median(self.total_samples) if self.total_samples else None

    @property
    def mop_per_s(self) -> float | None:
        return self.operations / self.time_s / 1e6 if self.operations and self.time_s else None

    @property
    def traced_s(self) -> float | None:
        return sum(self.breakdown.values()) if self.breakdown else None

    @property
    def overlap_s(self) -> float | None:
        """The part of the traced call in which a kernel ran beside a copy or a conversion."""
        return self._spent(lambda running: KERNEL in running and len(running) > 1)

    def busy_s(self, kind: str) -> float | None:
        """The part of the traced call in which `kind` ran, alone or not."""
        return self._spent(lambda running: kind in running)

    def _spent(self, counts: Callable[[list[str]], bool]) -> float | None:
        parts = (s for name, s in self.breakdown.items() if counts(name.split(TOGETHER)))
        return sum(parts, 0.0) if self.breakdown else None

    def ran_as(self, granularity: str) -> bool:
        """Whether that is its granularity, or one that `auto` applied."""
        return self.offload == granularity or any(
            each["applied"] and each["granularity"] == granularity for each in self.decisions
        )


@dataclass(frozen=True, kw_only=True)
class CeilingRecord(Provenance):
    """The best rates that the probes reached on one target."""

    status: Status
    reason: str = ""
    cache_bytes: dict[str, int] = field(default_factory=dict)  # by level, over all usable cores
    bytes_per_s: dict[str, float] = field(default_factory=dict)  # by cache level, and `memory`
    flops_per_s: dict[str, float] = field(default_factory=dict)  # by precision
    probes: dict[str, float] = field(default_factory=dict)  # every probe's own best rate
    launch_s: float | None = None  # of a launch whose result the host waits for
    link_bytes_per_s: float | None = None  # None where kernels work in the host's memory


Record = CaseRecord | CeilingRecord
