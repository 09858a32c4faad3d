"""Shortest paths between all pairs: n dependent sweeps of one matrix, with a conditional store.

No path gets shorter in the row or the column of the sweep's own vertex, so the sweep has no race.
The vertices lie on a hidden one-way ring of unit edges, and every other edge is longer than the
way round. So the mean distance is (n - 1) / 2.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm


@pm.offload
def floyd_warshall(distance: NDArray[Any]) -> NDArray[Any]:
    n = distance.shape[0]
    for k in range(n):
        # pragma acc parallel loop collapse(2)
        for i in range(n):
            for j in range(n):
                through = distance[i, k] + distance[k, j]
                if through < distance[i, j]:
                    distance[i, j] = through
    return distance


def inputs(rng: np.random.Generator, dtype: Any, n: int) -> tuple[Any, ...]:
    place = rng.permutation(n)
    around = (place - place[:, None]) % n
    detour = rng.integers(1, n, (n, n), endpoint=True)
    return (np.where(around > 1, around + detour, around).astype(dtype),)


workload = pm.Workload(
    floyd_warshall,
    inputs,
    sizes={"test": {"n": 43}, "small": {"n": 200}, "large": {"n": 1000}, "huge": {"n": 6000}},
    answer=lambda distance: distance.mean(dtype=np.float64),
    expected=lambda n: (n - 1) / 2,
)
