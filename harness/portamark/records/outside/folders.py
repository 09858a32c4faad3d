"""Merging another results folder into ours."""

from __future__ import annotations

from pathlib import Path

from portamark.errors import UsageError
from portamark.files import write_atomically
from portamark.records.outside.finding import remark
from portamark.records.schema import CaseRecord, Record
from portamark.records.store import Store


def read_folder(folder: Path) -> list[Record]:
    if not (records := Store(folder).records()):
        raise UsageError(f"{folder} is no results folder: it has no records in runs/*.jsonl")
    return records


def merge_folder(folder: Path, store: Store) -> tuple[list[Record], int]:
    """The records that were new, and the count of the others."""
    theirs = read_folder(folder)
    if odd := [r.run for r in theirs if Path(r.run).name != r.run or "\0" in r.run]:
        raise UsageError(f"{folder} has a run whose name is no file name: `{odd[0]}`")
    known = set(map(repr, store.records()))
    new = [record for record in theirs if repr(record) not in known]
    # Texts go first, so that an interrupted merge leaves no record without its code.
    for text in folder.glob("texts/*.txt"):
        _copy_if_missing(text, store)
    for record in new:
        store.append(record)
    for verdict in folder.glob("verdicts/*.json"):
        _copy_if_missing(verdict, store)
    return new, len(theirs) - len(new)


def _copy_if_missing(file: Path, store: Store) -> None:
    if not (copy := store.folder / file.parent.name / file.name).exists():
        write_atomically(copy, file.read_bytes())


def remark_on_definitions(source: Path, new: list[Record], ours: list[Record]) -> None:
    theirs, own = (
        {record.workload: record.definition for record in each if isinstance(record, CaseRecord)}
        for each in (new, ours)
    )
    if differing := sorted(name for name in theirs if own.get(name, theirs[name]) != theirs[name]):
        remark(
            f"{source} has another definition of {', '.join(differing)}: "
            "a report shows only the results of the one that Portamark measured last"
        )
