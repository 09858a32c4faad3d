"""How well samples fix their median."""

from __future__ import annotations

import math
from collections.abc import Sequence


def median_interval(samples: Sequence[float]) -> tuple[float, float]:
    """Two samples that hold the true median with about 95% confidence, for any distribution.

    Of fewer than nine, they are the least and the greatest.

    >>> median_interval(range(1, 21))
    (6, 15)
    """
    ordered, count = sorted(samples), len(samples)
    rank = max(1, int((count + 1 - 1.96 * math.sqrt(count)) / 2))
    return ordered[rank - 1], ordered[-rank]
