"""As array expressions."""

from typing import Any

import numpy as np

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def jacobi2d(u: Any, v: Any, steps: int) -> Any:
    for _ in range(steps):
        inner = v[1:-1, 1:-1]
        np.add(u[:-2, 1:-1], u[2:, 1:-1], out=inner)
        inner += u[1:-1, :-2]
        inner += u[1:-1, 2:]
        inner *= 0.25
        u, v = v, u
    return u
