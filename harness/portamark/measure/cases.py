"""Verifying and timing one variant of one workload."""

from __future__ import annotations

import math
import statistics
from dataclasses import replace
from typing import Any

from portamark.backends.device import DeviceWithMemory
from portamark.backends.targets import find_target, own_target
from portamark.coarray import co_max, co_sum
from portamark.coarray.world import world
from portamark.errors import UnsupportedError, UsageError
from portamark.measure.baselines.cases import measured_baseline
from portamark.measure.baselines.declared import Baseline
from portamark.measure.bench import QUICK, Bench
from portamark.measure.calls import decisions, require_applied, sections, traced, verify
from portamark.measure.catalogue import Entry
from portamark.measure.costs import calibrate_with_host
from portamark.measure.memory import require_room
from portamark.measure.problem import Problem
from portamark.measure.provenance import scrubbed
from portamark.measure.sampling import RESIDENT, WITH_COPIES
from portamark.measure.spread import problems_here
from portamark.measure.statuses import status_of
from portamark.measure.timer import Budget, sample, steady, timed
from portamark.records.schema import CaseRecord
from portamark.records.store import Store
from portamark.runtime.granularities import AUTO, REGION
from portamark.runtime.ledger import Traffic
from portamark.runtime.offload import Variant

_COLD = 1.25

Timing = tuple[list[float], float | None]  # the samples, and the last one's answer
_NOT_RESIDENT: Timing = [], None


def measure(
    entry: Entry, blank: CaseRecord, store: Store, baseline: Baseline | None = None
) -> CaseRecord:
    """`blank` says which case; the result is the same record, filled in."""
    try:
        if baseline:
            _require_unchanged(entry, blank, store)
            return measured_baseline(entry, baseline, blank, store)
        return measured(entry, blank, store)
    except (Exception, SystemExit) as error:
        status, reason = status_of(error)
        return replace(blank, status=status, reason=scrubbed(reason, entry.path))


def _require_unchanged(entry: Entry, blank: CaseRecord, store: Store) -> None:
    if (entry.definition, store.put_text(entry.text)) != (blank.definition, blank.source):
        raise UsageError(f"{entry.path.name} changed after the run began")


def measured(entry: Entry, blank: CaseRecord, store: Store) -> CaseRecord:
    """Every image calls it, and image 0's result is the record."""
    _require_unchanged(entry, blank, store)
    workload, images = entry.workload, world()
    target = own_target(find_target(blank.backend, blank.target))
    variant = workload.function.variant(
        blank.backend, blank.layout, blank.offload, target.name, blank.device_memory, blank.tuning
    )
    device = variant.setting.device
    has_copies = isinstance(device, DeviceWithMemory)
    if images.rank == 0:  # which holds the whole problem
        require_room(entry, blank, has_copies and not target.is_gpu)
    if blank.offload == AUTO:
        calibrate_with_host(device.target)
    for problem in problems_here(entry, blank.parameters, blank.precision):
        session = verify(problem, variant)
    require_applied(blank.offload, session.ledger)
    data_bytes = problem.reference.used_bytes if session.converts else problem.data_bytes
    fits = not has_copies or co_max(data_bytes) <= (blank.device_memory or math.inf)
    traffic, bench = Traffic(), Bench(blank.quick)
    with steady(device):
        time_samples, answer = _NOT_RESIDENT
        if fits:
            time_samples, answer = _resident_samples(problem, variant, bench, traffic)
        total_samples = time_samples
        if has_copies or session.converts or blank.offload != REGION:
            total_samples, answer = _total_samples(problem, variant, bench)
        # The counts are this call's too: a granularity that learns has settled by now.
        ledger, timeline = traced(problem, variant)
        is_cold = sum(timeline.breakdown().values()) > _COLD * statistics.median(total_samples)
        if images.from_image(is_cold):  # cores that slept through a verification start slowly
            ledger, timeline = traced(problem, variant)
        parts = sections(problem, variant) if workload.images else []
    require_applied(blank.offload, ledger)
    builds, (bytes_moved, flops) = session.ledger.builds | ledger.builds, problem.work
    keep = store.put_text if images.rank == 0 else lambda text: ""
    return replace(
        blank,
        status="ok",
        reason="",
        time_samples=time_samples,
        total_samples=total_samples,
        bytes=round(bytes_moved * traffic.kept),
        flops=flops,
        data_bytes=co_sum(data_bytes),
        to_device_bytes=co_sum(ledger.to_device_bytes),
        to_host_bytes=co_sum(ledger.to_host_bytes),
        host_copies=has_copies and not device.target.is_gpu,
        launches=co_sum(ledger.launches),
        compile_s=sum(build.compile_s for build in builds),
        answer=answer,
        code=keep("\n".join(build.text for build in builds)),
        breakdown=timeline.breakdown(),
        trace=keep(timeline.cut().text()),
        decisions=decisions(ledger),
        operations=workload.operations and int(workload.operations(**blank.parameters)),
        sections=parts,
        controls=bench.controls,
    )


def _resident_samples(
    problem: Problem,
    variant: Variant[..., Any],
    bench: Bench = QUICK,
    traffic: Traffic | None = None,
) -> Timing:
    """No samples where the data cannot stay on the device, although a plain call works."""
    try:
        return _sample_resident(problem, variant, bench, traffic)
    except UnsupportedError:
        if world().job:  # the other images are somewhere else by now
            raise
        return _NOT_RESIDENT


def _sample_resident(
    problem: Problem, variant: Variant[..., Any], bench: Bench, traffic: Traffic | None
) -> Timing:
    """The last sample starts from poison, like the first call, and is verified."""
    arrays = problem.resident_arrays
    prepared: list[Any] = []
    with variant.resident(*arrays) as block:
        session = block.session

        def overwrite(array: Any) -> None:
            session.to_host(array, writes=True, fills=True)

        def prepare() -> None:
            for array in problem.rewind(overwrite):
                session.to_device(array)
            prepared[:] = problem.arguments()

        def call() -> Any:
            return variant(*prepared)

        bench.run_controls()
        session.ledger.traffic = traffic
        sample(call, Budget(0, 1), session.finish, prepare)  # new buffers are cold
        session.ledger.traffic = None
        samples = sample(call, bench.budget(RESIDENT), session.finish, prepare)
        problem.restore(before_writing=overwrite)
        session.keep(arrays)
        prepared[:] = problem.arguments()
        session.finish()
        ledger, copied = session.ledger, session.ledger.to_device_bytes
        ledger.decisions.clear()
        last, result = timed(call, session.finish)
        # Where memory may be short, a copy to the device may be of data that could not stay.
        streams = any(each.applied and each.granularity == "streamed" for each in ledger.decisions)
        left = ledger.to_device_bytes > copied and (streams or variant.setting.device_memory)
        bench.run_controls()
    answer = problem.verify(result)
    return _NOT_RESIDENT if left else ([*samples, last], answer)


def _total_samples(problem: Problem, variant: Variant[..., Any], bench: Bench) -> Timing:
    prepared: list[Any] = []

    def prepare() -> None:
        problem.rewind()
        prepared[:] = problem.arguments()

    if not bench.controls:
        bench.run_controls()
    samples = sample(lambda: variant(*prepared), bench.budget(WITH_COPIES), prepare=prepare)
    problem.restore()
    prepared[:] = problem.arguments()
    last, result = timed(lambda: variant(*prepared))
    bench.run_controls()
    return [*samples, last], problem.verify(result)
