"""By BLAS."""

from typing import Any

import numpy as np

import portamark as pm


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def covariance(cov: Any, data: Any, mean: Any) -> Any:
    mean[...] = data.mean(axis=0, dtype=np.float64)
    data -= mean
    np.divide(data.T @ data, len(data) - 1, out=cov)
    return cov
