from statistics import harmonic_mean

import pytest

from made_records import CPU, GPU, case, ceiling
from portamark.report.ceilings import Ceilings
from portamark.report.portability import BEST_VARIANT, portability_tables
from portamark.report.results import derive


def rows(*records, kind="application", clock="time_s", probes=()):
    """The rows of the only problem, by application."""
    tables = portability_tables(derive(records, Ceilings(probes)))
    (table,) = (each for each in tables if (each.kind, each.clock) == (kind, clock))
    (found,) = table.rows.values()
    return {row.application: row for row in found}


def summary(row):
    return row.pp, row.pp_supported, row.supported


def test_across_devices_a_backend_is_its_fastest_target():
    found = rows(
        case(1.0),
        case(2.0, target="opencl:intel"),
        case(8.0, target="opencl:pocl"),
        case(0.125, target="opencl:nvidia", device=GPU),
        case(0.1, target="cuda", device=GPU),
        case(0.05, target="cuda", device=GPU, implementation="cublas"),
    )
    assert list(found) == ["cpu", "cuda", "opencl", BEST_VARIANT]
    assert found["opencl"].pp == pytest.approx(harmonic_mean([0.5, 0.4]))
    assert found[BEST_VARIANT].pp == pytest.approx(harmonic_mean([1, 0.5]))
    assert summary(found["cuda"]) == (None, 0.5, 1)
    assert [cell.why_none for cell in found["cpu"].cells] == ["", "no record"]


@pytest.mark.parametrize(
    ("status", "strict"),
    [("unsupported", 0), ("wrong", 0), ("failed", 0), ("timeout", 0), ("not-run", None)],
)
def test_a_case_that_is_not_ok(status, strict):
    row = rows(case(target="opencl:a"), case(target="opencl:b", device=GPU, status=status))[
        "opencl"
    ]
    assert summary(row) == (strict, 1, 1)
    assert row.cells[1].why_none == status


def test_a_backend_that_was_not_fully_tried_has_not_failed():
    row = rows(
        case(target="opencl:a", status="failed"),
        case(target="opencl:b", status="not-run"),
        case(target="opencl:c", device=GPU),
    )["opencl"]
    assert row.pp is None


def test_on_one_device_the_platforms_are_its_targets():
    records = (
        case(1.0, total=1.0),
        case(status="unsupported", offload="loop"),
        case(2.0, total=4.0, target="opencl:pocl"),
        case(0.5, total=10.0, target="opencl:pocl", offload="loop"),
    )
    region, loop = "layout source, offload region", "layout source, offload loop"
    resident, total = rows(*records), rows(*records, clock="total_s")
    assert list(resident) == [region]
    assert resident[region].pp == pytest.approx(2 / 3)
    assert total[region].pp == pytest.approx(0.4)
    assert summary(total[loop]) == (0, pytest.approx(0.1), 1)


def test_architectural_pp_takes_the_fastest_case_and_not_the_most_efficient():
    row = rows(
        case(0.5),
        case(1.0, layout="aos", bytes=90 * 10**9),
        case(0.1, device=GPU),
        kind="architectural",
        probes=[ceiling(100e9, device=CPU), ceiling(300e9, device=GPU)],
    )["cpu"]
    assert row.pp == pytest.approx(harmonic_mean([0.48, 0.8]))


def test_a_device_without_a_ceiling_makes_architectural_pp_unknown():
    row = rows(case(), case(device=GPU), kind="architectural", probes=[ceiling()])["cpu"]
    assert summary(row) == (None, pytest.approx(0.48), 1)


def test_problems_get_rows_of_their_own():
    results = derive([case(), case(device=GPU, parameters={"n": 7})], Ceilings([]))
    table = portability_tables(results)[0]
    assert [row.pp for each in table.rows.values() for row in each] == [None] * 4
