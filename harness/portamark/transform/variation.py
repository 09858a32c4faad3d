"""How each value and address in a loop body differs from one vector lane to the next."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from itertools import islice

from portamark import ir
from portamark.analysis.flow import jumps
from portamark.analysis.linear import linear
from portamark.ir import build
from portamark.ir.walk import (
    assigned_in,
    children,
    contains,
    find,
    names_in,
    rewrite,
    substitute,
    walk,
)
from portamark.transform.loops import bounds, changed_in, leaving
from portamark.transform.reach import Reach, reach

_MAX_DEFINITION = 64  # nodes; definitions that use each other could grow without bound


def diverges(node: ir.Node) -> bool:
    """Whether it is a loop that lanes may leave at different trips."""
    return isinstance(node, ir.For | ir.Forever) and jumps(node.body, ir.Break)


class Variation:
    """For `count` lanes along `var`, in a flat body that assigns each variable before its use."""

    def __init__(self, var: ir.Var, body: ir.Block, count: int) -> None:
        self.var, self.body, self.count = var, body, count
        self._once = {n for n, k in Counter(v.name for v in assigned_in(body)).items() if k == 1}
        # A lane that has left a loop must keep the values that it left with.
        self._once -= {n for loop in walk(body) if diverges(loop) for n in leaving(loop, body)}
        self._strides: dict[str, int | None] = {var.name: 1}  # from lane to lane; None if irregular
        while self._classify(body, diverged=False):
            pass
        self._settled = self._definitions()

    def _definitions(self) -> dict[str, ir.Expr]:
        """The value of each integer variable that has only one, and that no load gives it."""
        settled: dict[str, ir.Expr] = {}
        for each in find(self.body, ir.Assign):
            if each.target.name in self._once and self._stride(each.target) is not None:
                value = substitute(each.value, settled)
                is_short = not any(islice(walk(value), _MAX_DEFINITION, None))
                if each.target.type.is_integer and is_short and not contains(value, ir.Load):
                    settled[each.target.name] = value
        return settled

    def _classify(self, block: ir.Block, diverged: bool) -> bool:
        """Move variables towards irregular, and tell whether any moved."""
        before = dict(self._strides)
        for statement in block:
            match statement:
                case ir.Assign(ir.Var(name), value):
                    step = self._stride(value)
                    shared = name in self._once or (step == 0 and not diverged)
                    if self._strides.get(name, 0) is not None:
                        self._strides[name] = step if shared else None
                case ir.If(condition, then, otherwise):
                    self._classify((*then, *otherwise), diverged or self._stride(condition) != 0)
                case ir.For(body=body) | ir.Forever(body):
                    self._classify(body, diverged or diverges(statement))
        return before != self._strides

    def _stride(self, value: ir.Expr) -> int | None:
        if isinstance(value, ir.Var):
            return self._strides.get(value.name, 0)
        steps = [self._stride(child) for child in children(value) if isinstance(child, ir.Expr)]
        known = [step for step in steps if step is not None]
        if known != steps or (any(known) and value.type.name != "int64"):
            return None
        match value:
            case _ if not any(known):
                return 0
            case ir.Cast() | ir.Binary("+"):
                return sum(known)
            case ir.Binary("-"):
                return known[0] - known[1] or None
            case ir.Binary("*", ir.Const(scale), _) | ir.Binary("*", _, ir.Const(scale)):
                return sum(known) * int(scale) or None
        return None

    def reach(self, access: ir.Load | ir.Store | ir.Atomic) -> Reach:
        return reach(access.index[0], self._stride, self._shift, self.count)

    def varies(self, value: ir.Expr) -> bool:
        return self._stride(value) != 0

    def resolved(self, value: ir.Expr) -> ir.Expr:
        return substitute(value, self._settled)

    def locate(self, access: ir.Load | ir.Store) -> tuple[Hashable, int]:
        """What an access has in common with those to its neighbours, and its own offset."""
        offset = self.resolved(access.index[0])
        form, changing = linear(offset), {var.name for var in assigned_in(self.body)} - self._once
        if contains(offset, ir.Load) or names_in(offset) & changing:
            return (access.array, form), form.constant  # equal terms need not have equal values
        return (access.array, form.terms), form.constant

    def _shift(self, value: ir.Expr) -> int | None:
        form = linear(substitute(value, self._settled)) - linear(self.var)
        return None if form.terms else form.constant % self.count


def with_while_loops(body: ir.Block, var: ir.Var) -> ir.Block:
    """Where lanes must wait for each other anyway, a `for` may have bounds of its own in each."""
    if not any(map(diverges, walk(body))):
        return body
    lanes = Variation(var, body, 2)

    def rule(node: ir.Node) -> ir.Block | None:
        if not isinstance(node, ir.For) or not any(map(lanes.varies, bounds(span := node.range))):
            return None
        if not isinstance(span.step, ir.Const) or span.var.name in changed_in(node.body):
            return None
        following = replace(span.var, name=f"{span.var.name}.next")
        is_done = ir.Binary(">=" if span.step.value > 0 else "<=", following, span.stop)
        advance = (
            ir.Assign(span.var, following),
            ir.Assign(following, build.add(following, span.step)),
        )
        trip = (ir.If(is_done, (ir.Break(),)), *advance, *node.body)
        return ir.Assign(following, span.start), ir.Forever(trip)

    changed = rewrite(body, rule)
    return body if changed == body else with_while_loops(changed, var)
