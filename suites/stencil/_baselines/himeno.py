"""As array expressions."""

from typing import Any

import numpy as np
from portamark_suites.stencil.himeno import OMEGA

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def himeno(
    a: Any, b: Any, c: Any, p: Any, bnd: Any, wrk1: Any, wrk2: Any, steps: int
) -> list[float]:
    def at(*offsets: int) -> Any:
        return p[tuple(slice(1 + d, n - 1 + d) for d, n in zip(offsets, p.shape, strict=True))]

    a, b, c, bnd, wrk1, wrk2 = (each[..., 1:-1, 1:-1, 1:-1] for each in (a, b, c, bnd, wrk1, wrk2))
    here, residuals = at(0, 0, 0), []
    for _ in range(steps):
        s0 = a[0] * at(1, 0, 0) + a[1] * at(0, 1, 0) + a[2] * at(0, 0, 1)
        s0 += b[0] * (at(1, 1, 0) - at(1, -1, 0) - at(-1, 1, 0) + at(-1, -1, 0))
        s0 += b[1] * (at(0, 1, 1) - at(0, -1, 1) - at(0, 1, -1) + at(0, -1, -1))
        s0 += b[2] * (at(1, 0, 1) - at(-1, 0, 1) - at(1, 0, -1) + at(-1, 0, -1))
        s0 += c[0] * at(-1, 0, 0)
        s0 += c[1] * at(0, -1, 0)
        s0 += c[2] * at(0, 0, -1)
        s0 += wrk1
        ss = (s0 * a[3] - here) * bnd
        residuals.append((ss * ss).sum())
        np.add(here, OMEGA * ss, out=wrk2)
        here[...] = wrk2
    return residuals
