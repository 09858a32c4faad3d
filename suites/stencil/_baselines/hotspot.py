"""As array expressions."""

from typing import Any

import numpy as np
from portamark_suites.stencil.hotspot import AMBIENT, GX, GY, GZ, STEP

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def hotspot(old: Any, new: Any, power: Any, steps: int) -> Any:
    for _ in range(steps):
        wide = np.pad(old, 1, mode="edge")
        down = wide[:-2, 1:-1] + wide[2:, 1:-1] - 2 * old
        across = wide[1:-1, :-2] + wide[1:-1, 2:] - 2 * old
        np.add(old, STEP * (power + GY * down + GX * across + GZ * (AMBIENT - old)), out=new)
        old, new = new, old
    return old
