"""Lattice Boltzmann, D3Q19 with BGK collisions: 19 streams in, each from a neighbour, and 19 out.

The box is periodic, through a layer of ghost cells. It holds a Taylor-Green vortex, whose speed
decays as exp(-2 nu k^2 t); the answer is the viscosity nu that the measured decay implies.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

CX = (0, 1, -1, 0, 0, 0, 0, 1, -1, 1, -1, 1, -1, 1, -1, 0, 0, 0, 0)
CY = (0, 0, 0, 1, -1, 0, 0, 1, -1, -1, 1, 0, 0, 0, 0, 1, -1, 1, -1)
CZ = (0, 0, 0, 0, 0, 1, -1, 0, 0, 0, 0, 1, -1, -1, 1, 1, -1, -1, 1)
WEIGHTS = (1 / 3,) + (1 / 18,) * 6 + (1 / 36,) * 12
Q = 19
TAU = 0.8
VISCOSITY = (TAU - 0.5) / 3
SPEED = 0.02

Lattice = NDArray[Any]


def equilibrium(q: int, density: Any, ux: Any, uy: Any, uz: Any, square: Any) -> Any:
    along = CX[q] * ux + CY[q] * uy + CZ[q] * uz
    return WEIGHTS[q] * density * (1 - 1.5 * square + along * (3 + 4.5 * along))


@pm.offload
def wrap_around(cells: Lattice) -> None:
    n = cells.shape[0] - 2
    # pragma acc parallel loop collapse(2)
    for z in range(1, n + 1):
        for y in range(1, n + 1):
            cells[z, y, 0], cells[z, y, n + 1] = cells[z, y, n], cells[z, y, 1]
    # pragma acc parallel loop collapse(2)
    for z in range(1, n + 1):
        for x in range(n + 2):
            cells[z, 0, x], cells[z, n + 1, x] = cells[z, n, x], cells[z, 1, x]
    # pragma acc parallel loop collapse(2)
    for y in range(n + 2):
        for x in range(n + 2):
            cells[0, y, x], cells[n + 1, y, x] = cells[n, y, x], cells[1, y, x]


@pm.offload
def lbm(old: Lattice, new: Lattice, steps: int) -> tuple[Lattice, int]:
    n = old.shape[0] - 2
    for _ in range(steps):
        wrap_around(old)
        # pragma acc parallel loop collapse(3)
        for z in range(1, n + 1):
            for y in range(1, n + 1):
                for x in range(1, n + 1):
                    f = np.empty(Q, old["f"].dtype)
                    density = ux = uy = uz = 0.0
                    for q in range(Q):
                        f[q] = old[z - CZ[q], y - CY[q], x - CX[q]]["f"][q]
                        density += f[q]
                        ux += CX[q] * f[q]
                        uy += CY[q] * f[q]
                        uz += CZ[q] * f[q]
                    ux, uy, uz = ux / density, uy / density, uz / density
                    square = ux * ux + uy * uy + uz * uz
                    for q in range(Q):
                        settled = equilibrium(q, density, ux, uy, uz, square)
                        new[z, y, x]["f"][q] = f[q] + (1 / TAU) * (settled - f[q])
        old, new = new, old
    return old, steps


def vortex(n: int) -> tuple[Any, Any, float]:
    """The phases along y and x, and the wave number."""
    k = 2 * math.pi / n
    return k * np.arange(n)[:, None], k * np.arange(n)[None, :], k


def inputs(rng: np.random.Generator, dtype: Any, n: int, steps: int) -> tuple[Any, ...]:
    if n < 4:
        raise ValueError("the vortex needs n of at least 4")
    y, x, k = vortex(n)
    ux, uy = SPEED * np.sin(x) * np.cos(y), -SPEED * np.cos(x) * np.sin(y)
    density = 1 + 0.75 * SPEED**2 * (np.cos(2 * x) + np.cos(2 * y))
    strain = SPEED * k * np.cos(x) * np.cos(y)
    old, new = (np.zeros((n + 2,) * 3, [("f", dtype, (Q,))]) for _ in range(2))
    plane = np.empty((n, n, Q))
    for q in range(Q):
        # What the stress adds after a collision. Without it the first steps would decay otherwise.
        stress = -3 * WEIGHTS[q] * (TAU - 1) * (CX[q] ** 2 - CY[q] ** 2) * strain
        plane[..., q] = equilibrium(q, density, ux, uy, 0, ux * ux + uy * uy) + stress
    old["f"][1:-1, 1:-1, 1:-1] = plane
    return old, new, steps


def random_inputs(rng: np.random.Generator, dtype: Any, n: int, steps: int) -> tuple[Any, ...]:
    """The vortex is the same in every plane, and would hide a wrong step along z."""
    cell = np.dtype([("f", dtype, (Q,))])
    old = (0.9 + 0.2 * rng.random((n + 2, n + 2, n + 2, Q), dtype)) * np.array(WEIGHTS, dtype)
    return old.view(cell)[..., 0], np.zeros((n + 2,) * 3, cell), steps


def viscosity(result: tuple[Lattice, int]) -> float:
    cells, steps = result
    f = cells["f"][1, 1:-1, 1:-1].astype(np.float64)
    y, x, k = vortex(len(f))
    speed = 4 * np.mean(f @ CX / f.sum(axis=-1) * np.sin(x) * np.cos(y))
    return -math.log(speed / SPEED) / (2 * k * k * steps)


workload = pm.Workload(
    lbm,
    inputs,
    sizes={
        "test": {"n": 9, "steps": 2},
        "small": {"n": 32, "steps": 8},
        "large": {"n": 144, "steps": 8},
        "huge": {"n": 416, "steps": 8},
    },
    precisions=("float32", "float64"),
    layouts=("aos", "soa", "aosoa"),
    other_inputs=(random_inputs,),
    answer=viscosity,
    expected=lambda n, steps: VISCOSITY if n >= 32 else None,  # the lattice's error is O(1 / n^2)
    result_tolerance=0.02,
)
