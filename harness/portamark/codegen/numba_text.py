"""A program as one serial Python function over raw pointers, for Numba."""

from __future__ import annotations

import keyword
import math
import re
from typing import get_args

from portamark import ir
from portamark.codegen.printer import (
    Printer,
    as_mask,
    identifier,
    indented,
    local_arrays,
    loop_condition,
    same_storage,
    wrapping,
)
from portamark.ir.functions import ATOMIC_NAMES, EXACT_MATH, FAULT, LIBRARY_MATH, combine

# The names that the text takes from the CPU backend, besides types such as `float64x8`.
VOCABULARY = frozenset(
    {
        *EXACT_MATH,
        *LIBRARY_MATH,
        *("abs", "min", "max", "integer_power", "quotient", "add_in_any_order", "inf", "nan"),
        *("load", "load_masked", "store", "store_masked", "stream", "fence", "address", "local"),
        *("splat", "ramp", "convert", "select", "any", "prefetch", "prefetch_far", "keep_scalar"),
        *("column", "slide", "store_rows", "load_unaligned", "store_unaligned", "cycled"),
        *("pick", "pick_masked", "gather", "gather_masked", "scatter", "scatter_masked"),
        *(f"atomic_{op}" for op in ATOMIC_NAMES.values()),
        *(f"checked_{rule}" for rule in get_args(ir.Rule)),
    }
)
_PLACES = {"group": "worker", "groups": "workers"}
_TYPE_NAME = re.compile(r"(boolean|u?int\d+|float\d+)(x\d+)?")


def type_name(kind: ir.Type) -> str:
    name = "boolean" if kind.is_bool else kind.name
    return name if kind.lanes == 1 else f"{name}x{kind.lanes}"


def numba_text(program: ir.Program) -> str:
    """The function takes the pointers, then the scalars, then `worker` and `workers`."""
    return _NumbaPrinter(program.exact).function(program)


class _NumbaPrinter(Printer):
    def __init__(self, exact: bool) -> None:
        super().__init__()
        self._exact = exact

    def _may_reorder(self, total: ir.Var) -> bool:
        """A sum that LLVM may spread over lanes of its own."""
        return total.type.is_float and total.type.lanes == 1 and not self._exact

    def is_reserved(self, name: str) -> bool:
        taken = name in VOCABULARY or name in (*_PLACES.values(), "range")
        return taken or keyword.iskeyword(name) or bool(_TYPE_NAME.fullmatch(name))

    def function(self, program: ir.Program) -> str:
        parameters = [*map(self.name, program.parameters), *_PLACES.values()]
        lines = [
            f"{self.name(array)} = local({type_name(array.type)}, {math.prod(array.shape or ())})"
            for array in local_arrays(program)
        ]
        lines += self._block(wrapping(program.body))
        head = f"def {identifier(program.name)}({', '.join(parameters)}):"
        return "\n".join([head, *indented(lines), ""])

    def _block(self, block: ir.Block) -> list[str]:
        return [line for each in block for line in self._statement(each)] or ["pass"]

    def _statement(self, node: ir.Stmt) -> list[str]:
        match node:
            case ir.If(condition, then, otherwise):
                lines = [f"if {self.expression(condition)}:", *indented(self._block(then))]
                rest = self._block(otherwise)
                if len(otherwise) == 1 and isinstance(otherwise[0], ir.If):
                    return [*lines, f"el{rest[0]}", *rest[1:]]
                return [*lines, "else:", *indented(rest)] if otherwise else lines
            case ir.For(ir.Range(var, start, stop, step), body):
                span = self.call("range", start, stop, *[step] * (step != ir.Const(1, var.type)))
                return [f"for {self.name(var)} in {span}:", *indented(self._block(body))]
            case ir.Forever():
                condition, body = loop_condition(node)
                return [f"while {self.expression(condition)}:", *indented(self._block(body))]
        return [self._simple(node)]

    def _simple(self, node: ir.Stmt) -> str:
        match node:
            case ir.Assign(target, ir.Binary("+", left, term)) if (
                left == target and self._may_reorder(target)
            ):
                return self._simple(ir.Reduce("+", target, term))
            case ir.Assign(target, value):
                return f"{self.name(target)} = {self.expression(value)}"
            case ir.Reduce("+", target, value) if self._may_reorder(target):
                return f"{self.name(target)} = {self.call('add_in_any_order', target, value)}"
            case ir.Reduce(op, target, value):
                return (
                    f"{self.name(target)} = {self.expression(wrapping(combine(op, target, value)))}"
                )
            case ir.Store(array, (offset,), value) if array.placement:
                return self.call("store_unaligned", self.name(array), offset, value)
            case ir.Store(array, (offset,), ir.Call("columns", columns), _, _, step) if step:
                return self.call(
                    "store_rows", self.name(array), offset, step, self.call("", *columns)
                )
            case ir.Store(array, (offset,), value, None, _, step) if step:
                return self.call("scatter", self.name(array), offset, step, value)
            case ir.Store(array, (offset,), value, mask, _, step) if step and mask:
                return self.call("scatter_masked", self.name(array), offset, step, value, mask)
            case ir.Store(array, (offset,), value) if value.type.lanes == 1:
                return f"{self.name(array)}[{self.expression(offset)}] = {self.expression(value)}"
            case ir.Store(array, (offset,), value, mask, streaming):
                function = "store_masked" if mask else "stream" if streaming else "store"
                extra = filter(None, (mask or streaming,))
                return self.call(function, self.name(array), offset, value, *extra)
            case ir.Atomic(op, array, (offset,), value, captured):
                text = self.call(f"atomic_{ATOMIC_NAMES[op]}", self.name(array), offset, value)
                return f"{self.name(captured)} = {text}" if captured else text
            case ir.Effect(call):
                return self.expression(call)
            case ir.Break() | ir.Continue():
                return type(node).__name__.lower()
        raise AssertionError(node)

    def expression(self, node: ir.Expr) -> str:
        match node:
            case ir.Const(value, kind):
                return (
                    repr(value)
                    if kind.name in ("bool", "int64", "float64")
                    else f"{kind.name}({value!r})"
                )
            case ir.Var():
                return self.name(node)
            case ir.Load(array, (offset,)) if array.placement:
                return self.call("load_unaligned", self.name(array), offset)
            case ir.Load(array, (offset,), _, mask) if offset.type.lanes > 1:
                if mask:
                    return self.call("pick_masked", self.name(array), offset, mask)
                return self.call("pick", self.name(array), offset)
            case ir.Load(array, (offset,), _, mask, step, column) if step:
                place, vector = (self.name(array), offset, step), type_name(node.type)
                if column:
                    return self.call("column", *place, *map(str, column), vector)
                if mask:
                    return self.call("gather_masked", *place, mask)
                return self.call("gather", *place, vector)
            case ir.Load(array, (offset,), 1):
                return f"{self.name(array)}[{self.expression(offset)}]"
            case ir.Load(array, (offset,), _, None):
                return self.call("load", self.name(array), offset, type_name(node.type))
            case ir.Load(array, (offset,), _, mask) if mask:
                return self.call("load_masked", self.name(array), offset, mask)
            case ir.Address(array, (offset,)):
                return self.call("address", self.name(array), offset)
            case ir.Select(condition, then, otherwise) if condition.type.lanes == 1:
                return "{} if {} else {}".format(*map(self.operand, (then, condition, otherwise)))
            case ir.Select(condition, then, otherwise):
                return self.call("select", condition, then, otherwise)
            case ir.Cast():
                return self._cast(node)
            case ir.Call():
                return self._call(node)
            case ir.Unary("not", operand):
                return ("not " if operand.type.lanes == 1 else "~") + self.operand(operand)
            case ir.Unary(op, operand):
                return self._narrowed(op + self.operand(operand), node.type)
            case ir.Binary("//", left, right) if node.type.is_signed and not node.type.weak:
                return self._narrowed(self.call("quotient", left, right), node.type)
            case ir.Binary(op):
                return self._narrowed(self.infix(node, op), node.type)
        raise AssertionError(node)

    def _narrowed(self, text: str, kind: ir.Type) -> str:
        """Numba widens integer arithmetic to 64 bits, and not always to the same sign."""
        exact = not kind.is_integer or kind.name == "int64" or kind.lanes > 1
        return text if exact else f"{kind.name}({text})"

    def _cast(self, node: ir.Cast) -> str:
        value, kind = node.value, node.type
        if same_storage(value.type, kind):
            return self.expression(value)
        if kind.lanes == 1:
            return self.call(type_name(kind), value)
        if kind.is_bool and value.type.lanes > 1:
            return self.operand(as_mask(value))
        return self.call("splat" if value.type.lanes == 1 else "convert", value, type_name(kind))

    def _call(self, node: ir.Call) -> str:
        if node.name in _PLACES:
            return _PLACES[node.name]
        if node.name in ("ramp", "slide"):
            return self.call(node.name, *node.args, type_name(node.type))
        if node.name.startswith("checked_"):
            return self._narrowed(self.call(node.name, *node.args, self.name(FAULT)), node.type)
        text = self.call(node.name, *node.args)
        return self._narrowed(text, node.type) if node.name == "integer_power" else text
