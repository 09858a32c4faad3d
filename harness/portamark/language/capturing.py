"""The spellings of `atomic capture`: an update of an element, and a copy of it before or after."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from portamark.errors import SourceError
from portamark.ir.functions import CARRIED
from portamark.language.directives import Directive, root_of
from portamark.language.source import Source, names
from portamark.language.updates import Term, Update, is_same, match_update


@dataclass(frozen=True)
class Capture:
    statements: tuple[ast.stmt, ...]  # one or two
    change: ast.stmt
    update: Update  # of one term. With the operator `=`, a swap
    variable: ast.expr
    takes_new: bool


def match_capture(source: Source, node: ast.stmt, directive: Directive) -> Capture:
    following = _following(source, node)
    found = _in_one(node) or (following and _in_two(node, following))
    if not found:
        problem = "`atomic capture` needs an update of an element, and a copy of it beside that"
        mend = "write `old = a[k]` and then `a[k] += x`, or `a[k] += x` and then `new = a[k]`"
        raise SourceError(directive.where, problem, mend)
    update, assigned = found.update, ast.unparse(root_of(found.variable, fields=True))
    is_read_first = len(found.statements) == 2 and not found.takes_new
    for part in (update.target, *(term.value for term in update.terms)):
        for inner in ast.walk(part):
            is_copy = is_read_first and isinstance(inner, ast.Name) and inner.id == assigned
            is_element = isinstance(inner, ast.expr) and is_same(inner, update.target)
            if is_copy or (is_element and part is not update.target):
                problem = "an atomic update cannot use the element's value in this way"
                raise source.error(found.change, problem, "write `a[k] += x`, with `x` known first")
    return found


def _following(source: Source, node: ast.stmt) -> ast.stmt | None:
    """The next statement of the same block, unless it has a directive of its own."""
    for parent in ast.walk(source.tree):
        for _, block in ast.iter_fields(parent):
            if isinstance(block, list) and node in block[:-1]:
                following: ast.stmt = block[block.index(node) + 1]
                return None if source.before.get(following) else following
    return None


def _change(node: ast.stmt, may_swap: bool) -> Update | None:
    update = match_update(node)
    if update and update.op not in ("and", "or"):
        return update if len(update.terms) == 1 else None
    if may_swap and isinstance(node, ast.Assign) and len(node.targets) == 1:
        return Update(node.targets[0], CARRIED, (Term(node.value),))
    return None


def _in_one(node: ast.stmt) -> Capture | None:
    """`new = a[k] = a[k] + x`, or `old, a[k] = a[k], a[k] + x`."""
    match node:
        case ast.Assign([ast.Name() as variable, element], value) | ast.Assign(
            [element, ast.Name() as variable], value
        ):
            takes_new = True
        case ast.Assign([ast.Tuple([ast.Name() as variable, element])], ast.Tuple([old, value])) | (
            ast.Assign([ast.Tuple([element, ast.Name() as variable])], ast.Tuple([value, old]))
        ) if is_same(old, element):
            takes_new = False
        case _:
            return None
    update = _change(ast.Assign([element], value), may_swap=not takes_new)
    if not update or variable.id in {name.id for name in names(element, ast.Load)}:
        return None
    return Capture((node,), node, update, variable, takes_new)


def _in_two(first: ast.stmt, second: ast.stmt) -> Capture | None:
    for copy, change, takes_new in ((first, second, False), (second, first, True)):
        update = _change(change, may_swap=not takes_new)
        match copy:
            case ast.Assign([variable], element) if update and is_same(element, update.target):
                return Capture((first, second), change, update, variable, takes_new)
    return None
