"""All-pairs gravity with softening: arithmetic, with a root and a division for each pair.

Forces are equal and opposite, so the total momentum stays what it was. Orbits are chaotic, so the
steps are few.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm


@pm.offload
def nbody(bodies: NDArray[Any], dt: Any, softening: Any, steps: int) -> NDArray[Any]:
    n = bodies.shape[0]
    zero = dt - dt  # of the bodies' precision
    for _ in range(steps):
        # pragma acc parallel loop
        for i in range(n):
            ax = ay = az = zero
            for j in range(n):
                dx = bodies[j]["x"] - bodies[i]["x"]
                dy = bodies[j]["y"] - bodies[i]["y"]
                dz = bodies[j]["z"] - bodies[i]["z"]
                square = softening + dx * dx + dy * dy + dz * dz
                pull = bodies[j]["mass"] / (square * math.sqrt(square))
                ax += pull * dx
                ay += pull * dy
                az += pull * dz
            bodies[i]["vx"] += ax * dt
            bodies[i]["vy"] += ay * dt
            bodies[i]["vz"] += az * dt
        # pragma acc parallel loop
        for i in range(n):
            bodies[i]["x"] += bodies[i]["vx"] * dt
            bodies[i]["y"] += bodies[i]["vy"] * dt
            bodies[i]["z"] += bodies[i]["vz"] * dt
    return bodies


def momentum(bodies: NDArray[Any]) -> float:
    return float(np.sum(bodies["mass"] * bodies["vx"], dtype=np.float64))


def inputs(rng: np.random.Generator, dtype: Any, n: int, steps: int) -> tuple[Any, ...]:
    body = np.dtype([(name, dtype) for name in ("x", "y", "z", "mass", "vx", "vy", "vz")])
    bodies = (0.5 + rng.random((n, 7), dtype)).view(body).reshape(n)
    bodies["mass"] /= n
    bodies["vx"] /= momentum(bodies)
    return bodies, dtype(0.01), dtype(0.01), steps


workload = pm.Workload(
    nbody,
    inputs,
    sizes={
        "test": {"n": 101, "steps": 2},
        "small": {"n": 1024, "steps": 2},
        "large": {"n": 16_384, "steps": 2},
        "huge": {"n": 2**18, "steps": 2},
    },
    precisions=("float32", "float64"),
    layouts=("aos", "soa", "aosoa"),
    answer=momentum,
    expected=lambda n, steps: 1.0,
)
