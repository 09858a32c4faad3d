"""As array expressions, on the records' fields."""

from typing import Any

from portamark_suites.layout.particles import DT, GRAVITY

import portamark as pm


@pm.baseline("numpy")
def particles(p: Any, steps: int) -> Any:
    position, velocity = p["position"], p["velocity"]
    for _ in range(steps):
        velocity["z"] += GRAVITY * DT
        for axis in "xyz":
            position[axis] += velocity[axis] * DT
    return p
