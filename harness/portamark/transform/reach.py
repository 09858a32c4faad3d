"""How the lanes of a vector reach memory: side by side, a step apart, in blocks or scattered."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from portamark import ir
from portamark.analysis.linear import linear
from portamark.ir import build
from portamark.ir.walk import find, rewrite

Stride = Callable[[ir.Expr], int | None]  # of a value from lane to lane, or None if irregular


@dataclass(frozen=True)
class Adjacent:
    pass


@dataclass(frozen=True)
class Stepped:
    step: ir.Expr


@dataclass(frozen=True)
class Straddling:
    """Lanes past the end of the first record's block are adjacent too, `skip` further on."""

    record: ir.Expr
    lanes: int
    skip: int


@dataclass(frozen=True)
class Scattered:
    pass


Reach = Adjacent | Stepped | Straddling | Scattered


def blocks_in(tree: ir.Node | ir.Block) -> list[tuple[ir.Call, int, int]]:
    """Each AoSoA address, with its lanes and the size of its blocks."""
    calls = [call for call in find(tree, ir.Call) if call.name == "blocked"]
    return [(call, linear(call.args[1]).constant, linear(call.args[2]).constant) for call in calls]


def reach(
    offset: ir.Expr, stride: Stride, shift: Callable[[ir.Expr], int | None], count: int
) -> Reach:
    """`shift` is a value's distance from a multiple of `count`."""
    moving = [found for found in blocks_in(offset) if stride(found[0].args[0]) != 0]
    if not moving:
        step = _step(offset, stride)
        if step is None or step == build.ZERO:
            return Scattered()
        return Adjacent() if step == build.ONE else Stepped(step)
    call, lanes, size = moving[0]
    rest = rewrite(offset, lambda node: build.ZERO if node == call else None)
    if stride(rest) != 0 or stride(call.args[0]) != 1 or count > lanes:
        return Scattered()
    if lanes % count == 0 and shift(call.args[0]) == 0:
        return Adjacent()
    return Straddling(call.args[0], lanes, size - lanes)


def _step(value: ir.Expr, stride: Stride) -> ir.Expr | None:
    """Like `stride`, but a launch's parameter may scale it."""
    if (constant := stride(value)) is not None:
        return build.integer(constant)
    match value:
        case ir.Binary("+", left, right):
            one, other = _step(left, stride), _step(right, stride)
            return None if one is None or other is None else build.add(one, other)
        case ir.Binary("*", moving, ir.Var() as scale) if stride(scale) == 0:
            step = _step(moving, stride)
            return None if step is None else build.multiply(step, scale)
    return None
