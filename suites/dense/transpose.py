"""A transpose into a second matrix: one side is read or written across its rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm


@pm.offload
def transpose(out: NDArray[Any], a: NDArray[Any]) -> None:
    # pragma acc parallel loop collapse(2)
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[j, i] = a[i, j]


def inputs(rng: np.random.Generator, dtype: Any, n: int) -> tuple[Any, ...]:
    return np.zeros((n, n), dtype), rng.random((n, n), dtype)


workload = pm.Workload(
    transpose,
    inputs,
    sizes={"test": {"n": 157}, "small": {"n": 400}, "large": {"n": 5600}, "huge": {"n": 28_000}},
    tour=True,
)
