"""Results as a tidy table, which is all that a figure sees."""

from __future__ import annotations

from collections.abc import Iterable

import pandas as pd

from portamark.report.labels import Labels, series
from portamark.report.results import Result, granularity

_NUMBERS = ("gb_per_s", "gflop_per_s", "ceiling_gb_per_s", "ceiling_gflop_per_s")


def rates_frame(results: Iterable[Result], labels: Labels) -> pd.DataFrame:
    """A row for each result, with its rates by `time_s` and its own ceilings. NaN is unknown."""
    frame = pd.DataFrame([_row(result, labels) for result in results])
    # As a category, a series keeps its colour in the figures of any part of the frame.
    return frame.astype(dict.fromkeys(_NUMBERS, "float64") | {"series": "category"})


def _row(result: Result, labels: Labels) -> dict[str, object]:
    record, roof = result.record, result.roof
    return {
        "workload": record.workload,
        "problem": f"{record.workload}: {labels.problem(result.problem)}",
        "precision": record.precision,
        "offload": granularity(record),
        "series": series(record),
        "variant": labels.variant(record),
        "gb_per_s": result.gb_per_s,
        "gflop_per_s": result.gflop_per_s,
        "level": roof.level if roof else "",
        "ceiling_gb_per_s": roof.bytes_per_s / 1e9 if roof and roof.bytes_per_s else None,
        "ceiling_gflop_per_s": roof.flops_per_s / 1e9 if roof and roof.flops_per_s else None,
    }
