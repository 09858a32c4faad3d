"""What a run was asked to do, kept beside its records so that `--resume` can continue it."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import platform
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from portamark.campaign.selection import Selection
from portamark.errors import PortamarkError, UsageError
from portamark.files import write_atomically
from portamark.measure import catalogue
from portamark.measure.catalogue import Entry
from portamark.measure.jobs import Job
from portamark.measure.provenance import Run, run_name, uncommitted_changes
from portamark.records.schema import CaseRecord, Record
from portamark.records.store import Store
from portamark.report.history.lines import case_name

RUN, NIGHTLY = "run", "nightly"
_FOLDER = ".plans"
_NIGHT = timedelta(hours=20)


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
    code: str
    selection: Selection
    every_variant: bool

    @staticmethod
    def of(request: Request, entries: Sequence[Entry], quick: bool = False) -> Plan:
        run, selection = Run.begin(request.machine, quick), request.selection
        return Plan(
            request.command,
            request.scope,
            run,
            entries,
            _code(entries, run),
            selection,
            request.every_variant,
        )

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
        }
        write_atomically(folder / ".gitignore", b"*\n")
        file = folder / f"{_digest(self.run.machine, self.scope)}.json"
        write_atomically(file, json.dumps(fields).encode(), durable=True)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def _chosen(selection: Selection, spell: Callable[[Path], str]) -> dict[str, Any]:
    given = {name: value for name, value in dataclasses.asdict(selection).items() if value}
    return {name: spell(v) if isinstance(v, Path) else v for name, v in given.items()}


def _code(entries: Sequence[Entry], run: Run) -> str:
    """All that a run's results depend on, and that may be edited while it is stopped."""
    texts = []
    for entry in entries:
        with contextlib.suppress(PortamarkError):  # a night goes on without it
            texts += [entry.text, entry.definition]
    return _digest(texts, run.commit, run.dirty and uncommitted_changes())


def to_resume(request: Request, store: Store) -> Plan | None:
    """The machine's last run with these arguments. With none given, its last stopped run."""
    folder, machine = store.folder.resolve() / _FOLDER, request.machine or platform.node()
    is_night = request.command == NIGHTLY
    # A scheduler that always says --resume must still get a new night every day.
    oldest = run_name(datetime.now(UTC) - _NIGHT, "") if is_night else ""
    fitting = [
        fields
        for fields in map(_read, folder.glob("*.json"))
        if (fields["command"], fields["run"].machine) == (request.command, machine)
        and fields["run"].name > oldest
        and (
            fields["scope"] == request.scope
            or (request.is_bare and not (is_night and fields["finished"]))
        )
    ]
    if not fitting:
        return None
    fields = max(fitting, key=lambda each: (not each["finished"], each["run"].name))
    run, installed = fields["run"], {entry.name: entry for entry in catalogue.installed()}
    entries = catalogue.select(request.patterns) or [
        Entry(name, (folder / path).resolve()) if path else installed[name]
        for name, path in fields["entries"].items()
        if path or name in installed
    ]
    if (code := _code(entries, Run.begin(machine))) != fields["code"]:
        if is_night:
            return None
        raise UsageError(
            f"the code has changed since run {run.name} began, so it cannot be continued: "
            "leave out --resume"
        )
    files = {name: folder / path for name, path in fields["selection"].items() if name == "input"}
    selection = Selection(**fields["selection"] | files)
    return Plan(
        request.command, fields["scope"], run, entries, code, selection, fields["every_variant"]
    )


def _read(file: Path) -> dict[str, Any]:
    try:
        fields = json.loads(file.read_bytes())
        names = ("finished", *(each.name for each in dataclasses.fields(Plan)))
        return {name: fields[name] for name in names} | {"run": Run(**fields["run"])}
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{file} is damaged: delete it, or leave out --resume") from None


def unfinished(jobs: Sequence[Job], stored: Iterable[Record]) -> list[Job]:
    """The jobs whose cases have no outcome yet. With none, no ceilings are probed either."""
    cases = [record for record in stored if isinstance(record, CaseRecord)]
    known, done = set(map(case_name, cases)), {case_name(r) for r in cases if r.status != "not-run"}
    left = []
    for job in jobs:
        if not isinstance(job.blank, CaseRecord):
            left.append(job)
        elif (slot := case_name(job.blank)) not in done:
            left.append(replace(job, is_repeat=slot in known))
    return left if any(job.path for job in left) else []


def job_of(record: CaseRecord, jobs: Iterable[Job]) -> Job | None:
    found = (
        j
        for j in jobs
        if isinstance(j.blank, CaseRecord) and case_name(j.blank) == case_name(record)
    )
    return next(found, None)


def outcomes(records: Sequence[Record]) -> list[Record]:
    """A run's records, less each `not-run` that a later part of the run made good."""
    last = {case_name(r): r for r in records if isinstance(r, CaseRecord)}
    done = {case_name(r) for r in records if isinstance(r, CaseRecord) and r.status != "not-run"}
    return [
        r
        for r in records
        if not isinstance(r, CaseRecord)
        or r.status != "not-run"
        or (case_name(r) not in done and last[case_name(r)] is r)
    ]
