"""As array expressions."""

from typing import Any

import numpy as np

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def add(a: Any, b: Any, c: Any) -> None:
    np.add(a, b, out=c)
