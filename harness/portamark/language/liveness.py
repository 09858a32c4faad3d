"""Which variables host code still reads after each statement."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from portamark.language.source import names

Live = dict[str, ast.Name]  # each with a place where it is read


def free_reads(node: ast.AST) -> Live:
    """The enclosing function's names that `node` reads."""
    if isinstance(node, ast.Name):
        return {} if isinstance(node.ctx, ast.Store) else {node.id: node}
    found: Live = {}
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        found[node.target.id] = node.target
    for child in ast.iter_child_nodes(node):
        found = free_reads(child) | found
    return {name: use for name, use in found.items() if name not in _bound_inside(node)}


def _bound_inside(node: ast.AST) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        parameters = {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
        return parameters | {name.id for name in names(node, ast.Store)}
    loops: list[ast.comprehension] = getattr(node, "generators", [])
    return {name.id for each in loops for name in names(each.target, ast.Store)}


@dataclass(frozen=True)
class _Jumps:
    """What is live where `break`, `continue` and `return` go."""

    broken: Live
    continued: Live
    returned: Live


class Liveness:
    def __init__(self, function: ast.FunctionDef) -> None:
        self.after: dict[ast.stmt, Live] = {}
        outliving = {
            name: ast.copy_location(ast.Name(name, ast.Load()), node)
            for node in ast.walk(function)
            if isinstance(node, ast.Global | ast.Nonlocal)
            for name in node.names
        }
        self._block(function.body, outliving, _Jumps({}, {}, outliving))

    def _block(self, block: list[ast.stmt], live: Live, jumps: _Jumps) -> Live:
        for statement in reversed(block):
            self.after[statement] = self.after.get(statement, {}) | live
            live = self._statement(statement, live, jumps)
        return live

    def _statement(self, statement: ast.stmt, live: Live, jumps: _Jumps) -> Live:
        match statement:
            case ast.For() | ast.While():
                return self._loop(statement, live, jumps)
            case ast.If(test, body, orelse):
                branches = self._block(orelse, live, jumps) | self._block(body, live, jumps)
                return branches | free_reads(test)
            case ast.Break():
                return jumps.broken
            case ast.Continue():
                return jumps.continued
            case ast.Return():
                return jumps.returned | free_reads(statement)
            case ast.Assign() | ast.AnnAssign(value=ast.expr()):
                return _without(live, statement) | free_reads(statement)
            case ast.With() | ast.Try() | ast.TryStar() | ast.Match():
                return self._compound(statement, live, jumps)
        return live | free_reads(statement)

    def _loop(self, loop: ast.For | ast.While, live: Live, jumps: _Jumps) -> Live:
        head = self._block(loop.orelse, live, jumps)
        head = head | (free_reads(loop.test) if isinstance(loop, ast.While) else {})
        while True:
            body = self._block(loop.body, head, _Jumps(live, head, jumps.returned))
            body = _without(body, loop.target) if isinstance(loop, ast.For) else body
            if body.keys() <= head.keys():
                return head | (free_reads(loop.iter) if isinstance(loop, ast.For) else {})
            head = body | head

    def _compound(self, statement: ast.stmt, live: Live, jumps: _Jumps) -> Live:
        """Each of its blocks may or may not run, in order."""
        for part in reversed(list(ast.iter_child_nodes(statement))):
            if isinstance(part, ast.ExceptHandler | ast.match_case):
                live = live | self._block(part.body, live, jumps)
            elif not isinstance(part, ast.stmt):
                live = live | free_reads(part)
        for field in ("finalbody", "orelse", "body"):
            live = live | self._block(getattr(statement, field, []), live, jumps)
        return live


def _without(live: Live, binding: ast.AST) -> Live:
    targets = (
        binding.targets
        if isinstance(binding, ast.Assign)
        else [getattr(binding, "target", binding)]
    )
    bound = {name.id for target in targets for name in names(target, ast.Store)}
    return {name: use for name, use in live.items() if name not in bound}


def read_before_assigned(loop: ast.For) -> Live:
    """The names whose values from before an iteration `loop` may read."""
    wrapper = ast.FunctionDef(
        "", ast.arguments([], [], None, [], [], None, []), [ast.Pass(), loop], []
    )
    return Liveness(wrapper).after[wrapper.body[0]]
