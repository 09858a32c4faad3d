"""Jacobi sweeps of the 5-point Laplace stencil: bandwidth, with three rows to keep in cache.

The edges are 0, so the lowest sine mode of any field decays by cos(pi / (n - 1)) in each sweep.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm


@pm.offload
def jacobi2d(u: NDArray[Any], v: NDArray[Any], steps: int) -> NDArray[Any]:
    for _ in range(steps):
        # pragma acc parallel loop collapse(2)
        for j in range(1, u.shape[0] - 1):
            for i in range(1, u.shape[1] - 1):
                v[j, i] = 0.25 * (u[j - 1, i] + u[j + 1, i] + u[j, i - 1] + u[j, i + 1])
        u, v = v, u
    return u


def lowest_mode(u: NDArray[Any]) -> float:
    wave = np.sin(np.linspace(0, np.pi, len(u))) * 2 / (len(u) - 1)
    return float(np.einsum("ji,i->j", u, wave) @ wave)


def inputs(rng: np.random.Generator, dtype: Any, n: int, steps: int) -> tuple[Any, ...]:
    if n < 3:
        raise ValueError("n counts the edges, so it must be at least 3")
    u = rng.random((n, n), dtype)
    u[[0, -1]] = u[:, [0, -1]] = 0
    u /= lowest_mode(u)
    return u, np.zeros((n, n), dtype), steps


workload = pm.Workload(
    jacobi2d,
    inputs,
    sizes={
        "test": {"n": 131, "steps": 3},
        "small": {"n": 512, "steps": 16},
        "large": {"n": 5600, "steps": 16},
        "huge": {"n": 28_000, "steps": 16},
    },
    answer=lowest_mode,
    expected=lambda n, steps: math.cos(math.pi / (n - 1)) ** steps,
)
