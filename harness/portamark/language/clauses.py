"""The variables and arrays that a loop's clauses and `cache` directives name."""

from __future__ import annotations

import ast

from portamark.errors import SourceError, suggest
from portamark.language.directives import Clause, Directive
from portamark.language.expressions import Expressions
from portamark.language.records import Records, View
from portamark.language.scope import Value
from portamark.language.source import own_nodes


def require_used(clauses: list[Clause], loop: ast.AST) -> None:
    used = {each.id for each in own_nodes(loop) if isinstance(each, ast.Name)}
    for clause in clauses:
        for name in clause.names():
            if name not in used:
                problem = f"the loop does not use `{name}`"
                raise SourceError(clause.where, problem, suggest(name, sorted(used)))


def argument_name(value: Value) -> str | None:
    """The array that `value` is a part of, whatever row, field or helper it came through."""
    if isinstance(value, View):
        return value.array.name.partition(".")[0]
    return value.name if isinstance(value, Records) else None


def named_arrays(expressions: Expressions, clause: Clause) -> dict[str, View | Records]:
    """The clause's arrays, by `argument_name`. Sections only have to fit: the code says more."""
    scope, found = expressions.scope, {}
    for name, item in zip(clause.names(), clause.items(), strict=True):
        value = scope.bindings.get(name)
        if value is None and name not in scope.stores:
            value = expressions.context.value_of(scope.outside(name), clause.where)
        axes = 0
        while isinstance(item, ast.Subscript):
            axes, item = axes + len(getattr(item.slice, "elts", [item.slice])), item.value
        if isinstance(value, View | Records):
            if axes > len(value.shape) and not value.dtype.names:
                problem = f"this section has more axes than `{name}`"
                raise SourceError(clause.where, problem, "give one `start:length` for each axis")
            found[argument_name(value) or name] = value
        elif axes or clause.name == "cache":
            raise SourceError(clause.where, f"`{name}` is not an array here", "name an array")
    return found


def note_cached(expressions: Expressions, directive: Directive) -> None:
    require_used(list(directive.clauses), expressions.scope.tree)
    for clause in directive.clauses:
        expressions.context.cached.update(dict.fromkeys(named_arrays(expressions, clause)))
