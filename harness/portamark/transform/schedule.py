"""What the mappings of a kernel to a device have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from portamark import ir
from portamark.analysis.flow import Flow
from portamark.analysis.footprint import Ranges
from portamark.ir import build
from portamark.ir.functions import FAULT, identity
from portamark.ir.types import FLOAT32, FLOAT64, INT, INT32, UINT8
from portamark.ir.walk import assigned_in, find, memory_accesses, rewrite, substitute
from portamark.transform.addressing import flat, flatten, unblocked
from portamark.transform.checks import FAILED, discharge
from portamark.transform.sharing import with_shared_offsets
from portamark.transform.tuning import Tuning
from portamark.transform.weights import without_zero_terms

SLOT_BYTES = 8  # the results buffer: the fault, then each group's value of each reduction
FAULT_BASE = ir.Var("fault.base", INT32)
FAULTS = ir.Array("faults#", INT32, 1)


@dataclass(frozen=True)
class Traits:
    """What a mapping needs to know about a device."""

    is_gpu: bool
    units: int  # CPU threads, or GPU multiprocessors
    float64: bool = True
    vector_bytes: int = 16
    max_lanes: int = 16
    masks: bool = False
    in_place: bool = (
        False  # whole arrays are at hand, and no other launch shares the results buffer
    )
    core_cache_bytes: int = 2**19
    shared_cache_bytes: int = 2**25
    group_size: int = 256
    warp: int = 1  # threads that can shuffle values among themselves
    tuning: Tuning = field(default_factory=Tuning)
    device_types: tuple[str, ...] = ("cpu",)  # what `device_type` may call it, the closest first


class Grid(NamedTuple):
    groups: tuple[int, int, int] = (1, 1, 1)
    threads: tuple[int, int, int] = (1, 1, 1)


@dataclass(frozen=True)
class Axis:
    """One of the kernel's loops as a counter that rises by 1 over any sub-range."""

    loop: ir.Range

    def parameter(self, name: str) -> ir.Var:
        return build.counter(f"{self.loop.var.name}.{name}")

    @property
    def counter(self) -> ir.Var:
        return self.loop.var if self.loop.step == build.ONE else self.parameter("trip")

    @property
    def start(self) -> ir.Expr:
        return self.parameter("start") if self.loop.step == build.ONE else build.ZERO

    @property
    def stop(self) -> ir.Expr:
        return self.parameter("stop" if self.loop.step == build.ONE else "trips")

    @property
    def prologue(self) -> ir.Block:
        if self.loop.step == build.ONE:
            return ()
        step = self.loop.step if isinstance(self.loop.step, ir.Const) else self.parameter("step")
        value = build.add(self.parameter("start"), build.multiply(self.counter, step))
        return (ir.Assign(self.loop.var, value),)

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return tuple(self.parameter(name).name for name in ("start", "stop", "step", "trips"))

    def values(self, span: range) -> dict[str, int]:
        start, stop, step, trips = self._names
        return {start: span.start, stop: span.stop, step: span.step, trips: len(span)}


class Schedule(ABC):
    """A kernel's program for one device, and the shape of each launch of it."""

    group_size = 1
    aliased = False
    exact = False

    def __init__(self, flow: Flow, proved: Collection[int], traits: Traits) -> None:
        self.flow, self.kernel, self.traits = flow, flow.kernel, traits
        self.axes = [Axis(loop) for loop in self.kernel.loops]
        self.reductions = self.kernel.reductions
        self.notes: list[str] = []  # what was done to the loop, or why not
        body, self.tests = discharge(self.kernel.body, proved)
        self.indexed = body if self.exact else without_zero_terms(body)  # not yet flat
        prologues = (each for axis in self.axes for each in axis.prologue)
        self.body = (*prologues, *flatten(self.indexed))

    @abstractmethod
    def thread_body(self) -> ir.Block: ...

    @abstractmethod
    def shape(self, trips: list[int], data_bytes: int) -> tuple[Grid, dict[str, int]]:
        """The grid for these trip counts, and the values of the mapping's own parameters."""

    def partial_type(self, reduction: ir.Reduction) -> ir.Type:
        """The type in which a group hands in its share."""
        return widened(reduction).type if self.traits.float64 else reduction.var.type

    def launch(self, ranges: Ranges, data_bytes: int) -> tuple[Grid, dict[str, int]]:
        grid, values = self.shape([len(span) for span in ranges], data_bytes)
        for axis, span in zip(self.axes, ranges, strict=True):
            values |= axis.values(span)
        return grid, values

    def hand_in(self, reduction: ir.Reduction, value: ir.Expr, group: ir.Expr) -> ir.Stmt:
        memory = flat(ir.Array(f"{reduction.var.name}.shares", self.partial_type(reduction), 1))
        position = self.reductions.index(reduction)
        slot = build.add(build.multiply(group, len(self.reductions)), 1 + position)
        offset = build.multiply(slot, SLOT_BYTES // memory.type.size)
        return ir.Store(memory, (offset,), build.cast(value, memory.type))

    @cached_property
    def program(self) -> ir.Program:
        body = with_shared_offsets(unblocked(self.thread_body()))
        if self.tests:
            code = ir.Binary("+", FAULT_BASE, ir.Load(FAULT, (build.ZERO,)))
            report = ir.If(FAILED, (ir.Store(FAULTS, (build.ZERO,), code),))
            body = (ir.Store(FAULT, (build.ZERO,), ir.Const(0, INT32)), *body, report)
        flags = [var for var in self.kernel.scalars if var.type.is_bool]
        as_bytes = {
            v.name: ir.Binary("!=", ir.Var(v.name, UINT8), ir.Const(0, UINT8)) for v in flags
        }
        body = substitute(body, as_bytes)
        inner = {var.name for var in assigned_in(body)}
        used = {var.name: var for var in find(body, ir.Var) if var.name not in inner}
        given = [used.pop(var.name) for var in self.kernel.scalars if var.name in used]
        memory = [access.array for access in memory_accesses(body) if not access.array.shape]
        arguments = [array for array in map(flat, self.kernel.arrays) if array in memory]
        pointers = tuple(dict.fromkeys([*arguments, *memory]))
        scalars = (*given, *(used[name] for name in sorted(used)))
        return ir.Program(
            self.kernel.name, pointers, scalars, body, self.group_size, self.aliased, self.exact
        )


def is_float_sum(reduction: ir.Reduction) -> bool:
    return reduction.op == "+" and reduction.var.type.is_float


def widened(reduction: ir.Reduction) -> ir.Var:
    """The accumulator for a long serial run: a float32 sum of 2^25 terms would be 7% off."""
    var = reduction.var
    return replace(var, type=FLOAT64) if is_float_sum(reduction) and var.type == FLOAT32 else var


def widen_sums(body: ir.Block) -> ir.Block:
    def rule(node: ir.Node) -> ir.Stmt | None:
        if not isinstance(node, ir.Reduce):
            return None
        target = widened(ir.Reduction(node.op, node.target))
        return replace(node, target=target, value=build.cast(node.value, target.type))

    return rewrite(body, rule)


def start(reduction: ir.Reduction, var: ir.Var) -> ir.Stmt:
    value: ir.Expr = identity(reduction.op, var.type.with_lanes(1))
    return ir.Assign(var, value if var.type.lanes == 1 else ir.Cast(value, var.type))


class CompensatedSum:
    """A sum that keeps its rounding errors (Knuth's two-sum), so length costs no accuracy."""

    def __init__(self, var: ir.Var) -> None:
        names = ("sum", "error", "term", "next", "kept")
        self._sum, self._error, self._term, self._next, self._kept = (
            ir.Var(f"{var.name}.{name}", var.type) for name in names
        )

    def begin(self) -> ir.Block:
        return tuple(ir.Assign(v, identity("+", v.type)) for v in (self._sum, self._error))

    def add(self, value: ir.Expr) -> ir.Block:
        total, term, after, kept = self._sum, self._term, self._next, self._kept
        lost_total = ir.Binary("-", total, ir.Binary("-", after, kept))
        lost = ir.Binary("+", lost_total, ir.Binary("-", term, kept))
        return (
            ir.Assign(term, value),
            ir.Assign(after, ir.Binary("+", total, term)),
            ir.Assign(kept, ir.Binary("-", after, total)),
            ir.Assign(self._error, ir.Binary("+", lost, self._error)),
            ir.Assign(total, after),
        )

    @property
    def value(self) -> ir.Expr:
        # An infinite sum leaves NaN as its error.
        finite = ir.Binary("==", self._error, self._error)
        return ir.Select(finite, ir.Binary("+", self._sum, self._error), self._sum)


def place(name: str, axis: int = 0) -> ir.Expr:
    """`thread`, `threads`, `group` or `groups`, along an axis of the launch."""
    return ir.Call(name, (build.integer(axis),), INT)
