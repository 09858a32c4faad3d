"""The covariance of n variables over m samples: column means, then a triangle of products.

Each variable is scaled to a variance of 1, so that is the mean of the diagonal.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

Array = NDArray[Any]


@pm.offload
def covariance(cov: Array, data: Array, mean: Array) -> Array:
    m, n = data.shape
    # pragma acc parallel loop
    for j in range(n):
        total = 0.0
        for k in range(m):
            total += data[k, j]
        mean[j] = total / m
    # pragma acc parallel loop collapse(2)
    for k in range(m):
        for j in range(n):
            data[k, j] -= mean[j]
    # pragma acc parallel loop
    for i in range(n):
        # pragma acc loop
        for j in range(i, n):
            total = 0.0
            for k in range(m):
                total += data[k, i] * data[k, j]
            cov[i, j] = cov[j, i] = total / (m - 1)
    return cov


def inputs(rng: np.random.Generator, dtype: Any, n: int, m: int) -> tuple[Any, ...]:
    if m < 2:
        raise ValueError("a variance needs m of at least 2")
    data = rng.random((m, n)) + rng.random((m, 1))  # a common part, so that they are correlated
    data /= data.std(axis=0, ddof=1)
    return np.zeros((n, n), dtype), data.astype(dtype), np.zeros(n, dtype)


workload = pm.Workload(
    covariance,
    inputs,
    sizes={
        "test": {"n": 53, "m": 67},
        "small": {"n": 200, "m": 240},
        "large": {"n": 1200, "m": 1300},
        "huge": {"n": 7000, "m": 7000},
    },
    answer=lambda cov: cov.diagonal().mean(dtype=np.float64),
    expected=lambda n, m: 1.0,
)
