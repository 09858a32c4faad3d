"""Python expressions to typed IR."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from sys import float_info
from types import FunctionType

from portamark import ir
from portamark.errors import SourceError
from portamark.ir import build
from portamark.ir.types import INT, PYTHON_BOOL
from portamark.ir.walk import contains
from portamark.language import calls
from portamark.language.captures import Captured
from portamark.language.operators import Operators
from portamark.language.scope import Context, Scope, Value, View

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
        if isinstance(value, ir.Node) and value.where is None:
            return replace(value, where=self.scope.source.locate(node))
        return value

    def scalar(self, node: ast.expr) -> ir.Expr:
        return self.as_scalar(self.value(node), node)

    def as_scalar(self, value: Value, node: ast.expr) -> ir.Expr:
        if isinstance(value, ir.Node):
            return value
        text = ast.unparse(node)
        if isinstance(value, View):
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
            return tuple(self.frozen(part, hint) for part in value)
        if isinstance(value, View):
            return replace(value, index=tuple(self.builder.snapshot(i, hint) for i in value.index))
        return self.builder.snapshot(value, hint) if isinstance(value, ir.Node) else value

    def scalars(self, nodes: Sequence[ast.expr]) -> list[ir.Expr]:
        return list(map(self.as_scalar, self.values(nodes), nodes))

    def condition(self, node: ast.expr) -> ir.Expr:
        if isinstance(node, ast.BoolOp):
            return self._logical(node.op, [partial(self.condition, v) for v in node.values], node)
        return self.at(node).truth(self.scalar(node))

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
            case ast.Tuple(items) | ast.List(items):
                return tuple(self.values(items))
            case ast.Attribute():
                return self._attribute(node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.UnaryOp(ast.Not(), operand):
                return build.cast(build.negated(self.condition(operand)), PYTHON_BOOL)
            case ast.UnaryOp(op, operand):
                return self.at(node).unary(SYMBOLS[type(op)], self.scalar(operand))
            case ast.Compare(left):
                return self._comparison(node, left, 0)
            case ast.BoolOp(logic, operands):
                return self._logical(logic, [partial(self.scalar, v) for v in operands], node)
            case ast.IfExp(test, then, otherwise):
                sides = partial(self.scalar, then), partial(self.scalar, otherwise)
                return self._choice(self.condition(test), *sides, node)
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
        if name in scope.bindings:
            return scope.bindings[name]
        return self.builder.variable(scope.variable_name(name))

    def _attribute(self, node: ast.Attribute) -> Value:
        owner, name = self.value(node.value), node.attr
        if isinstance(owner, Captured):
            return self.context.attribute(owner, name, self.at(node).where)
        if isinstance(owner, View):
            described: dict[str, Value] = {
                "shape": owner.shape,
                "size": reduce(build.multiply, owner.shape),
                "ndim": build.integer(len(owner.shape)),
                "dtype": Captured(owner.array.type.dtype, ast.unparse(node)),
            }
            if name in described:
                return described[name]
        mend = "a kernel knows an array's `shape`, `size`, `ndim` and `dtype`"
        raise self.unsupported(node, f"`.{name}`", mend)

    def _subscript(self, node: ast.Subscript) -> Value:
        found = self.element(node)
        if isinstance(found, View) and not found.shape:
            return ir.Load(found.array, found.index)
        return found

    def element(self, node: ast.Subscript) -> Value:
        """What `node` picks out; for an array, a view with no load yet."""
        owner, key = self.values([node.value, node.slice])
        if isinstance(owner, View):
            return self._indexed(owner, self.sequence(key, node.slice) or (key,), node)
        literal = key.value if isinstance(key, ir.Const | Captured) else None
        if (
            isinstance(owner, Captured)
            and isinstance(literal, int | str)
            and (type(owner.value) is dict or isinstance(owner.value, tuple | list))
        ):
            return self.context.item(owner, literal, self.at(node).where)
        items = self.sequence(owner, node.value)
        if items is None:
            raise self.at(node).error(f"`{ast.unparse(node.value)}` is not an array", "pass one")
        if isinstance(literal, int) and -len(items) <= literal < len(items):
            return items[literal]
        table = replace(calls.table(self, items, node.value), writable=False)
        return self._indexed(table, (key,), node)

    def _indexed(self, view: View, keys: tuple[Value, ...], node: ast.Subscript) -> View:
        name, rank = ast.unparse(node.value), len(view.shape)
        if len(keys) > rank:
            problem = f"`{name}` has {rank} {'axis' if rank == 1 else 'axes'}, not {len(keys)}"
            raise self.at(node).error(problem, "give one index for each axis")
        spelt = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice] * len(keys)
        index = []
        for axis, (key, extent, part) in enumerate(zip(keys, view.shape, spelt, strict=False)):
            position = self.as_scalar(key, part)
            if not position.type.is_integer:
                problem = f"an index must be an integer, and this is a {position.type}"
                raise self.at(part).error(problem, "use `//` for division, or `int(x)`")
            position = self.at(part).convert(position, INT)
            failure = ir.Failure(IndexError, f"index out of range for axis {axis} of `{name}`")
            if isinstance(position, ir.Const) and position.value < 0:
                limits = build.ZERO, build.subtract(extent, 1)
                index.append(
                    self.at(node).check("range", failure, build.add(extent, position), *limits)
                )
            else:
                index.append(self.at(node).check("index", failure, position, extent))
        return replace(view, index=(*view.index, *index))

    def _arithmetic(self, node: ast.BinOp) -> ir.Expr:
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        total = self.scalar(chain[-1].left)
        for length, link in enumerate(reversed(chain), start=1):
            total = self.combined(total, link.op, link.right, link)
            total = self.builder.snapshot(total) if length % _LONGEST_CHAIN == 0 else total
        return total

    def combined(
        self, left: ir.Expr, op: ast.operator, right: ast.expr, node: ast.expr | ast.stmt
    ) -> ir.Expr:
        if type(op) not in SYMBOLS:
            raise self.unsupported(node, "`@`", "write the loops of the product")
        position = len(self.builder.block)
        operand = self.scalar(right)
        left = self.as_scalar(self._kept(left, position), right)
        return self.at(node).binary(SYMBOLS[type(op)], left, operand)

    def _comparison(self, node: ast.Compare, left: ast.expr | ir.Expr, link: int) -> ir.Expr:
        if type(node.ops[link]) not in SYMBOLS:
            raise self.unsupported(node, "`is` and `in`", "compare with `==`")
        if isinstance(left, ast.expr):
            left, right = self.scalars([left, node.comparators[link]])
        else:
            right = self.scalar(node.comparators[link])
        last = link == len(node.ops) - 1
        right = right if last or not contains(right, ir.Load) else self.builder.snapshot(right)
        holds = self.at(node).compare(SYMBOLS[type(node.ops[link])], left, right)
        if last:
            return holds
        rest = partial(self._comparison, node, right, link + 1)
        return self._logical(ast.And(), [lambda: holds, rest], node)

    def _logical(
        self, op: ast.boolop, operands: Sequence[Callable[[], ir.Expr]], node: ast.expr
    ) -> ir.Expr:
        result = operands[0]()
        for operand in operands[1:]:
            with self.builder.nested() as work:
                right = operand()
            if result.type.is_bool and right.type.is_bool and not work:
                result = ir.Binary("and" if isinstance(op, ast.And) else "or", result, right)
                continue
            result = self.builder.reusable(result)
            sides = [(work, right), ([], result)][:: 1 if isinstance(op, ast.And) else -1]
            result = self._merged(self.at(node).truth(result), sides, node)
        return result

    def _choice(
        self,
        test: ir.Expr,
        then: Callable[[], ir.Expr],
        other: Callable[[], ir.Expr],
        node: ast.expr,
    ) -> ir.Expr:
        sides = []
        for side in (then, other):
            with self.builder.nested() as work:
                sides.append((work, side()))
        return self._merged(test, sides, node)

    def _merged(
        self, test: ir.Expr, sides: list[tuple[list[ir.Stmt], ir.Expr]], node: ast.expr
    ) -> ir.Expr:
        """One of two values, each with the statements that only it needs."""
        kind = self.at(node).holding([value for _, value in sides])
        then, otherwise = (self.at(node).convert(value, kind) for _, value in sides)
        if not any(work for work, _ in sides):
            return ir.Select(test, then, otherwise)
        result = self.builder.temporary(kind)
        blocks = [
            (*sides[k][0], ir.Assign(result, value)) for k, value in enumerate((then, otherwise))
        ]
        self.builder.emit(ir.If(test, *blocks, where=self.at(node).where))
        return result

    def _call(self, node: ast.Call) -> Value:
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
            mend = (
                "a kernel can call scalar functions of `math` and NumPy, and plain Python helpers"
            )
            raise self.unsupported(node, f"`{ast.unparse(node.func)}`", mend)
        return self._inline(self, node, function)
