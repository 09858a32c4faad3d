"""A program as a CUDA or OpenCL kernel."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace

from portamark import ir
from portamark.codegen import c_helpers
from portamark.codegen.c_expressions import CExpressions
from portamark.codegen.dialects import Dialect
from portamark.codegen.printer import (
    INDENT,
    identifier,
    indented,
    local_arrays,
    loop_condition,
    wrapping,
)
from portamark.ir import build
from portamark.ir.functions import ATOMIC_NAMES, READ, combine
from portamark.ir.walk import contains, find, walk, written_in

_WIDTH = 100


def c_text(program: ir.Program, dialect: Dialect) -> str:
    """The kernel takes the pointers, then the scalars."""
    return _CPrinter(dialect).kernel(program)


def _key(var: ir.Var) -> tuple[str, int]:
    return var.name, var.type.lanes


class _CPrinter(CExpressions):
    def kernel(self, program: ir.Program) -> str:
        dialect, written = self.dialect, written_in(program.body)
        restrict = "" if program.aliased else f"{dialect.restrict} "
        parameters = [
            f"{dialect.memory}{'const ' * (array.name not in written)}{self.type_name(array.type)} "
            f"*{restrict}{self.name(array)}"
            for array in program.pointers
        ]
        parameters += [f"{self.type_name(var.type)} {self.name(var)}" for var in program.scalars]
        lines = [
            f"{f'{dialect.shared} ' * array.shared}{self.type_name(array.type)} "
            f"{self.name(array)}[{math.prod(array.shape or ())}];"
            for array in local_arrays(program)
        ]
        lines += self._block(wrapping(program.body), set(map(_key, program.scalars)))
        head = f"{dialect.kernel.format(threads=program.group_size)} {identifier(program.name)}("
        kernel = "\n".join([head, *_packed(parameters), ") {", *indented(lines), "}"])
        text = "\n\n".join([*self.helpers.values(), kernel])
        needed = [line for word, line in dialect.extensions.items() if word in text]
        return "\n".join([*needed, *[""] * bool(needed), text, ""])

    def _block(self, block: ir.Block, declared: set[tuple[str, int]]) -> list[str]:
        """Each variable is declared in the innermost block that holds all its uses."""
        uses = [{_key(var): var for var in _free_variables(statement)} for statement in block]
        users = Counter(key for each in uses for key in each)
        declared, lines = set(declared), []
        for statement, used in zip(block, uses, strict=True):
            new = [
                var
                for key, var in used.items()
                if key not in declared and (users[key] > 1 or not _is_confined(var, statement))
            ]
            declared |= set(map(_key, new))
            text = self._statement(statement, declared)
            if isinstance(statement, ir.For | ir.Forever) and _branches_set_flags(statement.body):
                text = [*self.dialect.before_flag_loops, *text]
            if isinstance(statement, ir.For) and statement.rolled:
                text = [*self.dialect.before_rolled_loops, *text]
            for var in new:
                if isinstance(statement, ir.Assign) and _key(var) == _key(statement.target):
                    text[0] = f"{self.type_name(var.type)} {text[0]}"
                else:
                    lines.append(f"{self.type_name(var.type)} {self.name(var)};")
            lines += text
        return lines

    def _statement(self, node: ir.Stmt, declared: set[tuple[str, int]]) -> list[str]:
        match node:
            case ir.Effect(ir.Call("keep_scalar")):
                return []
            case ir.If(condition, then, otherwise):
                lines = [
                    f"if ({self.expression(condition)}) {{",
                    *indented(self._block(then, declared)),
                ]
                rest = self._block(otherwise, declared)
                if len(otherwise) == 1 and rest[0].startswith("if ("):
                    return [*lines, f"}} else {rest[0]}", *rest[1:]]
                return [*lines, "} else {", *indented(rest), "}"] if otherwise else [*lines, "}"]
            case ir.For(loop, body):
                inside = self._block(body, declared | {_key(loop.var)})
                return [f"for ({self._header(loop)}) {{", *indented(inside), "}"]
            case ir.Forever():
                condition, body = loop_condition(node)
                inside = self._block(body, declared)
                return [f"while ({self.expression(condition)}) {{", *indented(inside), "}"]
        return [f"{self._simple(node)};"]

    def _header(self, loop: ir.Range) -> str:
        name, step = self.name(loop.var), loop.step
        below, above = (self.expression(ir.Binary(op, loop.var, loop.stop)) for op in "<>")
        if isinstance(step, ir.Const) or loop.ascends:
            test = above if isinstance(step, ir.Const) and step.value < 0 else below
        else:
            test = f"{self.operand(step)} > 0 ? {below} : {above}"
        advance = f"{name}++" if step == build.ONE else f"{name} += {self.expression(step)}"
        first = f"{self.type_name(loop.var.type)} {name} = {self.expression(loop.start)}"
        return f"{first}; {test}; {advance}"

    def _simple(self, node: ir.Stmt) -> str:
        match node:
            case ir.Assign(target, value):
                return f"{self.name(target)} = {self.expression(value)}"
            case ir.Reduce(op, target, value):
                return self._simple(ir.Assign(target, wrapping(combine(op, target, value))))
            case ir.Store(array, (offset,), value) if value.type.lanes == 1:
                return f"{self.name(array)}[{self.expression(offset)}] = {self.expression(value)}"
            case ir.Store(array, (offset,), ir.Call("packed") as value):
                return f"{self.whole(array, offset, value.type)} = {self.expression(value)}"
            case ir.Store(array, (offset,), value, mask, _, step) if extra := step or mask:
                helper = self.lane_by_lane("scatter" if step else "store_masked", value.type)
                return self.call(helper, self.pointer(array, offset), value, extra)
            case ir.Store(array, (offset,), value, _, None):
                return self.call(
                    f"vstore{value.type.lanes}", value, "0", self.pointer(array, offset)
                )
            case ir.Store(array, (offset,), value, _, streaming) if streaming:
                return self.call(
                    self._stream(value.type), self.pointer(array, offset), value, streaming
                )
            case ir.Atomic(op, array, (offset,), value, captured):
                text = self._atomic(op, array, offset, value)
                return f"{self.name(captured)} = {text}" if captured else text
            case ir.Effect(call):
                return self.expression(call)
            case ir.Break() | ir.Continue():
                return type(node).__name__.lower()
        raise AssertionError(node)

    def _stream(self, kind: ir.Type) -> str:
        vector, element = self.type_name(kind), self.type_name(kind.with_lanes(1))
        body = c_helpers.STREAM.substitute(T=vector, LANES=kind.lanes)
        return self.define(
            "stream",
            kind,
            "void",
            f"__global {element} *place, {vector} value, long streaming",
            body,
        )

    def _atomic(self, op: str, array: ir.Array, offset: ir.Expr, value: ir.Expr) -> str:
        kind, dialect, place = array.type, self.dialect, self.pointer(array, offset)
        if op == READ and dialect.reads_whole:
            return f"*(volatile {dialect.memory}{self.type_name(kind)} *)({place})"
        if array.shared:
            dialect = replace(dialect, memory=dialect.shared_memory)
        if native := dialect.atomics.get((op, kind.name)):
            if kind.name == "int64" and op not in ("min", "max"):  # CUDA has only the unsigned form
                place, kind = f"({dialect.memory}{self.word(kind)} *)({place})", ir.Type("uint64")
            return self.call(native, place, f"({self.type_name(kind)}){self.operand(value)}")
        inner = CExpressions(dialect)
        inner.helpers = self.helpers
        updated = inner.expression(
            wrapping(combine(op, ir.Var("held", kind), ir.Var("value", kind)))
        )
        spelt, swap = self.type_name(kind), dialect.compare_and_swap[max(kind.size, 4)]
        first = f"*(volatile {self.word(kind)} *)word" if dialect.reads_whole else "0"
        body = c_helpers.COMPARE_AND_SWAP.substitute(
            A=dialect.memory, T=spelt, W=self.word(kind), UPDATED=updated, SWAP=swap, FIRST=first
        )
        parameters = f"{dialect.memory}{spelt} *place, {spelt} value"
        name = f"update_{'shared_' * array.shared}{ATOMIC_NAMES[op]}"
        return self.call(self.define(name, kind, spelt, parameters, body), place, value)


def _branches_set_flags(body: ir.Block) -> bool:
    """Whether an innermost loop uses a boolean that depends on the path as a value."""

    def flags(tree: ir.Node | ir.Block) -> list[ir.Expr]:
        kept = [n.value for n in walk(tree) if isinstance(n, ir.Assign | ir.Store | ir.Cast)]
        return [each for each in kept if each.type.is_bool and each.type.lanes == 1]

    return not contains(body, ir.For, ir.Forever) and (
        any(flags(branch) for branch in find(body, ir.If))
        or any(contains(flag, ir.Select) for flag in flags(body))
        or any(each.op in ("and", "or") for each in find(tuple(flags(body)), ir.Binary))
    )


def _free_variables(statement: ir.Stmt) -> list[ir.Var]:
    counters = {_key(loop.var) for loop in find(statement, ir.Range)}
    return [var for var in find(statement, ir.Var) if _key(var) not in counters]


def _is_confined(var: ir.Var, statement: ir.Stmt) -> bool:
    """Whether each block of `statement` can have a `var` of its own."""
    match statement:
        case ir.If(head) | ir.For(head):
            return _key(var) not in map(_key, find(head, ir.Var))
    return isinstance(statement, ir.Forever)


def _packed(parameters: list[str]) -> list[str]:
    lines: list[str] = []
    for parameter in parameters:
        if lines and len(lines[-1]) + len(parameter) + 2 <= _WIDTH:
            lines[-1] += f" {parameter},"
        else:
            lines.append(f"{INDENT}{parameter},")
    return [*lines[:-1], *(line.removesuffix(",") for line in lines[-1:])]
