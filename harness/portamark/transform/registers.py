"""Local arrays whose indexes are all constants become variables, which can have lanes."""

from __future__ import annotations

from dataclasses import replace

from portamark import ir
from portamark.ir.walk import memory_accesses, rewrite


def to_registers(kernel: ir.Kernel) -> ir.Kernel:
    local = [access for access in memory_accesses(kernel) if access.array.shape]
    indexed = {a.array for a in local if not all(isinstance(part, ir.Const) for part in a.index)}
    elements: dict[ir.Var, None] = {}

    def rule(node: ir.Node) -> ir.Node | None:
        if (
            not isinstance(node, ir.Load | ir.Store)
            or not node.array.shape
            or node.array in indexed
        ):
            return None
        position = ".".join(str(getattr(part, "value", "")) for part in node.index)
        element = ir.Var(f"{node.array.name}.{position}", node.array.type)
        elements[element] = None
        return (
            element
            if isinstance(node, ir.Load)
            else ir.Assign(element, node.value, where=node.where)
        )

    body = rewrite(kernel.body, rule)
    return replace(kernel, body=body) if elements else kernel
