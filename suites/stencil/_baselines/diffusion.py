"""As array expressions."""

from typing import Any

import numpy as np
from portamark_suites.stencil.diffusion import RATE

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def diffusion(out: Any, u: Any, laplacian: Any, east: Any, south: Any) -> Any:
    around = u[:, :-2, 1:-1] + u[:, 2:, 1:-1] + u[:, 1:-1, :-2] + u[:, 1:-1, 2:]
    np.subtract(4 * u[:, 1:-1, 1:-1], around, out=laplacian[:, 1:-1, 1:-1])
    here = np.s_[:, 1:-2, 1:-2]
    for fluxes, there in ((east, np.s_[:, 1:-2, 2:-1]), (south, np.s_[:, 2:-1, 1:-2])):
        flux = laplacian[there] - laplacian[here]
        fluxes[here] = np.where(flux * (u[there] - u[here]) > 0, 0, flux)
    here = np.s_[:, 2:-2, 2:-2]
    divergence = east[here] - east[:, 2:-2, 1:-3] + south[here] - south[:, 1:-3, 2:-2]
    np.subtract(u[here], RATE * divergence, out=out[here])
    return out
