"""What a run was asked to do, kept beside its records so that `--resume` can continue it."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import platform
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from portamark.campaign.selection import Selection
from portamark.errors import UsageError
from portamark.files import write_atomically
from portamark.measure import catalogue
from portamark.measure.catalogue import Entry
from portamark.measure.jobs import Job
from portamark.measure.provenance import Run, installed_commit
from portamark.records.schema import CaseRecord, Record
from portamark.records.store import Store
from portamark.report.history.lines import case_name

RUN, NIGHTLY = "run", "nightly"
_FOLDER = ".plans"
_NIGHT_S = 12 * 3600


@dataclass(frozen=True)
class Request:
    """A command's arguments, as far as they choose its cases."""

    command: str
    patterns: Sequence[str]
    selection: Selection
    machine: str | None = None
    every_variant: bool = False

    @property
    def is_bare(self) -> bool:
        return not (self.patterns or _chosen(self.selection, str) or self.every_variant)

    @property
    def scope(self) -> str:
        """The same for the same arguments, wherever the files that they name are kept."""
        names = sorted(Path(pattern).resolve().name for pattern in self.patterns)
        chosen = _chosen(self.selection, lambda path: path.name)
        return _digest(self.command, names, chosen, self.every_variant)


@dataclass(frozen=True)
class Plan:
    command: str
    scope: str
    run: Run
    entries: Sequence[Entry]
    selection: Selection
    every_variant: bool

    @staticmethod
    def of(request: Request, entries: Sequence[Entry], quick: bool = False) -> Plan:
        run, selection = Run.begin(request.machine, quick), request.selection
        return Plan(request.command, request.scope, run, entries, selection, request.every_variant)

    def keep(self, store: Store, finished: bool = False) -> None:
        """It replaces the last plan with the same arguments. Git leaves the folder out."""
        folder, installed = store.folder.resolve() / _FOLDER, catalogue.installed()

        def relative(path: Path) -> str:
            return os.path.relpath(path.resolve(), folder)

        fields = vars(self) | {
            "run": vars(self.run),
            "entries": {e.name: None if e in installed else relative(e.path) for e in self.entries},
            "selection": _chosen(self.selection, relative),
            "finished": finished,
            "kept": time.time(),
        }
        write_atomically(folder / ".gitignore", b"*\n")
        file = folder / f"{_digest(self.run.machine, self.scope)}.json"
        write_atomically(file, json.dumps(fields).encode(), durable=True)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def _chosen(selection: Selection, spell: Callable[[Path], str]) -> dict[str, Any]:
    given = {name: value for name, value in dataclasses.asdict(selection).items() if value}
    return {name: spell(v) if isinstance(v, Path) else v for name, v in given.items()}


def to_resume(request: Request, store: Store) -> Plan | None:
    """The machine's last run with these arguments. With none given, its last stopped run."""
    folder, machine = store.folder.resolve() / _FOLDER, request.machine or platform.node()
    fitting = [
        fields
        for fields in map(_read, folder.glob("*.json"))
        if (fields["command"], fields["run"]["machine"]) == (request.command, machine)
        and (request.is_bare or fields["scope"] == request.scope)
    ]
    if not fitting:
        return None
    fields = max(fitting, key=lambda each: (not each["finished"], each["run"]["name"]))
    run = Run(**fields["run"])
    is_other_code = (run.commit, run.dirty) != installed_commit()
    is_past = fields["finished"] and time.time() - fields["kept"] > _NIGHT_S
    if request.command == NIGHTLY and (is_other_code or is_past):
        return None  # a scheduler that always says --resume must still get its nights
    if is_other_code:
        raise UsageError(
            f"Portamark's code has changed since run {run.name} began, so its results cannot be "
            "continued: leave out --resume"
        )
    entries = [
        Entry(name, (folder / path).resolve()) if path else catalogue.select([name])[0]
        for name, path in fields["entries"].items()
    ]
    files = {name: folder / path for name, path in fields["selection"].items() if name == "input"}
    selection = Selection(**fields["selection"] | files)
    return Plan(request.command, fields["scope"], run, entries, selection, fields["every_variant"])


def _read(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except ValueError:
        raise UsageError(f"{file} is damaged: delete it, or leave out --resume") from None


def _slot(record: CaseRecord) -> object:
    """What a job and its record share. The device is known only once its images have started."""
    return case_name(record), record.definition, record.hardware.get("cores")


def unfinished(jobs: Sequence[Job], stored: Iterable[Record]) -> list[Job]:
    """The jobs whose cases have no outcome yet. With none, no ceilings are probed either."""
    cases = [record for record in stored if isinstance(record, CaseRecord)]
    known, done = set(map(_slot, cases)), {_slot(r) for r in cases if r.status != "not-run"}
    left = []
    for job in jobs:
        if not isinstance(job.blank, CaseRecord):
            left.append(job)
        elif (slot := _slot(job.blank)) not in done:
            left.append(replace(job, is_repeat=slot in known))
    return left if any(job.path for job in left) else []


def job_of(record: CaseRecord, jobs: Iterable[Job]) -> Job | None:
    found = (j for j in jobs if isinstance(j.blank, CaseRecord) and _slot(j.blank) == _slot(record))
    return next(found, None)


def outcomes(records: Sequence[Record]) -> list[Record]:
    """A run's records, less each `not-run` that a later part of the run made good."""
    last = {_slot(r): r for r in records if isinstance(r, CaseRecord)}
    done = {_slot(r) for r in records if isinstance(r, CaseRecord) and r.status != "not-run"}
    return [
        r
        for r in records
        if not isinstance(r, CaseRecord)
        or r.status != "not-run"
        or (_slot(r) not in done and last[_slot(r)] is r)
    ]
