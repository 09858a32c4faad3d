"""As array expressions."""

from typing import Any

import numpy as np
from portamark_suites.stencil.srad import STEP

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def srad(image: Any, c: Any, north: Any, south: Any, west: Any, east: Any, steps: int) -> Any:
    for _ in range(steps):
        mean = image.mean()
        speckle = ((image * image).mean() - mean * mean) / (mean * mean)
        wide = np.pad(image, 1, mode="edge")
        np.subtract(wide[:-2, 1:-1], image, out=north)
        np.subtract(wide[2:, 1:-1], image, out=south)
        np.subtract(wide[1:-1, :-2], image, out=west)
        np.subtract(wide[1:-1, 2:], image, out=east)
        gradient = (north * north + south * south + west * west + east * east) / (image * image)
        laplacian = (north + south + west + east) / image
        variation = (gradient / 2 - laplacian**2 / 16) / (1 + laplacian / 4) ** 2
        c[...] = (1 / (1 + (variation - speckle) / (speckle * (1 + speckle)))).clip(0, 1)
        wide = np.pad(c, 1, mode="edge")
        image += STEP / 4 * (c * north + wide[2:, 1:-1] * south + c * west + wide[1:-1, 2:] * east)
    return image
