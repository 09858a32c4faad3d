"""What names stand for inside a kernel and its inlined helpers."""

from __future__ import annotations

import ast
import inspect
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from portamark import ir
from portamark.errors import Location, SourceError
from portamark.ir.types import ELEMENT_TYPES, INT, type_of_class
from portamark.language.builder import Builder
from portamark.language.captures import ARRAY_CLASSES, MISSING, Captured, Captures, unit_axis
from portamark.language.source import Source

MAX_LOCAL_ELEMENTS = 4096


@dataclass(frozen=True)
class View:
    """An array with its leading axes already indexed, such as `a[j]`."""

    array: ir.Array
    index: tuple[ir.Expr, ...] = ()
    writable: bool = True

    @property
    def shape(self) -> tuple[ir.Expr, ...]:
        return tuple(map(self.array.extent, range(len(self.index), self.array.rank)))


Value = ir.Expr | View | Captured | tuple["Value", ...]


@dataclass
class Scope:
    """The kernel's own names, or those of one call of a helper."""

    source: Source
    tree: ast.stmt
    outside: Callable[[str], Captured]
    stores: Counter[str]  # how many statements bind each local name
    suffix: str = ""
    bindings: dict[str, Value] = field(default_factory=dict)  # names that are not variables
    assigned: set[str] | None = field(default_factory=set)  # on every path; None if none leads here
    unassigned: Callable[[ast.Name], SourceError | None] = lambda name: None

    def variable_name(self, name: str) -> str:
        return name + self.suffix

    def mark(self, name: str) -> None:
        if self.assigned is not None:
            self.assigned = self.assigned | {name}


class Context:
    """One pass over one loop: its builder, and the host values that become parameters."""

    def __init__(
        self, captures: Captures, aliases: Mapping[int, int], assumed: dict[str, ir.Type]
    ) -> None:
        self.builder = Builder(assumed)
        self.captures = captures
        self.arrays: dict[int, ir.Array] = {}  # by slot
        self.scalars: dict[int, ir.Var] = {}
        self.calls: list[object] = []  # the helpers being inlined
        self.instances = itertools.count(1)
        self._aliases = aliases
        self._captured: dict[str, Captured] = {}
        self._local_elements = 0

    def value_of(self, captured: Captured, where: Location) -> Value:
        """A host value as the kernel sees it."""
        value, label = captured.value, captured.label
        if value is MISSING:
            raise SourceError(where, f"`{label}` is not defined", "check its spelling")
        if isinstance(value, np.ndarray):
            return View(self._array(captured, where))
        if isinstance(value, np.complexfloating | complex | np.float16 | np.longdouble):
            raise _unsupported_type(where, label, type(value).__name__)
        kind = type_of_class(type(value)) or (INT if isinstance(value, int) else None)
        if kind is None:
            return captured
        if captured.slot is None or captured.constant:
            self.captures.pin(captured)
            return ir.Const(np.asarray(value).item(), kind, where=where)
        name = self._name(captured)
        self._captured[name] = captured
        return self.scalars.setdefault(captured.slot, ir.Var(name, kind))

    def _name(self, captured: Captured) -> str:
        is_root = captured.slot is not None and captured.slot < len(self.captures.roots)
        return captured.label if is_root else f"{captured.label}#c{captured.slot}"

    def _array(self, captured: Captured, where: Location) -> ir.Array:
        array, label = captured.value, captured.label
        if type(array) not in ARRAY_CLASSES or captured.slot is None:
            problem = f"`{label}` is a {type(array).__name__}, whose indexing is not NumPy's own"
            raise SourceError(where, problem, "pass `np.asarray` of it")
        if array.dtype.name not in ELEMENT_TYPES or not array.dtype.isnative:
            raise _unsupported_type(where, label, str(array.dtype))
        if array.ndim == 0:
            raise SourceError(where, f"`{label}` has no axes", "pass its `.item()`, or reshape it")
        made = ir.Array(
            self._name(captured), ir.Type(array.dtype.name), array.ndim, unit_axis(array)
        )
        return self.arrays.setdefault(self._aliases.get(captured.slot, captured.slot), made)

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
    mend = "convert it to bool, an 8 to 64 bit integer, float32 or float64, in native byte order"
    return SourceError(where, f"`{label}` has type {spelt}, which kernels lack", mend)
