"""By BLAS."""

from typing import Any

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def atax(y: Any, a: Any, x: Any, ax: Any) -> tuple[Any, ...]:
    ax[...] = a @ x
    y[...] = ax @ a
    return x, ax, y
