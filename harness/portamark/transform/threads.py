"""The mapping for GPUs: neighbouring threads take neighbouring elements.

Each thread strides over the grid, so a launch of any size fits the device's limits, and one with
a reduction can use few groups. A group reduces by shuffles, if it can, then in shared memory.
"""

from __future__ import annotations

import math
from collections.abc import Collection

from portamark import ir
from portamark.analysis.flow import Flow
from portamark.analysis.strides import memory_order
from portamark.ir import build
from portamark.ir.functions import combine
from portamark.ir.types import INT32
from portamark.ir.walk import contains, find
from portamark.transform.checks import exactly
from portamark.transform.schedule import (
    Axis,
    Grid,
    Schedule,
    Traits,
    place,
    start,
    widen_sums,
    widened,
)

_MAX_GROUPS = (2**22, 65535, 65535)  # CUDA's limits, and 32-bit work sizes in OpenCL
_MAX_DEPTH = 64  # threads along z
_ROW_THREADS = 64
_REDUCING_GROUPS_PER_UNIT = 16
_BARRIER = ir.Effect(ir.Call("barrier", (), INT32))


class Threads(Schedule):
    def __init__(self, flow: Flow, proved: Collection[int], traits: Traits) -> None:
        super().__init__(flow, proved, traits)
        self.group_size = traits.group_size
        self._order = memory_order(flow)[::-1]  # x first; the axes past y share z
        self._wide = traits.float64 and contains(self.body, ir.For, ir.Forever)
        name = self.axes[self._order[0]].loop.var.name.partition("#")[0]
        self.notes.append(f"consecutive threads run along `{name}`, {self.group_size} to a group")

    def _accumulator(self, reduction: ir.Reduction) -> ir.Var:
        return widened(reduction) if self._wide else reduction.var

    def partial_type(self, reduction: ir.Reduction) -> ir.Type:
        return self._accumulator(reduction).type

    def thread_body(self) -> ir.Block:
        axes = [self.axes[position] for position in self._order]
        block = widen_sums(self.body) if self._wide else self.body
        for dimension, axis in enumerate(axes if len(axes) <= 3 else axes[:2]):
            block = _strided(dimension, axis.counter, axis.start, axis.stop, block)
        if len(axes) > 3:
            block = _shared_dimension(axes[2:], block)
        if not self.reductions:
            return block
        member = build.counter("member.")
        return (
            *(start(reduction, self._accumulator(reduction)) for reduction in self.reductions),
            *block,
            ir.Assign(member, _numbered("thread")),
            *(each for reduction in self.reductions for each in self._reduce(reduction, member)),
        )

    def _reduce(self, reduction: ir.Reduction, member: ir.Var) -> ir.Block:
        var = self._accumulator(reduction)
        checked = any(each.target == var for each in find(self.body, ir.Assign))  # for overflow
        warp = 1 if checked else self.traits.warp  # a shuffle's idle lanes could overflow
        carried = var.type if var.type.size >= 4 else INT32

        def merged(left: ir.Expr, right: ir.Expr) -> ir.Expr:
            if checked:
                return exactly(reduction.op, left, right, self.kernel.where, self.tests)
            return combine(reduction.op, build.cast(left, var.type), build.cast(right, var.type))

        block: list[ir.Stmt] = []
        for distance in _halvings(warp):
            other = ir.Call(
                "shuffle_down", (build.cast(var, carried), build.integer(distance)), carried
            )
            block.append(ir.Assign(var, merged(var, other)))
        shared = ir.Array(
            f"{var.name}.shared", carried, 1, 0, (self.group_size // warp,), shared=True
        )
        share = build.cast(var, carried)
        leads: ir.Stmt = ir.Store(shared, (member,), share)
        if warp > 1:
            leads = ir.Store(shared, (build.binary(">>", member, warp.bit_length() - 1),), share)
            leads = ir.If(build.binary("==", build.binary("&", member, warp - 1), 0), (leads,))
        block.append(leads)
        for distance in _halvings(self.group_size // warp):
            pair = ir.Load(shared, (member,)), ir.Load(shared, (build.add(member, distance),))
            step = ir.Store(shared, (member,), build.cast(merged(*pair), carried))
            block += [_BARRIER, ir.If(build.binary("<", member, distance), (step,))]
        result = build.cast(ir.Load(shared, (build.ZERO,)), var.type)
        handed = self.hand_in(reduction, result, _numbered("group"))
        # Thread 0 reads only its own store, but Intel's CPU compiler goes wrong with no barrier.
        return (*block, _BARRIER, ir.If(build.binary("==", member, 0), (handed,)))

    def shape(self, trips: list[int], data_bytes: int) -> tuple[Grid, dict[str, int]]:
        trips = [*(trips[position] for position in self._order), 1, 1]
        extents = (trips[0], trips[1], math.prod(trips[2:]))
        across = min(_ROW_THREADS, self.group_size, _power_of_two(extents[0]))
        down = min(self.group_size // across, _power_of_two(extents[1]))
        deep = min(self.group_size // (across * down), _power_of_two(extents[2]), _MAX_DEPTH)
        threads = (self.group_size // (down * deep), down, deep)
        spare = self.traits.units * _REDUCING_GROUPS_PER_UNIT if self.reductions else 2**62
        groups = []
        for extent, count, most in zip(extents, threads, _MAX_GROUPS, strict=True):
            groups.append(min(-(-extent // count), most, spare))
            spare //= groups[-1]
        return Grid((groups[0], groups[1], groups[2]), threads), {}


def _strided(dimension: int, var: ir.Var, low: ir.Expr, high: ir.Expr, body: ir.Block) -> ir.Block:
    size = place("threads", dimension)
    first = build.add(
        low, build.multiply(place("group", dimension), size), place("thread", dimension)
    )
    return (build.loop(var, first, high, body, build.multiply(place("groups", dimension), size)),)


def _shared_dimension(axes: list[Axis], body: ir.Block) -> ir.Block:
    point = build.counter("point.")
    rest: ir.Expr = point
    count: ir.Expr = build.ONE
    counters = []
    for axis in axes:
        trips = axis.parameter("trips")
        counters.append(
            ir.Assign(axis.counter, build.add(axis.start, build.binary("%", rest, trips)))
        )
        rest, count = build.binary("//", rest, trips), build.multiply(count, trips)
    return _strided(2, point, build.ZERO, count, (*counters, *body))


def _numbered(kind: str) -> ir.Expr:
    """A thread's number in its group, or a group's in the launch."""
    number = place(kind, 2)
    for dimension in (1, 0):
        number = build.add(
            build.multiply(number, place(f"{kind}s", dimension)), place(kind, dimension)
        )
    return number


def _halvings(count: int) -> list[int]:
    return [count >> shift for shift in range(1, count.bit_length())]


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
