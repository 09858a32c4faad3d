"""Tuning one case on one target, and keeping the outcome for later runs."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field, replace
from typing import Any

from portamark.backends.device import DeviceWithMemory, Target
from portamark.errors import UnavailableError, describe
from portamark.measure.calls import require_applied, verify
from portamark.measure.costs import calibrate_with_host
from portamark.measure.jobs import Case
from portamark.measure.problem import Problem, problems
from portamark.measure.sampling import resident_samples, samples_of
from portamark.measure.statuses import status_of
from portamark.measure.timer import Budget, steady
from portamark.measure.tuning import RejectedError, Search, Timer, Values, search
from portamark.profiles.tuned import keep_tuned, tuned_for
from portamark.records.schema import Status
from portamark.runtime.choices import SOURCE
from portamark.runtime.granularities import AUTO, REGION
from portamark.runtime.offload import Variant
from portamark.transform.tuning import Tuning

_TURN = Budget(seconds=0.02, least=1)


@dataclass(frozen=True)
class Tuned:
    status: Status  # of the defaults
    reason: str = ""
    search: Search = field(default_factory=Search)


def tune(case: Case, target: Target, seconds: float) -> Tuned:
    if reason := case.why_unsupported(target.backend):
        return Tuned("unsupported", reason)
    try:
        found = _searched(case, target, seconds)
    except (Exception, SystemExit) as error:
        return Tuned(*status_of(error))
    if not keep_tuned(target, case.subject, found.best):
        raise UnavailableError("cannot store the parameters: set PORTAMARK_CACHE_DIR to a folder")
    return Tuned("ok", search=found)


def forget(case: Case, target: Target) -> bool:
    """Tell whether there was anything to forget."""
    return tuned_for(target, case.subject) is not None and keep_tuned(target, case.subject, None)


def _searched(case: Case, target: Target, seconds: float) -> Search:
    function = case.entry.workload.function
    chosen = target.backend, case.layout, case.offload, target.name
    if case.offload == AUTO:
        calibrate_with_host(target)
    known = list(problems(case.entry, case.parameters, case.precision))
    plain, asked = function.variant(*chosen).setting, Tuning()
    default = Variant(function, replace(plain, device=plain.device.tuned(asked)))

    def verified(variant: Variant[..., Any]) -> Timer:
        for problem in known:
            session = verify(problem, variant)
        require_applied(case.offload, session.ledger)
        return _timer(known[-1], variant)

    def timer_for(values: Values) -> Timer:
        try:
            return verified(function.variant(*chosen, tuning=values))
        except Exception as error:  # a driver may refuse a group's size in any way
            raise RejectedError(describe(error)) from None

    timer = verified(default)
    defaults, launches = dict(asked.defaults), known[-1].reference.counts.launches
    if "time_tile" in defaults:  # a limit above the count of launches is no limit
        defaults["time_tile"] = {min(*defaults["time_tile"], 1 << (launches - 1).bit_length())}
    return search(timer, timer_for, defaults, seconds, tuned_for(target, case.subject))


def _timer(problem: Problem, variant: Variant[..., Any]) -> Timer:
    """`time_s`, unless the granularity is about copies."""
    setting = variant.setting
    moves = isinstance(setting.device, DeviceWithMemory) or setting.layout != SOURCE
    stays = setting.offload in (REGION, "fused")
    samples = resident_samples if stays and moves else samples_of

    def seconds() -> float:
        with steady(setting.device):
            return statistics.median(samples(problem, variant, _TURN))

    return seconds
