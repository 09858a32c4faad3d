"""What a workload becomes: its counts, and each backend's code with the reasons for its shape."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from portamark import ir
from portamark.backends.cuda.device import WARP
from portamark.backends.targets import BACKENDS, discover, open_device
from portamark.campaign.selection import Selection
from portamark.codegen.c_text import c_text
from portamark.codegen.dialects import CUDA, OPENCL
from portamark.errors import UnavailableError
from portamark.measure.jobs import Case
from portamark.measure.problem import Problem
from portamark.measure.reference import Counts
from portamark.transform.schedule import Traits

# Text needs no device, so these stand in where there is none.
_ANY_GPU = {
    "opencl": (Traits(is_gpu=True, units=1), partial(c_text, dialect=OPENCL)),
    "cuda": (Traits(is_gpu=True, units=1, warp=WARP), partial(c_text, dialect=CUDA)),
}


@dataclass(frozen=True)
class Listing:
    target: str
    kernel: str
    language: str
    notes: list[str]
    text: str


def count(case: Case) -> Counts:
    workload = case.entry.workload
    return Problem(
        workload, case.parameters, case.precision, workload.inputs, padded=False
    ).reference.counts


def listings(counts: Counts, selection: Selection) -> Iterator[Listing]:
    for name, traits, print_text in list(_printers(selection)):
        for work in counts.loops.values():
            schedule = work.kernel.schedule(traits, None, work.evidence)
            program, depth = schedule.program, len(schedule.kernel.loops)
            checked = dict.fromkeys(f"`{t.where.snippet}`" for t in schedule.tests if t.where)
            notes = [
                *[f"{depth} nested loops share the work"] * (depth > 1),
                *schedule.notes,
                f"checked in the kernel: {', '.join(checked)}"
                if checked
                else "every index is proved in range",
            ]
            yield Listing(
                name, program.name, "python" if name == "cpu" else "c", notes, print_text(program)
            )


def _printers(selection: Selection) -> Iterator[tuple[str, Traits, Callable[[ir.Program], str]]]:
    if selection.devices:
        for device in map(open_device, selection.targets(emulate=True).found):
            yield device.target.name, device.traits, device.text
        return
    for backend in selection.backends or BACKENDS:
        try:
            device = open_device(discover(backend)[0])
        except UnavailableError:
            yield f"{backend} (for any GPU)", *_ANY_GPU[backend]
        else:
            yield device.target.name, device.traits, device.text
