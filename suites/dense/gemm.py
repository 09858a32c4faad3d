"""`c = alpha a b + beta c` as the textbook triple loop: arithmetic, if operands are reused.

Each row of the three matrices sums to 1, so each row of the result sums to `alpha + beta`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

ALPHA, BETA = 1.5, 0.25

Matrix = NDArray[Any]


@pm.offload
def gemm(c: Matrix, a: Matrix, b: Matrix, alpha: float, beta: float) -> Matrix:
    # pragma acc parallel loop collapse(2)
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = alpha * total + beta * c[i, j]
    return c


def inputs(rng: np.random.Generator, dtype: Any, n: int) -> tuple[Any, ...]:
    matrices = [rng.random((n, n), dtype) for _ in range(3)]
    for matrix in matrices:
        matrix /= matrix.sum(axis=1, keepdims=True, dtype=np.float64)
    return *matrices, ALPHA, BETA


workload = pm.Workload(
    gemm,
    inputs,
    sizes={"test": {"n": 53}, "small": {"n": 200}, "large": {"n": 1100}, "huge": {"n": 6000}},
    answer=lambda c: c.sum(dtype=np.float64) / len(c),
    expected=lambda n: ALPHA + BETA,
)
