"""As array expressions."""

from typing import Any

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def nstream(a: Any, b: Any, c: Any, s: float) -> None:
    a += b + s * c
