"""Twenty loop nests of PolyBench's kind, written from their mathematics as a new user would.

None is in the suite. `user_nests.py` times them.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

Array = NDArray[Any]
ALPHA, BETA = 1.5, 1.2


@pm.offload
def two_mm(d: Array, tmp: Array, a: Array, b: Array, c: Array) -> None:
    n = len(a)
    # pragma acc parallel loop
    for i in range(n):
        for j in range(n):
            tmp[i, j] = 0.0
            for k in range(n):
                tmp[i, j] += ALPHA * a[i, k] * b[k, j]
    # pragma acc parallel loop
    for i in range(n):
        for j in range(n):
            d[i, j] *= BETA
            for k in range(n):
                d[i, j] += tmp[i, k] * c[k, j]


@pm.offload
def product(out: Array, a: Array, b: Array) -> None:
    # pragma acc parallel loop
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = 0.0
        for k in range(a.shape[1]):
            for j in range(out.shape[1]):
                out[i, j] += a[i, k] * b[k, j]


@pm.offload
def three_mm(g: Array, e: Array, f: Array, a: Array, b: Array) -> None:
    product(e, a, b)
    product(f, b, a)
    product(g, e, f)


@pm.offload
def syrk(c: Array, a: Array) -> None:
    # pragma acc parallel loop
    for i in range(len(c)):
        for j in range(i + 1):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * a[j, k]
            c[i, j] = BETA * c[i, j] + ALPHA * total


@pm.offload
def syr2k(c: Array, a: Array, b: Array) -> None:
    # pragma acc parallel loop
    for i in range(len(c)):
        for j in range(i + 1):
            c[i, j] *= BETA
            for k in range(a.shape[1]):
                c[i, j] += ALPHA * (a[j, k] * b[i, k] + b[j, k] * a[i, k])


@pm.offload
def symm(c: Array, a: Array, b: Array) -> None:
    n = len(a)
    # pragma acc parallel loop collapse(2)
    for i in range(n):
        for j in range(n):
            total = 0.0
            for k in range(i):
                total += a[i, k] * b[k, j]
            for k in range(i, n):
                total += a[k, i] * b[k, j]
            c[i, j] = BETA * c[i, j] + ALPHA * total


@pm.offload
def trmm(b: Array, a: Array) -> None:
    n = len(a)
    # pragma acc parallel loop
    for j in range(n):
        for i in range(n):
            for k in range(i + 1, n):
                b[i, j] += a[k, i] * b[k, j]
            b[i, j] *= ALPHA


@pm.offload
def lu(a: Array) -> None:
    n = len(a)
    for k in range(n - 1):
        # pragma acc parallel loop
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]


@pm.offload
def cholesky(a: Array) -> None:
    n = len(a)
    for j in range(n):
        squares = 0.0
        # pragma acc parallel loop reduction(+:squares)
        for k in range(j):
            squares += a[j, k] ** 2
        a[j, j] = math.sqrt(a[j, j] - squares)
        # pragma acc parallel loop
        for i in range(j + 1, n):
            total = a[i, j]
            for k in range(j):
                total -= a[i, k] * a[j, k]
            a[i, j] = total / a[j, j]


@pm.offload
def trisolv(x: Array, lower: Array, b: Array) -> None:
    for i in range(len(x)):
        total = 0.0
        # pragma acc parallel loop reduction(+:total)
        for j in range(i):
            total += lower[i, j] * x[j]
        x[i] = (b[i] - total) / lower[i, i]


@pm.offload
def gramschmidt(a: Array, q: Array, r: Array) -> None:
    m, n = a.shape
    for k in range(n):
        squares = 0.0
        # pragma acc parallel loop reduction(+:squares)
        for i in range(m):
            squares += a[i, k] * a[i, k]
        r[k, k] = norm = math.sqrt(squares)
        # pragma acc parallel loop
        for i in range(m):
            q[i, k] = a[i, k] / norm
        # pragma acc parallel loop
        for j in range(k + 1, n):
            r[k, j] = 0.0
            for i in range(m):
                r[k, j] += q[i, k] * a[i, j]
            for i in range(m):
                a[i, j] -= q[i, k] * r[k, j]


@pm.offload
def doitgen(out: Array, a: Array, c: Array) -> None:
    # pragma acc parallel loop collapse(2)
    for r in range(a.shape[0]):
        for q in range(a.shape[1]):
            for p in range(c.shape[1]):
                total = 0.0
                for s in range(c.shape[0]):
                    total += a[r, q, s] * c[s, p]
                out[r, q, p] = total


@pm.offload
def bicg(s: Array, q: Array, a: Array, p: Array, r: Array) -> None:
    n = len(a)
    # pragma acc parallel loop
    for j in range(n):
        s[j] = 0.0
        for i in range(n):
            s[j] += r[i] * a[i, j]
    # pragma acc parallel loop
    for i in range(n):
        q[i] = 0.0
        for j in range(n):
            q[i] += a[i, j] * p[j]


@pm.offload
def mvt(x1: Array, x2: Array, a: Array, y1: Array, y2: Array) -> None:
    n = len(a)
    # pragma acc parallel loop
    for i in range(n):
        for j in range(n):
            x1[i] = x1[i] + a[i, j] * y1[j]
    # pragma acc parallel loop
    for i in range(n):
        for j in range(n):
            x2[i] = x2[i] + a[j, i] * y2[j]


@pm.offload
def gemver(w: Array, x: Array, a: Array, u: Array, v: Array, y: Array, z: Array) -> None:
    n = len(a)
    # pragma acc parallel loop collapse(2)
    for i in range(n):
        for j in range(n):
            a[i, j] += u[i] * v[j] + v[i] * u[j]
    # pragma acc parallel loop
    for i in range(n):
        total = z[i]
        for j in range(n):
            total += BETA * a[j, i] * y[j]
        x[i] += total
    # pragma acc parallel loop
    for i in range(n):
        for j in range(n):
            w[i] += ALPHA * a[i, j] * x[j]


@pm.offload
def gesummv(y: Array, a: Array, b: Array, x: Array) -> None:
    # pragma acc parallel loop
    for i in range(len(y)):
        first = second = 0.0
        for j in range(len(x)):
            first += a[i, j] * x[j]
            second += b[i, j] * x[j]
        y[i] = ALPHA * first + BETA * second


@pm.offload
def correlation(out: Array, data: Array) -> None:
    m, n = data.shape
    # pragma acc parallel loop
    for j in range(n):
        mean = spread = 0.0
        for k in range(m):
            mean += data[k, j] / m
        for k in range(m):
            spread += (data[k, j] - mean) ** 2
        for k in range(m):
            data[k, j] = (data[k, j] - mean) / math.sqrt(spread)
    # pragma acc parallel loop
    for i in range(n):
        out[i, i] = 1.0
        for j in range(i + 1, n):
            out[i, j] = 0.0
            for k in range(m):
                out[i, j] += data[k, i] * data[k, j]
            out[j, i] = out[i, j]


@pm.offload
def adi(u: Array, v: Array, p: Array, q: Array) -> None:
    """Peaceman and Rachford's steps for heat: a tridiagonal solve down columns, then along rows."""
    n, r = len(u), 0.4
    for _ in range(5):
        # pragma acc parallel loop
        for i in range(1, n - 1):
            p[i, 0] = q[i, 0] = v[n - 1, i] = 0.0
            for j in range(1, n - 1):
                source = r * (u[j, i - 1] + u[j, i + 1]) + (1 - 2 * r) * u[j, i]
                pivot = 1 + 2 * r - r * p[i, j - 1]
                p[i, j], q[i, j] = r / pivot, (source + r * q[i, j - 1]) / pivot
            for j in range(n - 2, 0, -1):
                v[j, i] = p[i, j] * v[j + 1, i] + q[i, j]
        # pragma acc parallel loop
        for i in range(1, n - 1):
            p[i, 0] = q[i, 0] = u[i, n - 1] = 0.0
            for j in range(1, n - 1):
                source = r * (v[i - 1, j] + v[i + 1, j]) + (1 - 2 * r) * v[i, j]
                pivot = 1 + 2 * r - r * p[i, j - 1]
                p[i, j], q[i, j] = r / pivot, (source + r * q[i, j - 1]) / pivot
            for j in range(n - 2, 0, -1):
                u[i, j] = p[i, j] * u[i, j + 1] + q[i, j]


@pm.offload
def deriche(out: Array, image: Array, tmp: Array) -> None:
    """A recursive blur of second order: forth and back along rows, and then down columns."""
    rows, columns = image.shape
    a1, a2, b1, b2 = 0.11, -0.08, 0.84, -0.18
    # pragma acc parallel loop
    for i in range(rows):
        x1 = y1 = y2 = 0.0
        for j in range(columns):
            y1, y2, x1 = a1 * image[i, j] + a2 * x1 + b1 * y1 + b2 * y2, y1, image[i, j]
            tmp[i, j] = y1
        x1 = y1 = y2 = 0.0
        for j in range(columns - 1, -1, -1):
            y1, y2, x1 = a1 * x1 + b1 * y1 + b2 * y2, y1, image[i, j]
            tmp[i, j] += y1
    # pragma acc parallel loop
    for j in range(columns):
        x1 = y1 = y2 = 0.0
        for i in range(rows):
            y1, y2, x1 = a1 * tmp[i, j] + a2 * x1 + b1 * y1 + b2 * y2, y1, tmp[i, j]
            out[i, j] = y1
        x1 = y1 = y2 = 0.0
        for i in range(rows - 1, -1, -1):
            y1, y2, x1 = a1 * x1 + b1 * y1 + b2 * y2, y1, tmp[i, j]
            out[i, j] += y1


@pm.offload
def nussinov(table: Array, bases: Array) -> None:
    n = len(bases)
    for span in range(2, n):
        # pragma acc parallel loop
        for i in range(n - span):
            j = i + span
            best = table[i + 1, j - 1] + (1 if bases[i] + bases[j] == 3 else 0)
            for k in range(i, j):
                best = max(best, table[i, k] + table[k + 1, j])
            table[i, j] = best


@pm.offload
def durbin(y: Array, z: Array, r: Array) -> None:
    y[0] = alpha = -r[0]
    beta = 1.0
    for k in range(1, len(r)):
        beta *= 1 - alpha * alpha
        total = 0.0
        # pragma acc parallel loop reduction(+:total)
        for i in range(k):
            total += r[k - i - 1] * y[i]
        alpha = -(r[k] + total) / beta
        # pragma acc parallel loop
        for i in range(k):
            z[i] = y[i] + alpha * y[k - i - 1]
        # pragma acc parallel loop
        for i in range(k):
            y[i] = z[i]
        y[k] = alpha


# Each nest's n, and a letter for each of its arguments.
NESTS: dict[Any, tuple[int, str]] = {
    two_mm: (700, "MMMMM"), three_mm: (800, "MMMMM"), syrk: (1000, "MM"), syr2k: (900, "MMM"),
    symm: (800, "MMM"), trmm: (900, "MM"), lu: (1200, "D"), cholesky: (1500, "D"),
    trisolv: (4000, "vDv"), gramschmidt: (700, "DMM"), doitgen: (150, "TTM"),
    bicg: (4000, "vvMvv"), mvt: (4000, "vvMvv"), gemver: (4000, "vvMvvvv"),
    gesummv: (4000, "vMMv"), correlation: (1000, "MM"), adi: (1500, "MMMM"),
    deriche: (3000, "MMM"), nussinov: (1200, "Zb"), durbin: (10_000, "vvs"),
}  # fmt: skip


def arguments(letters: str, n: int) -> list[Array]:
    rng = np.random.default_rng(n)
    make: dict[str, Any] = {
        "v": lambda: rng.random(n),
        "s": lambda: rng.random(n) / (2 * n),  # small, so that its Toeplitz matrix is definite
        "M": lambda: rng.random((n, n)),
        "D": lambda: rng.random((n, n)) + n * np.eye(n),
        "T": lambda: rng.random((n, n, n)),
        "Z": lambda: np.zeros((n, n), np.int32),
        "b": lambda: rng.integers(0, 4, n, np.int32),
    }
    return [make[letter]() for letter in letters]
