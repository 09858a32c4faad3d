"""Data clauses as claims about the code. Movement is inferred: a false claim is an error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from portamark import ir
from portamark.analysis.footprint import Box, Region
from portamark.errors import SourceError
from portamark.language.directives import Clause
from portamark.runtime.frames import Array
from portamark.runtime.kernels import Analysed
from portamark.runtime.sites import share_memory


def arrays_of(clause: Clause, values: Sequence[Any]) -> list[Array]:
    """OpenACC lets a clause name scalars too, which need nothing here."""
    for value in values:
        if not isinstance(value, np.ndarray | np.generic | int | float):
            problem = f"`{clause.name}` takes arrays, not a {type(value).__name__}"
            raise SourceError(clause.where, problem, "name each array")
    return [value for value in values if isinstance(value, np.ndarray)]


def part(array: Array, box: Box | None) -> Array:
    return array[tuple(slice(start, max(0, stop)) for start, stop in box)] if box else array[:0]


class Claim:
    """One clause of a `data` region, while that region runs."""

    def __init__(self, clause: Clause, values: Sequence[Any], open_claims: list[Claim]) -> None:
        self._clause, self._open = clause, open_claims
        self._arrays = arrays_of(clause, values)
        self._unwritten = list(self._arrays) if clause.name in ("copyout", "create") else []

    def __enter__(self) -> None:
        self._open.append(self)

    def __exit__(self, *error: object) -> None:
        self._open.remove(self)

    def supplied(self, array: Array) -> None:
        self._unwritten = [each for each in self._unwritten if not share_memory(each, array)]

    def check(self, kernel: Analysed, arrays: Sequence[Array], regions: Sequence[Region]) -> None:
        uses = list(zip(kernel.kernel.arrays, arrays, regions, strict=True))
        for named, array, region in uses:
            accesses = [access.node for access in kernel.flow.of(named)]
            written, read = part(array, region.written), part(array, region.read)
            if self._clause.name == "copyin" and any(
                share_memory(a, written) for a in self._arrays
            ):
                raise self._error(
                    next(a for a in accesses if not isinstance(a, ir.Load)), "stores into"
                )
            reads_first = accesses and not isinstance(accesses[0], ir.Store)
            if reads_first and any(share_memory(each, read) for each in self._unwritten):
                raise self._error(accesses[0], "needs the values of")
        for _, array, region in uses:
            self.supplied(part(array, region.written))

    def _error(self, access: ir.Load | ir.Store | ir.Atomic, does: str) -> SourceError:
        assert access.where is not None
        name = access.array.name.partition("#")[0]
        problem = (
            f"`{self._clause.name}` contradicts line {access.where.line}, which {does} `{name}`"
        )
        return SourceError(self._clause.where, problem, "use `copy`, or leave the clause out")
