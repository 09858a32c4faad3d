"""Counting numbers into bins: atomic updates, which crowd into the lowest bins.

Every number is counted once, so the counts sum to n.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm


@pm.offload
def histogram(counts: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    bins = counts.shape[0]
    # pragma acc parallel loop
    for b in range(bins):
        counts[b] = 0
    # pragma acc parallel loop
    for i in range(values.shape[0]):
        b = min(int(values[i] * bins), bins - 1)
        # pragma acc atomic
        counts[b] += 1
    return counts


def inputs(rng: np.random.Generator, dtype: Any, n: int, bins: int) -> tuple[Any, ...]:
    values = rng.random(n, dtype)
    values *= values
    return np.zeros(bins, np.int32), values


workload = pm.Workload(
    histogram,
    inputs,
    sizes={
        "test": {"n": 30_011, "bins": 37},
        "small": {"n": 2**18, "bins": 1024},
        "large": {"n": 2**26, "bins": 1024},
        "huge": {"n": 2**30, "bins": 1024},
    },
    answer=lambda counts: counts.sum(dtype=np.int64),
    expected=lambda n, bins: n,
    tour=True,
)
