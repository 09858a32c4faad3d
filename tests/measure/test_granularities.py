"""Statuses and clocks under granularities that the tests define, so that their conduct is known."""

import contextlib
from dataclasses import replace

import pytest

from measure.samples import write
from portamark.backends.targets import find_target
from portamark.campaign.check import check
from portamark.campaign.run import tour
from portamark.campaign.selection import Selection
from portamark.errors import UnsupportedError, UsageError
from portamark.measure import cases
from portamark.measure.catalogue import select
from portamark.measure.provenance import Run
from portamark.measure.timer import Budget
from portamark.records.store import Store
from portamark.records.timeline import Timeline
from portamark.runtime.granularities import GRANULARITIES, Granularity
from portamark.runtime.offload import Variant
from portamark.runtime.policies.plain import whole_region

RUN = Run("run", "bench", "", dirty=False)


@pytest.fixture
def outcome(tmp_path, monkeypatch, require_target):
    """The record of the sample workload, whose status `check` must give too."""
    for budget in ("RESIDENT", "WITH_COPIES"):
        monkeypatch.setattr(cases, budget, Budget(0, 2))

    def measured(offload, target="opencl:pocl", cap=None, n=100):
        selection = Selection(
            offloads=[offload], precisions=["float64"], settings={"n": n}, device_memory=cap
        )
        (case,), store = selection.cases(select([str(write(tmp_path))])), Store(tmp_path)
        place = find_target(None, require_target(target))
        record = case.job(RUN, place, None, store).blank
        if record.status == "not-run":
            record = cases.measure(case.entry, record, store)
        (verdict,) = check([case], [place], nvrtc=False)
        assert verdict.status == record.status
        return record

    return measured


def define(monkeypatch, applied, how, runs=True):
    def drain(executor, launches):
        executor.ledger.decide("scale", "made", applied, how)
        whole_region(executor, launches if runs else ())

    monkeypatch.setitem(GRANULARITIES, "made", Granularity(drain, 0, restructures=True))


def test_a_granularity_that_applies_to_no_loop_is_not_timed(outcome, monkeypatch):
    define(monkeypatch, False, "it has no neighbour")
    record = outcome("made")
    assert record.status == "unsupported"
    assert record.reason == "`made` applies to no loop (scale: it has no neighbour)"
    assert record.time_samples == record.total_samples == []


def test_a_wrong_result_is_not_hidden_as_unsupported(outcome, monkeypatch):
    define(monkeypatch, False, "it has no neighbour", runs=False)
    assert outcome("made").status == "wrong"


def test_a_record_has_the_traced_call_and_the_decisions(outcome, monkeypatch, tmp_path):
    define(monkeypatch, True, "at once")
    record = outcome("made")
    assert record.decisions == [
        {"loops": "scale", "granularity": "made", "applied": True, "how": "at once"}
    ]
    assert (record.launches, record.to_device_bytes, record.to_host_bytes) == (1, 800, 800)
    assert len(record.total_samples) == 3
    timeline = Timeline.read(Store(tmp_path).text(record.trace))
    assert [(each.kind, each.bytes) for each in timeline.slices] == [
        ("to_device", 800),
        ("kernel", 0),
        ("to_host", 800),
    ]
    assert record.breakdown == timeline.breakdown()
    assert record.traced_s == pytest.approx(timeline.duration / 1e9)
    assert record.busy_s("kernel") > 0 == record.overlap_s


@pytest.mark.parametrize("offload", ["loop", "streamed", "split"])
def test_the_cpu_backend_has_no_copies_to_schedule(outcome, offload):
    assert "works in place" in outcome(offload, "cpu").reason


def test_only_streaming_runs_what_does_not_fit_and_it_has_no_time_s(outcome):
    region, streamed = (outcome(name, cap=2**20, n=2**18) for name in ("region", "streamed"))
    assert (region.status, region.device_memory) == ("unsupported", 2**20)
    assert (streamed.status, streamed.time_s) == ("ok", None)
    assert streamed.total_s > 0


def test_data_that_cannot_stay_costs_only_time_s(outcome, monkeypatch):
    @contextlib.contextmanager
    def refuse(*arrays):
        raise UnsupportedError("they do not fit")
        yield

    monkeypatch.setattr(Variant, "resident", refuse)
    record = outcome("loop")
    assert (record.status, record.time_s, len(record.total_samples)) == ("ok", None, 3)


def test_under_a_cap_data_that_left_the_device_gives_no_time_s(outcome, monkeypatch):
    def evicting(executor, launches):
        executor.hand_back()
        whole_region(executor, launches)

    monkeypatch.setitem(GRANULARITIES, "made", Granularity(evicting, 0))
    assert outcome("made", cap=2**20).time_s is None
    assert outcome("region", cap=2**20).time_s > 0


def test_a_workload_names_the_granularities_that_a_run_sweeps():
    def swept(name, **selected):
        return [case.offload for case in Selection(**selected).cases(select([name]))]

    assert swept("stream.triad") == ["region"]
    assert swept("offload") == list(GRANULARITIES) * len(select(["offload"]))
    assert swept("offload.cg", offloads=["loop"]) == ["loop"]
    workload = select(["stream.triad"])[0].workload
    for offloads, message in (("fused", "lists some"), ((), "lists some"), (["fuse"], "`fused`?")):
        with pytest.raises(UsageError, match=message):
            replace(workload, offloads=offloads)


@pytest.mark.parametrize("targets", [1, 2, 3])
@pytest.mark.parametrize("offloads", [(), ("region", "fused")])
def test_the_tour_keeps_to_twelve_cases(targets, offloads):
    selection = Selection(offloads=offloads)
    chosen = selection.cases(tour([find_target("cpu")] * targets, selection))
    assert 0 < len(chosen) * targets <= 12
    assert {case.offload for case in chosen} == set(offloads or ["region"])


def test_fused_is_not_credited_with_traffic_that_it_spared(tmp_path, monkeypatch):
    for budget in ("RESIDENT", "WITH_COPIES"):
        monkeypatch.setattr(cases, budget, Budget(0, 2))
    selection = Selection(offloads=["region", "fused"], settings={"n": 300, "steps": 4})
    store, cpu = Store(tmp_path), find_target("cpu")
    plain, fused = (
        cases.measure(case.entry, case.job(RUN, cpu, None, store).blank, store)
        for case in selection.cases(select(["stencil.jacobi2d"]))
    )
    # One pass reads one array and the other's edges, and writes both.
    assert fused.bytes == pytest.approx(3 * 8 * 300**2, rel=0.02)
    assert (plain.bytes, plain.flops) == (pytest.approx(8 * 8 * 300**2, rel=0.02), fused.flops)
