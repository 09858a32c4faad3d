"""Himeno's 19-point pressure solver: fourteen float32 streams and a reduction, 34 flops a point.

The grid is n x n x 2n with its boundary. The answer is the residual of the third sweep.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

OMEGA = 0.8
# From float32 fields and a float64 sum. The figures usually quoted carry a float32 sum's error.
RESIDUALS = {32: 6.229796e-3, 64: 3.296794e-3, 128: 1.693459e-3}

Field = NDArray[np.float32]


@pm.offload
def himeno(
    a: Field, b: Field, c: Field, p: Field, bnd: Field, wrk1: Field, wrk2: Field, steps: int
) -> list[float]:
    # pragma acc transform fields(a: 0) fields(b: 0) fields(c: 0)
    ni, nj, nk = p.shape
    residuals = []
    for _ in range(steps):
        gosa = 0.0
        # pragma acc parallel loop collapse(3) reduction(+:gosa)
        for i in range(1, ni - 1):
            for j in range(1, nj - 1):
                for k in range(1, nk - 1):
                    s0 = (
                        a[0, i, j, k] * p[i + 1, j, k]
                        + a[1, i, j, k] * p[i, j + 1, k]
                        + a[2, i, j, k] * p[i, j, k + 1]
                        + b[0, i, j, k] * (p[i + 1, j + 1, k] - p[i + 1, j - 1, k]
                                           - p[i - 1, j + 1, k] + p[i - 1, j - 1, k])
                        + b[1, i, j, k] * (p[i, j + 1, k + 1] - p[i, j - 1, k + 1]
                                           - p[i, j + 1, k - 1] + p[i, j - 1, k - 1])
                        + b[2, i, j, k] * (p[i + 1, j, k + 1] - p[i - 1, j, k + 1]
                                           - p[i + 1, j, k - 1] + p[i - 1, j, k - 1])
                        + c[0, i, j, k] * p[i - 1, j, k]
                        + c[1, i, j, k] * p[i, j - 1, k]
                        + c[2, i, j, k] * p[i, j, k - 1]
                        + wrk1[i, j, k]
                    )  # fmt: skip
                    ss = (s0 * a[3, i, j, k] - p[i, j, k]) * bnd[i, j, k]
                    gosa += ss * ss
                    wrk2[i, j, k] = p[i, j, k] + OMEGA * ss
        # pragma acc parallel loop collapse(3)
        for i in range(1, ni - 1):
            for j in range(1, nj - 1):
                for k in range(1, nk - 1):
                    p[i, j, k] = wrk2[i, j, k]
        residuals.append(gosa)
    return residuals


def inputs(rng: np.random.Generator, dtype: Any, n: int, steps: int) -> tuple[Any, ...]:
    if n < 3:
        raise ValueError("n counts the boundary, so it must be at least 3")
    grid = (n, n, 2 * n)
    a, b, c = np.ones((4, *grid), dtype), np.zeros((3, *grid), dtype), np.ones((3, *grid), dtype)
    a[3] = 1 / 6
    p = np.empty(grid, dtype)
    p[:] = (np.arange(n) ** 2 / (n - 1) ** 2)[:, None, None]
    return a, b, c, p, np.ones(grid, dtype), np.zeros(grid, dtype), np.zeros(grid, dtype), steps


def random_inputs(rng: np.random.Generator, dtype: Any, n: int, steps: int) -> tuple[Any, ...]:
    """Himeno's own coefficients are constant, and would hide most indexing faults."""
    grid = (n, n, 2 * n)
    a, b, c = (rng.random((count, *grid), dtype) for count in (4, 3, 3))
    a[3] /= 3
    return a, b, c, *(rng.random(grid, dtype) for _ in range(4)), steps


def residual_tolerance(n: int, steps: int) -> float:
    """`ss` is a difference n^2 times smaller than its terms, so a fused multiply-add shows."""
    return (32 + 1.2 * n**2) * 2.0**-23


workload = pm.Workload(
    himeno,
    inputs,
    sizes={
        "test": {"n": 13, "steps": 3},
        "small": {"n": 32, "steps": 3},
        "large": {"n": 164, "steps": 3},
        "huge": {"n": 480, "steps": 3},
        "XS": {"n": 32, "steps": 3},
        "S": {"n": 64, "steps": 3},
        "M": {"n": 128, "steps": 3},
        "L": {"n": 256, "steps": 3},
    },
    precisions=("float32",),
    other_inputs=(random_inputs,),
    answer=lambda residuals: residuals[2] if len(residuals) > 2 else None,
    expected=lambda n, steps: RESIDUALS.get(n),
    result_tolerance=residual_tolerance,
    tour=True,
)
