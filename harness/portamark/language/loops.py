"""An outermost directive loop: what it takes from the host, and its kernel for given types."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from portamark import ir
from portamark.errors import SourceError
from portamark.ir import build
from portamark.ir.fields import Path
from portamark.ir.functions import CARRIED
from portamark.ir.types import FLOAT, FLOAT32, FLOAT64, INT, type_of_class
from portamark.ir.walk import children, find, memory_accesses, rewrite, walk
from portamark.language.accumulation import Accumulation, NeedsOrderError
from portamark.language.builder import Builder
from portamark.language.captures import Captured, Captures
from portamark.language.clauses import named_arrays, require_used
from portamark.language.complexes import Complex
from portamark.language.directives import ARRAY_MENDS, Directive
from portamark.language.expressions import Expressions
from portamark.language.forms import plain
from portamark.language.helpers import inline
from portamark.language.liveness import Live, free_reads, read_before_assigned
from portamark.language.operators import TOO_LARGE
from portamark.language.records import View
from portamark.language.scope import Context, Scope
from portamark.language.source import Source, names, own_nodes
from portamark.language.statements import collapsed_loops
from portamark.language.updates import match_update

SPAN = tuple(ir.Var(f"range.{part}", INT) for part in ("start", "stop", "step"))
MAX_NESTING = 12
_MAX_PASSES = 48
_PART_TYPES = {complex: FLOAT, np.complex64: FLOAT32, np.complex128: FLOAT64}


@dataclass(frozen=True)
class Translation:
    """A kernel, and the slot of each of its arrays and scalars. Its scalars start with `SPAN`."""

    kernel: ir.Kernel
    array_slots: tuple[tuple[int, Path], ...]  # with the field, of an array of records
    scalar_slots: tuple[int, ...]


class Loop:
    def __init__(
        self,
        source: Source,
        node: ast.For,
        directive: Directive,
        name: str,
        live: Live,
        seen_outside: set[str],
    ) -> None:
        """`live` is what the host reads later; `seen_outside`, arrays that others may look into."""
        self.source, self.node, self.directive, self.name = source, node, directive, name
        self.sequential = directive.is_sequential
        self._check_header()
        self.stores = Counter(each.id for each in names(node, ast.Store))
        self.results = self._results(live)  # each variable that the host gets back: its operator
        self._check_private(live)
        self._seen_outside = seen_outside
        reads = {name: use for part in node.body for name, use in free_reads(part).items()}
        outside = sorted(reads.keys() - self.stores.keys(), key=lambda name: _position(reads[name]))
        self.captures = Captures([*self.results, *outside])

    def _check_header(self) -> None:
        node = self.node
        match node.iter:
            case ast.Call(ast.Name("range"), [_, *more], []) if len(more) < 3:
                pass
            case _:
                problem = "a directive loop must run over `range(...)`"
                raise self.source.error(node.iter, problem, "loop over the indexes")
        if node.orelse:
            raise self.source.error(
                node, "a directive loop cannot have `else`", "dedent that block"
            )
        collapsed_loops(self.source, node)

    def _results(self, live: Live) -> dict[str, str]:
        if self.sequential:
            exposed = live.keys() | read_before_assigned(self.node).keys()
            results = {name: CARRIED for name in self.stores if name in exposed}
        else:
            declared = self.directive.reductions.items()
            results = {name: clause.operator() for name, clause in declared if name in self.stores}
        tree = self.source.tree
        bound = {n.id for n in names(tree, ast.Store) if n.lineno < self.node.lineno}
        bound |= self.source.parameters
        for statement in ast.walk(tree):
            bound.update(
                statement.names if isinstance(statement, ast.Global | ast.Nonlocal) else ()
            )
        for use in names(self.node, ast.Store):
            if use.id in results.keys() - bound:
                problem = f"`{use.id}` has no value before the loop"
                raise self.source.error(use, problem, "give it a starting value")
        return results

    def _check_private(self, live: Live) -> None:
        """What an iteration keeps to itself never reaches the host."""
        exposed = read_before_assigned(self.node)
        for use in names(self.node, ast.Store):
            if use.id in live and use.id not in self.results:
                if use.id in exposed:
                    raise self._unassigned(exposed[use.id])
                problem = (
                    f"`{use.id}` is assigned in the parallel loop on line {self.node.lineno}, "
                    "and each iteration has its own"
                )
                mend = "use a `reduction`, store it in an array, or give this one another name"
                raise self.source.error(live[use.id], problem, mend)
        require_used(self.directive.all("private", "firstprivate", "reduction"), self.node)

    def _unassigned(self, use: ast.Name) -> SourceError:
        name, line = use.id, self.directive.where.line
        for statement in own_nodes(self.node):
            update = match_update(statement) if isinstance(statement, ast.stmt) else None
            if update and getattr(update.target, "id", "") == name and use in ast.walk(statement):
                verb = "summed" if update.op == "+" else "accumulated"
                problem = f"`{name}` is {verb} across iterations of a parallel loop"
                mend = f"add `reduction({update.op}:{name})` to the directive on line {line}"
                return self.source.error(use, problem, mend)
        problem = f"`{name}` may be read here with the value that another iteration gave it"
        mend = f"assign it first in every iteration, or add `seq` to the directive on line {line}"
        return self.source.error(use, problem, mend)

    def translate(self, values: Sequence[Any], aliases: Mapping[int, int]) -> Translation:
        """The kernel for these host values. `aliases` maps a slot to an earlier, identical one."""
        try:
            return self._settled(values, aliases, self.sequential)
        except NeedsOrderError:
            return self._settled(values, aliases, in_order=True)

    def _settled(
        self, values: Sequence[Any], aliases: Mapping[int, int], in_order: bool
    ) -> Translation:
        builder = Builder({}, tagged=False)
        for _ in range(_MAX_PASSES):
            context = Context(self.captures, aliases, builder)
            translation = self._translate_once(context, values, in_order)
            if (following := builder.next_pass()) is None:
                _check_limits(translation.kernel)
                return translation
            builder = following
        problem = "the variables of this loop do not settle on one type each"
        raise self.source.error(
            self.node, problem, "convert their first values, as in `np.float32(0)`"
        )

    def _translate_once(
        self, context: Context, values: Sequence[Any], in_order: bool
    ) -> Translation:
        def outside(name: str) -> Captured:
            slot = self.captures.roots.index(name)
            is_global = name not in self.source.local_names
            return Captured(values[slot], name, slot, constant=is_global and name.isupper())

        scope = Scope(self.source, self.node, outside, self.stores)
        reductions = {} if in_order else self.results
        statements = Accumulation(Expressions(context, scope, inline), reductions)
        scope.unassigned = lambda use: (
            statements.misused(use) if use.id in reductions else self._unassigned(use)
        )
        private = self._private_arrays(context, scope)
        for name in self.results:
            self._start_result(statements, outside(name), in_order)
        for clause in () if in_order else self.directive.all("reduction"):
            arrays = named_arrays(statements.expressions, clause)
            context.reduced |= dict.fromkeys(arrays, clause.operator())
        loops: tuple[ir.Range, ...]
        if in_order:
            statements.counted_loop(self.node, *self._span())
            loops, body = (), tuple(context.builder.block)
        else:
            counter, body = statements.loop_body(self.node)
            where, hints = self.source.locate(self.node), self.directive.hints(0)
            loops = (ir.Range(counter, *self._span(), hints=hints, where=where),)
        body = rewrite(body, plain)
        _check_written_first(body, private)
        if loops:
            self._check_shared_arrays(body, loops[0].var)
        kernel = ir.Kernel(
            self.name,
            loops,
            body,
            tuple(context.arrays.values()),
            (*SPAN, *context.scalars.values()),
            self._reductions(context.builder, in_order),
            context.cached_arrays(),
            where=self.directive.where,
        )
        return Translation(kernel, tuple(context.arrays), tuple(context.scalars))

    def _reductions(self, builder: Builder, in_order: bool) -> tuple[ir.Reduction, ...]:
        results = dict.fromkeys(self.results, CARRIED) if in_order else self.results
        real = [ir.Reduction(op, builder.variable(name)) for name, op in results.items()]
        imaginary = [
            ir.Reduction(op, builder.variable(f"{name}.imag"), position)
            for position, (name, op) in enumerate(results.items())
            if builder.is_complex(name)
        ]
        return (*real, *imaginary)

    def _check_shared_arrays(self, body: ir.Block, counter: ir.Var) -> None:
        """This clause does nothing for an array. The race that follows would not say so."""
        for clause in self.directive.all("firstprivate"):
            for name in _updated_in_common(body, counter) & set(clause.names()):
                problem = (
                    f"`{clause.name}` takes scalars, so all iterations share the array `{name}`"
                )
                raise SourceError(clause.where, problem, ARRAY_MENDS[clause.name])

    def _span(self) -> tuple[ir.Expr, ir.Expr, ir.Expr]:
        args = self.node.iter.args if isinstance(self.node.iter, ast.Call) else []
        try:
            step = ast.literal_eval(args[2]) if len(args) == 3 else 1
        except ValueError:
            step = None
        return SPAN[0], SPAN[1], build.integer(step) if type(step) is int and step else SPAN[2]

    def _start_result(self, statements: Accumulation, start: Captured, in_order: bool) -> None:
        kind, name = type_of_class(type(start.value)), start.label
        context = statements.expressions.context
        ops = statements.expressions.at(
            next(n for n in names(self.node, ast.Store) if n.id == name)
        )
        if type(start.value) in _PART_TYPES:
            if in_order:
                number = context.value_of(replace(start, constant=False), ops.where)
                assert isinstance(number, Complex)
                statements.set_variable(name, number, ops, own_type=False)
            for held in () if in_order else (name, f"{name}.imag"):
                context.builder.note_value(held, ir.Var(held, _PART_TYPES[type(start.value)]))
            return
        if kind is None or start.slot is None:
            problem = f"`{name}` starts as a {type(start.value).__name__}, not a number"
            mend = "start it at a number"
            if isinstance(start.value, np.ndarray):
                mend = f"update its elements one at a time, as in `{name}[k] += x`"
            raise ops.error(problem, mend)
        first = ir.Var(f"{name}.start", kind)
        if in_order:
            context.scalars[start.slot] = first
            statements.set_variable(name, first, ops, own_type=False)
        else:
            statements.builder.note_value(name, first)

    def _private_arrays(self, context: Context, scope: Scope) -> list[ir.Array]:
        """A host array named in `private` lends its shape to a local one."""
        loops = [node for node in own_nodes(self.node) if isinstance(node, ast.For)]
        directives = filter(
            None, (self.source.directive(n, "loop", "parallel loop") for n in loops)
        )
        arrays = []
        for clause in (clause for each in directives for clause in each.all("private")):
            for name in set(clause.names()) & set(self.captures.roots) - self.results.keys():
                host = scope.outside(name)
                if not isinstance(host.value, np.ndarray):
                    continue
                view = context.value_of(host, clause.where)
                if not isinstance(view, View):
                    problem = f"`{name}` holds records or complex numbers"
                    raise SourceError(clause.where, problem, "make a local array inside the loop")
                if name in self._seen_outside:
                    problem = f"`{name}` is used outside the loop, which would not see its stores"
                    raise SourceError(clause.where, problem, "make a local array inside the loop")
                self.captures.pin(host)
                local = context.local_array(name, view.array.type, host.value.shape, clause.where)
                context.arrays = {k: a for k, a in context.arrays.items() if a != view.array}
                scope.bindings[name] = local
                arrays.append(local.array)
        return arrays


def _position(node: ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _updated_in_common(body: ir.Block, counter: ir.Var) -> set[str]:
    """The arrays that are read, and are stored into at an index that is not the iteration's own."""
    own = {counter.name}

    def is_own(node: ir.Node) -> bool:
        if isinstance(node, ir.Var):
            return node.name in own
        return not isinstance(node, ir.Load) and any(map(is_own, children(node)))

    for node in walk(body):
        if isinstance(node, ir.Assign | ir.Range) and is_own(node):
            own.add((node.target if isinstance(node, ir.Assign) else node.var).name)
    read = {load.array for load in find(body, ir.Load)}
    stores = (store for store in find(body, ir.Store) if store.array in read)
    return {store.array.name for store in stores if not any(map(is_own, store.index))}


def _check_written_first(body: ir.Block, private: list[ir.Array]) -> None:
    for array in private:
        accesses = [access for access in memory_accesses(body) if access.array == array]
        first = accesses[0] if accesses else None
        if isinstance(first, ir.Store):
            first = next((load for load in find(first, ir.Load) if load.array == array), None)
        if first and first.where:
            problem = "a `private` array is read before the iteration stores in it"
            raise SourceError(first.where, problem, "fill it first, or take it out of `private`")


def _check_limits(kernel: ir.Kernel) -> None:
    low, high = INT.limits
    for constant in find(kernel, ir.Const):
        if constant.type == INT and not low <= constant.value <= high:
            where = constant.where or kernel.where
            assert where
            raise SourceError(where, TOO_LARGE.problem, TOO_LARGE.mend)
    if kernel.where and _nesting(kernel) > MAX_NESTING:
        problem = f"with its helpers, this nests more than {MAX_NESTING} loops"
        raise SourceError(kernel.where, problem, "run the outer ones on the host")


def _nesting(node: ir.Node) -> int:
    inner = (_nesting(child) for child in children(node) if isinstance(child, ir.Stmt))
    return max(inner, default=0) + isinstance(node, ir.For | ir.Forever | ir.Kernel)
