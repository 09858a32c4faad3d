"""Local arrays whose indexes are all constants become variables, which can have lanes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from portamark import ir
from portamark.ir.functions import identity
from portamark.ir.walk import children, find, memory_accesses, rewrite


def to_registers(kernel: ir.Kernel) -> ir.Kernel:
    local = [access for access in memory_accesses(kernel) if access.array.shape]
    indexed = {a.array for a in local if not all(isinstance(part, ir.Const) for part in a.index)}
    movable = {access.array for access in local} - indexed
    if not movable:
        return kernel

    def rule(node: ir.Node) -> ir.Node | None:
        if isinstance(node, ir.Load) and node.array in movable:
            return _element(node)
        if isinstance(node, ir.Store) and node.array in movable:
            return ir.Assign(_element(node), node.value, where=node.where)
        return None

    # Later passes rely on a variable having a value on every path, which `np.empty` need not give.
    unset = dict.fromkeys(_read_unset(kernel.body, movable, set()))
    zeros = (ir.Assign(element, identity("+", element.type)) for element in unset)
    return replace(kernel, body=(*zeros, *rewrite(kernel.body, rule)))


def _element(access: ir.Load | ir.Store) -> ir.Var:
    position = ".".join(str(part.value) for part in access.index if isinstance(part, ir.Const))
    return ir.Var(f"{access.array.name}.{position}", access.array.type)


def _read_unset(block: ir.Block, arrays: set[ir.Array], stored: set[ir.Var]) -> Iterator[ir.Var]:
    """The elements that may be read before a store. `stored` gains those that surely get one."""
    for statement in block:
        reads = tuple(part for part in children(statement) if not isinstance(part, ir.Stmt))
        elements = (_element(load) for load in find(reads, ir.Load) if load.array in arrays)
        yield from (element for element in elements if element not in stored)
        match statement:
            case ir.Store(array) if array in arrays:
                stored.add(_element(statement))
            case ir.If(_, then, otherwise):
                one, other = set(stored), set(stored)
                yield from _read_unset(then, arrays, one)
                yield from _read_unset(otherwise, arrays, other)
                stored |= one & other
            case ir.For(body=body) | ir.Forever(body):
                yield from _read_unset(body, arrays, set(stored))
