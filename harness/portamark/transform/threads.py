"""The mapping for GPUs: neighbouring threads take neighbouring elements.

The first of `transform.gpu`'s mappings that fits the loop is taken. In each, groups stride over the
work, so a launch of any size fits the device's limits, and one with a reduction can use few groups.
A group reduces by shuffles, if it can, then in shared memory.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace

from portamark import ir
from portamark.analysis.flow import Flow
from portamark.analysis.strides import memory_order
from portamark.ir import build
from portamark.ir.functions import combine
from portamark.ir.types import INT32
from portamark.ir.walk import contains, find, memory_accesses
from portamark.transform.checks import exactly
from portamark.transform.gpu.bins import Bins, with_bins
from portamark.transform.gpu.elements import one_by_one, wide
from portamark.transform.gpu.nest import BARRIER, Mapping, Nest, halvings, numbered, spelt_out
from portamark.transform.gpu.products import products, triangular_products
from portamark.transform.gpu.rows import rows
from portamark.transform.gpu.stencils import marching, shared_tiles
from portamark.transform.schedule import Grid, Schedule, Traits, start, widen_sums, widened

_MAX_GROUPS = (2**22, 65535, 65535)  # CUDA's limits, and 32-bit work sizes in OpenCL
_REDUCING_GROUPS_PER_UNIT = 16
_SHARED_BYTES = 32 * 1024  # what OpenCL promises
_LEAST_BIN_BYTES = 1024


class Threads(Schedule):
    def __init__(self, flow: Flow, proved: Collection[int], traits: Traits) -> None:
        super().__init__(flow, proved, traits)
        self._order = memory_order(flow)[::-1]  # x first; the axes past y share z
        self._wide = traits.float64 and contains(self.body, ir.For, ir.Forever)
        # Without shuffles, each thread has a slot of up to 8 bytes for each reduction.
        slot_bytes, self.group_size = 8 * len(self.reductions), traits.group_size
        while self.group_size // traits.warp * slot_bytes > _SHARED_BYTES // 2:
            self.group_size //= 2
        axes = [self.axes[position] for position in self._order]
        nest = Nest(
            axes,
            spelt_out((*(each for axis in axes for each in axis.prologue), *self.indexed)),
            replace(traits, group_size=self.group_size),
            _SHARED_BYTES - self.group_size // traits.warp * slot_bytes,
            self.kernel.cached,
            {reduction.var.name for reduction in self.reductions},
        )
        self._mapping, self._bins = _mapped(nest), Bins(nest)
        room = nest.shared_bytes - _shared_bytes(self._mapping.body)
        if room >= _LEAST_BIN_BYTES and (bins := with_bins(nest, room)).note:
            left = nest.shared_bytes - _shared_bytes(bins.opening)
            self._mapping, self._bins = _mapped(replace(bins.nest, shared_bytes=left)), bins
        along = f"consecutive threads run along `{nest.label(0)}`, {self.group_size} to a group"
        self.notes += filter(
            None, (along * (not self._mapping.shares_rows), self._mapping.note, self._bins.note)
        )

    def _accumulator(self, reduction: ir.Reduction) -> ir.Var:
        return widened(reduction) if self._wide else reduction.var

    def partial_type(self, reduction: ir.Reduction) -> ir.Type:
        return self._accumulator(reduction).type

    def thread_body(self) -> ir.Block:
        block = widen_sums(self._mapping.body) if self._wide else self._mapping.body
        block = (*self._bins.opening, *block, *self._bins.closing)
        if not self.reductions:
            return block
        member = build.counter("member.")
        return (
            *(start(reduction, self._accumulator(reduction)) for reduction in self.reductions),
            *block,
            ir.Assign(member, numbered("thread")),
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
        for distance in halvings(warp):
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
        for distance in halvings(self.group_size // warp):
            pair = ir.Load(shared, (member,)), ir.Load(shared, (build.add(member, distance),))
            step = ir.Store(shared, (member,), build.cast(merged(*pair), carried))
            block += [BARRIER, ir.If(build.binary("<", member, distance), (step,))]
        result = build.cast(ir.Load(shared, (build.ZERO,)), var.type)
        handed = self.hand_in(reduction, result, numbered("group"))
        # Thread 0 reads only its own store, but Intel's CPU compiler goes wrong with no barrier.
        return (*block, BARRIER, ir.If(build.binary("==", member, 0), (handed,)))

    def shape(self, trips: list[int], data_bytes: int) -> tuple[Grid, dict[str, int]]:
        wanted, threads, values = self._mapping.shape([trips[k] for k in self._order], data_bytes)
        gathers = self.reductions or self._bins.note
        spare = self.traits.units * _REDUCING_GROUPS_PER_UNIT if gathers else 2**62
        groups = []
        for count, most in zip(wanted, _MAX_GROUPS, strict=True):
            groups.append(min(count, most, spare))
            spare //= groups[-1]
        return Grid((groups[0], groups[1], groups[2]), threads), dict(values)


def _mapped(nest: Nest) -> Mapping:
    found = (
        mapping(nest)
        for mapping in (products, triangular_products, rows, shared_tiles, marching, wide)
    )
    return next(filter(None, found), None) or one_by_one(nest)


def _shared_bytes(body: ir.Block) -> int:
    arrays = {access.array for access in memory_accesses(body) if access.array.shared}
    return sum(math.prod(array.shape or ()) * array.type.size for array in arrays)
