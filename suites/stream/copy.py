"""`c = a`: one stream in and one out, with no arithmetic. 2 words an element."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm


@pm.offload
def copy(a: NDArray[Any], c: NDArray[Any]) -> None:
    # pragma acc parallel loop
    for i in range(a.shape[0]):
        c[i] = a[i]


def inputs(rng: np.random.Generator, dtype: Any, n: int) -> tuple[Any, ...]:
    return rng.random(n, dtype), np.zeros(n, dtype)


workload = pm.Workload(
    copy,
    inputs,
    sizes={
        "test": {"n": 30_011},
        "small": {"n": 2**18},
        "large": {"n": 2**25},
        "huge": {"n": 2**29},
    },
)
