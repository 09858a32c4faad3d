"""Running neighbouring iterations of a parallel loop in the lanes of a vector.

Branches become masks, and inner loops with the same bounds in every lane stay loops. A body that
would need gathers, calls or run-time checks is left to the backend's own compiler.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from portamark import ir
from portamark.ir import build
from portamark.ir.functions import EXACT_MATH, identity
from portamark.ir.walk import (
    assigned_in,
    children,
    contains,
    find,
    map_children,
    memory_accesses,
    names_in,
    substitute,
    walk,
)

_LANE_CALLS = EXACT_MATH | {"min", "max", "abs"}


class NotVectorisedError(Exception):
    """Says why, for `portamark show`."""


@dataclass(frozen=True)
class _Mask:
    """The lanes that run. `edge` cuts the loop's ends; `branch` follows the source's tests."""

    edge: ir.Expr | None = None
    branch: ir.Expr | None = None
    lazy: bool = False  # inside `and`, `or` or a conditional value, where no lane may be on

    @property
    def lanes(self) -> ir.Expr | None:
        if self.edge is not None and self.branch is not None:
            return ir.Binary("&", self.edge, self.branch)
        return self.branch if self.edge is None else self.edge

    def given(self, condition: ir.Expr, lazy: bool = False) -> _Mask:
        branch = condition if self.branch is None else ir.Binary("&", self.branch, condition)
        return _Mask(self.edge, branch, lazy)


class Lanes:
    """The vector form of a flat loop body. `masks`: whether the device can mask memory accesses."""

    def __init__(self, var: ir.Var, body: ir.Block, count: int, masks: bool) -> None:
        self.var, self.body, self.count, self._masks = var, body, count, masks
        self._once = {n for n, k in Counter(v.name for v in assigned_in(body)).items() if k == 1}
        self._strides: dict[str, int | None] = {var.name: 1}  # from lane to lane; None if irregular
        self._serial = 0
        self._refuse_what_has_no_lanes()
        while self._classify(body, diverged=False):
            pass
        loaded = {load.array for load in find(body, ir.Load)}
        self.streamed = [s for s in body if isinstance(s, ir.Store) and s.array not in loaded]
        self._block(body, _Mask(), None)

    def _refuse_what_has_no_lanes(self) -> None:
        for node in walk(self.body):
            match node:
                case ir.Forever() | ir.Break() | ir.Continue():
                    raise NotVectorisedError("it has `while`, `break` or `continue`")
                case ir.Atomic():
                    raise NotVectorisedError("it has an atomic update")
                case ir.Call(name) if name.startswith("checked_"):
                    raise NotVectorisedError("an index or a value is checked in the kernel")
                case ir.Load(array) | ir.Store(array) if array.shape:
                    raise NotVectorisedError("it has a local array")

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
                case ir.For(_, body):
                    self._classify(body, diverged)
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

    def widened(self, var: ir.Var) -> ir.Var:
        return ir.Var(var.name, var.type.with_lanes(self.count))

    def loop(self, start: ir.Expr, stop: ir.Expr, streaming: ir.Expr, edge: ir.Block) -> ir.Block:
        """The loop over `start:stop`. Without masks, its ends run the scalar body `edge`."""
        var, count = self.var, self.count
        after = build.add(var, count)
        whole = (*self._begin(), *self._block(self.body, _Mask(), streaming), ir.Assign(var, after))
        inside = ir.Forever((ir.If(build.binary(">", after, stop), (ir.Break(),)), *whole))
        if self._masks:
            mask = ir.Var("inside#edge", build.TRUE.type.with_lanes(count))
            place, ends = (
                self._vector(var, _Mask()),
                [self._vector(e, _Mask()) for e in (start, stop)],
            )
            test = ir.Binary("&", ir.Binary(">=", place, ends[0]), ir.Binary("<", place, ends[1]))
            partial = (
                ir.Assign(mask, test),
                *self._begin(),
                *self._block(self.body, _Mask(mask), None),
            )
        else:
            lane = build.counter(f"{var.name}#edge")
            first = ir.Call("max", (var, start), var.type)
            partial = (
                build.loop(
                    lane, first, build.least(after, stop), substitute(edge, {var.name: lane})
                ),
            )
        cut = ir.Binary("or", build.binary("<", var, start), build.binary(">", after, stop))
        step = ir.If(cut, (*partial, ir.Assign(var, after)), (inside,))
        done = ir.If(build.binary(">=", var, stop), (ir.Break(),))
        return ir.Assign(var, self._aligned(start)), ir.Forever((done, step))

    def _aligned(self, start: ir.Expr) -> ir.Expr:
        """The iteration at or before `start` whose leading access begins a vector in memory."""
        settled = {self.var.name: start}
        for statement in self.body:
            if isinstance(statement, ir.Assign) and statement.target.name in self._once:
                settled[statement.target.name] = substitute(statement.value, settled)
        inner = {var.name for var in assigned_in(self.body)}
        accesses: list[ir.Load | ir.Store] = [*self.streamed, *find(self.body, ir.Store)]
        accesses += find(self.body, ir.Load)
        for access in accesses:
            index = substitute(access.index, settled)
            if (
                self._stride(access.index[0]) == 1
                and not contains(index, ir.Load)
                and not names_in(index) & inner
            ):
                element = build.binary(
                    ">>", ir.Address(access.array, index), access.array.type.size.bit_length() - 1
                )
                return build.subtract(start, build.binary("&", element, self.count - 1))
        return start

    def _begin(self) -> ir.Block:
        """A masked assignment keeps the other lanes, so they need a value first."""
        blended = (
            assignment.target
            for branch in find(self.body, ir.If)
            for assignment in find(branch, ir.Assign)
            if assignment.target.name not in self._once and self._stride(assignment.target) is None
        )
        return tuple(
            ir.Assign(self.widened(var), self._spread(identity("+", var.type)))
            for var in dict.fromkeys(blended)
        )

    def _spread(self, value: ir.Expr) -> ir.Expr:
        return ir.Cast(value, value.type.with_lanes(self.count))

    def _block(self, block: ir.Block, mask: _Mask, streaming: ir.Expr | None) -> ir.Block:
        return tuple(
            each for statement in block for each in self._statement(statement, mask, streaming)
        )

    def _statement(self, node: ir.Stmt, mask: _Mask, streaming: ir.Expr | None) -> ir.Block:
        match node:
            case ir.Assign(target, value) if self._stride(target) is None:
                value, wide = self._vector(value, mask), self.widened(target)
                if mask.branch is not None and target.name not in self._once:
                    value = ir.Select(mask.branch, value, wide)
                return (ir.Assign(wide, value),)
            case ir.Store(array, index, value):
                self._require_adjacent(node, mask)
                bypass = streaming if node in self.streamed else None
                return (ir.Store(array, index, self._vector(value, mask), mask.lanes, bypass),)
            case ir.Reduce(op, target, value):
                value = self._vector(value, mask)
                if mask.lanes is not None:
                    value = ir.Select(mask.lanes, value, self._spread(identity(op, target.type)))
                return (ir.Reduce(op, self.widened(target), value),)
            case ir.If(condition, then, otherwise) if self._stride(condition) == 0:
                return (
                    ir.If(
                        condition, *(self._block(side, mask, None) for side in (then, otherwise))
                    ),
                )
            case ir.If():
                return self._diverge(node, mask)
            case ir.For(loop, body):
                if any(self._stride(bound) != 0 for bound in (loop.start, loop.stop, loop.step)):
                    raise NotVectorisedError("an inner loop's bounds differ between iterations")
                return (replace(node, body=self._block(body, mask, None)),)
        return (node,)

    def _diverge(self, branch: ir.If, mask: _Mask) -> ir.Block:
        self._serial += 1
        test = self._vector(branch.condition, mask)
        taken = ir.Var(f"taken#m{self._serial}", test.type)
        block: list[ir.Stmt] = [ir.Assign(taken, test)]
        for side, holds in ((branch.then, taken), (branch.otherwise, ir.Unary("not", taken))):
            if side:
                inner = mask.given(holds)
                block.append(ir.If(_any(inner), self._block(side, inner, None)))
        return tuple(block)

    def _require_adjacent(self, access: ir.Load | ir.Store, mask: _Mask) -> None:
        if self._stride(access.index[0]) != 1:
            name = access.array.name.partition("#")[0]
            raise NotVectorisedError(
                f"neighbouring iterations do not use adjacent elements of `{name}`"
            )
        if mask.branch is not None and not self._masks:
            raise NotVectorisedError("the device cannot mask an access under a condition")

    def _vector(self, value: ir.Expr, mask: _Mask) -> ir.Expr:
        step, kind = self._stride(value), value.type.with_lanes(self.count)
        if step == 0:
            if mask.lazy and memory_accesses(value):
                value = ir.Select(_any(mask), value, identity("+", value.type))
            return self._spread(value)
        if step is not None:
            if mask.lazy and memory_accesses(value):
                raise NotVectorisedError("a conditional value has an offset from memory")
            ramp: ir.Expr = ir.Call("ramp", (value if step == 1 else build.ZERO,), kind)
            scaled = ir.Binary("*", ramp, self._spread(build.integer(step)))
            return ramp if step == 1 else ir.Binary("+", self._spread(value), scaled)
        return self._irregular(value, kind, mask)

    def _irregular(self, value: ir.Expr, kind: ir.Type, mask: _Mask) -> ir.Expr:
        match value:
            case ir.Var():
                return self.widened(value)
            case ir.Load(array, index):
                self._require_adjacent(value, mask)
                if mask.lazy and memory_accesses(index):
                    raise NotVectorisedError("a conditional value has an offset from memory")
                return ir.Load(array, index, self.count, mask.lanes)
            case ir.Select(condition, then, otherwise):
                test = self._vector(condition, mask)
                then = self._vector(then, mask.given(test, lazy=True))
                otherwise = self._vector(otherwise, mask.given(ir.Unary("not", test), lazy=True))
                return ir.Select(test, then, otherwise)
            case ir.Binary("and" | "or" as op, left, right):
                left = self._vector(left, mask)
                reached = mask.given(left if op == "and" else ir.Unary("not", left), lazy=True)
                return ir.Binary("&" if op == "and" else "|", left, self._vector(right, reached))
            case ir.Cast(inner) if inner.type.is_bool and not kind.is_bool:
                one, zero = (self._spread(identity(op, value.type)) for op in "*+")
                return ir.Select(self._vector(inner, mask), one, zero)
            case ir.Cast(inner):
                return ir.Cast(self._vector(inner, mask), kind)
            case ir.Call(name, args) if name in _LANE_CALLS:
                return ir.Call(name, tuple(self._vector(arg, mask) for arg in args), kind)
            case ir.Call(name) | ir.Binary("//" | "%" as name):
                raise NotVectorisedError(f"`{name}` has no vector form")
        return map_children(value, lambda child: self._vector(child, mask))


def _any(mask: _Mask) -> ir.Expr:
    assert mask.lanes is not None
    return ir.Call("any", (mask.lanes,), build.TRUE.type)
