"""Horizontal diffusion of fourth order, as in weather models: three stages through temporaries.

A Laplacian gives fluxes, which are cut where they would steepen the field, and their divergence
updates it. The field is level near the edges, so nothing flows out, and its mean stays 1.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

RATE = 1 / 64
MARGIN = 4

Grid = NDArray[Any]


def limited(flux: Any, slope: Any) -> Any:
    return 0.0 if flux * slope > 0 else flux


@pm.offload
def diffusion(out: Grid, u: Grid, laplacian: Grid, east: Grid, south: Grid) -> Grid:
    levels, rows, columns = u.shape
    # pragma acc parallel loop collapse(3)
    for k in range(levels):
        for j in range(1, rows - 1):
            for i in range(1, columns - 1):
                laplacian[k, j, i] = 4 * u[k, j, i] - (
                    u[k, j - 1, i] + u[k, j + 1, i] + u[k, j, i - 1] + u[k, j, i + 1]
                )
    # pragma acc parallel loop collapse(3)
    for k in range(levels):
        for j in range(1, rows - 2):
            for i in range(1, columns - 2):
                here = laplacian[k, j, i]
                east[k, j, i] = limited(laplacian[k, j, i + 1] - here, u[k, j, i + 1] - u[k, j, i])
                south[k, j, i] = limited(laplacian[k, j + 1, i] - here, u[k, j + 1, i] - u[k, j, i])
    # pragma acc parallel loop collapse(3)
    for k in range(levels):
        for j in range(2, rows - 2):
            for i in range(2, columns - 2):
                out[k, j, i] = u[k, j, i] - RATE * (
                    east[k, j, i] - east[k, j, i - 1] + south[k, j, i] - south[k, j - 1, i]
                )
    return out


def inputs(rng: np.random.Generator, dtype: Any, n: int, levels: int) -> tuple[Any, ...]:
    if n <= 2 * MARGIN:
        raise ValueError(f"n counts the level edges, so it must be above {2 * MARGIN}")
    u = np.full((levels, n, n), 0.5, dtype)
    u[:, MARGIN:-MARGIN, MARGIN:-MARGIN] = rng.random((levels, *[n - 2 * MARGIN] * 2), dtype)
    u /= u.mean(dtype=np.float64)
    return u.copy(), u, *(np.zeros_like(u) for _ in range(3))


workload = pm.Workload(
    diffusion,
    inputs,
    sizes={
        "test": {"n": 53, "levels": 5},
        "small": {"n": 96, "levels": 8},
        "large": {"n": 400, "levels": 80},
        "huge": {"n": 2048, "levels": 80},
    },
    answer=lambda out: out.mean(dtype=np.float64),
    expected=lambda n, levels: 1.0,
)
