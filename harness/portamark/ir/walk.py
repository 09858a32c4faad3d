"""Visiting and rebuilding trees."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache
from typing import Any, TypeVar, cast

from portamark.ir.nodes import Assign, Atomic, Check, Expr, Load, Node, Range, Reduce, Store, Var

Tree = TypeVar("Tree", bound=Node | tuple[Node, ...])
Kind = TypeVar("Kind", bound=Node)


@cache
def _parts(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind) if field.init and field.compare)


def children(node: Node) -> Iterator[Node]:
    for name in _parts(cast(Hashable, type(node))):
        part = getattr(node, name)
        for each in part if isinstance(part, tuple) else (part,):
            if isinstance(each, Node):
                yield each


def walk(tree: Node | tuple[Node, ...]) -> Iterator[Node]:
    """Every node, parents first, in source order."""
    pending = list(reversed(tree)) if isinstance(tree, tuple) else [tree]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(list(children(node))))


def find(tree: Node | tuple[Node, ...], kind: type[Kind]) -> list[Kind]:
    return [node for node in walk(tree) if isinstance(node, kind)]


def contains(tree: Node | tuple[Node, ...], *kinds: type[Node]) -> bool:
    return any(isinstance(node, kinds) for node in walk(tree))


def map_children(node: Kind, change: Callable[[Any], Any]) -> Kind:
    """`node` with `change` applied to each child. In a block, a tuple is spliced in."""
    changed: dict[str, Any] = {}
    for name in _parts(cast(Hashable, type(node))):
        part = getattr(node, name)
        if isinstance(part, Node):
            changed[name] = change(part)
        elif isinstance(part, tuple) and part and isinstance(part[0], Node):
            changed[name] = _spliced(part, change)
    return dataclasses.replace(node, **changed) if changed else node


def _spliced(nodes: tuple[Node, ...], change: Callable[[Any], Any]) -> tuple[Node, ...]:
    results = map(change, nodes)
    return tuple(
        each for result in results for each in (result if isinstance(result, tuple) else (result,))
    )


def rewrite(tree: Tree, rule: Callable[[Any], Any]) -> Tree:
    """Rebuild from the leaves up. `rule` gives a replacement, several statements, or None."""

    def visit(node: Node) -> Any:
        rebuilt = map_children(node, visit)
        replacement = rule(rebuilt)
        return rebuilt if replacement is None else replacement

    return cast(Tree, _spliced(tree, visit) if isinstance(tree, tuple) else visit(tree))


def substitute(tree: Tree, values: Mapping[str, Expr]) -> Tree:
    return rewrite(tree, lambda node: values.get(node.name) if isinstance(node, Var) else None)


def without_checks(tree: Tree) -> Tree:
    return rewrite(tree, lambda node: node.unchecked if isinstance(node, Check) else None)


def names_in(tree: Node | tuple[Node, ...]) -> set[str]:
    return {var.name for var in find(tree, Var)}


def assigned_in(tree: Node | tuple[Node, ...]) -> list[Var]:
    """The target of every assignment and loop, once for each."""
    found = []
    for node in walk(tree):
        match node:
            case Assign(var) | Reduce(_, var) | Range(var) | Atomic(captured=Var() as var):
                found.append(var)
    return found


def memory_accesses(tree: Node | tuple[Node, ...]) -> list[Load | Store | Atomic]:
    return [node for node in walk(tree) if isinstance(node, Load | Store | Atomic)]


def written_in(tree: Node | tuple[Node, ...]) -> set[str]:
    return {node.array.name for node in memory_accesses(tree) if not isinstance(node, Load)}
