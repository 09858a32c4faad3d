"""Finishing a kernel's reductions on the host, from each group's share."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from portamark import ir
from portamark.ir.functions import CARRIED
from portamark.transform.schedule import SLOT_BYTES, Schedule

_STEPS: dict[str, Callable[[Any, Any], Any]] = {
    **{"+": operator.add, "*": operator.mul, "min": min, "max": max, CARRIED: lambda old, new: new},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor},
    **{"and": lambda old, new: old and new, "or": lambda old, new: old or new},
}
FAULT = struct.Struct("=i")


class Results:
    def __init__(self, schedule: Schedule) -> None:
        self.count = len(schedule.reductions)
        kinds = [schedule.partial_type(reduction) for reduction in schedule.reductions]
        self._group = "".join(kind.slot_format for kind in kinds)
        parts = dict(enumerate(schedule.reductions))
        twins = {each.imaginary_of: k for k, each in parts.items()}
        # For each variable: how it is finished, and where its shares are, real and imaginary.
        self._variables = [
            (_finisher(each.op, each.var.type), k, twins.get(k))
            for k, each in parts.items()
            if each.imaginary_of is None
        ]

    def size(self, groups: int) -> int:
        return SLOT_BYTES * (1 + groups * self.count)

    def finish(self, memory: Any, groups: int, starts: Sequence[Any]) -> list[Any]:
        """Each variable's value after the loop, from `starts`, its value before."""
        shares = struct.unpack_from(f"={self._group * groups}", memory, SLOT_BYTES)
        return [
            finish(start, shares[real :: self.count])
            if imag is None
            else _complex(
                finish(start.real, shares[real :: self.count]),
                finish(start.imag, shares[imag :: self.count]),
            )
            for (finish, real, imag), start in zip(self._variables, starts, strict=False)
        ]


def _complex(real: Any, imag: Any) -> Any:
    number = complex(real, imag)
    return number if type(real) is float else np.result_type(real, np.complex64).type(number)


def _finisher(op: str, kind: ir.Type) -> Callable[[Any, Sequence[Any]], Any]:
    step, box = _STEPS[op], float if kind.weak and kind.is_float else kind.box
    if op == "+" and kind.is_float:
        return lambda start, shares: box(_float_sum([start, *shares]))
    if op in ("+", "*") and not kind.is_float:
        low, high = kind.limits

        def exactly(start: Any, shares: Sequence[Any]) -> Any:
            total = reduce(step, shares, int(start))
            return total if kind.weak else box((total - low) % (high - low + 1) + low)

        return exactly
    return lambda start, shares: step(start, box(reduce(step, shares)))


def _float_sum(terms: list[float]) -> float:
    try:
        return math.fsum(terms)
    except (OverflowError, ValueError):  # infinities
        return sum(map(float, terms))
