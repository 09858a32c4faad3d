"""Lloyd's k-means on a plain array, whose second axis is marked as its fields.

The points lie in well-separated clouds, so no label depends on rounding, and the answer, the share
of points that end in their own cloud, is 1. A step moves each centre half way to its mean: the
whole way would converge at once, and no check could then see a skipped step.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

CLUSTERS = 8
FEATURES = 16
BATCH = 256  # points that one iteration adds up

Array = NDArray[Any]


@pm.offload
def kmeans(points: Array, centres: Array, labels: Array, sums: Array, steps: int) -> Array:
    # pragma acc transform fields(points: 1)
    n, batches = points.shape[0], sums.shape[0]
    for _ in range(steps):
        # pragma acc parallel loop
        for i in range(n):
            nearest, least = 0, math.inf
            for k in range(CLUSTERS):
                distance = 0.0
                for f in range(FEATURES):
                    distance += (points[i, f] - centres[k, f]) ** 2
                if distance < least:
                    nearest, least = k, distance
            labels[i] = nearest
        # pragma acc parallel loop
        for batch in range(batches):
            for k in range(CLUSTERS):
                for f in range(FEATURES + 1):
                    sums[batch, k, f] = 0
            for i in range(batch * BATCH, min(n, (batch + 1) * BATCH)):
                total = sums[batch, labels[i]]
                for f in range(FEATURES):
                    total[f] += points[i, f]
                total[FEATURES] += 1
        # pragma acc parallel loop collapse(2)
        for k in range(CLUSTERS):
            for f in range(FEATURES):
                mass = count = np.float64(0)
                for batch in range(batches):
                    mass += sums[batch, k, f]
                    count += sums[batch, k, FEATURES]
                if count > 0:
                    centres[k, f] = (centres[k, f] + mass / count) / 2
    return labels


def clouds(n: int) -> Array:
    """Each point's own cloud: scrambled, and known from its index alone."""
    return (np.arange(n, dtype=np.uint32) * np.uint32(2654435761) >> 16) % CLUSTERS


def inputs(rng: np.random.Generator, dtype: Any, n: int, steps: int) -> tuple[Any, ...]:
    middles = 4 * np.eye(CLUSTERS, FEATURES, dtype=dtype)
    points = rng.random((n, FEATURES), dtype) + middles[clouds(n)]
    sums = np.zeros((-(-n // BATCH), CLUSTERS, FEATURES + 1), dtype)
    return points, middles + rng.random(middles.shape, dtype), np.zeros(n, np.int32), sums, steps


workload = pm.Workload(
    kmeans,
    inputs,
    sizes={
        "test": {"n": 601, "steps": 2},
        "small": {"n": 2**15, "steps": 4},
        "large": {"n": 7_000_000, "steps": 4},
        "huge": {"n": 2**27, "steps": 4},
    },
    precisions=("float32", "float64"),
    layouts=("aos", "soa", "aosoa"),
    answer=lambda labels: np.mean(labels == clouds(len(labels))),
    expected=lambda n, steps: 1.0,
)
