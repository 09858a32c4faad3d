"""Particles under gravity: nested records of 20 numbers, of which a step reads 6 and writes 4.

In AoS, the other fields share their cache lines. With no drag, the mean height follows a parabola.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

DT = 2.0**-7
GRAVITY = -9.75


@pm.offload
def particles(p: NDArray[Any], steps: int) -> NDArray[Any]:
    for _ in range(steps):
        # pragma acc parallel loop
        for i in range(p.shape[0]):
            position, velocity = p[i]["position"], p[i]["velocity"]
            velocity["z"] += GRAVITY * DT
            position["x"] += velocity["x"] * DT
            position["y"] += velocity["y"] * DT
            position["z"] += velocity["z"] * DT
    return p


def inputs(rng: np.random.Generator, dtype: Any, n: int, steps: int) -> tuple[Any, ...]:
    vector = [("x", dtype), ("y", dtype), ("z", dtype)]
    material = [("mass", dtype), ("charge", dtype), ("radius", dtype), ("temperature", dtype)]
    particle = np.dtype(
        [
            ("position", vector),
            ("velocity", vector),
            ("origin", vector),
            ("spin", vector),
            ("material", material),
            ("colour", dtype, (4,)),
        ]
    )
    p = rng.random((n, 20), dtype).view(particle).reshape(n)
    for name, mean in (("position", 10), ("velocity", 0)):
        p[name]["z"] += mean - p[name]["z"].mean(dtype=np.float64)
    return p, steps


workload = pm.Workload(
    particles,
    inputs,
    sizes={
        "test": {"n": 5003, "steps": 3},
        "small": {"n": 2**16, "steps": 16},
        "large": {"n": 6_000_000, "steps": 16},
        "huge": {"n": 2**27, "steps": 16},
    },
    precisions=("float32", "float64"),
    layouts=("aos", "soa", "aosoa"),
    answer=lambda p: p["position"]["z"].mean(dtype=np.float64),
    expected=lambda n, steps: 10 + GRAVITY * DT**2 * steps * (steps + 1) / 2,
    tour=True,
)
