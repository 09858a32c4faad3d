"""Declaring baselines, and finding those of a workload. They are no part of its definition."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from portamark.backends.device import Target
from portamark.errors import UsageError, require_known
from portamark.measure.catalogue import Entry
from portamark.records.schema import GENERATED

Function = TypeVar("Function", bound=Callable[..., Any])
NUMBA, ALL, FOLDER = "numba", "all", "_baselines"
BACKEND_OF = {"cpu": "cpu", "cupy": "cuda", "opencl": "opencl", "cuda": "cuda"}
_MARK = "_portamark_baselines"


def baseline(name: str, on: str = "cpu") -> Callable[[Function], Function]:
    """Mark a function as another implementation of a workload. See docs/baselines.md."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w+-]*", name):
        raise UsageError('a baseline has a name of one word, as in `@baseline("scipy")`')
    if name in (GENERATED, NUMBA, ALL):
        raise UsageError(f"`{name}` is taken: give the baseline another name")
    require_known("place", on, BACKEND_OF)

    def mark(function: Function) -> Function:
        vars(function).setdefault(_MARK, []).append((name, on))
        return function

    return mark


@dataclass(frozen=True)
class Baseline:
    name: str
    on: str = "cpu"
    path: Path | None = None  # stock Numba is derived, and has no file

    def runs_on(self, target: Target) -> bool:
        return BACKEND_OF[self.on] == target.backend and (target.timed or self.on != "cupy")

    @property
    def function(self) -> Callable[..., Any]:
        assert self.path
        return _declared_in(self.path)[self]

    @property
    def text(self) -> str:
        assert self.path
        return _file(self.path).text


@cache
def _file(path: Path) -> Entry:
    return Entry(path.stem, path)


def _declared_in(path: Path) -> dict[Baseline, Callable[..., Any]]:
    found: dict[Baseline, Callable[..., Any]] = {}
    for value in filter(callable, _file(path).values):
        for name, on in getattr(value, "__dict__", {}).get(_MARK, ()):
            if found.setdefault(Baseline(name, on, path), value) is not value:
                raise UsageError(f"{path.name} declares the baseline `{name}` twice on `{on}`")
    if not found:
        raise UsageError(f'{path.name} declares no baseline: use `@portamark.baseline("name")`')
    return found


def baselines_of(entry: Entry) -> list[Baseline]:
    """Stock Numba, and those in the file of the workload's name in `_baselines` beside it."""
    path = entry.path.parent / FOLDER / entry.path.name
    return [Baseline(NUMBA), *(_declared_in(path) if path.exists() else ())]


def chosen_baselines(entries: Sequence[Entry], wanted: Sequence[str]) -> dict[str, list[Baseline]]:
    """For each workload's name. `wanted` holds names, `all`, and files named as a workload's is."""
    files = [Path(each).resolve() for each in wanted if each.endswith(".py")]
    names = [each for each in wanted if not each.endswith(".py")]
    for file in files:
        if not file.is_file():
            raise UsageError(f"there is no file `{file}`")
        if file.name not in {entry.path.name for entry in entries}:
            raise UsageError(
                f"{file.name} is for none of the selected workloads: a file of baselines has the "
                "name of its workload's file"
            )
    known = {entry.name: baselines_of(entry) if names else [] for entry in entries}
    for name in names:
        require_known("baseline", name, [ALL, *(b.name for own in known.values() for b in own)])
    chosen = {}
    for entry in entries:
        own = [each for each in known[entry.name] if ALL in names or each.name in names]
        own += [b for file in files if file.name == entry.path.name for b in _declared_in(file)]
        chosen[entry.name] = own = list(dict.fromkeys(own))
        if len({(each.name, BACKEND_OF[each.on]) for each in own}) < len(own):
            raise UsageError(f"two baselines of {entry.name} have one name on one backend")
    return chosen
