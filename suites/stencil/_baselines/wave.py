"""As array expressions."""

from typing import Any

from portamark_suites.stencil.wave import C0, C1, C2, C3, C4, REACH

import portamark as pm


def shifted(u: Any, axis: int, distance: int) -> Any:
    spans = [slice(REACH, -REACH)] * 3
    spans[axis] = slice(REACH + distance, u.shape[axis] - REACH + distance)
    return u[tuple(spans)]


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def wave(u: Any, before: Any, courant: Any, steps: int) -> Any:
    inner = (slice(REACH, -REACH),) * 3
    for _ in range(steps):
        laplacian = 3 * C0 * u[inner]
        for r, weight in enumerate((C1, C2, C3, C4), start=1):
            shell = shifted(u, 0, -r) + shifted(u, 0, r)
            for axis, distance in ((1, -r), (1, r), (2, -r), (2, r)):
                shell += shifted(u, axis, distance)
            shell *= weight
            laplacian += shell
        before[inner] = 2 * u[inner] - before[inner] + courant[inner] * laplacian
        u, before = before, u
    return u
