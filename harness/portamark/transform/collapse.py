"""Making perfectly nested loops part of the kernel's own iteration space."""

from __future__ import annotations

from dataclasses import replace

from portamark import ir
from portamark.analysis.dependence import conflicting_pairs, stay_apart
from portamark.analysis.flow import Flow, jumps
from portamark.analysis.formula import is_computable
from portamark.ir.walk import find, memory_accesses
from portamark.transform.atomics import without_needless_atomics

_SHORT = 32


def collapse(kernel: ir.Kernel) -> ir.Kernel:
    """Take in each rectangular inner loop that is marked, or proved, independent."""
    while kernel.loops and len(kernel.body) == 1 and isinstance(inner := kernel.body[0], ir.For):
        if all(each.order != "independent" for each in find(inner, ir.For)):
            # Atomics commute, so a loop that only they would share could pass for independent.
            kernel = without_needless_atomics(kernel)
            (inner,) = find(kernel.body, ir.For)[:1]
        wider = replace(kernel, loops=(*kernel.loops, inner.range), body=inner.body)
        flow = Flow(wider)
        bounds = (inner.range.start, inner.range.stop, inner.range.step)
        rectangular = all(is_computable(bound, flow.scalars) for bound in bounds)
        if inner.order == "sequential" or not rectangular or jumps(inner.body, ir.Break):
            break
        if inner.order != "independent" and (
            _is_short(inner.range) or not _last_is_independent(flow)
        ):
            break
        kernel = wider
    return without_needless_atomics(kernel)


def _is_short(loop: ir.Range) -> bool:
    """A loop over a record's components belongs with its record."""
    ends = [int(end.value) for end in (loop.start, loop.stop) if isinstance(end, ir.Const)]
    return len(ends) == 2 and abs(ends[1] - ends[0]) <= _SHORT


def _last_is_independent(flow: Flow) -> bool:
    *outer, last = (loop.var.name for loop in flow.kernel.loops)
    if any(access.array.shape for access in memory_accesses(flow.kernel)):
        return False  # a private array could carry values along the loop
    if not all(each.is_plain_update for each in find(flow.kernel, ir.Atomic)):
        return False  # they would show the new order
    return all(stay_apart(flow, pair, [last], outer) for pair in conflicting_pairs(flow))
