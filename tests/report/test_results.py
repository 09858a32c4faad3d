import pytest

from made_records import GPU, case, ceiling
from portamark.report.ceilings import Ceilings
from portamark.report.results import derive


def result(record, *probes):
    return derive([record], Ceilings(probes))[0]


def efficiencies(*records):
    by_record = {id(each.record): each.application for each in derive(records, Ceilings([]))}
    return [by_record[id(record)] for record in records]


def test_rates_come_from_the_median_of_time_s():
    found = result(case(0.5, total=7.0), ceiling(100e9))
    assert (found.gb_per_s, found.gflop_per_s) == (48, 4)
    assert (found.architectural.efficiency, found.architectural.bound) == (
        pytest.approx(0.48),
        "memory",
    )


@pytest.mark.parametrize(
    ("fields", "efficiency", "bound"),
    [
        ({"flops": 0}, 48 / 100, "memory"),
        ({"flops": 100 * 10**9}, 200 / 250, "compute"),
        ({"flops": 100 * 10**9, "precision": "float32"}, 48 / 100, "memory"),
        ({"bytes": 0}, 4 / 250, "compute"),
        ({"bytes": 75 * 10**9}, 150 / 100, "memory"),
        ({"data_bytes": 64_000}, 48 / 800, "L1"),
        ({"data_bytes": 64_001}, 48 / 400, "L2"),
        ({"data_bytes": 32_000_001}, 48 / 100, "memory"),
        ({"data_bytes": None}, 48 / 100, "memory"),
    ],
    ids=str,
)
def test_the_limit_that_binds(fields, efficiency, bound):
    found = result(case(**fields), ceiling()).architectural
    assert (found.efficiency, found.bound) == (pytest.approx(efficiency), bound)


def test_a_cache_without_a_rate_is_passed_over():
    probes = ceiling(bytes_per_s={"L2": 0.0, "L3": 200e9, "memory": 100e9})
    assert result(case(data_bytes=10), probes).roof.level == "L3"


def test_the_ceiling_is_the_best_ok_probe_of_the_same_run_and_device():
    found = result(
        case(),
        ceiling(80e9, flops_per_s={"float64": 300e9}),
        ceiling(96e9, target="opencl:pocl"),
        ceiling(90e9),
        ceiling(999e9, status="wrong"),
        ceiling(999e9, day=2),
        ceiling(999e9, device=GPU),
        ceiling(999e9, machine="other"),
    )
    assert (found.roof.bytes_per_s, found.roof.flops_per_s) == (96e9, 300e9)
    assert not found.borrows_ceiling


def test_a_run_without_a_ceiling_borrows_the_newest():
    probes = ceiling(60e9, day=4), ceiling(120e9, day=1), ceiling(day=5, status="failed")
    found = result(case(day=2), *probes)
    assert (found.roof.ceiling.run, found.architectural.efficiency) == (
        "run-04",
        pytest.approx(0.8),
    )
    assert found.borrows_ceiling


@pytest.mark.parametrize(
    ("record", "probes", "why"),
    [
        (case(), ceiling(device=GPU), "no ceiling was measured"),
        (case(), ceiling(flops_per_s={"float32": 1e9}), "no float64 peak"),
        (case(), ceiling(bytes_per_s={"L1": 1e9}), "no memory bandwidth"),
        (case(flops=None), ceiling(), "no byte and flop counts"),
        (case(time_samples=[]), ceiling(), "no verified time"),
    ],
)
def test_a_missing_efficiency_says_why(record, probes, why):
    found = result(record, probes).architectural
    assert found.efficiency is None
    assert why in found.why_none


def test_a_wrong_case_has_no_numbers_and_sets_no_best_time():
    wrong = case(0.001, status="wrong", target="opencl:pocl")
    found = result(wrong, ceiling())
    assert {found.time_s, found.total_s, found.gb_per_s, found.architectural.efficiency} == {None}
    assert efficiencies(case(), wrong) == [{"time_s": 1, "total_s": 1}, {}]


def test_a_baseline_sets_the_best_time():
    ours, _ = efficiencies(case(4.0), case(1.0, total=2.0, implementation="openmp", offload=""))
    assert ours == {"time_s": 0.25, "total_s": 0.5}


def test_only_total_s_compares_granularities():
    found = efficiencies(case(2.0, total=3.0), case(1.0, total=12.0, offload="loop"))
    assert found == [{"time_s": 1, "total_s": 1}, {"total_s": 0.25}]


@pytest.mark.parametrize(
    "other",
    [{"device": GPU}, {"machine": "b"}, {"parameters": {"n": 1}}, {"precision": "float32"}],
    ids=str,
)
def test_other_problems_and_platforms_are_no_rivals(other):
    assert efficiencies(case(4.0), case(1.0, **other))[0] == {"time_s": 1, "total_s": 1}
