"""A copy for each CPU thread of a small array that a loop only updates atomically."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from portamark import ir
from portamark.ir import build
from portamark.ir.functions import identity
from portamark.ir.walk import find, memory_accesses, rewrite
from portamark.transform.addressing import flatten
from portamark.transform.atomics import unguarded

WORTH = build.counter("private.")  # the most elements whose merging a thread's updates pay for
_MOST_BYTES = 2**18  # of a thread's stack


class Privates:
    """A launch uses a copy if the array fits in it. `body` has both forms of each update."""

    def __init__(self, body: ir.Block) -> None:
        kinds: dict[ir.Array, set[str | None]] = {}
        for access in memory_accesses(body):
            op = access.op if isinstance(access, ir.Atomic) and access.is_plain_update else None
            kinds.setdefault(access.array, set()).add(op)
        self._ops = {
            array: op
            for array, (op, *others) in kinds.items()
            if op and not others and not array.shape and not array.type.is_bool
        }
        self._capacity = _MOST_BYTES // max(1, sum(array.type.size for array in self._ops))
        self.body = rewrite(body, self._either) if self._ops else body
        self.notes = [
            f"each thread updates a copy of `{array.name.partition('#')[0]}`, "
            f"if that has at most {self._capacity:,} elements"
            for array in self._ops
        ]

    def _copy(self, array: ir.Array) -> ir.Array:
        return ir.Array(f"{array.name}.copy", array.type, 1, shape=(self._capacity,))

    def _size(self, array: ir.Array) -> ir.Expr:
        return reduce(build.multiply, map(array.extent, range(array.rank)), build.integer(1))

    def _is_used(self, array: ir.Array) -> ir.Expr:
        return build.binary("<=", self._size(array), build.least(WORTH, self._capacity))

    def _place(self, array: ir.Array, index: tuple[ir.Expr, ...]) -> tuple[ir.Expr]:
        place: ir.Expr = build.ZERO
        for axis, part in enumerate(index):
            place = build.add(build.multiply(place, array.extent(axis)), part)
        return (place,)

    def _either(self, node: ir.Node) -> ir.Stmt | None:
        if not isinstance(node, ir.Atomic) or node.array not in self._ops:
            return None
        own = replace(node, array=self._copy(node.array), index=self._place(node.array, node.index))
        return ir.If(self._is_used(node.array), (own,), (node,))

    def around(self, work: ir.Block) -> ir.Block:
        """A thread's flat `work`, between the clearing of its copies and their merging."""
        if not self._ops:
            return work
        before, after = list[ir.Stmt](), list[ir.Stmt]()
        for array, op in self._ops.items():
            index = tuple(build.counter(f"{array.name}.k{axis}") for axis in range(array.rank))
            axes = tuple(
                ir.Range(var, build.ZERO, array.extent(axis), build.ONE)
                for axis, var in enumerate(index)
            )
            copy, place, nothing = (
                self._copy(array),
                self._place(array, index),
                identity(op, array.type),
            )
            share = ir.Load(copy, place)
            # An element that no iteration updates may not even be on the device.
            merge = ir.If(ir.Binary("!=", share, nothing), (ir.Atomic(op, array, index, share),))
            for block, step in ((before, ir.Store(copy, place, nothing)), (after, merge)):
                block.append(ir.If(self._is_used(array), build.nest(axes, (step,))))
        own = {each for each in find(work, ir.Atomic) if each.array.shape}
        work = rewrite(
            work, lambda n: unguarded(n) if isinstance(n, ir.Atomic) and n in own else None
        )
        return (*flatten(tuple(before)), *work, *flatten(tuple(after)))
