"""CPython takes about a second over each workload, so the tests share its results."""

import functools

from portamark.measure.catalogue import select
from portamark.measure.problem import problems


@functools.cache
def small_problems(name, precision):
    [entry] = select([name])
    return list(problems(entry, entry.workload.sizes["test"], precision))
