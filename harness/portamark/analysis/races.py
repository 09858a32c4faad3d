"""Finding two iterations of a parallel loop that get in each other's way.

A scattered update is refused outright. For the rest, indexes are worked out on a sample of a
launch's iterations, so that a report is always a real pair of iterations.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from portamark import ir
from portamark.analysis.dependence import conflicting_pairs, stay_apart
from portamark.analysis.flow import Access, Flow, extents, has_unknowns
from portamark.analysis.footprint import Footprint, Ranges
from portamark.analysis.formula import ON_ARRAYS, formula, is_computable
from portamark.errors import SourceError
from portamark.ir.types import UINT64
from portamark.ir.walk import names_in, walk

Pair = tuple[Access, Access]
Points = dict[str, Any]  # for each name, a number or its value at each sampled point
_SAMPLED_POINTS = 4096
_MAX_SEARCHES = 64  # a host loop that keeps changing a scalar must not pay for one at each launch


class Races:
    def __init__(self, flow: Flow, footprint: Footprint) -> None:
        self._flow, self._counters = flow, [loop.var.name for loop in flow.kernel.loops]
        self._parameters = [*flow.kernel.scalars, *extents(flow.kernel)]
        pairs = list(conflicting_pairs(flow)) if self._counters else []
        doubtful = [pair for pair in pairs if not stay_apart(flow, pair, self._counters)]
        for pair in doubtful:
            self._refuse_scattered_update(pair)
            if _reduces(pair) and not self._is_decidable(pair):
                raise self._error(pair, "may be used while other iterations add to it")
        self._pairs = sorted(filter(self._is_decidable, pairs), key=lambda pair: pair[1].writes)
        self._doubtful = [pair for pair in self._pairs if pair in doubtful]
        self._may_meet = footprint.overlap_test(self._doubtful)
        self._searched: set[tuple[Any, ...]] = set()
        self.suspected = bool(self._doubtful)

    def check(self, ranges: Ranges, values: Sequence[Any], may_wrap: bool) -> None:
        """Raise `SourceError` for a race in the launch with these scalars and extents."""
        if len(self._searched) >= _MAX_SEARCHES or not (
            may_wrap or self._may_meet(*ranges, *values)
        ):
            return
        named = zip(self._parameters, values, strict=True)
        known = {var.name: int(value) for var, value in named if not var.type.is_float}
        if (key := (ranges, *known.values())) in self._searched:
            return
        scalars = {name: np.array(value).astype(np.int64) for name, value in known.items()}
        with np.errstate(all="ignore"):
            for pair in self._pairs if may_wrap else self._doubtful:
                self._search(pair, scalars)
        self._searched.add(key)

    def _is_update(self, pair: Pair) -> bool:
        """`a[k] += x`, however it is spelt."""
        write, read = (access.node for access in pair)
        stores_result = isinstance(write, ir.Store) and not self._flow.is_uniform(write.value)
        return stores_result and isinstance(read, ir.Load) and write.index == read.index

    def _refuse_scattered_update(self, pair: Pair) -> None:
        index = pair[0].node.index
        regular = tuple(part for part in index if not has_unknowns(part))
        if (
            self._is_update(pair)
            and regular != index
            and not names_in(regular) >= {*self._counters}
        ):
            raise self._error(pair, "may be updated by several iterations at once")

    def _known(self, access: Access) -> set[str]:
        known = set(self._flow.scalars) | set(self._counters)
        for loop in access.place.loops:
            if all(_can_sample(bound, known) for bound in (loop.start, loop.stop, loop.step)):
                known.add(loop.var.name)
        return known

    def _is_decidable(self, pair: Pair) -> bool:
        """Data may keep two accesses apart, as colours do. It is not trusted to guard an update."""
        for access in pair:
            known, place = self._known(access), access.place
            needed = [*access.node.index]
            if not self._is_update(pair):
                needed += [*place.guards, *(loop.var for loop in place.loops)]
            if not all(_can_sample(each, known) for each in needed):
                return False
        return True

    def _search(self, pair: Pair, scalars: Points) -> None:
        firsts = [self._sample(access, scalars, None)[1] for access in pair]
        shifts = (
            np.abs(firsts[0] - firsts[1]).ravel()
            if all(f.size for f in firsts)
            else np.zeros(0, int)
        )
        (one, written), (other, touched) = (self._sample(a, scalars, shifts) for a in pair)
        if not len(one):
            return
        reached = np.concatenate([written, touched])
        elements = np.unique(reached, axis=0, return_inverse=True)[1].ravel()
        # Each element has two writers at hand, which differ if it has several at all.
        order = np.arange(len(written))
        for direction in (order, order[::-1]):
            writer = np.full(len(elements), -1)
            writer[elements[direction]] = direction
            met = writer[elements[len(written) :]]
            racing = np.flatnonzero((met >= 0) & (one[met] != other).any(axis=1))
            if len(racing):
                first, second = (self._spelt(p) for p in (one[met[racing[0]]], other[racing[0]]))
                if self._is_update(pair):
                    raise self._error(pair, f"is updated both when {first} and when {second}")
                verb = "written" if pair[1].writes else "read"
                raise self._error(pair, f"is {verb} when {second}, and written when {first}")

    def _sample(self, access: Access, scalars: Points, shifts: Any) -> tuple[Any, Any]:
        """Some iterations, and the element that each reaches. With no `shifts`, the first alone."""
        known = self._known(access)
        loops = [loop for loop in access.place.loops if loop.var.name in known]
        ends = np.arange(
            1 if shifts is None else max(2, round(_SAMPLED_POINTS ** (1 / len(loops))) // 2)
        )
        points: Points = {}
        for loop in loops:
            bounds = (loop.start, loop.stop, loop.step)
            start, stop, step = (_column(bound, scalars, points)[:, None] for bound in bounds)
            trips = np.maximum(0, -((start - stop) // step))
            chosen = ends + 0 * trips
            if shifts is not None:
                shifted = np.add.outer(shifts, [-1, 0, 1]).ravel() // np.maximum(1, np.abs(step))
                chosen = np.concatenate([chosen, trips - 1 - ends, shifted], axis=1)
            rows, columns = np.nonzero((chosen >= 0) & (chosen < trips))
            points = {name: values[rows] for name, values in points.items()}
            points[loop.var.name] = (start + chosen * step)[rows, columns]
        for guard in access.place.guards if shifts is not None else ():
            if _can_sample(guard, known):
                kept = _column(guard, scalars, points) != 0
                points = {name: values[kept] for name, values in points.items()}
        iterations = np.stack([points[name] for name in self._counters], axis=1)
        return iterations, np.stack(
            [_column(i, scalars, points) for i in access.node.index], axis=1
        )

    def _spelt(self, iteration: Any) -> str:
        names = (name.partition("#")[0].removesuffix("_next") for name in self._counters)
        return ", ".join(f"{name} = {value}" for name, value in zip(names, iteration, strict=True))

    def _error(self, pair: Pair, what: str) -> SourceError:
        directive, write, other = self._flow.kernel.where, pair[0].node, pair[1].node
        where = other.where or write.where
        assert directive is not None
        assert where is not None
        mend = f"write to a second array, or add `seq` to the directive on line {directive.line}"
        if _reduces(pair):
            where = (write if _reduces(pair[1:]) else other).where or where
            mend = "in this loop, only update a `reduction` array, and with its operator"
        elif self._is_update(pair):
            mend = "put `# pragma acc atomic` on the line above, or use a `reduction`"
        return SourceError(
            where, f"a race: one element of `{write.array.name.partition('#')[0]}` {what}", mend
        )


def _reduces(accesses: Sequence[Access]) -> bool:
    return any(isinstance(each.node, ir.Atomic) and each.node.reduces for each in accesses)


def _can_sample(value: ir.Expr, known: Collection[str]) -> bool:
    """Samples are worked out in int64, which has neither the range nor the shifts of uint64."""
    kinds = (node.type for node in walk(value) if isinstance(node, ir.Expr))
    return is_computable(value, known) and UINT64 not in kinds


def _column(value: ir.Expr, scalars: Mapping[str, Any], points: Points) -> Any:
    given = {**scalars, **points}
    names = {name: f"v{k}" for k, name in enumerate(given)}
    result = eval(formula(value, names), ON_ARRAYS | {names[n]: v for n, v in given.items()})
    count = len(next(iter(points.values()))) if points else 1
    return np.broadcast_to(np.asarray(result).astype(np.int64), (count,))
