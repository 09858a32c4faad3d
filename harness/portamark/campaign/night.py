"""One night: its cases by worth, second looks at suspects, and then the verdict."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

from portamark.campaign.nightly_set import Rank, Ranked, nightly_cases
from portamark.campaign.plans import Plan, job_of, outcomes, unfinished
from portamark.campaign.run import execute, jobs_of, with_ceilings
from portamark.campaign.selection import Targets
from portamark.errors import PortamarkError, UsageError
from portamark.measure.baselines.declared import chosen_baselines
from portamark.measure.catalogue import Entry
from portamark.measure.jobs import Job
from portamark.measure.provenance import now, scrubbed
from portamark.records.schema import BAD_STATUSES, CaseRecord, Record
from portamark.records.store import Store
from portamark.report.history.lines import Line, case_name
from portamark.report.history.past import Past
from portamark.report.history.slowdowns import Look
from portamark.report.history.verdict import Verdict, look_at, verdict_on
from portamark.report.history.verdict_files import as_fields
from portamark.report.selection import grouped

THRESHOLD = 0.08  # the least slowdown that is reported, by default
_JOBS_BETWEEN_LOOKS = 4  # so that one slow spell does not cover them all
_SPELL_S = 8.0  # the least wait for a machine's state to change
_LEAST_LATE_LOOKS, _LATE_SHARE = 8, 4  # a machine that is busy all night costs a quarter more


class Night:
    def __init__(self, plan: Plan, targets: Targets, store: Store, threshold: float) -> None:
        self._plan, self._store, self._threshold = plan, store, threshold
        self._missing = [
            scrubbed(f"{name} is left out: {why}") for name, why in targets.missing.items()
        ]
        self._faults: list[str] = []
        self.past = Past(store, plan.run.machine, plan.scope, plan.run.name)
        self.jobs = with_ceilings(plan.run, self._by_worth(targets), targets.found)
        self._late_looks = max(_LEAST_LATE_LOOKS, len(self.jobs) // _LATE_SHARE)
        stored = store.records(plan.run.name)
        self.waiting = unfinished(self.jobs, stored)
        self._visits = grouped((r for r in stored if isinstance(r, CaseRecord)), Line.of)
        for visits in self._visits.values():
            self._consider(visits)

    def _by_worth(self, targets: Targets) -> list[Job]:
        """A workload that does not load fails the night, and the others still run."""
        plan, found, entries = self._plan, list[Ranked](), []
        for entry in plan.entries:
            with self._as_fault(entry):
                entries += [entry] * bool(entry.workload)
        if not entries and not self.past.expected:
            raise UsageError("\n".join(self._faults))
        if not self._faults:
            plan.selection.require_known_to(entries)
        baselines = chosen_baselines(entries, plan.selection.baselines)
        for entry in entries:
            with self._as_fault(entry):
                found += nightly_cases(
                    entry, plan.selection, targets.found, plan.every_variant, baselines[entry.name]
                )
        ranked = [
            (each.rank, job)
            for each in found
            for job in jobs_of(plan.run, [(each.case, each.target)], plan.selection, self._store)
        ]
        return [job for _, job in sorted(ranked, key=lambda pair: self._place(*pair))]

    @contextlib.contextmanager
    def _as_fault(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except PortamarkError as error:
            self._faults.append(scrubbed(f"{entry.name}: {error}", entry.path))

    def _place(self, rank: Rank, job: Job) -> tuple[float, Rank]:
        """Doubts come first. A case gains with each night that a budget leaves it out."""
        assert isinstance(job.blank, CaseRecord)
        name = case_name(job.blank)
        return 0 if name in self.past.doubtful else rank / self.past.nights_since(name), rank

    def measure(self, timeout: float, deadline: float) -> Generator[Record, None, None]:
        with contextlib.closing(execute(self.waiting, self._store, timeout, deadline)) as finished:
            for record in finished:
                if isinstance(record, CaseRecord):
                    visits = self._visits.setdefault(Line.of(record), [])
                    visits.append(record)
                    self._consider(visits)
                yield record

    def _consider(self, visits: list[CaseRecord]) -> None:
        look = look_at(visits, self.past, self._threshold)
        if look is Look.NO or not (job := job_of(visits[-1], self.jobs)):
            return
        if look is Look.SOON:
            self.waiting.insert(_JOBS_BETWEEN_LOOKS, replace(job, is_repeat=True))
        elif self._late_looks:
            self._late_looks -= 1
            not_before = time.monotonic() + _SPELL_S
            self.waiting.append(replace(job, is_repeat=True, not_before=not_before))

    def verdict(self, warnings: Sequence[str] = ()) -> Verdict:
        records = outcomes(self._store.records(self._plan.run.name))
        probes = {
            f"the ceilings of {record.device}: {record.reason}": None
            for record in records
            if not isinstance(record, CaseRecord) and record.status in BAD_STATUSES
        }
        run = self._plan.run
        return Verdict(
            run=run.name,
            machine=run.machine,
            commit=run.commit,
            dirty=run.dirty,
            scope=self._plan.scope,
            threshold=self._threshold,
            faults=[*self._faults, *probes],
            notes=[*self._missing, *warnings],
            cases=verdict_on(records, self.past, self._threshold),
        )

    def conclude(self, verdict: Verdict, reporting_s: float) -> None:
        """Call it last, so that a night that ends sooner leaves its findings to the next."""
        if not verdict.dirty:
            timing = {"ended": now(), "reporting_s": round(reporting_s, 1)}
            self._store.put_verdict(as_fields(verdict) | timing)
        self._plan.keep(self._store, finished="not-run" not in verdict.counts)

    def deadline(self, end: float) -> float:
        """When measuring must stop, so that the reports too are written by `end`."""
        return end - min(self.past.reporting_s(len(self.jobs)), (end - time.monotonic()) / 2)
