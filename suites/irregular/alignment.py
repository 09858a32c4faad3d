"""Needleman-Wunsch scores of pairs of sequences: a wavefront, with a launch for each diagonal.

The second of a pair is the first with a tenth of its letters replaced by one that the first lacks.
No gap can beat aligning them as they are, which gives the known score. It has no floats: its one
precision stands for 32-bit integers.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

MATCH, MISMATCH, GAP = 2, -1, -2
LETTERS = 4

Array = NDArray[Any]


@pm.offload
def alignment(first: Array, second: Array, new: Array, last: Array, older: Array) -> Array:
    """Cell (i, j) of a pair's table is element i of diagonal i + j. Three diagonals are kept."""
    pairs, n = first.shape
    for diagonal in range(2 * n + 1):
        low, high = max(0, diagonal - n), min(n, diagonal)
        # pragma acc parallel loop collapse(2)
        for p in range(pairs):
            for i in range(low, high + 1):
                j = diagonal - i
                if i == 0 or j == 0:
                    new[p, i] = GAP * diagonal
                else:
                    paired = MATCH if first[p, i - 1] == second[p, j - 1] else MISMATCH
                    new[p, i] = max(
                        older[p, i - 1] + paired, last[p, i - 1] + GAP, last[p, i] + GAP
                    )
        new, last, older = older, new, last
    return last


def inputs(rng: np.random.Generator, dtype: Any, n: int, pairs: int) -> tuple[Any, ...]:
    first = rng.integers(0, LETTERS, (pairs, n), np.uint8)
    second = first.copy()
    for sequence in second:
        sequence[rng.choice(n, n // 10, replace=False)] = LETTERS
    return first, second, *(rng.integers(1, 100, (pairs, n + 1), np.int32) for _ in range(3))


workload = pm.Workload(
    alignment,
    inputs,
    sizes={
        "test": {"n": 37, "pairs": 5},
        "small": {"n": 128, "pairs": 32},
        "large": {"n": 500, "pairs": 512},
        "huge": {"n": 2000, "pairs": 4096},
    },
    precisions=("float32",),
    answer=lambda last: last[:, -1].mean(),
    expected=lambda n, pairs: MATCH * (n - n // 10) + MISMATCH * (n // 10),
)
