"""Explicit steps of the heat equation on a 7-point stencil: three planes to keep in cache.

The faces are 0, so the lowest sine mode of any field decays by a known factor in each step.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

RATE = 0.1  # the time step over the squared spacing; stable up to 1/6
KEPT = 1 - 6 * RATE


@pm.offload
def heat3d(u: NDArray[Any], v: NDArray[Any], steps: int) -> NDArray[Any]:
    for _ in range(steps):
        # pragma acc parallel loop collapse(3)
        for k in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                for i in range(1, u.shape[2] - 1):
                    v[k, j, i] = KEPT * u[k, j, i] + RATE * (
                        u[k - 1, j, i] + u[k + 1, j, i]
                        + u[k, j - 1, i] + u[k, j + 1, i]
                        + u[k, j, i - 1] + u[k, j, i + 1]
                    )  # fmt: skip
        u, v = v, u
    return u


def lowest_mode(u: NDArray[Any]) -> float:
    wave = np.sin(np.linspace(0, np.pi, len(u))) * 2 / (len(u) - 1)
    return float(wave @ np.einsum("kji,i->kj", u, wave) @ wave)


def inputs(rng: np.random.Generator, dtype: Any, n: int, steps: int) -> tuple[Any, ...]:
    if n < 3:
        raise ValueError("n counts the faces, so it must be at least 3")
    u = rng.random((n, n, n), dtype)
    u[[0, -1]] = u[:, [0, -1]] = u[:, :, [0, -1]] = 0
    u /= lowest_mode(u)
    return u, np.zeros((n, n, n), dtype), steps


workload = pm.Workload(
    heat3d,
    inputs,
    sizes={
        "test": {"n": 27, "steps": 3},
        "small": {"n": 64, "steps": 16},
        "large": {"n": 320, "steps": 16},
        "huge": {"n": 928, "steps": 16},
    },
    answer=lowest_mode,
    expected=lambda n, steps: (KEPT + 6 * RATE * math.cos(math.pi / (n - 1))) ** steps,
    tour=True,
)
