from statistics import harmonic_mean

import numpy as np
import pytest
from scipy import stats

from made_records import CPU, GPU, case, ceiling, laid_out
from portamark.report.applications import BEST_VARIANT
from portamark.report.pp_tables import portability
from portamark.report.views import View
from report.reading import frame_of


def rows(*records, kind=None, measure="application", scope="problem", **options):
    """The rows of the only problem or of the suite, by application."""
    view = View.of(portability(frame_of(*records), kind, measure, **options))
    found = view.suite if scope == "suite" else next(iter(view.by_workload.values()))
    return {row.pp.application: row for row in found}


def summary(row):
    return row.pp.pp, row.pp.pp_supported, row.pp.supported


def test_across_devices_a_backend_is_its_fastest_target():
    records = (
        case(1.0),
        case(2.0, target="opencl:intel"),
        case(8.0, target="opencl:pocl"),
        case(0.125, target="opencl:nvidia", device=GPU),
        case(0.1, target="cuda", device=GPU),
        case(0.05, target="cuda", device=GPU, implementation="cublas"),
    )
    found = rows(*records)
    assert list(found) == ["cpu", "cuda", "opencl", "cublas (baseline)"]
    assert summary(found["cublas (baseline)"]) == (None, 1, 1)
    assert found["opencl"].pp.pp_arithmetic == pytest.approx(0.45)
    assert found["opencl"].pp.cascade == pytest.approx([0.5, harmonic_mean([0.5, 0.4])])
    assert [cell.winner for cell in found["cpu"].cells] == ["cpu", "cublas (cuda baseline)"]
    assert found["opencl"].pp.pp == pytest.approx(harmonic_mean([0.5, 0.4]))
    assert rows(*records, kind="best")[BEST_VARIANT].pp.pp == pytest.approx(harmonic_mean([1, 0.5]))
    assert summary(found["cuda"]) == (None, 0.5, 1)
    assert [cell.status for cell in found["cpu"].cells] == ["ok", "no record"]


@pytest.mark.parametrize(
    ("status", "strict"),
    [("unsupported", 0), ("wrong", 0), ("failed", 0), ("timeout", 0), ("not-run", None)],
)
def test_a_case_that_is_not_ok(status, strict):
    row = rows(case(target="opencl:a"), case(target="opencl:b", device=GPU, status=status))[
        "opencl"
    ]
    assert summary(row) == (strict, 1, 1)
    assert row.cells[1].status == status


def test_a_backend_that_was_not_fully_tried_has_not_failed():
    row = rows(
        case(target="opencl:a", status="failed"),
        case(target="opencl:b", status="not-run"),
        case(target="opencl:c", device=GPU),
    )["opencl"]
    assert row.pp.pp is None


def test_on_one_device_the_platforms_are_its_targets():
    records = (
        case(1.0, total=1.0),
        case(status="unsupported", offload="loop"),
        case(2.0, total=4.0, target="opencl:pocl"),
        case(0.5, total=10.0, target="opencl:pocl", offload="loop"),
    )
    region, loop = "source, region", "source, loop"
    resident, total = rows(*records), rows(*records, measure="total")
    assert list(resident) == [region]
    assert resident[region].pp.pp == pytest.approx(2 / 3)
    assert total[region].pp.pp == pytest.approx(0.4)
    assert summary(total[loop]) == (0, pytest.approx(0.1), 1)


def test_architectural_pp_takes_the_fastest_case_and_not_the_most_efficient():
    row = rows(
        case(0.5),
        case(1.0, layout="aos", bytes=90 * 10**9),
        case(0.1, device=GPU),
        ceiling(100e9, device=CPU),
        ceiling(300e9, device=GPU),
        measure="architectural",
    )["cpu"]
    assert row.pp.pp == pytest.approx(harmonic_mean([0.48, 0.8]))


def test_a_device_without_a_ceiling_makes_architectural_pp_unknown():
    row = rows(case(), case(device=GPU), ceiling(), measure="architectural")["cpu"]
    assert summary(row) == (None, pytest.approx(0.48), 1)


def test_problems_get_rows_of_their_own():
    table = portability(frame_of(case(), case(device=GPU, parameters={"n": 7}))).table
    assert table[table.scope == "problem"].pp.isna().tolist() == [True, True]


def test_one_devices_choice_is_kept_on_the_others():
    times = {CPU: {"aos": 1, "soa": 2}, GPU: {"aos": 5, "soa": 1}}
    records = [laid_out(k, t, device=d) for d, own in times.items() for k, t in own.items()]
    found = rows(*records, kind="best")
    assert {name: [cell.efficiency for cell in row.cells] for name, row in found.items()} == {
        BEST_VARIANT: [1, 1],
        f"choice of {CPU}": [1, 0.2],
        f"choice of {GPU}": [0.5, 1],
    }


def raced(workload, device, time, **fields):
    """A case against a baseline of 1 s."""
    shared = {"workload": workload, "device": device}
    return case(time, **shared, **fields), case(1, implementation="peer", **shared)


def test_the_suite_weighs_workloads_alike_and_takes_one_problem_of_each():
    records = (
        *raced("a.x", CPU, 2), *raced("a.x", GPU, 4), *raced("b.y", CPU, 1), *raced("b.y", GPU, 5),
        case(9, workload="a.x", parameters={"n": 7}, status="failed"),
    )  # fmt: skip
    suite = rows(*records, scope="suite")["cpu"]
    assert suite.pp.pp == pytest.approx(harmonic_mean([1 / 2, 1 / 4, 1, 1 / 5]))
    table = portability(frame_of(*records)).table
    assert table[table.scope == "group"].pp.tolist() == pytest.approx([1 / 3, 1, 1 / 3, 1])


@pytest.mark.parametrize(
    ("status", "shown", "expected"),
    [("not-run", "partial", (None, 0.5, 2)), ("wrong", "wrong", (0, 0.5, 1))],
)
def test_a_gap_leaves_the_suite_unknown_and_a_failure_makes_it_0(status, shown, expected):
    records = *raced("a", CPU, 2), *raced("a", GPU, 2), *raced("b", CPU, 2)
    suite = rows(*records, *raced("b", GPU, 2, status=status), scope="suite")["cpu"]
    assert (summary(suite), suite.cells[1].status) == (expected, shown)


def test_intervals_agree_with_scipy():
    random = np.random.default_rng(1)
    samples = [random.lognormal(np.log(median), 0.1, 25) for median in (1, 2, 1, 4)]
    places = [(device, name) for device in (CPU, GPU) for name in ("peer", "generated")]
    records = [
        case(device=device, implementation=name, time_samples=list(own))
        for (device, name), own in zip(places, samples, strict=True)
    ]

    def pp(*drawn, axis):
        a, b, c, d = (np.median(each, axis=axis) for each in drawn)
        return 2 / (b / a + d / c)

    expected = stats.bootstrap(samples, pp, method="percentile", random_state=0).confidence_interval
    for scope in ("problem", "suite"):
        found = rows(*records, scope=scope)["cpu"].pp
        assert (found.low, found.high) == pytest.approx(tuple(expected), rel=0.015)
    assert rows(*records, measure="total")["cpu"].pp.low is None  # one sample each


def test_only_generated_code_diverges():
    texts = {"one": "a\n  b\n\nc", "other": "b\nc\nd"}
    row = rows(case(code="one"), case(code="other", device=GPU), texts=texts.get)["cpu"].pp
    assert (row.source_divergence, row.generated_divergence) == (0, 0.5)
    lost = rows(case(code="one"), case(code="lost", device=GPU), texts=texts.get)["cpu"].pp
    assert lost.generated_divergence is None


@pytest.mark.parametrize(("named", "efficiency"), [(True, 0.25), (False, 1)])
def test_an_import_sets_the_best_time_only_on_a_named_device(named, efficiency):
    outside = case(0.25, implementation="omp", origin="a.log", counts_as_best=named)
    found = rows(case(1), case(1, device=GPU), outside)
    assert found["cpu"].cells[0].efficiency == efficiency
    assert found["cpu"].cells[0].winner == ("omp (imported)" if named else "cpu")


def test_the_targets_of_one_device_can_be_chosen():
    records = case(1), case(2, target="opencl:a"), case(4, target="opencl:b")
    (row,) = rows(*records, platforms=["opencl:b", "opencl:a"]).values()
    assert [cell.efficiency for cell in row.cells] == [0.25, 0.5]
