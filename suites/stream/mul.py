"""`b = s c`: one stream in and one out. 2 words and 1 flop an element."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm


@pm.offload
def mul(b: NDArray[Any], c: NDArray[Any], s: float) -> None:
    # pragma acc parallel loop
    for i in range(b.shape[0]):
        b[i] = s * c[i]


def inputs(rng: np.random.Generator, dtype: Any, n: int) -> tuple[Any, ...]:
    return np.zeros(n, dtype), rng.random(n, dtype), dtype(0.4)


workload = pm.Workload(
    mul,
    inputs,
    sizes={
        "test": {"n": 30_011},
        "small": {"n": 2**18},
        "large": {"n": 2**25},
        "huge": {"n": 2**29},
    },
)
