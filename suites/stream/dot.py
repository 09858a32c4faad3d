"""`a . b`: two streams in, and a reduction. 2 words and 2 flops an element."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm


@pm.offload
def dot(a: NDArray[Any], b: NDArray[Any]) -> float:
    total = 0.0
    # pragma acc parallel loop reduction(+:total)
    for i in range(a.shape[0]):
        total += a[i] * b[i]
    return total


def inputs(rng: np.random.Generator, dtype: Any, n: int) -> tuple[Any, ...]:
    return rng.random(n, dtype), rng.random(n, dtype)


workload = pm.Workload(
    dot,
    inputs,
    sizes={
        "test": {"n": 30_011},
        "small": {"n": 2**18},
        "large": {"n": 2**25},
        "huge": {"n": 2**29},
    },
    tour=True,
)
