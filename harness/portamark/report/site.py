"""The static site: an index, a page for each device, and a page for each stored text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from portamark.errors import UsageError
from portamark.records.schema import CaseRecord, CeilingRecord
from portamark.records.store import Store
from portamark.report import labels as spelling
from portamark.report.ceilings import Ceiling, Ceilings
from portamark.report.folder import publish
from portamark.report.labels import Labels, file_stem
from portamark.report.layouts import Comparison, compare_layouts
from portamark.report.portability import portability_tables
from portamark.report.results import REGION, Result, derive, granularity
from portamark.report.selection import Case, Platform, grouped, select


@dataclass(frozen=True)
class _Device:
    """What the pages say about one platform."""

    label: str
    stem: str
    results: list[Result]
    ceilings: list[Ceiling]  # those that its cases are held against
    failed_probes: list[CeilingRecord]
    setups: list[list[CaseRecord]]  # its records, grouped by their provenance
    comparisons: list[Comparison]

    @property
    def page(self) -> str:
        return f"devices/{self.stem}.html"


@dataclass(frozen=True)
class _Drawing:
    kind: str
    file: str
    svg: str


@dataclass(frozen=True)
class _Section:
    """The rates of one granularity, kept apart because `time_s` must not compare granularities."""

    offload: str
    results: list[Result]
    drawings: list[_Drawing]


def write_report(store: Store, folder: Path) -> Path:
    """Write the report of a store's records into `folder`, and return its index page."""
    records = store.records()
    selection = select(record for record in records if isinstance(record, CaseRecord))
    if not selection.records:
        raise UsageError(f"no results in {store.folder}: run `portamark run` first")
    probes = [record for record in records if isinstance(record, CeilingRecord)]
    results = derive(selection.records, Ceilings(probes))
    labels = Labels(selection.records)
    devices = {
        platform: _device(platform, own, probes, labels)
        for platform, own in sorted(grouped(results, lambda result: result.platform).items())
    }
    digests = {digest for r in selection.records for digest in (r.source, r.code) if digest}
    texts = {digest: text for digest in sorted(digests) if (text := store.text(digest)) is not None}
    pages = _environment(
        devices=devices, labels=labels, texts=texts, tables=portability_tables(results)
    )

    files = {
        f"code/{digest}.html": pages.get_template("code.html").render(digest=digest, root="../")
        for digest in texts
    }
    for device in devices.values():
        sections = _sections(device, labels)
        files |= {each.file: each.svg for section in sections for each in section.drawings}
        if layout_drawing := _layout_drawing(device, labels):
            files[layout_drawing.file] = layout_drawing.svg
        files[device.page] = pages.get_template("device.html").render(
            device=device, sections=sections, layout_drawing=layout_drawing, root="../"
        )
    files["index.html"] = pages.get_template("index.html").render(
        selection=selection, results=results, root=""
    )
    publish(files, folder)
    return folder / "index.html"


def _device(
    platform: Platform, results: list[Result], probes: Sequence[CeilingRecord], labels: Labels
) -> _Device:
    records = sorted((result.record for result in results), key=lambda record: record.started)
    runs = {record.run for record in records}
    ceilings = {result.roof.ceiling.run: result.roof.ceiling for result in results if result.roof}
    setups = grouped(
        records, lambda r: repr((r.run, r.target, r.commit, r.dirty, r.hardware, r.versions))
    )
    return _Device(
        label=labels.platform(platform),
        stem=file_stem(*platform),
        results=results,
        ceilings=[ceilings[run] for run in sorted(ceilings)],
        failed_probes=[
            probe
            for probe in probes
            if probe.status != "ok" and Platform.of(probe) == platform and probe.run in runs
        ],
        setups=list(setups.values()),
        comparisons=compare_layouts(results),
    )


def _sections(device: _Device, labels: Labels) -> list[_Section]:
    from portamark.report import figures  # the plotting stack takes a second to import
    from portamark.report.frame import rates_frame

    verified = [result for result in device.results if result.record.status == "ok"]
    if not verified:
        return []
    frame = rates_frame(verified, labels)
    groups = grouped(verified, lambda result: granularity(result.record))
    sections = []
    for offload in sorted(groups, key=lambda offload: (offload != REGION, offload)):
        rates = frame[(frame.offload == offload) & (frame.gb_per_s > 0)]
        drawn = {}
        if not rates.empty:
            drawn["bandwidth"] = figures.bandwidth_figure(rates)
        if (rates.gflop_per_s > 0).any():
            drawn["roofline"] = figures.roofline_figure(rates)
        stem = f"figures/{device.stem}-{file_stem(offload)}"
        drawings = [_Drawing(k, f"{stem}-{k}.svg", figures.to_svg(f)) for k, f in drawn.items()]
        sections.append(_Section(offload, groups[offload], drawings))
    return sections


def _layout_drawing(device: _Device, labels: Labels) -> _Drawing | None:
    if not any(comparison.best for comparison in device.comparisons):
        return None
    from portamark.report import figures
    from portamark.report.frame import gains_frame

    figure = figures.layout_figure(gains_frame(device.comparisons, labels))
    return _Drawing("layouts", f"figures/{device.stem}-layouts.svg", figures.to_svg(figure))


def _environment(**shared: object) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("portamark.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(shared)
    environment.filters.update(
        counted=spelling.counted,
        number=spelling.number,
        percent=spelling.percent,
        ratio=spelling.ratio,
        seconds=spelling.seconds,
        size=spelling.size,
        anchor=lambda record: file_stem(record.workload, repr(Case.of(record))),
    )
    return environment
