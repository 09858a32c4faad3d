"""The formulas. Efficiencies are fractions, and none is clipped at 1."""

from __future__ import annotations

import math
from collections.abc import Sequence


def giga_rate(count: int, time_s: float) -> float:
    """count / time / 10^9: GB/s from bytes, GFLOP/s from flops.

    >>> giga_rate(24_000_000_000, 0.5)
    48.0
    """
    return count / time_s / 1e9


def application_efficiency(best_s: float, time_s: float) -> float:
    """The best time known for a problem on a platform, over this application's time.

    Pennycook, Sewall and Lee, "A Metric for Performance Portability", 2016.

    >>> application_efficiency(1.0, 4.0)
    0.25
    """
    return best_s / time_s


def architectural_efficiency(memory_s: float, compute_s: float, time_s: float) -> float:
    """The achieved rate over the roofline, min(peak, bandwidth x flops / bytes).

    Williams, Waterman and Patterson, "Roofline", 2009. It is written in times, so that it also
    holds with no flops: max(memory_s, compute_s) / time_s, where memory_s = bytes / bandwidth and
    compute_s = flops / peak.

    >>> architectural_efficiency(1.0, 0.0, 2.0)
    0.5
    """
    return max(memory_s, compute_s) / time_s


def pp(efficiencies: Sequence[float | None]) -> float | None:
    """Performance portability: |H| / sum(1 / e_i) over the platforms H, and 0 if an e_i is 0.

    Pennycook, Sewall and Lee, 2016. An efficiency is 0 where the application does not work and
    None where nobody knows. None makes PP unknown, unless a 0 elsewhere has settled it.

    >>> pp([1.0, 0.25]), pp([1.0, 0.0]), pp([1.0, None]), pp([0.0, None])
    (0.4, 0.0, None, 0.0)
    """
    known = [each for each in efficiencies if each is not None]
    if 0 in known:
        return 0.0
    if not known or len(known) < len(efficiencies):
        return None
    return len(known) / math.fsum(1 / each for each in known)


def pp_supported(efficiencies: Sequence[float | None]) -> tuple[float | None, int]:
    """PP over only the platforms that gave an efficiency, and their count.

    >>> pp_supported([1.0, 0.25, 0.0, None])
    (0.4, 2)
    """
    supported = [each for each in efficiencies if each]
    return pp(supported), len(supported)
