"""asv's result files, derived from the records.

Every variant and clock is a benchmark without parameters, and the machine, device and target are
asv's graph parameters. So a graph shows all of them, and no line depends on an environment's path.
"""

from __future__ import annotations

import html
import re
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from asv import util
from asv.benchmarks import Benchmarks
from asv.machine import Machine
from asv.results import Results
from asv.runner import BenchmarkResult

from portamark.records.export import spell_parameters
from portamark.records.schema import BAD_STATUSES, CaseRecord
from portamark.records.store import Store
from portamark.report.history.lines import clocks_of, is_history, samples_of, variant_words
from portamark.report.history.points import Point
from portamark.report.labels import file_stem
from portamark.report.results import Clock
from portamark.report.selection import grouped

_TRACKS = {"time_s": "track_time", "total_s": "track_total"}


class _Benchmark(NamedTuple):
    name: str
    title: str
    about: str

    def fields(self, version: str | None = None) -> dict[str, Any]:
        """asv's pages take the title and the code as HTML."""
        return {
            "name": self.name,
            "pretty_name": html.escape(self.title),
            "code": html.escape(self.about),
            "version": version,
            "params": [],
            "param_names": [],
            "type": "track",
            "unit": "seconds",
        }


def history_records(store: Store) -> list[CaseRecord]:
    cases = (record for record in store.records(packed=True) if isinstance(record, CaseRecord))
    return [r for r in cases if is_history(r) and r.status in ("ok", *BAD_STATUSES)]


def plain_name(name: str, allowed: str = r"\w .,()+@-") -> str:
    """asv uses names as paths and as HTML. One that has to change stays unique."""
    plain = re.sub(rf"[^{allowed}]|^\.", "_", name)
    return name if plain == name and 0 < len(name.encode()) < 100 else file_stem(name)


class _Catalogue:
    """The benchmarks of some records. A size that was redefined keeps its old lines apart."""

    def __init__(self, records: Sequence[CaseRecord]) -> None:
        self._newest = {(r.workload, r.size): r.parameters for r in records}
        self._clocks = defaultdict[object, dict[Clock, None]](dict)
        for record in records:
            if record.status == "ok":
                self._clocks[self._kind(record)] |= dict.fromkeys(clocks_of(record))

    def _kind(self, record: CaseRecord) -> object:
        return record.workload, record.target, *variant_words(record)

    def clocks(self, record: CaseRecord) -> list[Clock]:
        """A failure is a gap in each line of its case."""
        return clocks_of(record) if record.status == "ok" else [*self._clocks[self._kind(record)]]

    def benchmark(self, record: CaseRecord, clock: Clock) -> _Benchmark:
        parameters = spell_parameters(record.parameters)
        is_old = record.parameters != self._newest[record.workload, record.size]
        words = [*variant_words(record), *[parameters] * is_old]
        variant = re.sub(r"[ :,=-]", "_", "_".join(words))
        parts = [*record.workload.split("."), *[variant] * bool(variant), _TRACKS[clock]]
        name = ".".join(plain_name(part, r"\w-") for part in parts)
        title = " ".join([record.workload, *words, *["with copies"] * (clock == "total_s")])
        return _Benchmark(name, title, f"{clock} at {parameters}")


def write_results(
    points: Mapping[Point, Sequence[CaseRecord]], folder: Path, by_commit: bool = False
) -> None:
    """`by_commit` files them under real commits, and marks those of edited workloads apart."""
    records = sorted((r for own in points.values() for r in own), key=lambda r: r.started)
    catalogue, benchmarks = _Catalogue(records), dict[str, Any]()
    for machine, own in grouped(records, lambda record: record.machine).items():
        devices = ", ".join(dict.fromkeys(html.escape(record.device) for record in own))
        described = {"machine": plain_name(machine), "devices": devices}
        util.write_json(
            str(folder / plain_name(machine) / "machine.json"), described, Machine.api_version
        )
    for point, at_point in points.items():
        for own in grouped(at_point, lambda r: (r.machine, r.device, r.target)).values():
            results = _empty_results(own[0], point, by_commit)
            for benchmark, visits, samples in [*_cases(own, catalogue), *_controls(own)]:
                has_version = by_commit and not benchmark.name.startswith("control.")
                fields = benchmark.fields(visits[-1].definition if has_version else None)
                result = BenchmarkResult([bool(samples) or None], [samples], [1], 0, "", None)
                started = datetime.fromisoformat(visits[0].started)
                results.add_result(fields, result, started, record_samples=by_commit)
                benchmarks[benchmark.name] = fields
            results.save(str(folder))
    util.write_json(str(folder / "benchmarks.json"), benchmarks, Benchmarks.api_version)


def _empty_results(record: CaseRecord, point: Point, by_commit: bool) -> Any:
    place = {
        "machine": plain_name(record.machine),
        "device": plain_name(record.device),
        "target": plain_name(record.target.replace(":", " ")),
    }
    environment = f"{place['device']}, {place['target']}" + f", {point.repeat}" * (not by_commit)
    commit = point.commit if by_commit else point.name
    return Results(place, {}, commit, round(point.timestamp * 1000), "", environment, {})


_Measured = tuple[_Benchmark, list[CaseRecord], list[float]]


def _cases(records: list[CaseRecord], catalogue: _Catalogue) -> list[_Measured]:
    """Repeats pool their samples. A case whose last record is bad has none."""
    timed = [(record, clock) for record in records for clock in catalogue.clocks(record)]
    found = []
    for benchmark, own in grouped(timed, lambda pair: catalogue.benchmark(*pair)).items():
        samples = [seconds for record, clock in own for seconds in samples_of(record, clock)]
        visits = [record for record, _ in own]
        found.append((benchmark, visits, samples if visits[-1].status == "ok" else []))
    return found


def _controls(records: list[CaseRecord]) -> list[_Measured]:
    """The machine's own speed, to hold beside a step. Several images share the controls' work."""
    pairs = [pair for record in records if record.images == 1 for pair in record.controls.items()]
    return [
        (
            _Benchmark(f"control.{plain_name(name)}.track_time", f"{name} control", "fixed work"),
            records,
            [statistics.median(seconds) for _, seconds in own],
        )
        for name, own in grouped(pairs, lambda pair: pair[0]).items()
    ]
