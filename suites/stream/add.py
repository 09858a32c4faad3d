"""`c = a + b`: two streams in and one out. 3 words and 1 flop an element."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm


@pm.offload
def add(a: NDArray[Any], b: NDArray[Any], c: NDArray[Any]) -> None:
    # pragma acc parallel loop
    for i in range(a.shape[0]):
        c[i] = a[i] + b[i]


def inputs(rng: np.random.Generator, dtype: Any, n: int) -> tuple[Any, ...]:
    return rng.random(n, dtype), rng.random(n, dtype), np.zeros(n, dtype)


workload = pm.Workload(
    add,
    inputs,
    sizes={
        "test": {"n": 30_011},
        "small": {"n": 2**18},
        "large": {"n": 2**25},
        "huge": {"n": 2**29},
    },
)
