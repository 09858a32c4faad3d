"""As array expressions."""

from typing import Any

from portamark_suites.stencil.fdtd2d import ELECTRIC, MAGNETIC

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def fdtd2d(ex: Any, ey: Any, hz: Any, source: Any) -> Any:
    for t in range(len(source)):
        ey[0] = source[t]
        ey[1:] -= ELECTRIC * (hz[1:] - hz[:-1])
        ex[:, 1:] -= ELECTRIC * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= MAGNETIC * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz
