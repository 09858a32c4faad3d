"""Breadth-first search, a level at a time: scattered reads, and frontiers of very uneven size.

Each vertex has an edge to the next one besides its random edges, so the search reaches all n.
It has no floats: its one precision stands for 32-bit integers.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

UNSEEN = -1

Array = NDArray[Any]


@pm.offload
def bfs(level: Array, marked: Array, starts: Array, neighbours: Array, source: int) -> int:
    n = level.shape[0]
    # pragma acc parallel loop
    for v in range(n):
        level[v] = 0 if v == source else UNSEEN
        marked[v] = 0
    depth, found, reached = 0, 1, 1
    while found and reached < n:
        # pragma acc parallel loop
        for v in range(n):
            if level[v] == depth:
                for edge in range(starts[v], starts[v + 1]):
                    w = neighbours[edge]
                    if level[w] == UNSEEN:
                        # pragma acc atomic
                        marked[w] |= 1
        depth, found = depth + 1, 0
        # pragma acc parallel loop reduction(+:found)
        for v in range(n):
            if marked[v] and level[v] == UNSEEN:
                level[v] = depth
                found += 1
        reached += found
    return reached


def inputs(rng: np.random.Generator, dtype: Any, n: int, degree: int) -> tuple[Any, ...]:
    starts = np.concatenate([[0], np.cumsum(rng.geometric(1 / degree, n))])
    neighbours = rng.integers(0, n, starts[-1], np.int32)
    neighbours[starts[:-1]] = np.roll(np.arange(n), -1)
    return np.zeros(n, np.int32), np.zeros(n, np.int32), starts, neighbours, 0


workload = pm.Workload(
    bfs,
    inputs,
    sizes={
        "test": {"n": 3001, "degree": 6},
        "small": {"n": 2**15, "degree": 24},
        "large": {"n": 3_000_000, "degree": 24},
        "huge": {"n": 2**26, "degree": 24},
    },
    precisions=("float32",),
    expected=lambda n, degree: n,
)
