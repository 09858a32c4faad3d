"""The acoustic wave equation, of eighth order in space: 25 points, and nine planes to keep.

The speed of sound varies from cell to cell. Each step overwrites the field before the last.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

# The central difference for a second derivative, from the middle outwards.
C0, C1, C2, C3, C4 = -205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560
REACH = 4

Grid = NDArray[Any]


def shell(u: Grid, k: int, j: int, i: int, r: int) -> Any:
    return (
        u[k - r, j, i] + u[k + r, j, i]
        + u[k, j - r, i] + u[k, j + r, i]
        + u[k, j, i - r] + u[k, j, i + r]
    )  # fmt: skip


@pm.offload
def wave(u: Grid, before: Grid, courant: Grid, steps: int) -> Grid:
    for _ in range(steps):
        # pragma acc parallel loop collapse(3)
        for k in range(REACH, u.shape[0] - REACH):
            for j in range(REACH, u.shape[1] - REACH):
                for i in range(REACH, u.shape[2] - REACH):
                    laplacian = (
                        3 * C0 * u[k, j, i]
                        + C1 * shell(u, k, j, i, 1)
                        + C2 * shell(u, k, j, i, 2)
                        + C3 * shell(u, k, j, i, 3)
                        + C4 * shell(u, k, j, i, 4)
                    )
                    before[k, j, i] = (
                        2 * u[k, j, i] - before[k, j, i] + courant[k, j, i] * laplacian
                    )
        u, before = before, u
    return u


def inputs(rng: np.random.Generator, dtype: Any, n: int, steps: int) -> tuple[Any, ...]:
    if n <= 2 * REACH:
        raise ValueError(f"n counts the boundary, so it must be above {2 * REACH}")
    u, courant = rng.random((n, n, n), dtype), rng.random((n, n, n), dtype)
    courant += 1
    courant /= 12  # the square of speed x time step / spacing; stable up to 0.205
    return u, u.copy(), courant, steps


workload = pm.Workload(
    wave,
    inputs,
    sizes={
        "test": {"n": 27, "steps": 3},
        "small": {"n": 56, "steps": 8},
        "large": {"n": 272, "steps": 8},
        "huge": {"n": 816, "steps": 8},
    },
)
