"""An inner loop shared among several threads, its lanes: the sum of a row, or of a column."""

from __future__ import annotations

import math
from functools import partial

from portamark import ir
from portamark.analysis.linear import linear
from portamark.ir import build
from portamark.ir.functions import combine, identity
from portamark.ir.walk import (
    assigned_in,
    find,
    memory_accesses,
    names_in,
    rewrite,
    written_in,
)
from portamark.transform.addressing import flatten
from portamark.transform.gpu.inner import Parts, parts_of, trips_are_independent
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
from portamark.transform.schedule import Traits, place

_BYTES_PER_LANE = 32  # of an iteration's data, that are worth a thread
_FIRST, _ROW = build.counter("rows."), build.counter("row.")
_LEAST_COLUMNS = 8  # side by side in a group, so that its loads still fill whole sectors
_THREADS_PER_UNIT = 2048


def rows(nest: Nest) -> Mapping | None:
    """All lanes run what the loop needs and their share of it. The first then runs the rest."""
    parts = parts_of(nest)
    if not parts or parts.loop.order == "sequential":
        return None
    before, loop, after = parts
    sums = _accumulators(nest, parts)
    along = _lane_dimension(nest, loop, bool(sums))
    if sums is None or along is None or not trips_are_independent(nest, parts):
        return None
    needed = _needed(nest, before, names_in(loop) - {var.name for var in sums})
    shuffles = along == 0 and nest.traits.warp >= WARP
    shared_bytes = sum(var.type.size for var in sums) * nest.traits.group_size
    if needed is None or (not shuffles and shared_bytes > nest.shared_bytes):
        return None
    lane, lanes, side_by_side = place("thread", along), place("threads", along), 1 - along
    shares = {var: ir.Var(f"{var.name}.share", var.type) for var in sums}
    trip = rewrite(loop.body, lambda node: shares.get(node) if isinstance(node, ir.Var) else None)
    own = build.loop(
        loop.range.var, build.add(loop.range.start, lane), loop.range.stop, trip, lanes
    )
    counters, count = unravelled(nest.axes, _ROW)
    inside = build.binary("<", _ROW, count)
    gather = _shuffled if shuffles else partial(_through_memory, nest.traits.group_size, along)
    totals = (ir.Assign(var, combine(op, var, shares[var])) for var, op in sums.items())
    block = (
        ir.Assign(_ROW, build.add(_FIRST, place("thread", side_by_side))),
        *counters,
        *(ir.Assign(shares[var], identity(op, var.type)) for var, op in sums.items()),
        ir.If(inside, (*needed, own)),
        *(each for var, op in sums.items() for each in gather(op, shares[var])),
        ir.If(ir.Binary("and", inside, build.binary("==", lane, 0)), (*before, *totals, *after)),
    )
    first, step = (
        build.multiply(place(n), place("threads", side_by_side)) for n in ("group", "groups")
    )
    body = (rolled(_FIRST, first, count, flatten(block), step),)
    shared = f"threads share the loop over `{label(loop.range.var)}`"
    if along:
        return Mapping(body, partial(_columns, nest.traits), f"{shared} where iterations are few")
    note = f"up to {WARP} neighbouring {shared}"
    return Mapping(body, partial(_rows, nest.traits.group_size), note, shares_rows=True)


def _rows(group: int, trips: list[int], data_bytes: int) -> Shape:
    count = math.prod(trips)
    lanes = min(WARP, group, power_of_two(max(1, data_bytes // (count * _BYTES_PER_LANE))))
    return Shape((pieces(count, group // lanes), 1, 1), (lanes, group // lanes, 1), {})


def _columns(traits: Traits, trips: list[int], data_bytes: int) -> Shape:
    """As many lanes as fill the device."""
    count, group = math.prod(trips), traits.group_size
    wanted = power_of_two(pieces(traits.units * _THREADS_PER_UNIT, count))
    lanes = min(wanted, max(1, group // _LEAST_COLUMNS))
    return Shape((pieces(count, group // lanes), 1, 1), (group // lanes, lanes, 1), {})


def _lane_dimension(nest: Nest, loop: ir.For, has_sums: bool) -> int | None:
    """x where the loop steps to the next element more often than x does. y for column sums."""
    x, counter, gain = nest.axes[0].counter.name, loop.range.var.name, 0
    starts_apart = x in names_in(loop.range.start) or not nest.is_foreseen(loop.range.start)
    for access in memory_accesses(loop.body):
        unit = access.array.unit_axis
        if unit is None or access.array.shape:
            continue
        form = linear(_bare(access.index[unit]))
        terms = {getattr(atom, "name", ""): factor for atom, factor in form.terms}
        if terms.get(counter) == 1 and x not in terms:
            gain += starts_apart or x in names_in(access.index)
        elif terms.get(x) == 1 and counter in names_in(access.index):
            gain -= 1
    if gain > 0 or (gain == 0 and loop.order == "independent" and written_in(loop)):
        return 0
    return 1 if gain < 0 and has_sums and len(nest.axes) == 1 else None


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


def _shuffled(op: str, share: ir.Var) -> ir.Block:
    """Leaves the total of an iteration's lanes in the first one's `share`."""
    steps = []
    for distance in halvings(WARP):
        other = ir.Call("shuffle_down", (share, build.integer(distance)), share.type)
        step = ir.Assign(share, combine(op, share, other))
        steps.append(ir.If(build.binary("<", distance, place("threads")), (step,)))
    return tuple(steps)


def _through_memory(group: int, along: int, op: str, share: ir.Var) -> ir.Block:
    shared = ir.Array(f"{share.name}s", share.type, 1, 0, (group,), shared=True)
    member, lane = numbered("thread"), build.counter("lane.")
    other = build.add(member, build.multiply(lane, place("threads") if along else 1))
    step = ir.Assign(share, combine(op, share, ir.Load(shared, (other,))))
    total = build.loop(lane, 1, place("threads", along), (step,))
    is_first = build.binary("==", place("thread", along), 0)
    return ir.Store(shared, (member,), share), BARRIER, ir.If(is_first, (total,)), BARRIER
