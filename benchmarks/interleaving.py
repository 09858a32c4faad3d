"""What the comparisons share: sides that take turns, because the machine's speed drifts."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from portamark.backends.device import Target
from portamark.backends.targets import find_target
from portamark.errors import PortamarkError
from portamark.measure.catalogue import Entry
from portamark.measure.problem import Problem
from portamark.measure.sampling import samples_of
from portamark.measure.timer import Budget, steady
from portamark.runtime.choices import SOURCE
from portamark.runtime.granularities import REGION
from portamark.runtime.offload import Variant

Side = Callable[[], Sequence[float]]  # the seconds of a few calls
_LEAST_ROUNDS = 3


def problem_at(entry: Entry, size: str, precision: str | None = None) -> tuple[Problem, str]:
    """With the buffers that `portamark run` would time."""
    workload = entry.workload
    precision = (
        precision if precision and precision in workload.precisions else workload.precisions[0]
    )
    trial = Problem(workload, workload.sizes["test"], precision, workload.inputs, padded=False)
    padded = not trial.usage.sees_storage
    return Problem(workload, workload.sizes[size], precision, workload.inputs, padded), precision


def variants_of(entry: Entry, problem: Problem, target: Target) -> dict[str, Variant[..., Any]]:
    """Those that might be the fastest, by name. The first is `region`, in the source's layout."""
    layouts = [SOURCE, *(each for each in ("soa", "aosoa") if entry.has_fields)]
    offloads = [REGION, *["fused"] * (problem.reference.counts.launches > 1)]
    return {
        f"{layout} {offload}".removeprefix(f"{SOURCE} "): entry.workload.function.variant(
            target.backend, layout, offload, target.name
        )
        for layout in layouts
        for offload in offloads
    }


def best_variant(entry: Entry, problem: Problem) -> Variant[..., Any]:
    """On `cpu`, by a trial of plain calls."""
    seconds = {}
    for variant in variants_of(entry, problem, find_target("cpu")).values():
        try:
            problem.rewind()
            variant(*problem.arguments())
        except PortamarkError:
            continue
        with steady(variant.setting.device):
            seconds[variant] = min(samples_of(problem, variant, Budget(seconds=0.02, least=1)))
    return min(seconds, key=seconds.__getitem__)


def interleaved(
    sides: Mapping[str, Side], rounds: int, long_s: float = float("inf")
) -> dict[str, list[float]]:
    """Each side's median in each round. There are only three if a side takes `long_s`."""
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for done in range(1, rounds + 1):
        for name, side in sides.items():
            seconds[name].append(statistics.median(side()))
        if done >= _LEAST_ROUNDS and max(map(min, seconds.values())) > long_s:
            break
    return seconds


def ratios(theirs: Sequence[float], ours: Sequence[float]) -> list[float]:
    return sorted(their / own for their, own in zip(theirs, ours, strict=True))


def with_range(ordered: Sequence[float]) -> str:
    return f"{statistics.median(ordered):.2f} ({ordered[0]:.2f} to {ordered[-1]:.2f})"
