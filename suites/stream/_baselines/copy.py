"""As array expressions."""

from typing import Any

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def copy(a: Any, c: Any) -> None:
    c[...] = a
