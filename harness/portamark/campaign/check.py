"""Verifying variants, with no timing and no records."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from portamark.backends.cuda import gpu
from portamark.backends.device import Target
from portamark.backends.targets import own_target
from portamark.coarray.launcher import Launcher
from portamark.coarray.world import world
from portamark.errors import UnavailableError
from portamark.measure.baselines.cases import Runner
from portamark.measure.calls import NotAppliedError, require_applied, verify
from portamark.measure.jobs import Case
from portamark.measure.on_images import Ending, on_images
from portamark.measure.problem import Problem, WrongResultError
from portamark.measure.spread import problems_here
from portamark.measure.statuses import status_of
from portamark.records.schema import Status

NVRTC_ARCHITECTURE = "90"


@dataclass(frozen=True)
class Verdict:
    case: Case
    target: Target
    status: Status
    reason: str = ""


def nvrtc_is_here() -> bool:
    try:
        return bool(gpu.nvrtc_version())
    except UnavailableError:
        return False


def check(cases: Sequence[Case], targets: Sequence[Target], nvrtc: bool) -> Iterator[Verdict]:
    """With `nvrtc`, what the emulator runs must also compile for a GPU."""

    def problem_of(case: Case) -> object:
        return case.parameters, case.precision, case.images

    for _, of_entry in itertools.groupby(cases, key=lambda case: case.entry):
        by_images = sorted(of_entry, key=lambda case: case.images)
        for _, alike in itertools.groupby(by_images, key=problem_of):
            pairs = []
            for case, target in itertools.product(alike, targets):
                if not case.belongs_on(target):
                    continue
                if reason := case.why_unsupported(target.backend):
                    yield Verdict(case, target, "unsupported", reason)
                else:
                    pairs.append((case, target))
            known: list[Problem] = []  # pickled together, the tasks still share it
            tasks = [partial(_outcome, *pair, known, nvrtc) for pair in pairs]
            images = pairs[0][0].images if pairs else 1
            outcomes = on_images(tasks, images, Launcher()) if images > 1 else (t() for t in tasks)
            for pair, outcome in zip(pairs, outcomes, strict=True):
                yield Verdict(*pair, outcome.status, outcome.reason)


def _outcome(case: Case, target: Target, known: list[Problem], nvrtc: bool) -> Ending:
    """Among several images, only an error that all of them raise is caught."""
    caught = (WrongResultError, NotAppliedError) if world().job else (Exception, SystemExit)
    try:
        known += [] if known else [*problems_here(case.entry, case.parameters, case.precision)]
        _check_one(case, own_target(target), known, nvrtc)
    except caught as error:
        return Ending(*status_of(error))
    return Ending("ok", "")


def _check_one(case: Case, target: Target, known: list[Problem], nvrtc: bool) -> None:
    emulated = target.backend == "cuda" and not target.timed
    if case.baseline:
        runner = Runner(case.entry, case.baseline, target)
        runner.verified(known * (2 if emulated else 1))
        for text in runner.kernel_texts if emulated and nvrtc else ():
            gpu.cached_cubin(text, NVRTC_ARCHITECTURE)
        return
    variant = case.entry.workload.function.variant(
        target.backend, case.layout, case.offload, target.name, case.device_memory
    )
    for problem in known:
        for _ in range(2 if emulated else 1):  # it takes its threads in the other order next time
            session = verify(problem, variant)
        for build in session.ledger.builds if emulated and nvrtc else ():
            if build.device is variant.setting.device:  # conversions run on the host
                gpu.cached_cubin(build.text, NVRTC_ARCHITECTURE)
    require_applied(case.offload, session.ledger)  # on the inputs that a run times
