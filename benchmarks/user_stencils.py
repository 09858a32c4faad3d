"""Stencils that are not in the suite, through a plain call on NumPy's own arrays, beside Numba."""

from __future__ import annotations

import argparse
import statistics
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm
from portamark.measure.baselines.stock_numba import StockNumba
from portamark.measure.timer import steady, timed

Array = NDArray[Any]


@pm.offload
def line(u: Array, v: Array, steps: int) -> None:
    for _ in range(steps):
        # pragma acc parallel loop
        for i in range(2, u.shape[0] - 2):
            v[i] = 0.375 * u[i] + 0.25 * (u[i - 1] + u[i + 1]) + 0.0625 * (u[i - 2] + u[i + 2])
        u, v = v, u


@pm.offload
def blur(u: Array, v: Array) -> None:
    # pragma acc parallel loop collapse(2)
    for j in range(1, u.shape[0] - 1):
        for i in range(1, u.shape[1] - 1):
            sides = u[j - 1, i] + u[j + 1, i] + u[j, i - 1] + u[j, i + 1]
            corners = u[j - 1, i - 1] + u[j - 1, i + 1] + u[j + 1, i - 1] + u[j + 1, i + 1]
            v[j, i] = 0.25 * u[j, i] + 0.125 * sides + 0.0625 * corners


@pm.offload
def blur_by_calls(u: Array, v: Array, steps: int) -> None:
    for _ in range(steps):
        blur(u, v)
        u, v = v, u


@pm.offload
def membrane(old: Array, now: Array, speed: Array, steps: int) -> None:
    for _ in range(steps):
        # pragma acc parallel loop collapse(2)
        for j in range(2, now.shape[0] - 2):
            for i in range(2, now.shape[1] - 2):
                near = now[j - 1, i] + now[j + 1, i] + now[j, i - 1] + now[j, i + 1]
                far = now[j - 2, i] + now[j + 2, i] + now[j, i - 2] + now[j, i + 2]
                bend = 16 * near - far - 60 * now[j, i]
                old[j, i] = 2 * now[j, i] - old[j, i] + 0.01 * speed[j, i] * bend
        old, now = now, old


@pm.offload
def gray_scott(u: Array, v: Array, u2: Array, v2: Array, steps: int) -> None:
    m, n = u.shape
    for _ in range(steps):
        # pragma acc parallel loop collapse(2)
        for j in range(m):
            for i in range(n):
                up, down, left, right = (j - 1) % m, (j + 1) % m, (i - 1) % n, (i + 1) % n
                a, b = u[j, i], v[j, i]
                du = u[up, i] + u[down, i] + u[j, left] + u[j, right] - 4 * a
                dv = v[up, i] + v[down, i] + v[j, left] + v[j, right] - 4 * b
                u2[j, i] = a + 0.1 * du + 0.2 * (0.04 * (1 - a) - a * b * b)
                v2[j, i] = b + 0.05 * dv + 0.2 * (a * b * b - 0.1 * b)
        u, u2, v, v2 = u2, u, v2, v


@pm.offload
def box(u: Array, v: Array, steps: int) -> None:
    for _ in range(steps):
        # pragma acc parallel loop collapse(3)
        for k in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                for i in range(1, u.shape[2] - 1):
                    total = 0.0
                    for c in range(-1, 2):
                        for b in range(-1, 2):
                            for a in range(-1, 2):
                                total += u[k + c, j + b, i + a]
                    v[k, j, i] = total * (1 / 27)
        u, v = v, u


@pm.offload
def upwind(u: Array, v: Array, steps: int) -> None:
    for _ in range(steps):
        # pragma acc parallel loop collapse(3)
        for k in range(1, u.shape[0]):
            for j in range(1, u.shape[1]):
                for i in range(1, u.shape[2]):
                    v[k, j, i] = (
                        0.4 * u[k, j, i]
                        + 0.1 * u[k - 1, j, i]
                        + 0.2 * u[k, j - 1, i]
                        + 0.3 * u[k, j, i - 1]
                    )
        u, v = v, u


# The function, its arrays' count, shape and type, and the steps.
CASES: dict[str, tuple[Any, int, tuple[int, ...], str, int]] = {
    "1-D, radius 2": (line, 2, (30_000_000,), "float64", 20),
    "2-D, 9 points, a call a step": (blur_by_calls, 2, (5000, 5000), "float64", 15),
    "2-D wave, radius 2, 3 fields": (membrane, 3, (4096, 4096), "float64", 25),
    "2-D periodic, 2 species": (gray_scott, 4, (3000, 3500), "float64", 12),
    "3-D, 27 points": (box, 2, (256, 256, 256), "float64", 10),
    "3-D one-sided": (upwind, 2, (250, 301, 333), "float64", 13),
}


def compare(name: str, rounds: int) -> float:
    ours, count, shape, dtype, steps = CASES[name]
    stock = StockNumba(ours).run
    arrays = [np.random.default_rng(k).random(shape).astype(dtype) for k in range(count)]
    wanted = [array.copy() for array in arrays]
    ours(*arrays, steps)
    stock(*wanted, steps)
    for got, right in zip(arrays, wanted, strict=True):
        np.testing.assert_allclose(got, right, rtol=0, atol=1e-10)
    with steady(ours.variant().setting.device):
        pairs = [
            [timed(partial(side, *arrays, steps))[0] for side in (ours, stock)]
            for _ in range(rounds)
        ]
    ratios = sorted(theirs / own for own, theirs in pairs)
    ratio, seconds = statistics.median(ratios), statistics.median(own for own, _ in pairs)
    print(f"{name:30} {seconds * 1e3:7.1f} ms  {ratio:.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})")
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    ratios = [compare(name, rounds) for name in CASES]
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
