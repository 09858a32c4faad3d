"""Where the time of a stored run went: in its samples, or in the harness around them.

    python benchmarks/overhead.py results/runs/RUN.jsonl

A case lasts from its own start to the next one's, so its process, inputs, oracle, verification,
controls and record all count. Take a run whose kernels were cached.
"""

from __future__ import annotations

import itertools
import statistics
import sys
from datetime import datetime
from pathlib import Path

from portamark.records.schema import CaseRecord
from portamark.records.store import Store
from portamark.report.selection import grouped


def main(file: Path) -> None:
    records, rows = Store(file.parents[1]).records(file.stem), []
    for record, following in itertools.pairwise(records):
        if isinstance(record, CaseRecord) and record.status == "ok":
            start, stop = (datetime.fromisoformat(r.started) for r in (record, following))
            sampled = sum({*record.time_samples, *record.total_samples})
            rows.append((record.size, record.backend, (stop - start).total_seconds(), sampled))
    print("| Size | Backend | Cases | Mean s a case | Of which outside samples | At most |")
    print("|---|---|---:|---:|---:|---:|")
    for (size, backend), own in grouped(rows, lambda row: row[:2]).items():
        outside = [whole - sampled for *_, whole, sampled in own]
        means = statistics.fmean(row[2] for row in own), statistics.fmean(outside), max(outside)
        print(
            f"| `{size}` | `{backend}` | {len(own)} | "
            + " | ".join(f"{s:.2f}" for s in means)
            + " |"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
