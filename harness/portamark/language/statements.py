"""Python statements to typed IR."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from portamark import ir
from portamark.errors import SourceError
from portamark.ir import build
from portamark.ir.types import INT
from portamark.ir.walk import assigned_in, contains, names_in
from portamark.language import complexes, copies, indexing
from portamark.language.captures import Captured
from portamark.language.clauses import note_cached, require_used
from portamark.language.complexes import Complex, Number
from portamark.language.directives import Directive
from portamark.language.expressions import Expressions
from portamark.language.operators import Operators
from portamark.language.records import Records, View, loaded
from portamark.language.scope import MAX_UNROLLED_TRIPS, Value
from portamark.language.source import Source, names, own_nodes

_KEYWORDS: dict[type[ast.stmt], str] = {
    ast.FunctionDef: "def",
    ast.ClassDef: "class",
    ast.Delete: "del",
    ast.ImportFrom: "import",
}
_MAX_REPEATS = 128  # of a statement, in nested loops that are written out


class Statements:
    """The statements that kernels and helpers have in common."""

    def __init__(self, expressions: Expressions) -> None:
        self.expressions = expressions
        self.scope, self.builder = expressions.scope, expressions.builder
        # Each open loop, with what is assigned at each of its exits.
        self._breaks: list[tuple[ast.stmt, list[set[str] | None]]] = []
        self._collapsed: dict[ast.For, tuple[Directive, int]] = {}  # and how far below it

    def block(self, statements: list[ast.stmt]) -> ir.Block:
        with self.builder.nested() as block:
            self.run(statements)
        return tuple(block)

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if self.scope.assigned is None:
                break
            self._read_directives(statement)
            self.statement(statement)

    def _read_directives(self, statement: ast.stmt) -> None:
        source = self.scope.source
        for directive in (*source.before.get(statement, ()), *source.after.get(statement, ())):
            if directive.name in ("parallel loop", "data", "update", "wait", "transform"):
                mend = "use `loop` here" if directive.name == "parallel loop" else "move it outside"
                problem = f"`{directive.name}` cannot stand inside a parallel loop"
                raise SourceError(directive.where, problem, mend)
            if directive.name == "cache":
                note_cached(self.expressions, directive)
            if directive.name == "loop":
                require_used(directive.all("reduction"), statement)

    def statement(self, node: ast.stmt) -> None:
        where = self.scope.source.locate(node)
        match node:
            case ast.Assign(targets, value):
                self._assign_all(targets, value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign_all([target], value)
            case ast.AugAssign():
                self._augment(node)
            case ast.If():
                self._if(node)
            case ast.For(orelse=[]):
                self._for(node)
            case ast.While(orelse=[]):
                self._while(node)
            case ast.For() | ast.While():
                raise self.expressions.unsupported(node, "`else` on a loop", "set a flag")
            case ast.Break() | ast.Continue():
                self._jump(node)
            case ast.Expr(value):
                result = self.expressions.value(value)
                if isinstance(result, ir.Node) and contains(result, ir.Check):
                    self.builder.emit(
                        ir.Assign(self.builder.temporary(result.type), result, where=where)
                    )
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                keyword = _KEYWORDS.get(type(node), type(node).__name__.lower())
                raise self.expressions.unsupported(node, f"`{keyword}`")

    def _assign_all(self, targets: list[ast.expr], node: ast.expr) -> None:
        value = self.expressions.value(node)
        calls = any(isinstance(part, ast.Call) for target in targets for part in ast.walk(target))
        if len(targets) > 1 or calls or not isinstance(value, ir.Node):
            value = self.expressions.frozen(value, getattr(targets[0], "id", "t"))
        for target in targets:
            self.assign(target, value, node)

    def assign(self, target: ast.expr, value: Value, node: ast.expr) -> None:
        match target:
            case ast.Name():
                self._bind(target, value, node)
            case ast.Subscript() | ast.Attribute():
                copies.store(self.expressions, self.element(target), value, target, node)
            case ast.Tuple(parts) | ast.List(parts):
                items = self.expressions.sequence(value, node)
                if isinstance(value, View) and value.shape == (build.integer(len(parts)),):
                    loads = (loaded(value.at(build.integer(k))) for k in range(len(parts)))
                    items = tuple(self.expressions.frozen(load) for load in loads)
                if items is None or len(items) != len(parts):
                    problem = f"cannot unpack this into {len(parts)} targets"
                    mend = "give a tuple or an array field of that length, or index each element"
                    raise self.expressions.at(node).error(problem, mend)
                for part, item in zip(parts, items, strict=True):
                    self.assign(part, item, node)
            case _:
                raise self.expressions.unsupported(target, "this assignment", "store into an array")

    def _bind(self, target: ast.Name, value: Value, node: ast.expr) -> None:
        name, scope = target.id, self.scope
        if isinstance(value, ir.Node | Complex):
            if name in scope.bindings:
                raise scope.chosen_at_run_time(target)
            if isinstance(node, ast.BinOp) and name in {each.id for each in names(node, ast.Load)}:
                self._refuse_narrowing(target, value)
            self.set_variable(name, value, self.expressions.at(target))
            return
        if scope.stores[name] > 1:
            # A view is settled when compiling, so a new one may not replace it under a condition.
            earlier, block = scope.bound_in.get(name), self.builder.block
            replaces = (
                earlier is not None and earlier is not block and self.builder.is_open(earlier)
            )
            if replaces or (name not in scope.bindings and name in (scope.assigned or ())):
                raise scope.chosen_at_run_time(target)
            scope.bound_in[name] = block
        scope.bindings[name] = value
        scope.mark(name)

    def set_variable(self, name: str, value: Number, ops: Operators, own_type: bool = True) -> None:
        self.hold(self.scope.variable_name(name), value, ops, own_type)
        self.scope.mark(name)

    def note(self, name: str, value: ir.Expr, ops: Operators) -> ir.Var:
        """The variable `name`, with a type that holds `value` and all its earlier ones."""
        ops.holding(self.builder.note_value(name, value))
        return self.builder.variable(name)

    def hold(self, name: str, value: Number, ops: Operators, own_type: bool = True) -> None:
        """Without `own_type`, no copy of `value` is kept, because paths join before any read."""
        if isinstance(value, ir.Node) and not self.builder.is_complex(name):
            parts = {name: value}
        else:
            number = complexes.as_complex(value, complexes.part_type(ops, value))
            imag = number.imag
            imag = self.builder.snapshot(imag) if name in names_in(imag) else imag
            parts = {name: number.real, f"{name}.imag": imag}
        for held, part in parts.items():
            variable = self.note(held, part, ops)
            kept = self.builder.keep_latest(variable, part) if own_type else part
            forms = self.builder.forms(held)
            if part.type != variable.type and self.builder.is_tagged(variable.type, forms):
                kept = self.builder.reusable(kept)
            self.builder.assign(variable, forms, kept, ops.convert(kept, variable.type), ops.where)

    def _refuse_narrowing(self, target: ast.Name, value: Number) -> None:
        """`total = 0; total += bytes[k]` would wrap at 8 bits, which nobody means."""
        before = self.expressions.number(target)
        if isinstance(before, Complex) or not isinstance(value, ir.Binary):
            return
        sums = value.op in ("+", "-", "*")
        if before.type == INT and sums and value.type.is_integer and value.type.size < INT.size:
            raise narrow_accumulator(self.expressions.at(target), target.id, value.type)

    def element(self, target: ast.Subscript | ast.Attribute) -> View | Records:
        view = indexing.picked(self.expressions, target)
        if isinstance(view, Records) or (isinstance(view, View) and view.writable):
            return view
        if isinstance(target, ast.Attribute):
            raise self.expressions.unsupported(target, "this assignment", "store into an array")
        mend = "make a local array with `np.zeros` or `np.array`"
        raise self.expressions.unsupported(target, "a store into a list or tuple", mend)

    def _augment(self, node: ast.AugAssign) -> None:
        target, expressions = node.target, self.expressions
        if isinstance(target, ast.Name):
            value = expressions.combined(expressions.number(target), node.op, node.value, node)
            self._refuse_narrowing(target, value)
            self._bind(target, value, node.value)
            return
        view = self.element(target)
        if contains(view.index, ir.Load) and any(
            isinstance(n, ast.Call) for n in ast.walk(node.value)
        ):
            view = replace(view, index=tuple(map(self.builder.snapshot, view.index)))
        old = expressions.as_number(expressions.located(loaded(view), target), target)
        copies.store(
            expressions, view, expressions.combined(old, node.op, node.value, node), target
        )

    def _if(self, node: ast.If) -> None:
        test, before = self.expressions.condition(node.test), self.scope.assigned
        if (taken := self.expressions.settled(test)) is not None:
            self.run(node.body if taken else node.orelse)
            return
        then, after_then = self.block(node.body), self.scope.assigned
        self.scope.assigned = before
        otherwise = self.block(node.orelse)
        self.scope.assigned = _on_all_paths([after_then, self.scope.assigned])
        self.builder.emit(ir.If(test, then, otherwise, where=self.expressions.at(node).where))

    def _jump(self, node: ast.Break | ast.Continue) -> None:
        where = self.expressions.at(node).where
        loop, exits = self._breaks[-1] if self._breaks else (None, [])
        exits.append(self.scope.assigned)
        if isinstance(node, ast.Break) and (loop is None or loop in self._collapsed):
            problem = "`break` cannot leave a parallel loop, whose iterations run at once"
            raise SourceError(where, problem, "use `continue`, or mark the loop `seq`")
        self.builder.emit(
            ir.Break(where=where) if isinstance(node, ast.Break) else ir.Continue(where=where)
        )
        self.scope.assigned = None

    @contextmanager
    def _in_loop(self, loop: ast.stmt, runs: bool) -> Iterator[None]:
        """After a loop that surely `runs`, what every exit assigned is assigned."""
        exits = [None if runs else self.scope.assigned]
        self._breaks.append((loop, exits))
        yield
        self._breaks.pop()
        self.scope.assigned = _on_all_paths([*exits, self.scope.assigned])

    def _repeating(self, loop: ast.stmt) -> AbstractContextManager[None]:
        stored = names(loop, ast.Store)
        return self.builder.repeating(self.scope.variable_name(name.id) for name in stored)

    def _while(self, node: ast.While) -> None:
        with self._repeating(node):
            with self.builder.nested() as head:
                test = self.expressions.condition(node.test)
            endless = test == build.TRUE
            if not endless:
                head.append(ir.If(build.negated(test), (ir.Break(),)))
            with self._in_loop(node, runs=endless):
                body = self.block(node.body)
        self.builder.emit(ir.Forever((*head, *body), where=self.expressions.at(node).where))

    def _for(self, node: ast.For) -> None:
        call = node.iter
        if isinstance(call, ast.Call) and not call.keywords and 1 <= len(call.args) <= 3:
            function = self.expressions.value(call.func)
            if isinstance(function, Captured) and function.value is range:
                bounds = self._range(call)
                if not self._unrolled(node, bounds):
                    self.counted_loop(node, *bounds)
                return
        items = None
        if not isinstance(call, ast.Call):
            items = self.expressions.sequence(
                self.expressions.frozen(self.expressions.value(call)), call
            )
        if items is None or any(isinstance(n, ast.Break | ast.Continue) for n in own_nodes(node)):
            raise self.expressions.unsupported(call, "a loop over this", "loop over `range(...)`")
        for item in items:
            self.assign(node.target, item, call)
            self.run(node.body)

    def _unrolled(self, node: ast.For, bounds: tuple[ir.Expr, ...]) -> bool:
        """Write out a short loop over a tuple or a local array, whose items then need no memory."""
        constants = [int(bound.value) for bound in bounds if isinstance(bound, ir.Const)]
        name, scope = getattr(node.target, "id", ""), self.scope
        inside = [part for statement in node.body for part in own_nodes(statement)]
        trips = range(*constants) if len(constants) == len(bounds) else range(0)
        repeats = self.expressions.context.repeats
        if (
            not trips
            or trips[MAX_UNROLLED_TRIPS:]
            or len(trips) * repeats > _MAX_REPEATS
            or node in self._collapsed
            or scope.source.before.get(node)
            or any(isinstance(part, ast.Break | ast.Continue) for part in inside)
            or not self._only_counts(name)
            or not any(self._picks_from_table(part, name) for part in inside)
        ):
            return False
        self.expressions.context.repeats = repeats * len(trips)
        for trip in trips:
            scope.bindings[name] = build.integer(trip)
            scope.mark(name)
            self.run(node.body)
        self.expressions.context.repeats = repeats
        return True

    def _picks_from_table(self, node: ast.AST, counter: str) -> bool:
        if not isinstance(node, ast.Subscript) or not isinstance(node.value, ast.Name):
            return False
        name, scope = node.value.id, self.scope
        if counter not in {each.id for each in names(node.slice, ast.Load)}:
            return False
        known = name in scope.stores or name in scope.bindings
        held = scope.bindings.get(name) if known else scope.outside(name)
        if isinstance(held, View):
            return held.array.shape is not None
        return isinstance(held.value if isinstance(held, Captured) else held, tuple | list)

    def _range(self, call: ast.Call) -> tuple[ir.Expr, ir.Expr, ir.Expr]:
        ops, bounds = self.expressions.at(call), self.expressions.scalars(call.args)
        if any(bound.type.is_float for bound in bounds):
            raise ops.error("`range` takes integers", "use `//` for division, or `int(x)`")
        bounds = [ops.convert(bound, INT) for bound in bounds]
        start, stop, step = (*[build.ZERO] * (len(bounds) == 1), *bounds, build.ONE)[:3]
        if step == build.ZERO or not isinstance(step, ir.Const):
            step = ops.check("nonzero", ir.Failure(ValueError, "the step of `range` is 0"), step)
        return start, stop, step

    def counted_loop(self, node: ast.For, start: ir.Expr, stop: ir.Expr, step: ir.Expr) -> None:
        constants = [b.value for b in (start, stop, step) if isinstance(b, ir.Const)]
        runs = len(constants) == 3 and bool(range(*map(int, constants)))
        with self._repeating(node), self._in_loop(node, runs):
            counter, body = self.loop_body(node)
        changed = {var.name for var in assigned_in(body)}
        stop, step = (
            self.builder.snapshot(b, hint) if contains(b, ir.Load) or names_in(b) & changed else b
            for b, hint in ((stop, "stop"), (step, "step"))
        )
        if contains(start, ir.Load) or names_in(start) & changed:
            start = self.builder.snapshot(start, "start")
        where = self.expressions.at(node).where
        span = ir.Range(counter, start, stop, step, where=where)
        self.builder.emit(self._directed(node, ir.For(span, body, where=where)))

    def _directed(self, node: ast.For, loop: ir.For) -> ir.For:
        """`loop` with the order and the hints of the directives that cover it."""
        own = self.scope.source.directive(node, "loop", "parallel loop")
        directive, depth = self._collapsed.get(node, (own, 0))
        if directive is None:
            return loop
        if own and own.is_sequential:
            return replace(loop, order="sequential")
        hints = directive.hints(depth)
        loop = replace(loop, range=replace(loop.range, hints=hints))
        if directive.name == "loop" and directive is not self.outermost:
            # Its iterations update an array in common, which is right as long as they keep order.
            arrays = directive.reductions.keys() - {each.id for each in names(node, ast.Store)}
            if arrays or any(hint.sequential for hint in hints):
                return loop
        return replace(loop, order="independent")

    @property
    def outermost(self) -> Directive | None:
        return self.scope.source.directive(self.scope.tree, "loop", "parallel loop")

    def loop_body(self, node: ast.For) -> tuple[ir.Var, ir.Block]:
        """The counter and the body. A name that outlives its loop or changes is a copy."""
        if not isinstance(node.target, ast.Name):
            raise self.expressions.at(node.target).error("`range` gives one number", "use one name")
        name, scope = node.target.id, self.scope
        if directive := scope.source.directive(node, "loop", "parallel loop"):
            for depth, inner in enumerate(collapsed_loops(scope.source, node), start=1):
                self._collapsed[inner] = directive, depth
        if self._only_counts(name):
            counter = self.builder.temporary(INT, name)
            scope.bindings[name] = counter
            scope.mark(name)
            return counter, self.block(node.body)
        counter = self.builder.temporary(INT, f"{name}_next")
        with self.builder.nested() as copy:
            self.set_variable(name, counter, self.expressions.at(node.target))
        return counter, (*copy, *self.block(node.body))

    def _only_counts(self, name: str) -> bool:
        loops = [
            node
            for node in own_nodes(self.scope.tree)
            if isinstance(node, ast.For) and getattr(node.target, "id", None) == name
        ]
        inside = [n for loop in loops for part in loop.body for n in own_nodes(part)]
        reads = {n for n in names(self.scope.tree, ast.Load) if n.id == name}
        counted = all(isinstance(loop.iter, ast.Call) for loop in loops)
        nested = any(loop in inside for loop in loops)
        return (
            counted
            and not nested
            and len(loops) == self.scope.stores[name]
            and reads <= set(inside)
        )


def collapsed_loops(source: Source, loop: ast.For) -> list[ast.For]:
    """The loops under `loop` that its `collapse` clause covers."""
    directive = source.directive(loop, "loop", "parallel loop")
    inner: list[ast.For] = []
    depth, clause = directive.nest if directive and not directive.is_sequential else (1, None)
    while clause and len(inner) + 1 < depth:
        body = (inner[-1] if inner else loop).body
        if len(body) != 1 or not isinstance(body[0], ast.For):
            spelt = f"{clause.name}({clause.argument})"
            problem = f"`{spelt}` needs as many loops, nested with nothing between"
            fewer = f"write `collapse({len(inner) + 1})`"
            fewer = "give fewer sizes" if clause.name == "tile" else fewer
            raise SourceError(
                clause.where, problem, f"move the other statements inward, or {fewer}"
            )
        inner.append(body[0])
    return inner


def narrow_accumulator(ops: Operators, name: str, kind: ir.Type) -> SourceError:
    problem = f"`{name}` would accumulate in {kind}, and wrap around"
    return ops.error(problem, "convert what is added with `int(...)`")


def _on_all_paths(paths: list[set[str] | None]) -> set[str] | None:
    reached = [path for path in paths if path is not None]
    return set.intersection(*reached) if reached else None
