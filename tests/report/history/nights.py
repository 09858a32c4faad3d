"""Invented nights, judged and stored as `portamark nightly` does it."""

import itertools
from dataclasses import replace

from made_records import case
from portamark.records.store import Store
from portamark.report.history.past import Past
from portamark.report.history.verdict import Verdict, look_at, verdict_on
from portamark.report.history.verdict_files import as_fields

THRESHOLD = 0.08


def visit(time, slowness=1.0, spread=0.01, **fields):
    """`slowness` is the controls' time, or one for memory and one for arithmetic."""
    memory, arithmetic = slowness if isinstance(slowness, tuple) else (slowness, slowness)
    samples = [time * (1 + spread * k) for k in (-1, -0.5, 0, 0.5, 1)]
    controls = {"memory": [memory] * 3, "arithmetic": [arithmetic] * 3}
    defaults = {"time_samples": samples, "total_samples": samples, "controls": controls}
    return case(**defaults | fields)


def ended(status, **fields):
    return case(status=status, reason="the cause", time_samples=[], total_samples=[], **fields)


class Nights:
    def __init__(self, folder):
        self.store, self._days = Store(folder), itertools.count(1)

    def past(self, machine="bench", scope="all"):
        return Past(self.store, machine, scope, "tonight")

    def look(self, *visits):
        return look_at(visits, self.past(), THRESHOLD)

    def night(self, *visits, machine="bench", scope="all", concluded=True):
        day, past = next(self._days), self.past(machine, scope)
        run = f"run-{day:02}"
        records = [
            replace(each, run=run, machine=machine, started=f"2026-01-{day:02}T12:{k:02}:00+00:00")
            for k, each in enumerate(visits)
        ]
        for record in records:
            self.store.append(record)
        verdict = Verdict(
            run=run, machine=machine, commit="", dirty=False, scope=scope, threshold=THRESHOLD,
            faults=[], notes=[], cases=verdict_on(records, past, THRESHOLD),
        )  # fmt: skip
        if concluded:
            self.store.put_verdict(as_fields(verdict) | {"ended": run, "reporting_s": 1})
        return verdict

    def outcomes(self, *visits, **options):
        return [each.outcome for each in self.night(*visits, **options).cases]
