"""Cross sections for Monte Carlo transport: binary searches in tables that exceed the cache.

A particle has an energy and is in a material, which mixes a few nuclides or many. Each nuclide has
its own grid of energies, and its cross sections are interpolated. They sum to 1 over the reactions,
as do the densities of a material, so each particle's cross sections sum to 1 too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

REACTIONS = 5
MIXED = (32, 4, 4, 6, 6, 8, 12, 20)  # nuclides in each material

Array = NDArray[Any]


@pm.offload
def lookup(out: Array, particles: tuple[Array, ...], materials: Any, tables: Any) -> Array:
    energy, material = particles
    starts, nuclides, densities = materials
    grid, sections = tables
    # pragma acc parallel loop
    for p in range(out.shape[0]):
        for r in range(REACTIONS):
            out[p, r] = 0
        for part in range(starts[material[p]], starts[material[p] + 1]):
            nuclide = nuclides[part]
            low, high = 0, grid.shape[1] - 1
            while high - low > 1:
                middle = (low + high) // 2
                if grid[nuclide, middle] > energy[p]:
                    high = middle
                else:
                    low = middle
            share = (energy[p] - grid[nuclide, low]) / (grid[nuclide, high] - grid[nuclide, low])
            for r in range(REACTIONS):
                below, above = sections[nuclide, low, r], sections[nuclide, high, r]
                out[p, r] += densities[part] * (below + share * (above - below))
    return out


def inputs(
    rng: np.random.Generator, dtype: Any, n: int, nuclides: int, points: int
) -> tuple[Any, ...]:
    if points < 2:
        raise ValueError("interpolation needs at least 2 points")
    grid = np.cumsum(0.1 + rng.random((nuclides, points)), axis=1)
    grid = (grid - grid[:, :1]) / (grid[:, -1:] - grid[:, :1])
    sections = rng.random((nuclides, points, REACTIONS), dtype)
    sections /= np.einsum("npr->np", sections)[..., None]
    densities = np.concatenate([rng.dirichlet(np.ones(count)) for count in MIXED]).astype(dtype)
    materials = np.cumsum([0, *MIXED]), rng.integers(0, nuclides, sum(MIXED)), densities
    particles = rng.random(n, dtype), rng.integers(0, len(MIXED), n, np.int32)
    return np.zeros((n, REACTIONS), dtype), particles, materials, (grid.astype(dtype), sections)


workload = pm.Workload(
    lookup,
    inputs,
    sizes={
        "test": {"n": 503, "nuclides": 7, "points": 101},
        "small": {"n": 5000, "nuclides": 32, "points": 1000},
        "large": {"n": 200_000, "nuclides": 64, "points": 100_000},
        "huge": {"n": 2**25, "nuclides": 64, "points": 1_000_000},
    },
    answer=lambda out: out.sum(dtype=np.float64) / len(out),
    expected=lambda n, nuclides, points: 1.0,
)
