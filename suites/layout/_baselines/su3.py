"""As a product of stacked matrices."""

from typing import Any

import numpy as np

import portamark as pm


@pm.baseline("numpy")
def su3(c: Any, a: Any, b: Any) -> Any:
    np.matmul(a["link"]["e"], b, out=c["link"]["e"])
    return c
