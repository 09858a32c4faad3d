"""A timed run: its jobs in order, each under asv, with ceilings before and after."""

from __future__ import annotations

import errno
import itertools
import math
import os
import shutil
import time
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace

from portamark.backends.device import Target
from portamark.campaign.selection import Selection
from portamark.measure.asv_server import AsvServer
from portamark.measure.catalogue import Entry, installed
from portamark.measure.jobs import Case, Job, ceiling_job, scratch_of
from portamark.measure.provenance import Run, now
from portamark.measure.statuses import FULL_DISK
from portamark.records.schema import CUT_OFF, GENERATED, MEMORY, CaseRecord, CeilingRecord, Record
from portamark.records.store import Store
from portamark.report.labels import counted
from portamark.runtime.granularities import GRANULARITIES

_TOUR_CASES = 12  # at `large`, this many fit in a minute on two cores


def tour(targets: Sequence[Target], selection: Selection) -> list[Entry]:
    """As many workloads as fit, taken from each group in turn, those marked `tour` first."""
    sized = [
        e for e in installed() if not selection.sizes or e.workload.sizes.keys() & selection.sizes
    ]
    # A sweep would take half of the tour, so it comes only when its axis is asked for.
    fitting = [e for e in sized if (len(e.workload.layouts) > 1) == bool(selection.layouts)]
    fitting = [e for e in fitting if selection.offloads or len(e.workload.granularities) == 1]
    fitting = [e for e in fitting if bool(e.workload.images) == bool(selection.images)]
    groups = itertools.groupby(
        fitting or sized or installed(), key=lambda entry: entry.name.partition(".")[0]
    )
    ranked = [sorted(group, key=lambda entry: not entry.workload.tour) for _, group in groups]
    in_turn = [entry for rank in itertools.zip_longest(*ranked) for entry in rank if entry]
    variants = max(1, len(selection.layouts)) * max(1, len(selection.offloads))
    chosen = in_turn[: max(1, _TOUR_CASES // (len(targets) * variants))]
    return [entry for entry in installed() if entry in chosen]


def plan(
    run: Run,
    entries: Sequence[Entry],
    selection: Selection,
    targets: Sequence[Target],
    store: Store,
) -> list[Job]:
    """The targets of one problem run one after another, so that drift hits them alike."""
    pairs = itertools.product(selection.cases_with_baselines(entries), targets)
    return with_ceilings(run, jobs_of(run, pairs, selection, store), targets)


def jobs_of(
    run: Run, pairs: Iterable[tuple[Case, Target]], selection: Selection, store: Store
) -> list[Job]:
    counts: list[int | None] = [*selection.threads] or [None]
    jobs = []
    for case, target in (pair for pair in pairs if pair[0].belongs_on(pair[1])):
        for threads in [None] if target.is_gpu else counts:
            job = case.job(run, target, threads, store, selection.launcher, selection.uses_tuning)
            assert isinstance(job.blank, CaseRecord)
            asked = [counted(threads, "thread")] if threads else []
            asked += ["untuned"] * (selection.untuned and not case.baseline)
            jobs.append(replace(job, blank=replace(job.blank, asked=asked)))
    return jobs


def with_ceilings(run: Run, jobs: Sequence[Job], targets: Sequence[Target]) -> list[Job]:
    by_name, ceilings = {target.name: target for target in targets}, dict[str, Job]()
    for blank in (job.blank for job in jobs):
        if blank.status == "not-run" and blank.device not in ceilings:
            target = by_name[blank.target]
            cores = None if target.is_gpu else int(blank.hardware["cores"])
            ceilings[blank.device] = ceiling_job(run, target, cores)
    return [*ceilings.values(), *jobs, *ceilings.values()]


class _CeilingWatch:
    """Shared machines speed up and slow down. A case above the ceiling shows a fast spell."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._rates: dict[str, float] = {}
        self._caches: dict[str, int] = {}

    def probe_after(self, job: Job, record: Record) -> Job | None:
        device, best = record.device, self._rates.get(record.device, 0.0)
        if isinstance(record, CeilingRecord):
            if record.status == "ok":
                self._jobs[device] = job
                self._rates[device] = max(best, record.bytes_per_s[MEMORY])
                self._caches[device] = max(record.cache_bytes.values(), default=0)
            return None
        if GRANULARITIES[record.offload].restructures or record.implementation != GENERATED:
            return None  # its rate need not be the memory's
        rate = (record.bytes or 0) / record.time_s if record.time_s else 0.0
        if not 0 < best < rate or (record.data_bytes or 0) <= 4 * self._caches[device]:
            return None
        self._rates[device] = rate * 1.05  # so that its neighbours do not ask again
        return self._jobs[device]


def execute(
    waiting: list[Job], store: Store, timeout: float, deadline: float = math.inf
) -> Generator[Record, None, None]:
    """Each job's record, once it is stored. Between jobs, the caller may add to the list.

    At the monotonic clock's `deadline`, and on an interrupt, the rest are stored as `not-run`.
    """
    server, watch = AsvServer(store, timeout), _CeilingWatch()
    launched = {job.blank.run for job in waiting if job.launcher}
    why_not = "the run was stopped"
    try:
        while waiting:
            time.sleep(max(0, min(waiting[0].not_before, deadline) - time.monotonic()))
            job = waiting[0] = waiting[0].starting_now()
            record: Record | None = job.blank
            has_begun = time.monotonic() < deadline
            if job.blank.status == "unsupported":
                store.append(job.blank)
            else:
                record = server.run(job, deadline)
            if record is None:
                why_not = "the budget was spent"
                if has_begun and isinstance(job.blank, CaseRecord):
                    waiting[0] = replace(job, blank=replace(job.blank, reason=CUT_OFF))
                return
            del waiting[0]
            if record.reason == FULL_DISK:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if again := watch.probe_after(job, record):
                probed = server.run(again.starting_now(), deadline)
                watch.probe_after(again, probed or again.blank)
            yield record
    finally:
        server.close()
        for run in launched:
            shutil.rmtree(scratch_of(store, run), ignore_errors=True)
        if waiting and waiting[0].stored(store):
            del waiting[0]
        for job in waiting:
            if isinstance(job.blank, CaseRecord) and not job.is_repeat:
                store.append(replace(job.blank, started=now(), reason=job.blank.reason or why_not))
