"""Races are refused, and legal loops that look like them are not."""

import numpy as np
import pytest

import portamark as pm
from kernels import agree, define, loop

LEGAL = define(
    """
    def f(u, m, flat, p, out, flag):
        n = len(u)
        for colour in range(2):
            # pragma acc parallel loop
            for j in range(1, n - 1):
                for i in range(1 + (j + colour) % 2, n - 1, 2):
                    u[j, i] = u[j - 1, i] + u[j + 1, i] + u[j, i - 1] + u[j, i + 1]
        for k in range(n - 1):
            # pragma acc parallel loop
            for i in range(k + 1, n):
                m[i, k] /= m[k, k]
                for j in range(k + 1, n):
                    m[i, j] -= m[i, k] * m[k, j]
        # pragma acc parallel loop collapse(2)
        for j in range(n):
            for i in range(j):
                flat[j * n + i] += flat[i * n + j]
        # pragma acc parallel loop
        for i in range(n):
            out[p[i]] = i
            if p[i] > 3:
                flag[0] = 1
    """
)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "a[i] = a[i - 1]",
            "a race: one element of `a` is read when i = 0, and written when i = 7",
        ),
        ("a[0] += i", "a race: one element of `a` is updated both when"),
        ("a[i // 2] = i", "a race: one element of `a` is written when"),
        ("a[k[i]] += 1", "may be updated by several iterations at once"),
        ("j = k[i]\nx = a[j]\na[j] = x + 1", "may be updated by several iterations at once"),
        ("for j in range(3):\n    a[j] += k[i]", "is updated both when"),
        ("a[i] = a[len(a) - 1 - i]", "is read when"),
        ("if k[i] > 0:\n    a[0] += 1", "is updated both when"),
    ],
)
def test_a_race_is_refused(body, expected):
    with pytest.raises(pm.SourceError) as caught:
        loop("a, k", body)(np.zeros(8), np.zeros(8, np.int64))
    assert expected in str(caught.value)


def test_red_black_lu_flat_indexes_and_scatter(target):
    rng, n = np.random.default_rng(0), 11
    u, m, flat = rng.random((n, n)), rng.random((n, n)) + n * np.eye(n), rng.random(n * n)
    agree(LEGAL, target, u, m, flat, rng.permutation(n), np.zeros(n), np.zeros(1), rtol=1e-12)


def test_a_hashed_permutation_is_no_race():
    f = loop("a", "a[(np.uint64(i) * np.uint64(0x9E3779B97F4A7C15)) & np.uint64(7)] = i")
    agree(f, "cpu", np.zeros(8))
