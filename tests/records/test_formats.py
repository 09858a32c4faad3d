"""formats/ holds a run of each format, as its own code stored and exported it. Never edit them."""

import csv
import dataclasses
import io
import json
import shutil
from pathlib import Path

import pytest

from made_records import case
from portamark.records.export import write_csv
from portamark.records.schema import SCHEMA_VERSION, CaseRecord
from portamark.records.store import Store
from portamark.report.history.past import Past
from portamark.report.site import write_report
from portamark.report.study import Options

pytestmark = pytest.mark.filterwarnings("error::portamark.records.store.DamagedRecordWarning")
FORMATS = range(1, SCHEMA_VERSION + 1)


@pytest.fixture(params=FORMATS)
def folder(request):
    return Path(__file__).with_name("formats") / str(request.param)


def test_every_field_and_text_comes_back(folder):
    runs = sorted(folder.glob("runs/*.jsonl"))
    lines = [json.loads(line) for run in runs for line in run.read_text().splitlines()]
    assert {line.pop("schema") for line in lines} == {int(folder.name)}
    store = Store(folder)
    for line, record in zip(lines, store.records(), strict=True):
        del line["kind"]
        assert line.items() <= dataclasses.asdict(record).items()
        assert all(store.text(line[key]) for key in ("source", "code", "trace") if line.get(key))


def test_the_export_only_gains_columns_at_its_end(folder):
    stream = io.StringIO()
    write_csv(Store(folder).records(), stream)
    old = list(csv.reader((folder / "export.csv").read_text().splitlines()))
    new, width = list(csv.reader(stream.getvalue().splitlines())), len(old[0])
    assert [row[:width] for row in new] == old
    gained = {pair for row in new[1:] for pair in zip(new[0][width:], row[width:], strict=True)}
    defaults = {"nodes": "1", "oversubscribed": "false", "counts_as_best": "true", "quick": "false"}
    assert {pair for pair in gained if pair[1]} <= defaults.items()


def test_it_is_reported_beside_newer_records_and_never_rewritten(folder, tmp_path):
    store = Store(shutil.copytree(folder, tmp_path / "results"))
    store.append(case(workload="newer"))
    index = write_report(store, tmp_path / "reports", Options(figures=0))
    page = index.read_text(encoding="utf-8")
    assert all(r.workload in page for r in store.records() if isinstance(r, CaseRecord))
    for file in folder.glob("*/*"):
        assert (store.folder / file.relative_to(folder)).read_bytes() == file.read_bytes()
    assert json.loads((store.folder / "runs/run-01.jsonl").read_text())["schema"] == SCHEMA_VERSION


def test_a_stored_night_is_the_past_of_the_next():
    store = Store(Path(__file__).with_name("formats") / "3")
    (verdict,) = store.verdicts()
    past = Past(store, verdict["machine"], verdict["scope"], "tonight")
    assert past.expected == past.last_ok.keys() == {"stream.dot cpu test"}


def test_records_without_traces_get_no_timeline(tmp_path):
    index = write_report(Store(Path(__file__).with_name("formats") / "1"), tmp_path)
    assert "Best granularities" in index.read_text(encoding="utf-8")
    assert not list(tmp_path.glob("figures/*-granularities.svg"))
