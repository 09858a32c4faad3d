"""A results folder: JSON lines for each run, texts by content hash, and each night's verdict."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import warnings
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from portamark.errors import UsageError
from portamark.files import write_atomically
from portamark.records.schema import SCHEMA_VERSION, CaseRecord, CeilingRecord, Record

_KINDS: dict[str, type[Record]] = {"case": CaseRecord, "ceiling": CeilingRecord}
_KIND_NAMES = {kind: name for name, kind in _KINDS.items()}
_REPEATED_TEXTS = {
    "run", "machine", "commit", "device", "backend", "target", "workload", "definition", "size",
    "precision", "layout", "offload", "implementation", "status", "source", "code",
}  # fmt: skip
_REPEATED_TABLES = {"hardware", "versions", "parameters"}
_OF_A_VERDICT = {"run", "machine", "scope", "ended", "reporting_s", "cases"}
_SAMPLES = {"time_samples", "total_samples"}
# Two clones may add to one run's file, as by importing the same results.
_GIT_ATTRIBUTES = b"runs/*.jsonl merge=union\n*/* -text\n"


class DamagedRecordWarning(UserWarning):
    """A line that is no whole record. It stays in its file and is left out of results."""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def append(self, record: Record) -> None:
        """Add a record, which is on the disk when this returns."""
        header = {"schema": SCHEMA_VERSION, "kind": _KIND_NAMES[type(record)]}
        line = json.dumps(header | dataclasses.asdict(record), allow_nan=False).encode() + b"\n"
        path = self._run_file(record.run)
        if not path.exists() and not (attributes := self.folder / ".gitattributes").exists():
            write_atomically(attributes, _GIT_ATTRIBUTES)
        path.parent.mkdir(exist_ok=True)
        with path.open("a+b", buffering=0) as file:
            if end := file.tell():
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":  # a killed writer's torn line must not swallow this one
                    line = b"\n" + line
            try:
                while line:
                    line = line[file.write(line) :]
                os.fsync(file.fileno())
            except OSError:  # as on a full disk
                file.truncate(end)
                raise

    def last(self, run: str) -> Record | None:
        """The run's newest line, if it is a whole record."""
        path = self._run_file(run)
        lines = path.read_bytes().rstrip().rsplit(b"\n", 1) if path.exists() else [b""]
        return _record(lines[-1], path.name, {}, packed=False)

    def records(self, run: str | None = None, *, packed: bool = False) -> list[Record]:
        """Every record, or those of one run, oldest first. A copied file counts once.

        `packed` samples are arrays, in a quarter of the memory of lists, and only for reading.
        """
        paths = [self._run_file(run)] if run else sorted(self.folder.glob("runs/*.jsonl"))
        found: dict[tuple[object, ...], list[Record]] = {}
        shared: dict[object, Any] = {}
        for path in filter(Path.exists, paths):
            for record in _read(path, shared, packed):
                alike = found.setdefault(_likeness(record), [])
                if record not in alike:
                    alike.append(record)
        records = (record for alike in found.values() for record in alike)
        return sorted(records, key=lambda record: record.started)

    def put_text(self, text: str) -> str:
        """Store a source or generated text, and return its hash."""
        content = text.encode()
        digest = hashlib.sha256(content).hexdigest()[:20]
        if not self._text_file(digest).exists():
            write_atomically(self._text_file(digest), content, durable=True)
        return digest

    def text(self, digest: str) -> str | None:
        path = self._text_file(digest)
        return path.read_text(encoding="utf-8") if digest.isalnum() and path.exists() else None

    def put_verdict(self, verdict: dict[str, Any]) -> None:
        content = json.dumps({"schema": SCHEMA_VERSION} | verdict, allow_nan=False) + "\n"
        path = self.folder / "verdicts" / f"{verdict['run']}.json"
        write_atomically(path, content.encode(), durable=True)

    def verdicts(self) -> Iterator[dict[str, Any]]:
        """Those of the nights that came to an end, oldest first."""
        for path in sorted(self.folder.glob("verdicts/*.json")):
            if (fields := _fields(path.read_bytes(), path.name) or {}).keys() >= _OF_A_VERDICT:
                yield fields
            else:
                _warn_of_damage(path.name)

    def _run_file(self, run: str) -> Path:
        return self.folder / "runs" / f"{run}.jsonl"

    def _text_file(self, digest: str) -> Path:
        return self.folder / "texts" / f"{digest}.txt"


def _likeness(record: Record) -> tuple[object, ...]:
    """Equal for copies, which `_compact` gave the same parameters, and seldom for others."""
    if isinstance(record, CeilingRecord):
        return record.run, record.started, record.device
    names = record.workload, record.implementation, record.target, record.layout, record.offload
    return record.run, record.started, record.device, record.size, id(record.parameters), *names


def _compact(fields: dict[str, Any], shared: dict[object, Any], packed: bool) -> dict[str, Any]:
    """Keep one copy of what records repeat, which halves the memory of a large store."""
    for name in fields.keys() & _REPEATED_TEXTS:
        fields[name] = shared.setdefault(fields[name], fields[name])
    for name in fields.keys() & _REPEATED_TABLES:
        fields[name] = shared.setdefault((name, repr(fields[name])), fields[name])
    for name in fields.keys() & _SAMPLES if packed else ():
        fields[name] = array("d", fields[name])
    return fields


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        for line in file:
            yield from line.splitlines()


def _fields(text: bytes, place: str) -> dict[str, Any] | None:
    """None if it is damaged."""
    try:
        fields = dict(json.loads(text))
        if (version := fields.pop("schema")) <= SCHEMA_VERSION:
            return fields
    except (ValueError, KeyError, TypeError):
        return None
    raise UsageError(
        f"{place} has record format {version}, and this Portamark reads up to "
        f"{SCHEMA_VERSION}: upgrade Portamark"
    )


def _record(line: bytes, place: str, shared: dict[object, Any], packed: bool) -> Record | None:
    fields = _fields(line, place) or {}
    with contextlib.suppress(KeyError, TypeError):
        return _KINDS[fields.pop("kind")](**_compact(fields, shared, packed))
    return None


def _warn_of_damage(place: str) -> None:
    message = f"{place} is not a whole record and is left out. Nothing else is affected"
    warnings.warn(message, DamagedRecordWarning, stacklevel=3)


def _read(path: Path, shared: dict[object, Any], packed: bool) -> Iterator[Record]:
    for number, line in enumerate(_lines(path), start=1):
        if record := _record(line, place := f"{path.name}:{number}", shared, packed):
            yield record
        elif line.strip():
            _warn_of_damage(place)
