"""Collects a kernel's statements, and settles one type for each variable."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from portamark import ir
from portamark.errors import Location, SourceError
from portamark.ir.types import FLOAT, FLOAT64, INT, INT64, PYTHON_BOOL, UINT64, Type

MAX_STATEMENTS = 5000


def common_type(values: Sequence[ir.Expr]) -> Type:
    """The type of something that may hold any of these values."""
    weak = [value for value in values if value.type.weak]
    strong = [value.type.dtype for value in values if not value.type.weak]
    widest = max((v.type for v in weak), key=[PYTHON_BOOL, INT, FLOAT].index, default=PYTHON_BOOL)
    if not strong:
        return widest
    result = Type(np.result_type(*strong).name)
    if result.is_float or widest.is_bool:
        return result
    if widest.is_float:
        return FLOAT64
    low, high = result.limits
    fit = all(isinstance(value, ir.Const) and low <= value.value <= high for value in weak)
    return result if result == UINT64 or (fit and result.is_integer) else INT64


class Builder:
    """One pass over a loop. Passes repeat until `inferred_types` is what the pass assumed."""

    def __init__(self, assumed: dict[str, Type]) -> None:
        self.block: list[ir.Stmt] = []
        self._around: list[list[ir.Stmt]] = []
        self._assumed = assumed
        self._values: dict[str, list[ir.Expr]] = defaultdict(list)
        self._serials = itertools.count(1)
        self._statements = 0
        # A variable's latest value, where its one type would alter it, and the block that set it.
        self._latest: dict[str, tuple[list[ir.Stmt], ir.Expr]] = {}
        self._python_ints: dict[ir.Expr, set[int]] = {}

    def emit(self, statement: ir.Stmt) -> None:
        self._statements += 1
        if self._statements > MAX_STATEMENTS and statement.where:
            problem = f"with its helpers, the loop has more than {MAX_STATEMENTS} statements"
            raise SourceError(statement.where, problem, "split it into several loops")
        self.block.append(statement)

    @contextmanager
    def nested(self) -> Iterator[list[ir.Stmt]]:
        self._around.append(self.block)
        self.block = []
        try:
            yield self.block
        finally:
            self.block = self._around.pop()

    def is_open(self, block: list[ir.Stmt]) -> bool:
        return any(block is each for each in (*self._around, self.block))

    def temporary(self, kind: Type, hint: str = "t") -> ir.Var:
        return ir.Var(f"{hint}#t{next(self._serials)}", kind)

    def snapshot(self, value: ir.Expr, hint: str = "t") -> ir.Expr:
        """`value` as it is now, whatever later statements assign."""
        if isinstance(value, ir.Const):
            return value
        held = self.temporary(value.type, hint)
        self.note_python_ints(held, self.python_ints(value))
        self.emit(ir.Assign(held, value, where=value.where))
        return held

    def reusable(self, value: ir.Expr) -> ir.Expr:
        """`value` in a form that costs nothing to mention twice."""
        return value if isinstance(value, ir.Var) else self.snapshot(value)

    def check(
        self, rule: ir.Rule, args: tuple[ir.Expr, ...], failure: ir.Failure, where: Location
    ) -> ir.Check:
        return ir.Check(rule, args, next(self._serials), failure, where=where)

    def note_value(self, name: str, value: ir.Expr) -> list[ir.Expr]:
        """The variable `name` is about to hold `value`. Gives all its values so far."""
        self._values[name].append(value)
        return self._values[name]

    def variable(self, name: str) -> ir.Var:
        return ir.Var(name, self._assumed.get(name) or common_type(self._values[name]))

    def keep_latest(self, variable: ir.Var, value: ir.Expr) -> ir.Expr:
        """`variable` is about to hold `value`, which keeps its own type until paths join."""
        self.forget_latest([variable.name])
        self.note_python_ints(variable, self.python_ints(value))
        if value.type != variable.type:
            value = self.snapshot(value, variable.name.partition("#")[0])
            self._latest[variable.name] = self.block, value
        return value

    def forget_latest(self, names: Iterable[str]) -> None:
        for name in names:
            self._latest.pop(name, None)

    def latest(self, name: str) -> ir.Expr:
        if name in self._latest:
            block, value = self._latest[name]
            if self.is_open(block):
                return value
        return self.variable(name)

    def python_ints(self, value: ir.Expr) -> set[int]:
        """The constant Python ints that `value` is on some paths, whatever its type."""
        if isinstance(value, ir.Const):
            return {int(value.value)} if value.type == INT else set()
        return self._python_ints.get(value, set()) if self._python_ints else set()

    def note_python_ints(self, value: ir.Expr, numbers: set[int]) -> None:
        if numbers and value.type.is_integer and value.type.size < INT.size:
            self._python_ints[value] = self.python_ints(value) | numbers

    def is_complex(self, name: str) -> bool:
        """A variable that ever holds a complex number has a twin for the imaginary part."""
        return f"{name}.imag" in self._assumed or f"{name}.imag" in self._values

    def inferred_types(self) -> dict[str, Type]:
        return {name: common_type(values) for name, values in self._values.items()}
