"""Finding workloads by name, group, glob or path."""

from __future__ import annotations

import ast
import fnmatch
import hashlib
import importlib.util
import inspect
import linecache
import sys
import tokenize
import types
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

import numpy as np

from portamark.errors import PortamarkError, SourceError, UsageError, describe, suggest
from portamark.measure.storage import named_arrays
from portamark.measure.workload import Workload
from portamark.runtime.choices import SOURCE


@dataclass(frozen=True)
class Entry:
    """A workload file, which is run only when its contents are needed."""

    name: str
    path: Path
    _helpers: set[Path] = field(default_factory=set, init=False, repr=False, compare=False)

    def __reduce__(self) -> tuple[object, ...]:
        return Entry, (self.name, self.path)  # another process runs the file itself

    @cached_property
    def text(self) -> str:
        try:
            return _read(self.path)
        except (OSError, SyntaxError, UnicodeError) as error:
            raise UsageError(f"cannot read {self.path.name} as Python source: {error}") from None

    @cached_property
    def _module(self) -> types.ModuleType:
        digest = hashlib.sha256(bytes(self.path)).hexdigest()[:12]
        module = sys.modules[f"workload_{digest}"] = types.ModuleType(f"workload_{digest}")
        module.__file__ = str(self.path)
        linecache.checkcache(module.__file__)
        known = set(sys.modules)
        sys.path.append(str(self.path.parent))  # for helpers beside it, and shadowing nothing
        try:
            exec(compile(self.text, self.path, "exec", dont_inherit=True), vars(module))
        except PortamarkError as error:
            raise (
                error
                if isinstance(error, SourceError)
                else UsageError(f"{self.path.name}: {error}")
            ) from None
        except (Exception, SystemExit) as error:
            if "\0" in self.text:  # Python's own message names no file
                raise UsageError(f"{self.path.name} holds NUL bytes: save it as UTF-8") from None
            raise UsageError(describe(error)) from None
        finally:
            sys.path.remove(str(self.path.parent))
            # Another folder's helper may have the same name, so none stays imported.
            for name in sys.modules.keys() - known:
                if file := _file_in(self.path.parent, name):
                    self._helpers.add(file)
                    del sys.modules[name]
        return module

    @property
    def values(self) -> list[object]:
        return list(vars(self._module).values())

    @property
    def declared(self) -> list[Workload]:
        return [value for value in self.values if isinstance(value, Workload)]

    @property
    def workload(self) -> Workload:
        if len(found := self.declared) != 1:
            raise UsageError(
                f"{self.path.name} declares {len(found)} workloads: a workload file has one "
                "`workload = portamark.Workload(function, inputs, sizes)`"
            )
        return found[0]

    @property
    def summary(self) -> str:
        return (self._module.__doc__ or "").strip().partition("\n")[0]

    @cached_property
    def has_fields(self) -> bool:
        """Whether a layout has anything to act on: records, or an axis marked as fields."""
        workload = self.workload
        marks = (
            step.kind == "fields"
            for compiled in workload.function.compiled.reach
            for transform in compiled.host.transforms.values()
            for step in transform.steps
        )
        if tuple(workload.layouts) != (SOURCE,) or any(marks):
            return True
        try:
            dtype = np.dtype(workload.precisions[0]).type
            given = workload.inputs(np.random.default_rng(0), dtype, **workload.sizes["test"])
            return any(
                array.dtype.names
                for array in named_arrays(workload.function.py_func, given).values()
            )
        except (Exception, SystemExit):  # its case will fail with the reason
            return True

    @cached_property
    def definition(self) -> str:
        """A hash of the code here and in the modules beside it that it uses, less its prose."""
        modules = map(inspect.getmodule, vars(self._module).values())
        files = {Path(file) for module in modules if (file := getattr(module, "__file__", None))}
        beside = sorted(
            self._helpers
            | {f for f in files - {self.path} if f.parent == self.path.parent and f.suffix == ".py"}
        )
        code = [_without_prose(text) for text in (self.text, *map(_read, beside))]
        return hashlib.sha256("\n".join(code).encode()).hexdigest()[:16]


def _file_in(folder: Path, module: str) -> Path | None:
    """The module's source, if it was imported from `folder` as a place on the search path."""
    file = Path(getattr(sys.modules[module], "__file__", None) or "")
    stem = folder.joinpath(*module.split("."))
    return file if file in (stem.with_suffix(".py"), stem / "__init__.py") else None


def _read(path: Path) -> str:
    with tokenize.open(path) as file:
        return file.read()


def _without_prose(text: str) -> str:
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(
            node
        ):
            node.body = node.body[1:]
    return ast.unparse(tree)


def _entries_under(folder: Path, prefix: tuple[str, ...] = ()) -> list[Entry]:
    relative = (path.relative_to(folder) for path in sorted(folder.rglob("*.py")))
    return [
        Entry(".".join([*prefix, *path.with_suffix("").parts]), (folder / path).resolve())
        for path in relative
        if not any(part.startswith(("_", ".")) for part in path.parts)
    ]


@cache
def installed() -> list[Entry]:
    """Those of each package that has the entry point `portamark.suites`."""
    entries: dict[str, Entry] = {}
    for point in sorted(
        metadata.entry_points(group="portamark.suites"), key=lambda p: p.name != "bundled"
    ):
        spec = importlib.util.find_spec(point.module)
        for folder in (spec and spec.submodule_search_locations) or ():
            for entry in _entries_under(Path(folder)):
                entries.setdefault(entry.name, entry)
    return list(entries.values())


def _may_declare(entry: Entry) -> bool:
    """One that does not load stays, and gives its error when it is used."""
    try:
        return "Workload" in entry.text and bool(entry.declared)
    except PortamarkError:
        return True


def _at_path(path: Path) -> list[Entry]:
    entries = [Entry(path.stem, path.resolve())]
    if path.is_dir():
        found = _entries_under(path, (path.resolve().name,))
        entries = [entry for entry in found if _may_declare(entry)]
        if not entries:
            raise UsageError(f"no workload file is in `{path}`")
    by_path, taken = {e.path: e for e in installed()}, {e.name for e in installed()}
    return [
        by_path.get(e.path) or (Entry(f"user.{e.name}", e.path) if e.name in taken else e)
        for e in entries
    ]


def _matching(pattern: str) -> list[Entry]:
    known = installed()
    named = [
        e for e in known if fnmatch.fnmatchcase(e.name, pattern) or e.name.startswith(f"{pattern}.")
    ]
    if named:
        return named
    if pattern and Path(pattern).exists():
        return _at_path(Path(pattern))
    if pattern.endswith(".py") or "/" in pattern:
        raise UsageError(f"there is no file or folder `{pattern}`")
    names = [entry.name for entry in known]
    short = [name for name in names if name.rpartition(".")[2] == pattern.lower()]
    hint = suggest(
        short[0] if short else pattern, [*(name.partition(".")[0] for name in names), *names]
    )
    raise UsageError(f"unknown workload `{pattern}`: {hint}")


def select(patterns: Iterable[str]) -> list[Entry]:
    chosen: dict[str, Entry] = {}
    for entry in (entry for pattern in patterns for entry in _matching(pattern)):
        if chosen.setdefault(entry.name, entry) != entry:
            raise UsageError(f"two files would both be workload `{entry.name}`: rename one")
    return list(chosen.values())
