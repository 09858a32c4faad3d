"""What a workload becomes: its counts, and each backend's code with the reasons for its shape."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from portamark import ir
from portamark.backends.cuda.device import WARP
from portamark.backends.device import Target
from portamark.backends.targets import BACKENDS, discover, find_target, open_device
from portamark.campaign.selection import Selection
from portamark.codegen.c_text import c_text
from portamark.codegen.dialects import CUDA, OPENCL
from portamark.errors import UnavailableError
from portamark.measure.calls import decisions, verify
from portamark.measure.costs import calibrate_with_host
from portamark.measure.jobs import Case
from portamark.measure.problem import Problem
from portamark.records.schema import Decision
from portamark.runtime.arranging import ArrangingSession
from portamark.runtime.direct import DirectSession
from portamark.runtime.granularities import AUTO
from portamark.runtime.kernels import Analysed
from portamark.runtime.launch import Launch
from portamark.transform.schedule import Schedule, Traits
from portamark.transform.sequential import Sequential

# Text needs no device, so these stand in where there is none.
_ANY_GPU = {
    "opencl": (
        Traits(is_gpu=True, units=1, device_types=("opencl", "gpu")),
        partial(c_text, dialect=OPENCL),
    ),
    "cuda": (
        Traits(is_gpu=True, units=1, warp=WARP, device_types=("cuda", "gpu")),
        partial(c_text, dialect=CUDA),
    ),
}


@dataclass(frozen=True)
class Listing:
    target: str
    kernel: str
    language: str
    notes: list[str]
    text: str


class _Preview(DirectSession):
    """Runs each loop plainly, and notes the kernel that a device would have been given."""

    def __init__(self) -> None:
        super().__init__(open_device(find_target("cpu")), Sequential)
        self.kernels: dict[Analysed, tuple[bool, ...]] = {}

    def submit(self, launch: Launch) -> Sequence[Any]:
        self.kernels.setdefault(launch.binding.kernel, launch.evidence)
        return super().submit(launch)


def problem_of(case: Case) -> Problem:
    workload = case.entry.workload
    return Problem(workload, case.parameters, case.precision, workload.inputs, padded=False)


def listings(problem: Problem, layout: str, selection: Selection) -> Iterator[Listing]:
    for target, traits, print_text in list(_printers(selection)):
        preview = _Preview()
        session = ArrangingSession(preview, target, layout)
        problem.restore(poison=False)
        with contextlib.closing(session):
            session.call(problem.workload.function.compiled, *problem.arguments())
        for kernel, evidence in preview.kernels.items():
            schedule = kernel.schedule(traits, None, evidence)
            language = "python" if target.backend == "cpu" else "c"
            yield Listing(
                target.name,
                kernel.kernel.name,
                language,
                _notes(schedule),
                print_text(schedule.program),
            )
        for build in session.ledger.builds:
            if all(build.schedule.flow is not kernel.flow for kernel in preview.kernels):
                name = f"{build.program.name} for {target.name},"
                yield Listing("cpu", name, "python", build.schedule.notes, build.text)


def targets_here(selection: Selection) -> list[Target]:
    """Those named, or the first of each backend that has any."""
    if selection.devices:
        return selection.targets(emulate=True).found
    found = []
    for backend in selection.backends or BACKENDS:
        with contextlib.suppress(UnavailableError):
            found += discover(backend)[:1]
    return found


def decisions_on(problem: Problem, case: Case, target: Target, may_stay: bool) -> list[Decision]:
    """What the granularity does in a call, once it has seen one like it."""
    if case.offload == AUTO:
        calibrate_with_host(target)
    variant = problem.workload.function.variant(
        AUTO if may_stay else None, case.layout, case.offload, target.name, case.device_memory
    )
    verify(problem, variant)
    return decisions(verify(problem, variant).ledger)


def _notes(schedule: Schedule) -> list[str]:
    depth = len(schedule.kernel.loops)
    checked = ", ".join(dict.fromkeys(f"`{t.where.snippet}`" for t in schedule.tests if t.where))
    return [
        *[f"{depth} nested loops share the work"] * (depth > 1),
        *schedule.notes,
        f"checked in the kernel: {checked}" if checked else "every index is proved in range",
    ]


def _printers(selection: Selection) -> Iterator[tuple[Target, Traits, Callable[[ir.Program], str]]]:
    if selection.devices:
        for device in map(open_device, selection.targets(emulate=True).found):
            yield device.target, device.traits, device.text
        return
    for backend in selection.backends or BACKENDS:
        try:
            device = open_device(discover(backend)[0])
        except UnavailableError:
            yield Target(f"{backend}:any-gpu", "", is_gpu=True), *_ANY_GPU[backend]
        else:
            yield device.target, device.traits, device.text
