"""What the page of one device holds."""

from __future__ import annotations

from dataclasses import dataclass

from portamark.records.schema import HOST, KERNEL, CaseRecord, CeilingRecord
from portamark.report.baselines import Rivalry, against_baselines
from portamark.report.ceilings import Ceiling
from portamark.report.granularities import Ranking, rank_granularities
from portamark.report.labels import file_stem
from portamark.report.layouts import Comparison, compare_layouts
from portamark.report.results import REGION, Result, granularity
from portamark.report.selection import Platform, Problem, grouped
from portamark.report.study import Study

MOST_CASES = 750  # in the tables of one page
_HEADINGS = {
    KERNEL: "Kernels",
    "to_device": "Copies in",
    "to_host": "Copies out",
    "staging": "Staging",
    "conversion": "Conversion",
    HOST: "Host code",
}


@dataclass(frozen=True)
class DevicePage:
    label: str
    stem: str
    results: list[Result]
    shown: list[Result]  # those in its tables
    ceilings: list[Ceiling]  # those that its cases are held against
    failed_probes: list[CeilingRecord]
    setups: list[list[CaseRecord]]  # its records, grouped by their provenance
    runs: dict[str, int]  # their numbers on the page
    comparisons: list[Comparison]
    rankings: list[Ranking]
    rivalries: list[Rivalry]

    @classmethod
    def of(cls, study: Study, platform: Platform, results: list[Result]) -> DevicePage:
        records = sorted((result.record for result in results), key=lambda record: record.started)
        runs = {run: n for n, run in enumerate(dict.fromkeys(r.run for r in records), start=1)}
        ceilings = {each.roof.ceiling.run: each.roof.ceiling for each in results if each.roof}
        # The store gives equal tables one object.
        setups = grouped(
            records, lambda r: (r.run, r.target, r.commit, r.dirty, id(r.hardware), id(r.versions))
        )
        shown = study.foremost(results, MOST_CASES)
        return cls(
            label=study.labels.platform(platform),
            stem=file_stem(*platform),
            results=results,
            shown=shown,
            ceilings=[ceilings[run] for run in sorted(ceilings)],
            failed_probes=[
                probe
                for probe in study.standing.probes
                if probe.status != "ok" and Platform.of(probe) == platform and probe.run in runs
            ],
            setups=list(setups.values()),
            runs=runs,
            comparisons=compare_layouts(shown),
            rankings=rank_granularities(shown),
            rivalries=against_baselines(shown),
        )

    @property
    def page(self) -> str:
        return f"devices/{self.stem}.html"

    @property
    def verified(self) -> list[Result]:
        return [result for result in self.shown if result.record.status == "ok"]

    @property
    def sections(self) -> dict[str, list[Result]]:
        """Rates by granularity, kept apart because `time_s` must not compare granularities."""
        groups = grouped(self.verified, lambda result: granularity(result.record))
        return {name: groups[name] for name in sorted(groups, key=lambda n: (n != REGION, n))}

    @property
    def sweeps(self) -> dict[Problem, list[Ranking]]:
        return grouped(self.rankings, lambda ranking: ranking.case.problem)


def parts_of_a_call(records: list[CaseRecord]) -> dict[str, str]:
    """Headings by kind. Staging and conversion have a column only where there is some."""
    rare = [k for k in ("staging", "conversion") if not any(r.busy_s(k) for r in records)]
    return {kind: heading for kind, heading in _HEADINGS.items() if kind not in rare}
