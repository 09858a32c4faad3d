"""Python expressions to typed IR."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from sys import float_info
from types import FunctionType

from portamark import ir
from portamark.errors import SourceError
from portamark.ir import build
from portamark.ir.types import INT, PYTHON_BOOL
from portamark.ir.walk import contains
from portamark.language import calls, complexes, copies, indexing
from portamark.language.captures import Captured
from portamark.language.complexes import Complex, Number
from portamark.language.forms import common_type, forms_of, mixed, plain
from portamark.language.library import instead_of
from portamark.language.operators import Operators
from portamark.language.records import Records, View, loaded
from portamark.language.scope import Context, Listed, Scope, Value

SYMBOLS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.Pow: "**", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"},
    **{ast.LShift: "<<", ast.RShift: ">>", ast.USub: "-", ast.UAdd: "+", ast.Invert: "~"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
}
_LONGEST_CHAIN = 32  # longer sums go through a variable, which keeps every tree shallow

Inline = Callable[["Expressions", ast.Call, Captured], Value]


class Expressions:
    def __init__(self, context: Context, scope: Scope, inline: Inline) -> None:
        self.context, self.scope, self.builder = context, scope, context.builder
        self._inline = inline

    def at(self, node: ast.expr | ast.stmt) -> Operators:
        return Operators(self.builder, self.scope.source.locate(node))

    def unsupported(self, node: ast.expr | ast.stmt, what: str, mend: str = "") -> SourceError:
        problem = f"{what} cannot be used in a parallel loop"
        return self.at(node).error(problem, mend or "move it out of the loop")

    def value(self, node: ast.expr) -> Value:
        value = self._translate(node)
        if isinstance(value, ir.Const) and value.type == INT and abs(value.value) > float_info.max:
            raise self.at(node).error("this integer is too large for any type", "use `math.inf`")
        return self.located(value, node)

    def located(self, value: Value, node: ast.expr) -> Value:
        if isinstance(value, Complex):
            return Complex(self._located(value.real, node), self._located(value.imag, node))
        return self._located(value, node) if isinstance(value, ir.Node) else value

    def _located(self, value: ir.Expr, node: ast.expr) -> ir.Expr:
        return value if value.where else replace(value, where=self.scope.source.locate(node))

    def number(self, node: ast.expr) -> Number:
        return self.as_number(self.value(node), node)

    def as_number(self, value: Value, node: ast.expr) -> Number:
        return value if isinstance(value, Complex) else self.as_scalar(value, node)

    def variable(self, name: str) -> Number:
        if not self.builder.is_complex(name):
            return self.builder.latest(name)
        held, imaginary = self.builder.variable(name), self.builder.variable(f"{name}.imag")
        return complexes.as_complex(Complex(held, imaginary), imaginary.type)

    def scalar(self, node: ast.expr) -> ir.Expr:
        return self.as_scalar(self.value(node), node)

    def as_scalar(self, value: Value, node: ast.expr) -> ir.Expr:
        if isinstance(value, ir.Node):
            return value
        text = ast.unparse(node)
        if isinstance(value, Complex):
            mend = "use its `.real`, `.imag` or `abs`"
            raise self.at(node).error(f"`{text}` is complex, and a real number is needed", mend)
        if isinstance(value, Records) and not value.shape:
            if not value.dtype.names:
                problem = f"`{text}` has type {value.dtype}, which a kernel can only copy"
                raise self.at(node).error(problem, "keep it as a number")
            mend = f"pick a field: {', '.join(value.dtype.names)}"
            raise self.at(node).error(f"`{text}` is a record, not a number", mend)
        if isinstance(value, View | Records):
            raise self.at(node).error(
                f"`{text}` is an array, and a kernel computes on single elements",
                "index every axis, in an inner loop if need be",
            )
        kind = type(value.value).__name__ if isinstance(value, Captured) else "tuple"
        raise self.at(node).error(f"`{text}` is a {kind}, not a number", "use numbers and arrays")

    def values(self, nodes: Sequence[ast.expr]) -> list[Value]:
        """Left to right: a value read before a helper stores is kept as it was."""
        found = [(self.value(node), len(self.builder.block)) for node in nodes]
        return [self._kept(value, position) for value, position in reversed(found)][::-1]

    def _kept(self, value: Value, position: int) -> Value:
        block = self.builder.block
        if not contains(tuple(block[position:]), ir.Store, ir.Atomic):
            return value
        with self.builder.nested() as snapshots:
            value = self.frozen(value)
        block[position:position] = snapshots
        return value

    def frozen(self, value: Value, hint: str = "t") -> Value:
        """`value` with every number in it as it is now."""
        if isinstance(value, tuple):
            return type(value)(self.frozen(part, hint) for part in value)
        if isinstance(value, Complex):
            return Complex(*(self.builder.snapshot(p, hint) for p in (value.real, value.imag)))
        if isinstance(value, View | Records):
            return replace(value, index=tuple(self.builder.snapshot(i, hint) for i in value.index))
        return self.builder.snapshot(value, hint) if isinstance(value, ir.Node) else value

    def scalars(self, nodes: Sequence[ast.expr]) -> list[ir.Expr]:
        return list(map(self.as_scalar, self.values(nodes), nodes))

    def condition(self, node: ast.expr) -> ir.Expr:
        if isinstance(node, ast.BoolOp):
            tests = [partial(self.condition, value) for value in node.values]
            return plain(self._logical(node.op, tests, node))
        return self.at(node).truth(self.scalar(node))

    def settled(self, test: ir.Expr) -> bool | None:
        """A test's outcome in this trip of a loop that is written out.

        The side that it rules out is not translated: that may divide by a counter that is 0.
        """
        return bool(test.value) if isinstance(test, ir.Const) and self.context.repeats > 1 else None

    def sequence(self, value: Value, node: ast.expr) -> tuple[Value, ...] | None:
        """The items of a tuple or list, whether it was made here or on the host."""
        if isinstance(value, Captured) and isinstance(value.value, tuple | list):
            where = self.scope.source.locate(node)
            calls.require_short(self, len(value.value), node)
            return tuple(self.context.item(value, k, where) for k in range(len(value.value)))
        return value if isinstance(value, tuple) else None

    def _translate(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(constant):
                return self.context.value_of(
                    Captured(constant, repr(constant)), self.at(node).where
                )
            case ast.Name():
                return self._name(node)
            case ast.Tuple(items):
                return tuple(self.values(items))
            case ast.List(items):
                return Listed(self.values(items))
            case ast.Attribute() | ast.Subscript():
                found = indexing.picked(self, node)
                return loaded(found) if isinstance(found, View | Records) else found
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.UnaryOp(ast.Not(), operand):
                return build.cast(build.negated(self.condition(operand)), PYTHON_BOOL)
            case ast.UnaryOp(op, operand):
                return complexes.unary(self.at(node), SYMBOLS[type(op)], self.number(operand))
            case ast.Compare(left):
                return self._comparison(node, left, 0)
            case ast.BoolOp(logic, operands):
                return self._logical(logic, [partial(self.scalar, v) for v in operands], node)
            case ast.IfExp(test, then, otherwise):
                return self._choice(self.condition(test), then, otherwise, node)
            case ast.Call():
                return self._call(node)
            case ast.Slice():
                raise self.unsupported(node, "a slice", "loop over the elements")
        raise self.unsupported(node, "this expression", "write it with numbers, indexing and loops")

    def _name(self, node: ast.Name) -> Value:
        scope, name = self.scope, node.id
        if name not in scope.stores:
            if name in scope.bindings:
                return scope.bindings[name]
            return self.context.value_of(scope.outside(name), self.at(node).where)
        if scope.assigned is not None and name not in scope.assigned:
            raise scope.unassigned(node) or self.at(node).error(
                f"`{name}` may be read before it is assigned", "give it a value on every path"
            )
        if name in scope.bound_in and not self.builder.is_open(scope.bound_in[name]):
            raise scope.chosen_at_run_time(node)
        if name in scope.bindings:
            return scope.bindings[name]
        return self.variable(scope.variable_name(name))

    def _arithmetic(self, node: ast.BinOp) -> Number:
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        total = self.number(chain[-1].left)
        for length, link in enumerate(reversed(chain), start=1):
            total = self.combined(total, link.op, link.right, link)
            total = total if length % _LONGEST_CHAIN else self.as_number(self.frozen(total), link)
        return total

    def combined(
        self, left: Number, op: ast.operator, right: ast.expr, node: ast.expr | ast.stmt
    ) -> Number:
        if type(op) not in SYMBOLS:
            raise self.unsupported(node, "`@`", "write the loops of the product")
        position = len(self.builder.block)
        operand = self.number(right)
        left = self.as_number(self._kept(left, position), right)
        return complexes.binary(self.at(node), SYMBOLS[type(op)], left, operand)

    def _comparison(self, node: ast.Compare, left: ast.expr | Number, link: int) -> ir.Expr:
        if type(node.ops[link]) not in SYMBOLS:
            raise self.unsupported(node, "`is` and `in`", "use `==`, or pass a flag from the host")
        if isinstance(left, ast.expr):
            sides = [left, node.comparators[link]]
            left, right = map(self.as_number, self.values(sides), sides)
        else:
            right = self.number(node.comparators[link])
        last = link == len(node.ops) - 1
        if not last and (isinstance(right, Complex) or contains(right, ir.Load)):
            right = self.as_number(self.frozen(right), node)
        holds = complexes.compare(self.at(node), SYMBOLS[type(node.ops[link])], left, right)
        if last:
            return holds
        rest = partial(self._comparison, node, right, link + 1)
        return self._logical(ast.And(), [lambda: holds, rest], node)

    def _logical(
        self, op: ast.boolop, operands: Sequence[Callable[[], ir.Expr]], node: ast.expr
    ) -> ir.Expr:
        result = operands[0]()
        for operand in operands[1:]:
            if (holds := self.settled(result)) is not None:
                result = operand() if holds == isinstance(op, ast.And) else result
                continue
            with self.builder.nested() as work:
                right = operand()
            forms = forms_of(result, right)
            kind = common_type(forms)
            if kind.is_bool and not work and not self.builder.is_tagged(kind, forms):
                word = "and" if isinstance(op, ast.And) else "or"
                result = mixed(ir.Binary(word, plain(result), plain(right)), forms)
                continue
            result = self.builder.reusable(result)
            sides = [(work, right), ([], result)][:: 1 if isinstance(op, ast.And) else -1]
            result = self.at(node).choice(self.at(node).truth(result), sides)
        return result

    def _choice(self, test: ir.Expr, then: ast.expr, other: ast.expr, node: ast.expr) -> Number:
        if (taken := self.settled(test)) is not None:
            return self.number(then if taken else other)
        sides = []
        for side in (then, other):
            with self.builder.nested() as work:
                sides.append((work, self.number(side)))
        reals = [(work, value) for work, value in sides if not isinstance(value, Complex)]
        if len(reals) == len(sides):
            return self.at(node).choice(test, reals)
        kind = complexes.part_type(self.at(node), *(value for _, value in sides))
        result = self.builder.temporary(kind), self.builder.temporary(kind)
        blocks = []
        for work, value in sides:
            number = complexes.as_complex(value, kind)
            blocks.append((*work, *map(ir.Assign, result, (number.real, number.imag))))
        self.builder.emit(ir.If(test, *blocks, where=self.at(node).where))
        return Complex(*result)

    def _call(self, node: ast.Call) -> Value:
        if isinstance(node.func, ast.Attribute) and not node.args and not node.keywords:
            owner, method = self.value(node.func.value), node.func.attr
            if isinstance(owner, ir.Node | Complex) and method in ("conjugate", "conj"):
                return complexes.conjugate(self.at(node), owner)
            if isinstance(owner, View | Records) and method == "copy":
                return copies.copied(self, owner, node)
            function = indexing.attribute(self, owner, node.func)
        else:
            function = self.value(node.func)
        if not isinstance(function, Captured) or not callable(function.value):
            raise self.at(node.func).error("this is not a function", "index an array with `[...]`")
        known = calls.call_known(self, node, function.value)
        if known is not None:
            return known
        if hasattr(function.value, "py_func"):  # another offloaded or a Numba function
            function = self.context.captures.child(function, getattr, "py_func", function.label)
        module = getattr(function.value, "__module__", None) or ""
        if not isinstance(function.value, FunctionType) or module.partition(".")[0] == "numpy":
            mend = instead_of(function.value)
            raise self.unsupported(node, f"`{ast.unparse(node.func)}`", mend)
        return self._inline(self, node, function)
