"""As array expressions."""

from typing import Any

from portamark_suites.offload.convolution import FRAME, TAPS

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def convolution(out: Any, rows: Any, image: Any, across: Any, down: Any) -> Any:
    n = len(out)
    rows[...], out[...] = 0, 0
    for k in range(TAPS):
        rows += across[k] * image[:, FRAME - k : FRAME - k + n]
    for k in range(TAPS):
        out += down[k] * rows[FRAME - k : FRAME - k + n]
    return out
