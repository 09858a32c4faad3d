"""A directive loop as a careful user of Numba would write it: `prange`, without races."""

from __future__ import annotations

import ast
import copy
import textwrap
from typing import Any

from portamark.language.directives import Clause
from portamark.language.loops import Loop
from portamark.language.source import names
from portamark.language.updates import match_update

# For each operator: what a thread's copy of `{a}` starts as, and how `{b}` is merged into it.
_MERGES = {
    "+": ("_np.zeros_like({a})", "{a} += {b}"),
    "*": ("_np.ones_like({a})", "{a} *= {b}"),
    "^": ("_np.zeros_like({a})", "{a} ^= {b}"),
    "&": ("{a}.copy()", "{a} &= {b}"),
    "|": ("{a}.copy()", "{a} |= {b}"),
    "and": ("{a}.copy()", "{a}[:] = _np.logical_and({a}, {b})"),
    "or": ("{a}.copy()", "{a}[:] = _np.logical_or({a}, {b})"),
    "min": ("{a}.copy()", "{a}[:] = _np.minimum({a}, {b})"),
    "max": ("{a}.copy()", "{a}[:] = _np.maximum({a}, {b})"),
}
_IDENTITIES = {"+": "0", "^": "0", "*": "1"}  # the others may take their first value again
_EXTREMES = {"min": "min", "max": "max", "and": "min", "or": "max"}


class _NeedsOrderError(Exception):
    """Numba has no atomics on a CPU, and copies cannot stand in for this one."""


def as_prange(loop: Loop, helpers_have_atomics: bool) -> list[ast.stmt]:
    """The statements that replace it. They use `_np`, `_threads` and `prange`."""
    try:
        if loop.sequential or helpers_have_atomics:
            raise _NeedsOrderError
        copied = _copied_arrays(loop)
    except _NeedsOrderError:
        return [copy.deepcopy(loop.node)]
    before, node = _Reductions(loop).of(loop.node)
    assert isinstance(node.iter, ast.Call)
    if copied:
        return before + _in_shares(node, copied)
    if len(node.iter.args) < 3:
        node.iter.func = ast.Name("prange", ast.Load())
        return [*before, node]
    stepped = f"_span = {ast.unparse(node.iter)}\n{_over(node, 'prange(len(_span))')}"
    return before + _parsed(stepped)


def _parsed(text: str) -> list[ast.stmt]:
    return ast.parse(text).body


def _over(node: ast.For, trips: str) -> str:
    """The loop over these trips of `_span`. `prange` takes no step."""
    counter = f"{ast.unparse(node.target)} = _span.start + _np.int64(_trip) * _span.step"
    body = "\n".join([counter, *map(ast.unparse, node.body)])
    return f"for _trip in {trips}:\n{textwrap.indent(body, '    ')}"


def _root(target: ast.expr) -> str:
    if isinstance(target, ast.Subscript):
        target = target.value
    if not isinstance(target, ast.Name):
        raise _NeedsOrderError
    return target.id


def _listed(clause: Clause) -> list[str]:
    return [_root(item) for item in clause.items()]


def _copied_arrays(loop: Loop) -> dict[str, str | None]:
    """The arrays of which each thread needs a copy, and the operator that merges them, if any."""
    copied: dict[str, str | None] = {}
    for clause in loop.directive.all("private", "firstprivate", "reduction"):
        op = clause.operator() if clause.name == "reduction" else None
        copied |= {name: op for name in _listed(clause) if name in _indexed_in(loop)}
    shared, updating = set(), set()
    for statement in ast.walk(loop.node):
        atomic = isinstance(statement, ast.stmt) and loop.source.directive(statement, "atomic")
        if not atomic or atomic.all("read", "write"):
            continue
        assert isinstance(statement, ast.stmt)
        update = match_update(statement)
        if atomic.all("capture") or not update or _root(update.target) in loop.stores:
            raise _NeedsOrderError
        if copied.setdefault(name := _root(update.target), update.op) != update.op:
            raise _NeedsOrderError
        shared.add(name)
        updating |= set(ast.walk(statement))
    if any(use.id in shared and use not in updating for use in names(loop.node, ast.Load)):
        raise _NeedsOrderError
    return copied


def _indexed_in(loop: Loop) -> set[str]:
    """The arrays from outside that the loop indexes."""
    indexed = (node.value for node in ast.walk(loop.node) if isinstance(node, ast.Subscript))
    return {each.id for each in indexed if isinstance(each, ast.Name)} - loop.stores.keys()


def _in_shares(node: ast.For, copied: dict[str, str | None]) -> list[ast.stmt]:
    before = [f"_span = {ast.unparse(node.iter)}", "_count = _threads"]
    opening, closing, after = [], [], []
    for name, op in copied.items():
        first, merge = _MERGES[op] if op else ("{a}.copy()", "")
        opening.append(f"_own_{name} = {first.format(a=name)}")
        if merge:
            before.append(f"_all_{name} = _np.empty((_count,) + {name}.shape, {name}.dtype)")
            closing.append(f"_all_{name}[_share] = _own_{name}")
            merged = merge.format(a=name, b=f"_all_{name}[_done]")
            after.append(f"for _done in range(_count):\n    {merged}")
    for statement in node.body:
        for use in ast.walk(statement):
            if isinstance(use, ast.Name) and use.id in copied:
                use.id = f"_own_{use.id}"
    ends = (f"len(_span) * (_np.int64(_share) + {k}) // _count" for k in (0, 1))
    share = "\n".join([*opening, _over(node, f"range({', '.join(ends)})"), *closing])
    shares = f"for _share in prange(_count):\n{textwrap.indent(share, '    ')}"
    return _parsed("\n".join([*before, shares, *after]))


def _update(name: str, op: str, value: str) -> ast.stmt:
    if function := _EXTREMES.get(op):
        value = f"bool({value})" if op in ("and", "or") else value
        return _parsed(f"{name} = {function}({name}, {value})")[0]
    return _parsed(f"{name} {op}= {value}")[0]


class _Reductions(ast.NodeTransformer):
    """Numba knows one spelling of a reduction, once in a loop. It races on others, or refuses."""

    def __init__(self, loop: Loop) -> None:
        self._results = loop.results
        self._gathered = [name for name in loop.results if loop.stores[name] > 1]

    def of(self, node: ast.For) -> tuple[list[ast.stmt], ast.For]:
        """What goes before the loop, and the loop. Several updates go through a part of its own."""
        before, node = [], self.visit(copy.deepcopy(node))
        for name in self._gathered:
            op = self._results[name]
            before += _parsed(f"_first_{name} = {_IDENTITIES.get(op, name)}")
            opening = _parsed(f"_part_{name} = _first_{name}")
            node.body = [*opening, *_as_one_trip(node.body), _update(name, op, f"_part_{name}")]
        return before, node

    def visit(self, node: ast.AST) -> Any:
        update = match_update(node) if isinstance(node, ast.stmt) else None
        if not update or (name := ast.unparse(update.target)) not in self._results:
            return self.generic_visit(node)
        values = [f"{'-' * term.subtracted}({ast.unparse(term.value)})" for term in update.terms]
        joined = f"{update.op}({', '.join(values)})" if update.op in ("min", "max") else ""
        value = joined if joined and len(values) > 1 else f" {update.op} ".join(values)
        return _update(f"_part_{name}" if name in self._gathered else name, update.op, value)


def _as_one_trip(body: list[ast.stmt]) -> list[ast.stmt]:
    """So that a `continue` still reaches what follows."""
    if not any(isinstance(node, ast.Continue) for each in body for node in ast.walk(each)):
        return body
    text = textwrap.indent("\n".join(map(ast.unparse, body)), "    ")
    return _parsed(f"for _once in range(1):\n{text}")
