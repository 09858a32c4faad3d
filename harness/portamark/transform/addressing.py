"""The one mapping from an array's indexes to memory, which every backend shares.

An element is at `origin + sum(index * stride)`, counted in elements from the array's pointer.
"""

from __future__ import annotations

import math
from dataclasses import replace

from portamark import ir
from portamark.ir import build
from portamark.ir.types import UINT8
from portamark.ir.walk import rewrite


def origin(array: ir.Array) -> ir.Var:
    return build.counter(f"{array.name}.origin")


def stride(array: ir.Array, axis: int) -> ir.Var:
    return build.counter(f"{array.name}.s{axis}")


def flat(array: ir.Array) -> ir.Array:
    """The memory behind `array`. Booleans are bytes there."""
    kind = UINT8 if array.type.is_bool else array.type
    return replace(
        array, type=kind, rank=1, unit_axis=0, shape=array.shape and (math.prod(array.shape),)
    )


def _offset(array: ir.Array, index: tuple[ir.Expr, ...]) -> ir.Expr:
    if array.shape:
        steps = [math.prod(array.shape[axis + 1 :]) for axis in range(array.rank)]
        return build.add(*map(build.multiply, index, steps))
    terms = (
        position if axis == array.unit_axis else build.multiply(position, stride(array, axis))
        for axis, position in enumerate(index)
    )
    return build.add(origin(array), *terms)


def flatten(body: ir.Block) -> ir.Block:
    def rule(node: ir.Node) -> ir.Node | None:
        if not isinstance(node, ir.Load | ir.Store | ir.Atomic | ir.Address):
            return None
        memory = flat(node.array)
        moved = replace(node, array=memory, index=(_offset(node.array, node.index),))
        if not node.array.type.is_bool or isinstance(moved, ir.Address):
            return moved
        if isinstance(moved, ir.Load):
            return build.cast(ir.Binary("!=", moved, ir.Const(0, UINT8)), node.array.type)
        return replace(moved, value=build.cast(moved.value, UINT8))

    return rewrite(body, rule)
