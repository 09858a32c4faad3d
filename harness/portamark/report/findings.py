"""The few sentences that the overview leads with. Each links to the table that bears it out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from portamark.report.applications import BASELINE, BEST_VARIANT, FAILURES
from portamark.report.device_page import DevicePage
from portamark.report.labels import counted, percent, ratio
from portamark.report.selection import grouped
from portamark.report.study import Study
from portamark.report.views import Row, View
from portamark.report.workload_page import workload_file

_NOUNS = {"backend": "backend", "variant": "fixed layout and granularity"}


class Finding(NamedTuple):
    topic: str
    text: str
    link: str


def findings(study: Study, views: Sequence[View], devices: Sequence[DevicePage]) -> list[Finding]:
    named = {view.name: view for view in views}
    found: list[Finding] = []
    if len(study.platforms.names) > 1:
        for kind in _NOUNS:
            found += _most_portable(named.get(f"{kind}-total"))
        found += _cost_of_a_choice(named.get("best-total"))
    found += _nearest_the_roof(named.get("best-architectural"))
    return [*found, *_layout(study, devices), *_granularity(study, devices), *_faults(study)]


def _with_interval(row: Row) -> str:
    ends = percent(row.pp.low), percent(row.pp.high)
    known = row.pp.low is not None and ends[0] != ends[1]
    return percent(row.pp.pp_supported) + " ({} to {})".format(*ends) * known


def _most_portable(view: View | None) -> Iterator[Finding]:
    rows = [row for row in view.suite if row.pp.supported] if view else []
    rows = [row for row in rows if not row.pp.application.endswith(BASELINE)]
    if view and rows:
        best = max(rows, key=lambda r: (r.pp.supported, r.pp.workloads, r.pp.pp_supported))
        gaps = " Some cases are missing, so its strict PP is unknown." * (best.pp.pp is None)
        pp = "PP" if best.pp.pp else "supported PP"
        yield Finding(
            f"Most portable {_NOUNS[view.found.kind]}",
            f"{best.pp.application}: {pp} {_with_interval(best)} by total_s "
            f"on {best.pp.supported} of {best.pp.platforms} platforms, "
            f"over {counted(best.pp.workloads, 'workload')}.{gaps}",
            f"#{view.name}",
        )


def _cost_of_a_choice(view: View | None) -> Iterator[Finding]:
    costs, broken = [], 0
    rows = (row for own in view.by_workload.values() for row in own) if view else ()
    for best, *choices in grouped(rows, lambda row: row.pp.problem).values():
        assert best.pp.application == BEST_VARIANT
        for row in choices:
            for own, kept in zip(best.cells, row.cells, strict=True):
                broken += bool(own.efficiency) and kept.efficiency == 0
                is_noise = own.low and kept.high and kept.high >= own.low
                if own.efficiency and kept.efficiency and not is_noise:
                    costs.append((own.efficiency / kept.efficiency, own, kept))
    cost, own, kept = max(costs, key=lambda each: each[0], default=(1, None, None))
    if own and kept and cost > 1:
        yield Finding(
            "Cost of keeping one platform's choice",
            f"At worst the {kept.application} takes {ratio(cost)} the total_s of the best variant "
            f"on {kept.platform}: “{kept.choice}” against “{own.choice}”, for {kept.problem}."
            + f" In {counted(broken, 'case')} a choice does not work elsewhere."
            * bool(broken),
            f"{workload_file(kept.workload)}#best-total",
        )


def _nearest_the_roof(view: View | None) -> Iterator[Finding]:
    rows = [row for row in view.suite if row.pp.application == BEST_VARIANT] if view else []
    cells = sorted((c for r in rows for c in r.cells if c.efficiency), key=lambda c: c.efficiency)
    if view and cells:
        ends = [cells[0], cells[-1]] if len(cells) > 1 else cells
        shares = (
            f"{percent(c.efficiency)} on {c.platform} over {counted(c.workloads, 'workload')}"
            for c in ends
        )
        yield Finding(
            "Share of the roofline",
            f"By time_s, the best variants reach {'from ' * (len(ends) > 1)}{' to '.join(shares)}, "
            "as a harmonic mean.",
            f"#{view.name}",
        )


def _layout(study: Study, devices: Sequence[DevicePage]) -> Iterator[Finding]:
    gains = [
        (gain.ratios["time_s"], gain.result, device)
        for device in devices
        for comparison in device.comparisons
        for gain in comparison.gains
        if gain.ratios.get("time_s", 0) > 1 and "time_s" not in gain.doubtful and not gain.other_run
    ]
    if gains:
        gain, case, device = max(gains, key=lambda each: each[0])
        yield Finding(
            "Largest layout gain",
            f"{case.record.layout} is {ratio(gain)} as fast as aos by time_s, with "
            f"{study.labels.setting(case.record)} on {device.label}, "
            f"for {study.labels.whole_problem(case.problem)}.",
            f"{device.page}#layouts",
        )


def _granularity(study: Study, devices: Sequence[DevicePage]) -> Iterator[Finding]:
    gains = [
        (rank.speedup, rank.result, device)
        for device in devices
        for ranking in device.rankings
        for rank in ranking.ranks
        if rank.speedup and rank.speedup > 1 and not rank.doubtful and not rank.other_run
    ]
    if gains:
        gain, case, device = max(gains, key=lambda each: each[0])
        yield Finding(
            "Largest granularity gain",
            f"{case.record.offload} is {ratio(gain)} as fast as region by total_s, with "
            f"{study.labels.variant(case.record)} on {device.label}, "
            f"for {study.labels.whole_problem(case.problem)}.",
            f"{device.page}#granularities",
        )


def _faults(study: Study) -> Iterator[Finding]:
    counts = Counter[str](result.record.status for result in study.results)
    if faults := [f"{counts[s]:,} {s}" for s in FAILURES if counts[s] and s != "unsupported"]:
        yield Finding("Cases that went wrong", f"{', '.join(faults)}.", "#not-ok")
