"""As array expressions."""

from typing import Any

import numpy as np

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def histogram(counts: Any, values: Any) -> Any:
    bins = len(counts)
    places = np.minimum((values * bins).astype(np.intp), bins - 1)
    counts[...] = np.bincount(places, minlength=bins)
    return counts
