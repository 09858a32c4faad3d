"""The kernel that copies some fields of some records from one layout to another."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from portamark import ir
from portamark.analysis.linear import linear
from portamark.ir import build
from portamark.ir.walk import memory_accesses
from portamark.transform.addressing import flatten, is_bytewise

_MAX_UNROLLED = 256  # numbers in a record; more are copied in loops


class Copy(NamedTuple):
    """`inner` is the part of each axis to copy, or None for an axis of the records."""

    target: ir.Array
    source: ir.Array
    inner: tuple[range | None, ...]


def conversion(copies: Sequence[Copy], inward: bool) -> ir.Kernel:
    """From the caller's array if `inward`, else to it.

    Its scalars are the start and the stop along each axis of the records.
    """
    rank = copies[0].inner.count(None)
    bounds = [(build.counter(f"i{k}.first"), build.counter(f"i{k}.end")) for k in range(rank)]
    loops = tuple(
        ir.Range(build.counter(f"i{k}"), *ends, build.ONE) for k, ends in enumerate(bounds)
    )
    numbers = sum(
        math.prod(len(part) for part in copy.inner if part is not None) for copy in copies
    )
    body = [each for copy in copies for each in _statements(copy, loops, numbers <= _MAX_UNROLLED)]

    def place_in_record(statement: ir.Stmt) -> int:
        accesses = memory_accesses(flatten((statement,)))
        given = next(each for each in accesses if isinstance(each, ir.Load) == inward)
        return linear(given.index[0]).constant * (
            1 if is_bytewise(given.array) else given.array.type.size
        )

    body.sort(key=place_in_record)  # neighbours then share their transposes while in registers
    name = "convert_in" if inward else "convert_out"
    arrays = tuple(array for copy in copies for array in (copy.target, copy.source))
    return ir.Kernel(name, loops, tuple(body), arrays, tuple(itertools.chain(*bounds)))


def _statements(copy: Copy, loops: tuple[ir.Range, ...], unrolled: bool) -> ir.Block:
    records = iter(loops)
    choices: list[Sequence[ir.Expr]] = []
    inner: list[ir.Range] = []
    for axis, part in enumerate(copy.inner):
        if part is None:
            choices.append([next(records).var])
        elif unrolled:
            choices.append([build.integer(position) for position in part])
        else:
            var = build.counter(f"{copy.target.name}.k{axis}")
            inner.append(build.loop(var, part.start, part.stop, ()).range)
            choices.append([var])
    stores = (
        ir.Store(copy.target, index, ir.Load(copy.source, index))
        for index in itertools.product(*choices)
    )
    return build.nest(tuple(inner), tuple(stores))
