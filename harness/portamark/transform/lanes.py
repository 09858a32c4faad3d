"""Running neighbouring iterations of a parallel loop in the lanes of a vector.

Branches become masks, and an inner loop goes on until its last lane has left it. Elements that are
not adjacent are gathered, where enough arithmetic pays for it. A body with rarer library calls is
left to the backend's own compiler.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from portamark import ir
from portamark.analysis.flow import jumps
from portamark.ir import build
from portamark.ir.functions import EXACT_MATH, FAULT, LANE_MATH, identity
from portamark.ir.walk import (
    assigned_in,
    contains,
    find,
    map_children,
    memory_accesses,
    names_in,
    substitute,
    walk,
    written_in,
)
from portamark.transform.addressing import is_bytewise, unblocked
from portamark.transform.checks import FAILED
from portamark.transform.lane_checks import CHECKS, tested
from portamark.transform.loops import bounds, changed_in, is_fixed, is_lazy
from portamark.transform.reach import (
    Adjacent,
    Reach,
    Scattered,
    Stepped,
    Straddling,
    blocks_in,
)
from portamark.transform.serial import by_lane
from portamark.transform.sliding import Window, between
from portamark.transform.variation import Variation, diverges

_LANE_CALLS = EXACT_MATH | LANE_MATH | {"min", "max", "abs"}
_LINE = 64  # bytes
_MAX_MASKED_GATHERS = 16  # more would double the compile time, for two vectors a row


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


class Lanes(Variation):
    """The vector form of a flat loop body. `masks`: whether the device can mask memory accesses."""

    def __init__(
        self,
        var: ir.Var,
        body: ir.Block,
        count: int,
        masks: bool,
        scratch: Collection[str] = (),
        reductions: Collection[str] = (),
    ) -> None:
        """`scratch` names the local arrays that iterations share."""
        super().__init__(var, body, count)
        self._masks, self._serial, self._scratch = masks, 0, {FAULT.name, *scratch}
        self._live: list[ir.Var] = []  # for each loop around the statement, the lanes still in it
        plain = tuple(each for each in body if isinstance(each, ir.Assign) and not is_lazy(each))
        self._needs_no_mask = {
            load for load in find(plain, ir.Load) if is_fixed(load.index, changed_in(body))
        }
        self._before: list[ir.Stmt] = []  # what the statement at hand needs done first
        # A reduction is assigned only where it is tested for overflow.
        self._tested = {e.target.name for e in find(body, ir.Assign)} & {*reductions}
        self.diverges = any(map(diverges, walk(body)))
        self._refuse_what_has_no_lanes()
        self.window = Window(var, body, count)
        if count == self.window.period:
            raise NotVectorisedError("a column would have one lane")
        self._in_blocks = any(self._stride(call.args[0]) != 0 for call, _, _ in blocks_in(body))
        loaded = {load.array for load in find(body, ir.Load)}
        stores = [store for store in self._stored_once(body, set()) if store.array not in loaded]
        self.streamed = [store for store in stores if self._reach(store, _Mask()) == Adjacent()]
        self._block(body, _Mask(), None)

    def _stored_once(self, block: ir.Block, counters: set[str]) -> Iterator[ir.Store]:
        """The stores that run in all lanes or none, and that no inner loop repeats in place."""
        for each in block:
            if isinstance(each, ir.For):
                yield from self._stored_once(each.body, counters | {each.range.var.name})
            elif isinstance(each, ir.If) and not self.varies(each.condition):
                yield from self._stored_once((*each.then, *each.otherwise), counters)
            elif isinstance(each, ir.Store) and counters <= names_in(
                substitute(each.index, self._settled)
            ):
                yield each

    def _refuse_what_has_no_lanes(self) -> None:
        for node in walk(self.body):
            match node:
                case ir.Continue():
                    raise NotVectorisedError("it has `continue`")
                case ir.Atomic() if not node.is_plain_update or is_bytewise(node.array):
                    raise NotVectorisedError("the order of its atomics can be seen")
                case ir.Load(array) | ir.Store(array) if (
                    array.shape and array.name not in self._scratch
                ):
                    raise NotVectorisedError("it has a local array")
                case ir.Load(array) | ir.Store(array) if is_bytewise(array):
                    raise NotVectorisedError("its records are packed, so fields are not aligned")

    def widened(self, var: ir.Var) -> ir.Var:
        return ir.Var(var.name, var.type.with_lanes(self.count))

    def whole(self, streaming: ir.Var | None = None) -> ir.Block:
        """The body with every lane on."""
        return (*self._begin(), *self._block(self.body, _Mask(), streaming))

    def plain_loop(self, start: ir.Expr, stop: ir.Expr) -> ir.Block:
        """The loop over `start:stop`, with no streaming stores."""
        self.streamed = []
        return self.loop(start, stop, build.counter("unused."), self.body, lambda body: body)

    def loop(
        self,
        start: ir.Expr,
        stop: ir.Expr,
        streaming: ir.Var,
        edge: ir.Block,
        improve: Callable[[ir.Block], ir.Block],
    ) -> ir.Block:
        """The loop over `start:stop`. Without masks, its ends overlap or run the scalar `edge`.

        `improve` rewrites the body for whole vectors.
        """
        var, count, window = self.var, self.count, self.window
        after = build.add(var, count)
        whole = window.step((*self._begin(), *improve(self._block(self.body, _Mask(), streaming))))
        if not self._masks and self._may_run_twice():
            short = build.binary("<", build.subtract(stop, start), count)
            scalar = build.loop(var, start, stop, edge)
            return (ir.If(short, (scalar,), self._overlapping(start, stop, whole, streaming)),)
        lead, reach = window.margins
        is_last = build.binary(">", build.add(var, reach), stop)
        inside = ir.Forever((ir.If(is_last, (ir.Break(),)), *whole, ir.Assign(var, after)))
        gathers = sum(isinstance(self.reach(a), Stepped) for a in memory_accesses(self.body))
        if window or (self._masks and (self.diverges or gathers <= _MAX_MASKED_GATHERS)):
            mask = ir.Var("inside#edge", build.TRUE.type.with_lanes(count))
            masked = (*self._begin(), *self._block(self.body, _Mask(mask), None))
            test = ir.Assign(mask, between(var, start, stop, count))
            partial = window.step((test, *masked), (start, stop))
            if self.diverges and not window:  # its loops are masked anyway
                return (build.loop(var, self._aligned(start), stop, partial, count),)
        else:
            lane = build.counter(f"{var.name}#edge")
            first = ir.Call("max", (var, start), var.type)
            partial = (
                build.loop(
                    lane, first, build.least(after, stop), substitute(edge, {var.name: lane})
                ),
            )
        cut = ir.Binary("or", build.binary("<", var, build.add(start, lead)), is_last)
        step = ir.If(cut, (*partial, ir.Assign(var, after)), (inside,))
        done = ir.If(build.binary(">=", var, stop), (ir.Break(),))
        origin = self._aligned(start)
        if window.period > 1:
            origin = build.binary("&", origin, -window.period)
        return ir.Assign(var, origin), *window.opening((start, stop)), ir.Forever((done, step))

    def _may_run_twice(self) -> bool:
        """Whether an iteration can be repeated, from any position, to no effect."""
        loaded = {load.array.name for load in find(self.body, ir.Load)}
        return not (
            self._in_blocks
            or contains(self.body, ir.Reduce, ir.Atomic)
            or self._tested
            or loaded & written_in(self.body)
        )

    def _overlapping(
        self, start: ir.Expr, stop: ir.Expr, whole: ir.Block, streaming: ir.Var
    ) -> ir.Block:
        """Whole vectors only: the first and the last overlap their aligned neighbours."""
        var, final = self.var, build.subtract(stop, self.count)
        aligned = build.counter(f"{var.name}.aligned")
        advance = (
            ir.If(build.binary(">=", var, final), (ir.Break(),)),
            ir.Assign(aligned, build.add(aligned, self.count)),
            ir.Assign(var, build.least(aligned, final)),
        )
        begin = (ir.Assign(aligned, self._aligned(start)), ir.Assign(var, start))
        if self.streamed:  # a line that the ends have brought into the cache must stay there
            apart = ir.Binary(
                "&",
                build.binary(">=", var, build.add(start, self.count)),
                build.binary("<=", build.add(var, self.count), final),
            )
            whole = substitute(whole, {streaming.name: ir.Select(apart, streaming, build.ZERO)})
        return (*begin, ir.Forever((*whole, *advance)))

    def _aligned(self, start: ir.Expr) -> ir.Expr:
        """The iteration at or before `start` whose leading access begins a vector or a line."""
        if self._in_blocks:
            return build.subtract(start, build.binary("&", start, self.count - 1))
        inner = {var.name for var in assigned_in(self.body)}
        accesses: list[ir.Load | ir.Store] = [*self.streamed, *find(self.body, ir.Store)]
        accesses += find(self.body, ir.Load)
        for access in accesses:
            index = substitute(substitute(access.index, self._settled), {self.var.name: start})
            if (
                self._stride(access.index[0]) == 1
                and not contains(index, ir.Load)
                and not names_in(index) & inner
            ):
                element = build.binary(
                    ">>", ir.Address(access.array, index), access.array.type.size.bit_length() - 1
                )
                aligned = min(self.count, _LINE // access.array.type.size)
                return build.subtract(start, build.binary("&", element, aligned - 1))
        return start

    def _begin(self) -> ir.Block:
        """A masked assignment keeps the other lanes, so they need a value first."""
        blended = (
            assignment.target
            for branch in walk(self.body)
            if isinstance(branch, ir.If) or diverges(branch)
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
        done: list[ir.Stmt] = []
        outer, self._before = self._before, done
        for position, statement in enumerate(block, start=1):
            done += list(self._statement(statement, mask, streaming))
            if jumps((statement,), ir.Break) and block[position:]:
                done.append(ir.If(_any(mask), self._block(block[position:], mask, streaming)))
                break
        self._before = outer
        return tuple(done)

    def _held(self, name: str, value: ir.Expr) -> ir.Var:
        self._serial += 1
        self._before.append(ir.Assign(held := ir.Var(f"{name}#m{self._serial}", value.type), value))
        return held

    def _statement(self, node: ir.Stmt, mask: _Mask, streaming: ir.Expr | None) -> ir.Block:
        match node:
            case ir.Assign(total, ir.Call(_, (_, term, code)) as call) if (
                total.name in self._tested
            ):
                return self._by_lane(
                    (term,), mask, lambda x: ir.Assign(total, replace(call, args=(total, x, code)))
                )
            case ir.Atomic(op, array, index, value):
                operands = (*unblocked(index), value)
                return self._by_lane(operands, mask, lambda at, x: ir.Atomic(op, array, (at,), x))
            case ir.If(condition, (ir.Break(),), ()):
                return self._leave(mask.given(self._vector(condition, mask)))
            case ir.Break():
                return self._leave(mask)
            case ir.Assign(target, value) if self._stride(target) is None:
                value, wide = self._vector(value, mask), self.widened(target)
                if mask.branch is not None and target.name not in self._once:
                    value = ir.Select(mask.branch, value, wide)
                return (ir.Assign(wide, value),)
            case ir.Store():
                return self._store(node, mask, streaming if node in self.streamed else None)
            case ir.Reduce(op, target, value):
                value = self._vector(value, mask)
                if mask.lanes is not None:
                    value = ir.Select(mask.lanes, value, self._spread(identity(op, target.type)))
                return (ir.Reduce(op, self.widened(target), value),)
            case ir.If(condition, then, otherwise) if self._stride(condition) == 0:
                sides = (self._block(side, mask, streaming) for side in (then, otherwise))
                return (ir.If(condition, *sides),)
            case ir.If():
                return self._diverge(node, mask)
            case ir.For(span) if any(map(self.varies, bounds(span))):
                raise NotVectorisedError("an inner loop's bounds differ between iterations")
            case ir.For() | ir.Forever() if diverges(node):
                return self._until_all_left(node, mask)
            case ir.For(body=body) | ir.Forever(body):
                return (replace(node, body=self._block(body, mask, streaming)),)
        return (node,)

    def _until_all_left(self, loop: ir.For | ir.Forever, mask: _Mask) -> ir.Block:
        live = self._held("live", self._spread(build.TRUE) if mask.lanes is None else mask.lanes)
        self._live.append(live)
        inner = _Mask(mask.edge, live)
        body = self._block(loop.body, inner, None)
        self._live.pop()
        return (replace(loop, body=(ir.If(build.negated(_any(inner)), (ir.Break(),)), *body)),)

    def _leave(self, mask: _Mask) -> ir.Block:
        if not self._live or mask.branch is None:
            raise NotVectorisedError("it has `break`")
        live = self._live[-1]
        return (ir.Assign(live, ir.Binary("&", live, ir.Unary("not", mask.branch))),)

    def _by_lane(
        self, operands: tuple[ir.Expr, ...], mask: _Mask, step: Callable[..., ir.Stmt]
    ) -> ir.Block:
        """The last operand is a value, which needs no lanes if it is a constant."""
        *rest, last = operands
        if rest and isinstance(last, ir.Const):
            return self._by_lane((*rest,), mask, lambda *given: step(*given, last))
        vectors = [self._vector(each, mask) for each in operands]
        self._serial += 1
        return by_lane(f"spilt#m{self._serial}", vectors, mask.lanes, step)

    def _diverge(self, branch: ir.If, mask: _Mask) -> ir.Block:
        taken = self._held("taken", self._vector(branch.condition, mask))
        block: list[ir.Stmt] = []
        for side, holds in ((branch.then, taken), (branch.otherwise, ir.Unary("not", taken))):
            if side:
                inner = mask.given(holds)
                block.append(ir.If(_any(inner), self._block(side, inner, None)))
        return tuple(block)

    def _reach(self, access: ir.Load | ir.Store, mask: _Mask) -> Reach:
        found = self.reach(access)
        if found == Scattered() and isinstance(access, ir.Store):
            name = access.array.name.partition("#")[0]
            raise NotVectorisedError(
                f"neighbouring iterations store scattered elements of `{name}`"
            )
        if mask.branch is not None and not self._masks:
            raise NotVectorisedError("the device cannot mask an access under a condition")
        if mask.lazy and found != Scattered() and _may_fail(access.index):
            raise NotVectorisedError("a conditional value has an offset from memory")
        return found

    def _halves(
        self, index: tuple[ir.Expr, ...], blocks: Straddling, mask: _Mask
    ) -> list[tuple[tuple[ir.Expr, ...], _Mask]]:
        """Where each of the two blocks' lanes are, and which they are."""
        kind = ir.Type("int32", lanes=self.count)
        lanes = ir.Cast(ir.Call("ramp", (build.ZERO,), self.var.type.with_lanes(self.count)), kind)
        room = build.subtract(blocks.lanes, build.binary("%", blocks.record, blocks.lanes))
        first = ir.Binary("<", lanes, self._spread(build.cast(room, kind.with_lanes(1))))
        beyond = (build.add(*index, blocks.skip),)
        return [(index, mask.given(first)), (beyond, mask.given(ir.Unary("not", first)))]

    def _load(self, load: ir.Load, mask: _Mask) -> ir.Expr:
        mask = _Mask(mask.edge) if load in self._needs_no_mask else mask
        found = self._reach(load, mask)
        if found == Scattered():
            offsets = self._vector(unblocked(load.index)[0], mask)
            return ir.Load(load.array, (offsets,), self.count, mask.lanes)
        if not isinstance(found, Straddling):
            step = found.step if isinstance(found, Stepped) else None
            return ir.Load(load.array, load.index, self.count, mask.lanes, step)
        halves = self._halves(load.index, found, mask)
        first, second = (
            ir.Load(load.array, index, self.count, half.lanes if self._masks else None)
            for index, half in halves
        )
        assert halves[0][1].lanes is not None
        return ir.Select(halves[0][1].lanes, first, second)

    def _store(self, store: ir.Store, mask: _Mask, streaming: ir.Expr | None) -> ir.Block:
        found, value = self._reach(store, mask), self._vector(store.value, mask)
        if not isinstance(found, Straddling):
            step = found.step if isinstance(found, Stepped) else None
            return (ir.Store(store.array, store.index, value, mask.lanes, streaming, step),)
        held = self._held("stored", value)
        halves = self._halves(store.index, found, mask)
        return tuple(ir.Store(store.array, index, held, half.lanes) for index, half in halves)

    def _vector(self, value: ir.Expr, mask: _Mask) -> ir.Expr:
        step, kind = self._stride(value), value.type.with_lanes(self.count)
        if step == 0:
            if mask.lazy and _may_fail(value):
                value = ir.Select(_any(mask), value, identity("+", value.type))
            return self._spread(value)
        if step is not None:
            if mask.lazy and _may_fail(value):
                raise NotVectorisedError("a conditional value has an offset from memory")
            ramp: ir.Expr = ir.Call("ramp", (value if step == 1 else build.ZERO,), kind)
            scaled = ir.Binary("*", ramp, self._spread(build.integer(step)))
            return ramp if step == 1 else ir.Binary("+", self._spread(value), scaled)
        return self._irregular(value, kind, mask)

    def _irregular(self, value: ir.Expr, kind: ir.Type, mask: _Mask) -> ir.Expr:
        match value:
            case ir.Var():
                return self.widened(value)
            case ir.Load():
                return self._load(value, mask)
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
            case ir.Call("slid"):
                return self.window.picked(value)
            case ir.Call("slide", (one, other, *order)):
                return ir.Call(
                    "slide", (self._vector(one, mask), self._vector(other, mask), *order), kind
                )
            case ir.Call(name, args) if name in _LANE_CALLS:
                return ir.Call(name, tuple(self._vector(arg, mask) for arg in args), kind)
            case ir.Call(name) if name in CHECKS:
                return self._checked(value, mask)
            case ir.Binary("//" | "%" as op, left, ir.Const(int(divisor))) if (
                divisor > 0 and divisor.bit_count() == 1
            ):
                operand = ir.Const(
                    divisor.bit_length() - 1 if op == "//" else divisor - 1, value.type
                )
                return ir.Binary(
                    ">>" if op == "//" else "&", self._vector(left, mask), self._spread(operand)
                )
            case ir.Call(name) | ir.Binary("//" | "%" as name):
                raise NotVectorisedError(f"`{name}` has no vector form")
        return map_children(value, lambda child: self._vector(child, mask))

    def _checked(self, call: ir.Call, mask: _Mask) -> ir.Expr:
        """As in a scalar check, a lane that fails notes the fault and goes on with 0."""
        *args, code = call.args
        value, passes = tested(call.name, [self._vector(arg, mask) for arg in args], self._held)
        passed = self._held("passed", passes)
        is_first = ir.Binary(
            "and", _any(mask.given(ir.Unary("not", passed))), build.negated(FAILED)
        )
        self._before.append(ir.If(is_first, (ir.Store(FAULT, (build.ZERO,), code),)))
        return ir.Select(passed, value, self._spread(identity("+", call.type)))


def _may_fail(value: ir.Expr | tuple[ir.Expr, ...]) -> bool:
    return contains(value, ir.Load) or any(
        c.name.startswith("checked_") for c in find(value, ir.Call)
    )


def _any(mask: _Mask) -> ir.Expr:
    assert mask.lanes is not None
    return ir.Call("any", (mask.lanes,), build.TRUE.type)
