"""One measurement, as a process of its own runs it: it starts blank, and stores its own record."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from portamark.backends import host
from portamark.backends.device import Target
from portamark.backends.targets import find_target
from portamark.coarray.launcher import Launcher
from portamark.coarray.world import world
from portamark.errors import UsageError
from portamark.measure.baselines.declared import Baseline
from portamark.measure.cases import measure, measured
from portamark.measure.catalogue import Entry
from portamark.measure.ceilings import measure_ceilings
from portamark.measure.on_images import Ending, on_images
from portamark.measure.provenance import Run, now, of_the_images, scrubbed
from portamark.measure.workload import Parameters
from portamark.profiles.tuned import Subject, tuned_for
from portamark.records.schema import GENERATED, CaseRecord, CeilingRecord, Record, Status
from portamark.records.store import Store
from portamark.runtime.choices import SOURCE
from portamark.runtime.granularities import GRANULARITIES, REGION
from portamark.runtime.policies.fused import NAME as FUSED


@dataclass(frozen=True)
class Job:
    blank: Record  # with the status `not-run`, or `unsupported` if no process is needed
    path: Path | None = None  # the workload's file
    launcher: Launcher | None = None  # for a case that runs on images of its own
    is_repeat: bool = False  # its case already has a record in this run
    not_before: float = 0.0  # on the monotonic clock
    baseline: Baseline | None = None

    def execute(self, store: Store) -> Record:
        blank = self.blank
        if blank.threads and not self.launcher:
            host.restrict_cores(blank.threads)
        record: Record
        if not isinstance(blank, CaseRecord):
            record = measure_ceilings(blank)
        else:
            assert self.path is not None
            entry = Entry(blank.workload, self.path)
            record = (
                self._launched(entry, blank, store)
                if self.launcher
                else measure(entry, blank, store, self.baseline)
            )
        store.append(record)
        return record

    def _launched(self, entry: Entry, blank: CaseRecord, store: Store) -> CaseRecord:
        assert self.launcher
        task = partial(_as_an_image, entry, blank, store)
        (shared := scratch_of(store, blank.run)).mkdir(parents=True, exist_ok=True)
        (outcome,) = on_images([task], blank.images, self.launcher, shared)
        if isinstance(outcome, Ending):
            return replace(
                blank, status=outcome.status, reason=scrubbed(outcome.reason, entry.path)
            )
        return outcome

    def stored(self, store: Store) -> Record | None:
        record = store.last(self.blank.run)
        return record if record and record.started == self.blank.started else None

    def ended(self, status: Status, reason: str) -> Record:
        """The record of a job that could not write its own."""
        return replace(
            self.blank, status=status, reason=scrubbed(reason, *filter(None, [self.path]))
        )

    def starting_now(self) -> Job:
        return replace(self, blank=replace(self.blank, started=now()))


def scratch_of(store: Store, run: str) -> Path:
    """Every node sees it. The run removes it, because a case's own process may be killed."""
    return store.folder / f".images-{run}"


def _as_an_image(entry: Entry, blank: CaseRecord, store: Store) -> CaseRecord:
    place = of_the_images(find_target(blank.backend, blank.target))
    versions = blank.versions | ({"mpi": job.library} if (job := world().job) else {})
    return measured(entry, replace(blank, **place, versions=versions), store)


@dataclass(frozen=True)
class Case:
    """A variant of a workload, apart from where it runs."""

    entry: Entry
    size: str
    parameters: Parameters
    precision: str
    layout: str = SOURCE
    offload: str = REGION
    images: int = 1
    device_memory: int | None = None
    baseline: Baseline | None = None  # which runs in place of the generated code

    @property
    def subject(self) -> Subject:
        """What `portamark tune` keeps its parameters under."""
        problem = self.entry.definition, self.parameters, self.precision
        return Subject(*problem, self.layout, self.offload)

    def by(self, baseline: Baseline) -> Case:
        """The same problem."""
        return replace(self, layout=SOURCE, offload=REGION, images=1, baseline=baseline)

    def belongs_on(self, target: Target) -> bool:
        return not self.baseline or self.baseline.runs_on(target)

    def why_unsupported(self, backend: str) -> str:
        """Empty if it exists. A case that would only time another again does not."""
        precisions = self.entry.workload.precisions
        if self.precision not in precisions:
            return f"the workload is defined in {' and '.join(precisions)} only"
        if self.layout != SOURCE and not self.entry.has_fields:
            return "the workload has no records to lay out"
        if self.images != 1 and not self.entry.workload.images:
            return "the workload has no coarrays"
        if backend == "cpu" and GRANULARITIES[self.offload].needs_device_memory:
            return "the CPU backend works in place, so it has no copies to schedule"
        if self.offload == FUSED and self.entry.workload.function.compiled.launches_once:
            return f"`{FUSED}` applies to no loop (the function launches only one)"
        return ""

    def require_divisible(self) -> None:
        if divide := self.entry.workload.images:
            try:
                divide(self.images, **self.parameters)
            except UsageError as error:
                raise UsageError(f"{self.entry.name} at size {self.size}: {error}") from None

    def job(
        self,
        run: Run,
        target: Target,
        threads: int | None,
        store: Store,
        command: str | None = None,
        uses_tuning: bool = False,
    ) -> Job:
        """`command` is the site's launcher."""
        reason = self.why_unsupported(target.backend)
        blank = CaseRecord(
            **run.provenance(target, threads, self.images),
            workload=self.entry.name,
            definition=self.entry.definition,
            size=self.size,
            parameters=dict(self.parameters),
            precision=self.precision,
            layout=self.layout,
            offload=self.offload,
            images=self.images,
            device_memory=self.device_memory,
            status="unsupported" if reason else "not-run",
            reason=reason,
            source=store.put_text(self.entry.text),
            implementation=self.baseline.name if self.baseline else GENERATED,
        )
        if self.baseline:
            code = store.put_text(self.baseline.text) if self.baseline.path else ""
            return Job(replace(blank, code=code), self.entry.path, baseline=self.baseline)
        place = replace(target, device=blank.device)  # a CPU with fewer threads is another device
        if uses_tuning and (tuning := tuned_for(place, self.subject)) is not None:
            blank = replace(blank, tuned=True, tuning=tuning)
        if reason or not self.entry.workload.images or (self.images == 1 and not command):
            return Job(blank, self.entry.path)
        if not command:  # so that a failure is marked too
            used, have = self.images * (blank.threads or 0), len(host.usable_cores())
            blank = replace(blank, oversubscribed=used > have)
        launcher = Launcher(command, threads if command or target.is_gpu else blank.threads)
        launcher.words(self.images)  # a missing one is refused before the run begins
        return Job(blank, self.entry.path, launcher)


def ceiling_job(run: Run, target: Target, threads: int | None) -> Job:
    """The host is probed through the CPU backend, whichever targets on it are measured."""
    probed = target if target.is_gpu else find_target("cpu")
    return Job(CeilingRecord(**run.provenance(probed, threads), status="not-run"))
