"""The one mapping from an array's indexes to memory, which every backend and layout shares.

An element is at `origin + offset + sum(digit * stride)`. For a plain array, the digits are the
indexes themselves.
"""

from __future__ import annotations

import math
from dataclasses import replace

from portamark import ir
from portamark.analysis.linear import linear
from portamark.ir import build
from portamark.ir.types import INT, UINT8
from portamark.ir.walk import Tree, rewrite


def placement_of(array: ir.Array) -> ir.Placement:
    if array.placement:
        return array.placement
    strides: list[int | None] = [
        1 if axis == array.unit_axis else None for axis in range(array.rank)
    ]
    if array.shape:
        strides = [math.prod(array.shape[axis + 1 :]) for axis in range(array.rank)]
    return ir.Placement(array.name, tuple(map(ir.Digit.of_axis, range(array.rank), strides)))


def origin(placement: ir.Placement) -> ir.Var:
    return build.counter(f"{placement.memory}.origin")


def stride(placement: ir.Placement, digit: int) -> ir.Var:
    return build.counter(f"{placement.memory}.s{digit}")


def flat(array: ir.Array) -> ir.Array:
    """The memory behind `array`. Booleans are bytes there."""
    placement = placement_of(array)
    return ir.Array(
        placement.memory,
        UINT8 if array.type.is_bool else array.type,
        rank=1,
        unit_axis=0,
        shape=array.shape and (math.prod(array.shape),),
        shared=array.shared,
        placement=ir.Placement(placement.memory, (), bytewise=True) if placement.bytewise else None,
    )


def is_bytewise(array: ir.Array) -> bool:
    return bool(array.placement and array.placement.bytewise)


def _offset(array: ir.Array, index: tuple[ir.Expr, ...]) -> ir.Expr:
    placement, digits = placement_of(array), placement_of(array).digits
    terms: list[ir.Expr] = [] if array.shape else [origin(placement)]
    lane = digits[-1]
    block = next((d for d in digits[:-1] if _is_block_of(d, lane)), None)
    for position, digit in enumerate(digits):
        if block and digit is block:
            sizes = map(build.integer, (block.divisor, block.stride or 0))
            terms.append(ir.Call("blocked", (_combination(digit, index), *sizes), INT))
        elif not (block and digit is lane):
            step = stride(placement, position) if digit.stride is None else digit.stride
            terms.append(build.multiply(_value(digit, index), step))
    return build.add(*terms, placement.offset)


def _is_block_of(block: ir.Digit, lane: ir.Digit) -> bool:
    """Whether the two are AoSoA's pair, which vector lanes must be able to recognise."""
    pair = block.weights == lane.weights and block.divisor == lane.radix and lane.divisor == 1
    return pair and lane.stride == 1 and block.stride is not None and block.radix is None


def _combination(digit: ir.Digit, index: tuple[ir.Expr, ...]) -> ir.Expr:
    return build.add(*map(build.multiply, index, digit.weights), digit.start)


def _value(digit: ir.Digit, index: tuple[ir.Expr, ...]) -> ir.Expr:
    value = _divided(_combination(digit, index), digit.divisor)[0]
    return value if digit.radix is None else _divided(value, digit.radix)[1]


def _divided(value: ir.Expr, divisor: int) -> tuple[ir.Expr, ir.Expr]:
    """Quotient and remainder. `3 * i + 1` by 3 needs no division."""
    if divisor == 1:
        return value, build.ZERO
    form = linear(value)
    terms = sorted(form.terms, key=repr)
    whole = [
        build.multiply(atom, factor // divisor) for atom, factor in terms if not factor % divisor
    ]
    rest = build.add(*(build.multiply(a, f) for a, f in terms if f % divisor), form.constant)
    if isinstance(rest, ir.Const):
        return build.add(*whole, form.constant // divisor), build.integer(form.constant % divisor)
    return build.add(*whole, build.binary("//", rest, divisor)), build.binary("%", rest, divisor)


def flatten(body: ir.Block) -> ir.Block:
    def rule(node: ir.Node) -> ir.Node | None:
        if not isinstance(node, ir.Load | ir.Store | ir.Atomic | ir.Address):
            return None
        moved = replace(node, array=flat(node.array), index=(_offset(node.array, node.index),))
        if not node.array.type.is_bool or isinstance(moved, ir.Address):
            return moved
        if isinstance(moved, ir.Load):
            return build.cast(ir.Binary("!=", moved, ir.Const(0, UINT8)), node.array.type)
        return replace(moved, value=build.cast(moved.value, UINT8))

    return rewrite(body, rule)


def unblocked(body: Tree) -> Tree:
    """`blocked` as the arithmetic that it stands for."""

    def rule(node: ir.Node) -> ir.Expr | None:
        match node:
            case ir.Call("blocked", (record, ir.Const(lanes), size)):
                block, lane = _divided(record, int(lanes))
                return build.add(build.multiply(block, size), lane)
        return None

    return rewrite(body, rule)
