"""As array expressions. The edges are 0, so sums and updates take whole arrays."""

from typing import Any

import numpy as np

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def cg(
    x: Any, b: Any, r: Any, p: Any, q: Any, tolerance: float, steps: int
) -> tuple[Any, Any, float]:
    x[...] = 0
    r[...] = p[...] = b
    square = float(np.vdot(r, r))
    for _ in range(steps):
        if square**0.5 <= tolerance:
            break
        around = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]
        np.subtract(4 * p[1:-1, 1:-1], around, out=q[1:-1, 1:-1])
        alpha = square / float(np.vdot(p, q))
        x += alpha * p
        r -= alpha * q
        square, previous = float(np.vdot(r, r)), square
        p *= square / previous
        p += r
    return x, b, square**0.5
