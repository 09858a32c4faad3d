"""Samples of a variant that has been verified, for comparisons in which sides take turns."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from portamark.measure.problem import Problem
from portamark.measure.timer import Budget, sample
from portamark.runtime.offload import Variant

# Of a case in a run, on each clock.
RESIDENT = Budget(seconds=0.3, least=4, patience=1.2)
WITH_COPIES = Budget(seconds=0.2, least=3, patience=0.6)


def samples_of(problem: Problem, function: Callable[..., Any], budget: Budget) -> list[float]:
    """Of plain calls, with all their copies and conversions."""
    arguments: list[Any] = []

    def prepare() -> None:
        problem.rewind()
        arguments[:] = problem.arguments()

    return sample(lambda: function(*arguments), budget, prepare=prepare)


def resident_samples(problem: Problem, variant: Variant[..., Any], budget: Budget) -> list[float]:
    """Of calls that find their data on the device, in the variant's layout."""
    problem.restore(poison=False)
    with variant.resident(*problem.resident_arrays) as block:
        session, call = block.session, partial(variant, *problem.arguments())

        def prepare() -> None:
            for array in problem.rewind(partial(session.to_host, writes=True, fills=True)):
                session.to_device(array)

        sample(call, Budget(0, 1), session.finish, prepare)  # new buffers are cold
        return sample(call, budget, session.finish, prepare)
