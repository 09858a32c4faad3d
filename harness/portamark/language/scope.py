"""What names stand for inside a kernel and its inlined helpers."""

from __future__ import annotations

import ast
import inspect
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from portamark import ir
from portamark.errors import Location, SourceError
from portamark.ir.fields import PARTS, Path, is_number, leaves, members
from portamark.ir.types import INT, type_of_class
from portamark.language.builder import Builder
from portamark.language.captures import ARRAY_CLASSES, MISSING, Captured, Captures, extent_of
from portamark.language.complexes import Complex
from portamark.language.records import (
    Records,
    View,
    ambiguous_field,
    has_overlapping_fields,
    leaf_array,
)
from portamark.language.source import Source

MAX_LOCAL_ELEMENTS = 4096
MAX_UNROLLED_TRIPS = 32


Value = ir.Expr | Complex | View | Records | Captured | tuple["Value", ...]


class Listed(tuple[Value, ...]):
    """A list. It differs from a tuple only where NumPy would take the tuple for a record."""


def is_list(value: Value) -> bool:
    return isinstance(value.value, list) if isinstance(value, Captured) else type(value) is Listed


@dataclass
class Scope:
    """The kernel's own names, or those of one call of a helper."""

    source: Source
    tree: ast.stmt
    outside: Callable[[str], Captured]
    stores: Counter[str]  # how many statements bind each local name
    suffix: str = ""
    bindings: dict[str, Value] = field(default_factory=dict)  # names that are not variables
    bound_in: dict[str, list[ir.Stmt]] = field(default_factory=dict)  # of those bound repeatedly
    assigned: set[str] | None = field(default_factory=set)  # on every path; None if none leads here
    unassigned: Callable[[ast.Name], SourceError | None] = lambda name: None

    def variable_name(self, name: str) -> str:
        return name + self.suffix

    def chosen_at_run_time(self, name: ast.Name) -> SourceError:
        problem = (
            f"`{name.id}` names an array, a record or a tuple, and which one depends on the path"
        )
        return self.source.error(name, problem, "choose an index, or give each a name of its own")

    def mark(self, name: str) -> None:
        if self.assigned is not None:
            self.assigned = self.assigned | {name}


class Context:
    """One pass over one loop: its builder, and the host values that become parameters."""

    def __init__(self, captures: Captures, aliases: Mapping[int, int], builder: Builder) -> None:
        self.builder = builder
        self.captures = captures
        self.arrays: dict[tuple[int, Path], ir.Array] = {}  # by slot and field
        self.scalars: dict[int, ir.Var] = {}
        self.calls: list[object] = []  # the helpers being inlined
        self.reduced: dict[str, str] = {}  # the operator of each array in a `reduction` clause
        self.cached: dict[str, None] = {}  # the arrays in `cache` directives
        self.repeats = 1  # how often the statement at hand is written out
        self.instances = itertools.count(1)
        self._aliases = aliases
        self._captured: dict[str, Captured] = {}
        self._array_names: dict[int, str] = {}
        self._local_elements = 0

    def cached_arrays(self) -> tuple[str, ...]:
        """With each field of a record that `cache` names."""
        names = (array.name for array in self.arrays.values())
        return tuple(name for name in names if name.partition(".")[0] in self.cached)

    def value_of(self, captured: Captured, where: Location) -> Value:
        """A host value as the kernel sees it."""
        value, label = captured.value, captured.label
        if value is MISSING:
            raise SourceError(where, f"`{label}` is not defined", "check its spelling")
        if isinstance(value, np.ndarray):
            return self._array(captured, where)
        if isinstance(value, np.complex64 | complex):
            parts = (self.captures.child(captured, getattr, p, f"{label}.{p}") for p in PARTS)
            real, imag = (
                self.value_of(replace(p, constant=captured.constant), where) for p in parts
            )
            assert isinstance(real, ir.Node)
            assert isinstance(imag, ir.Node)
            return Complex(real, imag)
        if isinstance(value, np.void):
            problem = f"`{label}` is a single record from the host"
            raise SourceError(where, problem, "index its array inside the loop, or pass its fields")
        if isinstance(value, np.complexfloating | np.float16 | np.longdouble):
            raise _unsupported_type(where, label, type(value).__name__)
        kind = type_of_class(type(value)) or (INT if isinstance(value, int) else None)
        return captured if kind is None else self._scalar(captured, kind, where)

    def _scalar(self, captured: Captured, kind: ir.Type, where: Location | None = None) -> ir.Expr:
        if captured.slot is None or captured.constant:
            self.captures.pin(captured)
            return ir.Const(np.asarray(captured.value).item(), kind, where=where)
        name = self._name(captured)
        self._captured[name] = captured
        return self.scalars.setdefault(captured.slot, ir.Var(name, kind))

    def _name(self, captured: Captured) -> str:
        is_root = captured.slot is not None and captured.slot < len(self.captures.roots)
        return captured.label if is_root else f"{captured.label}#c{captured.slot}"

    def _array(self, captured: Captured, where: Location) -> View | Records:
        array, label = captured.value, captured.label
        if type(array) not in ARRAY_CLASSES or captured.slot is None:
            problem = f"`{label}` is a {type(array).__name__}, whose indexing is not NumPy's own"
            raise SourceError(where, problem, "pass `np.asarray` of it")
        dtype, slot = array.dtype, self._aliases.get(captured.slot, captured.slot)
        if not (is_number(dtype) or members(dtype)) or dtype.hasobject:
            raise _unsupported_type(where, label, str(dtype))
        if array.ndim == 0:
            raise SourceError(where, f"`{label}` has no axes", "pass its `.item()`, or reshape it")
        if has_overlapping_fields(dtype):
            raise SourceError(where, f"fields of `{label}` overlap", "give each its own bytes")
        if spelt := ambiguous_field(dtype):
            raise SourceError(where, f"two fields of `{label}` are spelt `{spelt}`", "rename one")
        name = self._array_names.setdefault(slot, self._name(captured))

        def leaf(path: Path) -> ir.Array:
            if (slot, path) not in self.arrays:
                self.arrays[slot, path] = leaf_array(name, array, leaves(dtype)[path])
            return self.arrays[slot, path]

        if is_number(dtype):
            return View(leaf(()))
        extents = (
            self.captures.child(captured, extent_of, k, f"{label}.n{k}") for k in range(array.ndim)
        )
        shape = tuple(self._scalar(extent, INT) for extent in extents)
        has_attributes = isinstance(array, np.recarray) or dtype.type is np.record
        return Records(dtype, shape, leaf, has_attributes, name=name.partition(".")[0])

    def attribute(self, owner: Captured, name: str, where: Location) -> Value:
        label = f"{owner.label}.{name}"
        if isinstance(inspect.getattr_static(owner.value, name, None), property):
            mend = "assign it to a variable before the loop"
            raise SourceError(where, f"`{label}` is a property, which a kernel cannot run", mend)
        return self.value_of(self.captures.child(owner, getattr, name, label), where)

    def item(self, owner: Captured, key: int | str, where: Location) -> Value:
        child = self.captures.child(owner, operator.getitem, key, f"{owner.label}[{key!r}]")
        return self.value_of(child, where)

    def constant(self, value: ir.Expr) -> Any:
        """The number that `value` is, pinning host scalars so that a change recompiles, or None."""
        match value:
            case ir.Const(number):
                return number
            case ir.Var(name) if name in self._captured:
                self.captures.pin(self._captured[name])
                return np.asarray(self._captured[name].value).item()
            case ir.Check("product", (left, right)):
                return self._constant_of(operator.mul, left, right)
            case ir.Binary("+" | "-" as op, left, right):
                return self._constant_of(operator.add if op == "+" else operator.sub, left, right)
        return None

    def _constant_of(self, function: Callable[[Any, Any], Any], *operands: ir.Expr) -> Any:
        numbers = [self.constant(operand) for operand in operands]
        return None if None in numbers else function(*numbers)

    def local_array(
        self, name: str, kind: ir.Type, shape: tuple[int, ...], where: Location
    ) -> View:
        self._local_elements += int(np.prod(shape, dtype=object))
        if min(shape, default=0) < 1 or self._local_elements > MAX_LOCAL_ELEMENTS:
            problem = f"a loop's local arrays hold from 1 to {MAX_LOCAL_ELEMENTS} elements in all"
            raise SourceError(where, problem, "pass a work array with a row for each iteration")
        name = f"{name}#l{next(self.instances)}"
        return View(ir.Array(name, kind, len(shape), len(shape) - 1, shape))


def _unsupported_type(where: Location, label: str, spelt: str) -> SourceError:
    mend = "convert it to bool, an integer, float32, float64 or a complex of those, in native order"
    return SourceError(where, f"`{label}` has type {spelt}, which kernels lack", mend)
