"""Records inside a kernel. Each is a view, as in NumPy, and ends in the arrays of its leaves."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from portamark import ir
from portamark.ir import build
from portamark.ir.fields import (
    COMPLEX_TYPES,
    DType,
    Leaf,
    Path,
    is_number,
    leaves,
    members,
    unpacked,
)
from portamark.language.captures import unit_axis
from portamark.language.complexes import Complex


@dataclass(frozen=True)
class View:
    """An array with its leading axes already indexed, such as `a[j]`."""

    array: ir.Array
    index: tuple[ir.Expr, ...] = ()
    writable: bool = True

    @property
    def shape(self) -> tuple[ir.Expr, ...]:
        return tuple(map(self.array.extent, range(len(self.index), self.array.rank)))

    @property
    def dtype(self) -> DType:
        return self.array.type.dtype

    def at(self, *index: ir.Expr) -> View:
        return replace(self, index=(*self.index, *index))


@dataclass(frozen=True)
class Records:
    """The same for records or complex numbers. `path` leads from the argument to these."""

    dtype: DType
    shape: tuple[ir.Expr, ...]
    leaf: Callable[[Path], ir.Array]
    has_attributes: bool = False  # `p[i].x` works on a record array only
    path: Path = ()
    index: tuple[ir.Expr, ...] = ()
    name: str = ""  # of the argument

    @property
    def is_complex(self) -> bool:
        return self.dtype.name in COMPLEX_TYPES and self.dtype.isnative

    def at(self, *index: ir.Expr) -> Records:
        return replace(self, index=(*self.index, *index), shape=self.shape[len(index) :])

    def member(self, name: str) -> View | Records:
        (element, shape), path = unpacked(members(self.dtype)[name][0]), (*self.path, name)
        if is_number(element):
            return View(self.leaf(path), self.index)
        return replace(
            self, dtype=element, shape=(*self.shape, *map(build.integer, shape)), path=path
        )

    def as_bytes(self) -> View:
        """A field of a type that kernels lack, for copying."""
        return View(self.leaf(self.path), self.index)


def loaded(found: View | Records) -> View | Records | ir.Expr | Complex:
    """A number is read at once. Anything larger stays a view."""
    if found.shape or (isinstance(found, Records) and not found.is_complex):
        return found
    if isinstance(found, View):
        return ir.Load(found.array, found.index)
    return Complex(
        *(ir.Load(found.leaf((*found.path, part)), found.index) for part in members(found.dtype))
    )


def has_overlapping_fields(dtype: DType) -> bool:
    inside = sorted(members(dtype).values(), key=lambda member: member[1])
    overlap = any(
        at + field.itemsize > after for (field, at), (_, after) in itertools.pairwise(inside)
    )
    return overlap or any(has_overlapping_fields(unpacked(field)[0]) for field, _ in inside)


def ambiguous_field(dtype: DType) -> str | None:
    """A dotted name that two leaves have, as a field `a.b` and the `b` of a field `a` would."""
    spellings = Counter(".".join(path) for path in leaves(dtype))
    return next((spelt for spelt, count in spellings.items() if count > 1), None)


def alignment(array: np.ndarray[Any, Any]) -> int:
    """The widest of its numbers' sizes that divides the address of every element."""
    strides = (
        stride for stride, extent in zip(array.strides, array.shape, strict=True) if extent > 1
    )
    widest = max((leaf.dtype.itemsize for leaf in leaves(array.dtype).values()), default=1)
    return math.gcd(widest, array.ctypes.data, array.itemsize, *strides) if array.size else 0


def _is_aligned(array: np.ndarray[Any, Any], leaf: Leaf) -> bool:
    parts = (alignment(array), leaf.offset, *leaf.strides)
    return not array.size or not any(part % leaf.dtype.itemsize for part in parts)


def is_aligned(array: np.ndarray[Any, Any]) -> bool:
    return all(_is_aligned(array, leaf) for leaf in leaves(array.dtype).values())


def leaf_array(name: str, array: np.ndarray[Any, Any], leaf: Leaf) -> ir.Array:
    """A leaf where the caller has it. Leaves of one type share a pointer, as a C struct's would."""
    rank, size, along = array.ndim, leaf.dtype.itemsize, unit_axis(array)
    bytewise = not _is_aligned(array, leaf)
    made = ir.Array(
        ".".join((name, *leaf.path)),
        ir.Type(leaf.dtype.name),
        rank + len(leaf.shape),
        along,
        inner=leaf.shape,
    )
    if not array.size or (not leaf.path and not bytewise):
        return made
    unit = 1 if bytewise else size
    strides = [*(array.itemsize if axis == along else None for axis in range(rank)), *leaf.strides]
    digits = (
        ir.Digit.of_axis(axis, None if stride is None else stride // unit)
        for axis, stride in enumerate(strides)
    )
    mixed = len({each.dtype for each in leaves(array.dtype).values()}) > 1
    memory = f"{name}{f'.{leaf.dtype}' * mixed}{'.unaligned' * bytewise}"
    return replace(
        made, placement=ir.Placement(memory, tuple(digits), leaf.offset // unit, bytewise)
    )
