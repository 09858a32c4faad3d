"""`y = a^T (a x)`: one pass along the rows of a matrix, and one down its columns.

The answer is `x . y` over the squared length of `a x`, which is 1.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

Array = NDArray[Any]


@pm.offload
def atax(y: Array, a: Array, x: Array, ax: Array) -> tuple[Array, ...]:
    rows, columns = a.shape
    # pragma acc parallel loop
    for i in range(rows):
        total = 0.0
        for j in range(columns):
            total += a[i, j] * x[j]
        ax[i] = total
    # pragma acc parallel loop
    for j in range(columns):
        total = 0.0
        for i in range(rows):
            total += a[i, j] * ax[i]
        y[j] = total
    return x, ax, y


def inputs(rng: np.random.Generator, dtype: Any, n: int) -> tuple[Any, ...]:
    return np.zeros(n, dtype), rng.random((n, n), dtype), rng.random(n, dtype), np.zeros(n, dtype)


def quotient(vectors: tuple[Array, ...]) -> float:
    x, ax, y = (vector.astype(np.float64) for vector in vectors)
    with np.errstate(invalid="ignore"):  # a wrong run may leave zeros
        return float(np.sum(x * y) / np.sum(ax * ax))


workload = pm.Workload(
    atax,
    inputs,
    sizes={"test": {"n": 211}, "small": {"n": 500}, "large": {"n": 8000}, "huge": {"n": 40_000}},
    answer=quotient,
    expected=lambda n: 1.0,
)
