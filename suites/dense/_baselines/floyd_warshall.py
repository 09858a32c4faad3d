"""As array expressions."""

from typing import Any

import numpy as np

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def floyd_warshall(distance: Any) -> Any:
    through = np.empty_like(distance)
    for k in range(len(distance)):
        np.add(distance[:, k, None], distance[k], out=through)
        np.minimum(distance, through, out=distance)
    return distance
