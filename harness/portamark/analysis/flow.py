"""Every access and check of a kernel, in terms of its loop counters and scalars.

Integer variables are replaced by their values. Where a value comes from memory, or from an earlier
trip of a loop, it gets a name of its own (`k@3`), so that one name always means one value.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace
from functools import partial

from portamark import ir
from portamark.ir.build import negated
from portamark.ir.types import BOOL
from portamark.ir.walk import assigned_in, contains, map_children, names_in, walk

_LARGEST_SUBSTITUTED = 48  # nodes; repeated substitution would otherwise grow without bound


@dataclass(frozen=True)
class Place:
    """The loops around a use, outermost first, and conditions that hold whenever it runs."""

    loops: tuple[ir.Range, ...]
    guards: tuple[ir.Expr, ...] = ()

    def given(self, condition: ir.Expr) -> Place:
        return replace(self, guards=(*self.guards, condition))


@dataclass(frozen=True, eq=False)
class Access:
    node: ir.Load | ir.Store | ir.Atomic
    place: Place

    @property
    def writes(self) -> bool:
        return not isinstance(self.node, ir.Load)


@dataclass
class Flow:
    kernel: ir.Kernel
    accesses: list[Access] = field(default_factory=list)  # to arguments, in the order they happen
    checks: list[tuple[ir.Check, Place]] = field(default_factory=list)
    origins: dict[str, ir.Expr] = field(default_factory=dict)  # of the named values that have one

    def __post_init__(self) -> None:
        self.scalars = uniform_names(self.kernel)
        _Walker(self).block(self.kernel.body, Place(self.kernel.loops))

    def is_uniform(self, value: ir.Expr) -> bool:
        """Whether every iteration of a launch sees the same value."""
        return not contains(value, ir.Load) and names_in(value) <= self.scalars

    def of(self, array: ir.Array) -> list[Access]:
        return [access for access in self.accesses if access.node.array == array]


def has_unknowns(value: ir.Expr) -> bool:
    """Whether `value` depends on memory or on an earlier trip of a loop."""
    return contains(value, ir.Load) or any("@" in name for name in names_in(value))


def extents(kernel: ir.Kernel) -> list[ir.Var]:
    found = (array.extent(axis) for array in kernel.arrays for axis in range(array.rank))
    return [extent for extent in found if isinstance(extent, ir.Var)]


def uniform_names(kernel: ir.Kernel) -> set[str]:
    return {var.name for var in (*kernel.scalars, *extents(kernel))}


def jumps(block: ir.Block, *kinds: type[ir.Node]) -> bool:
    """Whether `block` has such a jump for the loop around it."""
    return any(
        isinstance(statement, kinds)
        or (isinstance(statement, ir.If) and jumps((*statement.then, *statement.otherwise), *kinds))
        for statement in block
    )


def _leaves(block: ir.Block) -> bool:
    return bool(block) and isinstance(block[-1], ir.Break | ir.Continue)


class _Walker:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._values: dict[str, ir.Expr] = {}
        self._serials = itertools.count()

    def _unknown(self, var: ir.Var) -> ir.Var:
        return ir.Var(f"{var.name}@{next(self._serials)}", var.type)

    def _define(self, var: ir.Var, value: ir.Expr) -> None:
        size = sum(1 for _ in itertools.islice(walk(value), _LARGEST_SUBSTITUTED + 1))
        if var.type.is_float or size > _LARGEST_SUBSTITUTED or contains(value, ir.Load):
            named = self._unknown(var)
            self._flow.origins[named.name], value = value, named
        self._values[var.name] = value

    def block(self, block: ir.Block, place: Place) -> None:
        for statement in block:
            match statement:
                case ir.Assign(target, value):
                    self._define(target, self.expression(value, place))
                case ir.If():
                    place = self._branch(statement, place)
                case ir.For(loop, body):
                    bounds = (loop.start, loop.stop, loop.step)
                    start, stop, step = (self.expression(bound, place) for bound in bounds)
                    resolved = ir.Range(loop.var, start, stop, step)
                    self._repeat(body, replace(place, loops=(*place.loops, resolved)))
                case ir.Forever(body):
                    self._repeat(body, place)
                case ir.Store() | ir.Atomic():
                    if isinstance(statement, ir.Atomic) and (old := statement.captured):
                        self._values[old.name] = self._unknown(old)
                    self._record(
                        map_children(statement, partial(self.expression, place=place)), place
                    )
                case ir.Reduce(value=value):
                    self.expression(value, place)

    def _branch(self, branch: ir.If, place: Place) -> Place:
        """Walk both sides, and give the place of whatever follows."""
        test, before = self.expression(branch.condition, place), self._values
        outcomes = []
        for side, holds in ((branch.then, test), (branch.otherwise, negated(test))):
            self._values = dict(before)
            self.block(side, place.given(holds))
            if not _leaves(side):
                outcomes.append((self._values, holds, side))
        if len(outcomes) == 1:
            self._values, holds, _ = outcomes[0]
            place = place.given(holds)
        elif outcomes:
            then, otherwise = (values for values, _, _ in outcomes)
            self._values = otherwise | then
            for var in dict.fromkeys(assigned_in(branch)):
                if var.name in then and otherwise.get(var.name, then[var.name]) != then[var.name]:
                    self._define(var, ir.Select(test, then[var.name], otherwise[var.name]))
        if any(jumps(side, ir.Break, ir.Continue) for _, _, side in outcomes):
            place = place.given(self._unknown(ir.Var("reached", BOOL)))
        return place

    def _repeat(self, body: ir.Block, place: Place) -> None:
        changed = [node.target for node in walk(body) if isinstance(node, ir.Assign)]
        if jumps(body, ir.Break):
            place = place.given(self._unknown(ir.Var("reached", BOOL)))
        self._values |= {var.name: self._unknown(var) for var in changed}
        self.block(body, place)
        self._values |= {var.name: self._unknown(var) for var in changed}

    def expression(self, node: ir.Expr, place: Place) -> ir.Expr:
        match node:
            case ir.Var(name):
                return self._values.get(name, node)
            case ir.Select(condition, then, otherwise):
                test = self.expression(condition, place)
                then = self.expression(then, place.given(test))
                return ir.Select(test, then, self.expression(otherwise, place.given(negated(test))))
            case ir.Binary("and" | "or" as op, left, right):
                left = self.expression(left, place)
                reached = place.given(left if op == "and" else negated(left))
                return ir.Binary(op, left, self.expression(right, reached))
        resolved = map_children(node, lambda child: self.expression(child, place))
        if isinstance(resolved, ir.Check):
            self._flow.checks.append((resolved, place))
        elif isinstance(resolved, ir.Load):
            self._record(resolved, place)
        return resolved

    def _record(self, node: ir.Load | ir.Store | ir.Atomic, place: Place) -> None:
        if node.array.shape is None:
            self._flow.accesses.append(Access(node, place))
