"""Records as their leaves: the fields that hold plain numbers.

A kernel sees each leaf as an array of its own, with the record array's axes and then those of any
array fields on the way to it. A complex number is a record of `real` and `imag`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from portamark.ir.types import ELEMENT_TYPES

Path = tuple[str, ...]
DType = np.dtype[Any]
PARTS = ("real", "imag")
COMPLEX_TYPES = {"complex64": "float32", "complex128": "float64"}


def members(dtype: DType) -> dict[str, tuple[DType, int]]:
    """Each field's dtype and offset. A plain number has none."""
    if dtype.name in COMPLEX_TYPES and dtype.isnative:
        part = np.dtype(COMPLEX_TYPES[dtype.name])
        return {name: (part, position * part.itemsize) for position, name in enumerate(PARTS)}
    fields = dtype.fields
    if fields is None:
        return {}
    return {name: (fields[name][0], fields[name][1]) for name in dtype.names or ()}


def unpacked(dtype: DType) -> tuple[DType, tuple[int, ...]]:
    """The element and the shape of a field, which may be an array of arrays."""
    shape: tuple[int, ...] = ()
    while dtype.shape:
        dtype, shape = dtype.base, shape + dtype.shape
    return dtype, shape


def is_number(dtype: DType) -> bool:
    return dtype.name in ELEMENT_TYPES and dtype.isnative


def dense_strides(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    return tuple(size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class Leaf:
    """Text, dates and other types that kernels lack are bytes here, so that they can be copied."""

    path: Path
    dtype: DType
    offset: int = 0  # in a record, in bytes
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()

    def of(self, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        view = np.asarray(array)
        for name in self.path:
            view = view[name] if view.dtype.names else getattr(view, name)
        return view if is_number(view.dtype) else view.view((np.uint8, (view.itemsize,)))


@lru_cache(maxsize=256)
def leaves(dtype: DType) -> dict[Path, Leaf]:
    return {leaf.path: leaf for leaf in _leaves(Leaf((), dtype)) if math.prod(leaf.shape)}


def _leaves(at: Leaf) -> Iterator[Leaf]:
    inside = members(at.dtype)
    for name, (field, offset) in inside.items():
        element, shape = unpacked(field)
        strides = at.strides + dense_strides(shape, element.itemsize)
        yield from _leaves(
            Leaf((*at.path, name), element, at.offset + offset, at.shape + shape, strides)
        )
    if is_number(at.dtype):
        yield at
    elif not inside:
        shape = (*at.shape, at.dtype.itemsize)
        yield Leaf(at.path, np.dtype(np.uint8), at.offset, shape, (*at.strides, 1))


def paths(dtype: DType) -> list[Path]:
    """Every field at every level."""
    found = (leaf[:length] for leaf in leaves(dtype) for length in range(1, len(leaf) + 1))
    return list(dict.fromkeys(found))
