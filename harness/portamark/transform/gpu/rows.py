"""An inner loop that walks along memory, shared among the neighbouring threads of a warp."""

from __future__ import annotations

import math
from functools import partial
from itertools import combinations_with_replacement

from portamark import ir
from portamark.analysis.linear import linear
from portamark.ir import build
from portamark.ir.functions import combine, identity
from portamark.ir.types import INT
from portamark.ir.walk import (
    assigned_in,
    find,
    memory_accesses,
    names_in,
    rewrite,
    written_in,
)
from portamark.transform.addressing import flatten
from portamark.transform.atomics import commute
from portamark.transform.gpu.inner import Parts, parts_of
from portamark.transform.gpu.nest import (
    BARRIER,
    WARP,
    Mapping,
    Nest,
    Shape,
    halvings,
    label,
    numbered,
    pieces,
    power_of_two,
    rolled,
    unravelled,
)
from portamark.transform.schedule import place

_BYTES_PER_LANE = 32  # of an iteration's data, that are worth a thread
_FIRST, _ROW = build.counter("rows."), build.counter("row.")
_LANE, _LANES = place("thread", 0), place("threads", 0)

Access = ir.Load | ir.Store | ir.Atomic


def rows(nest: Nest) -> Mapping | None:
    """All lanes run what the loop needs and their share of it. The first then runs the rest."""
    parts = parts_of(nest)
    if not parts or parts.loop.order == "sequential" or not _pays(nest, parts.loop):
        return None
    before, loop, after = parts
    sums = _accumulators(nest, parts)
    if sums is None or not _trips_are_independent(nest, parts):
        return None
    needed = _needed(nest, before, names_in(loop) - {var.name for var in sums})
    shared_bytes = sum(var.type.size for var in sums) * nest.traits.group_size
    if needed is None or (nest.traits.warp == 1 and shared_bytes > nest.shared_bytes):
        return None
    shares = {var: ir.Var(f"{var.name}.share", var.type) for var in sums}
    trip = rewrite(loop.body, lambda node: shares.get(node) if isinstance(node, ir.Var) else None)
    own = build.loop(
        loop.range.var, build.add(loop.range.start, _LANE), loop.range.stop, trip, _LANES
    )
    counters, count = unravelled(nest.axes, _ROW)
    inside = build.binary("<", _ROW, count)
    totals = (ir.Assign(var, combine(op, var, shares[var])) for var, op in sums.items())
    block = (
        ir.Assign(_ROW, build.add(_FIRST, place("thread", 1))),
        *counters,
        *(ir.Assign(shares[var], identity(op, var.type)) for var, op in sums.items()),
        ir.If(inside, (*needed, own)),
        *(each for var, op in sums.items() for each in _gathered(nest, op, shares[var])),
        ir.If(ir.Binary("and", inside, build.binary("==", _LANE, 0)), (*before, *totals, *after)),
    )
    first, step = (build.multiply(place(name), place("threads", 1)) for name in ("group", "groups"))
    note = f"up to {WARP} neighbouring threads share the loop over `{label(loop.range.var)}`"
    body = rolled(_FIRST, first, count, flatten(block), step)
    return Mapping((body,), partial(_shape, nest.traits.group_size), note, shares_rows=True)


def _shape(group: int, trips: list[int], data_bytes: int) -> Shape:
    count = math.prod(trips)
    lanes = min(WARP, group, power_of_two(max(1, data_bytes // (count * _BYTES_PER_LANE))))
    return Shape((pieces(count, group // lanes), 1, 1), (lanes, group // lanes, 1), {})


def _pays(nest: Nest, loop: ir.For) -> bool:
    """Whether threads along the loop would reach adjacent elements more often than along x."""
    x, counter, gain = nest.axes[0].counter.name, loop.range.var.name, 0
    starts_apart = x in names_in(loop.range.start) or not nest.is_foreseen(loop.range.start)
    for access in memory_accesses(loop.body):
        unit = access.array.unit_axis
        if unit is None or access.array.shape:
            continue
        terms = {
            getattr(atom, "name", ""): factor
            for atom, factor in linear(_bare(access.index[unit])).terms
        }
        if (
            terms.get(counter) == 1
            and (starts_apart or x in names_in(access.index))
            and x not in terms
        ):
            gain += 1
        elif terms.get(x) == 1 and counter in names_in(access.index):
            gain -= 1
    return gain > 0 or (gain == 0 and loop.order == "independent" and bool(written_in(loop)))


def _bare(index: ir.Expr) -> ir.Expr:
    return index.args[0] if isinstance(index, ir.Call) and index.name == "checked_index" else index


def _accumulators(nest: Nest, parts: Parts) -> dict[ir.Var, str] | None:
    """The operator of each variable that outlives a trip. None if one is no plain accumulation."""
    outside, sums = names_in((*parts.before, *parts.after)), dict[ir.Var, str]()
    for var in dict.fromkeys(assigned_in(parts.loop.body)):
        if var.name in outside and var.name not in nest.reduced:
            updates = [
                each.value for each in find(parts.loop.body, ir.Assign) if each.target == var
            ]
            operators = {_operator(var, value) for value in updates}
            mentions = sum(each.name == var.name for each in find(parts.loop, ir.Var))
            if len(operators) != 1 or mentions != 2 * len(updates) or var.type.size < 4:
                return None
            if not (op := operators.pop()):
                return None
            sums[var] = op
    return sums


def _operator(var: ir.Var, value: ir.Expr) -> str | None:
    match value:
        case ir.Binary("+" | "-", left) if left == var:
            return "+"
        case ir.Binary("+" | "&" | "|" | "^" as op, left, right) if var in (left, right):
            return op
        case ir.Call("min" | "max" as op, (left, _)) if left == var:
            return op
    return None


def _trips_are_independent(nest: Nest, parts: Parts) -> bool:
    """It is proved here even under a `loop` directive, whose claim nothing has checked."""
    loop, around = parts.loop, memory_accesses((*parts.before, *parts.after))
    inside = memory_accesses(loop)
    if any(each.array.shape and not each.array.shared for each in inside):
        return False
    for name in {each.array.name for each in inside} & nest.written:
        uses = [each for each in inside if each.array.name == name]
        others = [each for each in around if each.array.name == name]
        if commute([*uses, *others]):
            continue
        pairs = combinations_with_replacement(uses, 2)
        if others or not all(_meet_in_one_trip(nest, loop.range.var, *pair) for pair in pairs):
            return False
    return True


def _meet_in_one_trip(nest: Nest, counter: ir.Var, one: Access, other: Access) -> bool:
    """Whether they can meet only at one value of `counter`, as `[i, k]` and `[k, i]` do."""
    pinned: tuple[set[object], set[object]] = (set(), set())
    for pair in zip(one.index, other.index, strict=True):
        if not all(nest.is_foreseen(part, [counter.name]) for part in pair):
            continue
        rests = [linear(part) - linear(counter) for part in pair]
        follows = [all(counter.name not in names_in(a) for a, _ in rest.terms) for rest in rests]
        if all(follows) and rests[0] == rests[1]:
            return True
        for side in (0, 1):
            if follows[side] and counter.name not in names_in(pair[1 - side]):
                pinned[side].add(linear(pair[1 - side]) - rests[side])
    return bool(pinned[0] & pinned[1])


def _needed(nest: Nest, before: ir.Block, wanted: set[str]) -> ir.Block | None:
    """The statements that give these variables their values, if every lane may run them."""
    needed: list[ir.Stmt] = []
    for statement in reversed(before):
        if any(var.name in wanted - set(nest.reduced) for var in assigned_in(statement)):
            wanted = wanted | names_in(statement)
            needed.insert(0, statement)
    block = tuple(needed)
    is_shared = any(
        each.array.shape or each.array.name in nest.written for each in memory_accesses(block)
    )
    reduces = any(var.name in nest.reduced for var in assigned_in(block))
    return None if is_shared or reduces else block


def _gathered(nest: Nest, op: str, share: ir.Var) -> ir.Block:
    """Leaves the total of a row's lanes in the first one's `share`."""
    steps: list[ir.Stmt] = []
    if nest.traits.warp >= WARP:
        for distance in halvings(WARP):
            other = ir.Call("shuffle_down", (share, build.integer(distance)), share.type)
            step = ir.Assign(share, combine(op, share, other))
            steps.append(ir.If(build.binary("<", distance, _LANES), (step,)))
        return tuple(steps)
    shared = ir.Array(f"{share.name}s", share.type, 1, 0, (nest.traits.group_size,), shared=True)
    member, lane = numbered("thread"), ir.Var("lane.", INT)
    step = ir.Assign(share, combine(op, share, ir.Load(shared, (build.add(member, lane),))))
    total = ir.If(build.binary("==", _LANE, 0), (build.loop(lane, 1, _LANES, (step,)),))
    return ir.Store(shared, (member,), share), BARRIER, total, BARRIER
