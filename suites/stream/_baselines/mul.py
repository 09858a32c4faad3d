"""As array expressions."""

from typing import Any

import numpy as np

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def mul(b: Any, c: Any, s: float) -> None:
    np.multiply(c, s, out=b)
