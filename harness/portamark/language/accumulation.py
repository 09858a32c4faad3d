"""Statements that several iterations apply to one place: reductions and atomics."""

from __future__ import annotations

import ast
import math
from dataclasses import replace
from functools import partial

from portamark import ir
from portamark.errors import SourceError
from portamark.ir.build import cast
from portamark.ir.fields import PARTS
from portamark.ir.functions import CARRIED, READ, combine, identity
from portamark.ir.types import INT, UINT8
from portamark.ir.walk import contains
from portamark.language import complexes, indexing
from portamark.language.captures import Captured
from portamark.language.capturing import Capture, match_capture
from portamark.language.clauses import argument_name
from portamark.language.complexes import Complex, Number
from portamark.language.directives import root_of
from portamark.language.expressions import Expressions
from portamark.language.forms import plain
from portamark.language.operators import Operators
from portamark.language.records import Records, View, loaded
from portamark.language.source import names
from portamark.language.statements import Statements, narrow_accumulator
from portamark.language.updates import Term, Update, match_update

_ORDERED_NAN = ir.Failure(
    ValueError,
    "a NaN here makes the result depend on the order of the iterations",
    "put the running value first, as in `max(largest, x)`, which passes over NaN",
)
_EXAMPLES = {"+": "{0} += x", "min": "{0} = min({0}, x)", "max": "{0} = max({0}, x)"}


def _not_nan(ops: Operators, value: ir.Expr) -> ir.Expr:
    if not value.type.is_float:
        return value
    return ops.check("magnitude", _ORDERED_NAN, value, ir.Const(math.inf, value.type))


def _is_alike(op: str | None, update: Update) -> bool:
    return op == update.op or {op, update.op} in ({"and", "&"}, {"or", "|"})


def _parts(value: Number) -> tuple[ir.Expr, ...]:
    return (value.real, value.imag) if isinstance(value, Complex) else (value,)


class NeedsOrderError(Exception):
    """The parts of a complex product cannot be gathered apart, so its loop takes one thread."""


class Accumulation(Statements):
    def __init__(self, expressions: Expressions, reductions: dict[str, str] | None = None) -> None:
        super().__init__(expressions)
        self._reductions = reductions or {}  # each variable's operator
        self._paired: set[ast.stmt] = set()  # second statements, which the first has dealt with

    def statement(self, node: ast.stmt) -> None:
        update = match_update(node)
        atomic = self.scope.source.directive(node, "atomic")
        if node in self._paired:
            self._paired.remove(node)
            return
        if atomic and atomic.all("capture"):
            self._capture(match_capture(self.scope.source, node, atomic))
        elif atomic and atomic.all("read", "write"):
            self._read_or_write(node, atomic.clauses[0].name)
        elif atomic:
            self._atomic(node, update)
        elif update and _is_alike(self._reductions.get(getattr(update.target, "id", "")), update):
            self._reduce(node, update)
        elif update and _is_alike(self._operator_of_array(update.target), update):
            self._atomic(node, update, reduces=True)
        else:
            if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.For):
                self._refuse_setting(
                    node.targets if isinstance(node, ast.Assign) else [node.target]
                )
            super().statement(node)

    def _refuse_setting(self, targets: list[ast.expr]) -> None:
        for name in (name for target in targets for name in names(target, ast.Store)):
            if name.id in self._reductions:
                raise self.misused(name)

    def _operator_of_array(self, target: ast.expr) -> str | None:
        root, reduced = root_of(target, fields=True), self.expressions.context.reduced
        if not reduced or root is target or not isinstance(root, ast.Name):
            return None
        return reduced.get(argument_name(self.expressions.value(root)) or "")

    def misused(self, name: ast.Name) -> SourceError:
        op = self._reductions[name.id]
        example = _EXAMPLES.get(op, f"{{0}} = {{0}} {op} x").format(name.id)
        problem = (
            f"`{name.id}` is a `{op}` reduction, whose running value no iteration can see or set"
        )
        return self.expressions.at(name).error(problem, f"only update it, as in `{example}`")

    def _reduce(self, node: ast.stmt, update: Update) -> None:
        name, ops = ast.unparse(update.target), self.expressions.at(node)
        op = self._reductions[name]
        for term in update.terms:
            value = self._term(update, term)
            if isinstance(value, Complex) or self.builder.is_complex(name):
                self._reduce_complex(name, ops, term, value)
                continue
            result = self._result(node, update, self.builder.variable(name), value)
            variable = self.note(name, result, ops)
            kind = variable.type
            if op in ("+", "*") and not kind.is_float and result.type.size < INT.size:
                raise narrow_accumulator(self.expressions.at(update.target), name, result.type)
            if {op, update.op} & {"and", "or"} and not kind.is_bool:
                problem = f"`and` and `or` reduce booleans, and `{name}` is a {kind}"
                raise ops.error(problem, "start it at True or False, and combine comparisons")
            value = (ops.unrounded if op in ("min", "max") else ops.convert)(value, kind)
            value = ops.unary("-", value) if term.subtracted else value
            self.builder.emit(ir.Reduce(op, variable, value, where=ops.where))

    def _reduce_complex(self, name: str, ops: Operators, term: Term, value: Number) -> None:
        op = self._reductions[name]
        if op == "*":
            raise NeedsOrderError
        if op != "+":
            raise ops.error(f"`{name}` is complex, and has no `{op}`", "reduce a part, or `abs`")
        old: Number = self.builder.variable(name)
        if self.builder.is_complex(name):
            old = Complex(self.builder.variable(name), self.builder.variable(f"{name}.imag"))
        kind = complexes.part_type(ops, old, value)
        variables = [self.note(held, ir.Var(held, kind), ops) for held in (name, f"{name}.imag")]
        for variable, part in zip(variables, _parts(value), strict=False):
            added = ops.convert(part, variable.type)
            added = ops.unary("-", added) if term.subtracted else added
            self.builder.emit(ir.Reduce(op, variable, added, where=ops.where))

    def _term(self, update: Update, term: Term) -> Number:
        if update.function is not None:
            function = self.expressions.value(update.function)
            if not isinstance(function, Captured) or function.value not in (min, max):
                problem = f"`{update.op}` is not Python's own here"
                raise self.expressions.at(update.function).error(problem, "rename the other one")
        if update.op in ("+", "*"):
            return self.expressions.number(term.value)
        value = self.expressions.scalar(term.value)
        if term.leads and value.type.is_float:
            ops = self.expressions.at(term.value)
            return ops.each(partial(_not_nan, ops), value)
        return value

    def _result(self, node: ast.stmt, update: Update, old: ir.Expr, value: ir.Expr) -> ir.Expr:
        """A value with the type that one update gives."""
        ops = self.expressions.at(node)
        with self.builder.nested():
            if update.op in ("min", "max", "and", "or"):
                return value
            return ops.binary(update.op, old, plain(value))

    def _atomic(self, node: ast.stmt, update: Update | None, reduces: bool = False) -> None:
        ops = self.expressions.at(node)
        if update is None or (update.op in ("and", "or") and not reduces):
            mend = "write `a[k] += x`, or likewise with - * & | ^ min max"
            raise ops.error("this is not an update that can be atomic", mend)
        view = self._shared_element(node, update.target, update.op)
        if view is None:
            super().statement(node)
            return
        if isinstance(view, Records) and update.op != "+":
            if reduces and update.op == "*":
                raise NeedsOrderError
            problem = "only a sum of complex numbers can be atomic: it takes one part at a time"
            raise ops.error(problem, "name the array in a `reduction` clause instead")
        places = [view] if isinstance(view, View) else [view.member(part) for part in PARTS]
        for term in update.terms:
            value = self._term(update, term)
            if isinstance(view, View):
                self.expressions.as_scalar(value, term.value)
            for place, part in zip(places, _parts(value), strict=False):
                assert isinstance(place, View)
                atomic = self._update(node, update, place, term, part)
                self.builder.emit(replace(atomic, reduces=reduces))

    def _shared_element(self, node: ast.stmt, target: ast.expr, op: str) -> View | Records | None:
        """One number that other iterations can reach, or None for an iteration's own."""
        if not isinstance(target, ast.Subscript | ast.Attribute):
            name = ast.unparse(target)
            mend = f"use `reduction({op}:{name})` on the loop instead"
            mend = "keep it in an array of one element" if op in (CARRIED, READ) else mend
            problem = f"`atomic` updates an array element, and `{name}` is a scalar"
            raise self.expressions.at(node).error(problem, mend)
        with self.builder.nested() as work:
            view = self.element(target)
        self.expressions.as_number(loaded(view), target)  # says what is wrong with it
        if view.array.shape if isinstance(view, View) else not view.name:
            return None
        self.builder.block.extend(work)
        if contains(view.index, ir.Load):
            view = replace(view, index=tuple(map(self.builder.snapshot, view.index)))
        return view

    def _update(
        self, node: ast.stmt, update: Update, view: View, term: Term, value: ir.Expr
    ) -> ir.Atomic:
        ops, kind, op = self.expressions.at(node), view.array.type, update.op
        result = self._result(node, update, ir.Load(view.array, view.index), value).type
        if not kind.is_float and (result.is_float or (kind.is_bool and not result.is_bool)):
            problem = f"storing a {result} in {kind} would depend on the order of the updates"
            raise ops.error(problem, "convert the value first, or change the array's dtype")
        if op in ("and", "or") and not kind.is_bool:
            raise ops.error(f"`and` and `or` reduce booleans, not {kind}", "pass a bool array")
        if kind.is_bool:
            op = {"+": "|", "max": "|", "or": "|", "*": "&", "min": "&", "and": "&"}.get(op, op)
        value = ops.convert(value, kind, strict=op in ("min", "max"))
        value = ops.unary("-", value) if term.subtracted else value
        return ir.Atomic(op, view.array, view.index, value, where=ops.where)

    def _exchange(self, view: View, value: ast.expr, ops: Operators) -> ir.Atomic:
        kind = view.array.type
        new = ops.convert(self.expressions.scalar(value), kind, strict=kind.is_signed)
        return ir.Atomic(CARRIED, view.array, view.index, new, where=ops.where)

    def _with_old_value(self, atomic: ir.Atomic) -> ir.Expr:
        kind = atomic.array.type
        old = self.builder.temporary(UINT8 if kind.is_bool else kind, "old")  # as it is in memory
        self.builder.emit(replace(atomic, captured=old))
        return cast(ir.Binary("!=", old, ir.Const(0, UINT8)), kind) if kind.is_bool else old

    def _read_or_write(self, node: ast.stmt, clause: str) -> None:
        ops, writes = self.expressions.at(node), clause == "write"
        if not isinstance(node, ast.Assign) or len(node.targets) > 1:
            example = "a[k] = x" if writes else "x = a[k]"
            raise ops.error(f"this is not an `atomic {clause}`", f"write `{example}`")
        self._refuse_setting(node.targets)
        element = node.targets[0] if writes else node.value
        view = None
        if isinstance(element, ast.Subscript | ast.Attribute):
            with self.builder.nested() as work:
                view = indexing.picked(self.expressions, element)
        if not isinstance(view, View) or view.shape or view.array.shape:
            super().statement(node)  # not one shared real number: the race check applies
            return
        self.builder.block.extend(work)
        if writes:
            self.builder.emit(self._exchange(view, node.value, ops))
        else:
            unused = identity("+", view.array.type)
            read = ir.Atomic(READ, view.array, view.index, unused, where=ops.where)
            self.assign(node.targets[0], self._with_old_value(read), node.value)

    def _capture(self, capture: Capture) -> None:
        node, update, ops = capture.change, capture.update, self.expressions.at(capture.change)
        self._refuse_setting([capture.variable])
        view = self._shared_element(node, update.target, CARRIED)
        if view is None:
            super().statement(capture.statements[0])
            return
        if not isinstance(view, View):
            problem = "a complex number is two numbers, which cannot be captured in one step"
            raise ops.error(problem, "capture its `.real` or `.imag`")
        self._paired.update(capture.statements[1:])
        (term,) = update.terms
        if update.op == CARRIED:
            atomic = self._exchange(view, term.value, ops)
        else:
            value = self.expressions.as_scalar(self._term(update, term), term.value)
            atomic = self._update(node, update, view, term, value)
        atomic = replace(atomic, value=self.builder.reusable(atomic.value))
        seen = self._with_old_value(atomic)
        if capture.takes_new:
            seen = cast(combine(atomic.op, seen, atomic.value), view.array.type)
        self.assign(capture.variable, seen, update.target)
