import tracemalloc

import psutil
import pytest

from measure.samples import write
from portamark.backends.targets import find_target
from portamark.measure import memory
from portamark.measure.cases import measure
from portamark.measure.catalogue import select
from portamark.measure.jobs import Case
from portamark.measure.provenance import Run
from portamark.records.store import Store


def record_of(entry, tmp_path, **parameters):
    store, case = Store(tmp_path), Case(entry, "custom", parameters, "float64")
    return measure(
        entry, case.job(Run.begin(None, True), find_target("cpu"), None, store).blank, store
    )


def test_a_case_too_large_is_refused_before_it_allocates(tmp_path):
    tracemalloc.start()
    try:
        record = record_of(select([str(write(tmp_path))])[0], tmp_path, n=10**12)
        assert tracemalloc.get_traced_memory()[1] < 2**28
    finally:
        tracemalloc.stop()
    assert record.status == "unsupported"
    assert "needs about 40,000.0 GB" in record.reason  # two arrays twice, and one a third time


def test_memory_that_others_use_is_no_verdict_on_the_case(tmp_path, monkeypatch):
    short = psutil.virtual_memory()._replace(available=10**6)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: short)
    record = record_of(select([str(write(tmp_path))])[0], tmp_path, n=10**5)
    assert (record.status, "other programs leave" in record.reason) == ("not-run", True)


def test_a_jobs_limit_counts(tmp_path, monkeypatch):
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("1000000\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert record_of(select([str(write(tmp_path))])[0], tmp_path, n=10**5).status == "unsupported"


@pytest.mark.parametrize(
    ("size", "least_share"),
    [
        (lambda n, m: n**3, 0.999),
        (lambda n, m: n * m, 0.999),
        (lambda n, m: (n + 2) ** 2, 0.99),
        (lambda n, m: n**2 + m**2, 0.25),
    ],
)
def test_estimates_are_never_too_high(size, least_share):
    start, wanted = {"n": 10, "m": 12}, {"n": 5000, "m": 7000}
    found = memory._extrapolated(lambda p: {"a": size(**p)}, start, wanted, 2**21)["a"]
    assert least_share < found / size(**wanted) <= 1 + 1e-9
