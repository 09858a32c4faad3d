"""The types of values in a kernel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

ELEMENT_TYPES = (
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    "float32",
    "float64",
)


@dataclass(frozen=True)
class Type:
    """A NumPy scalar type. A weak one is Python's own, which gives way as NumPy 2 says."""

    name: str
    weak: bool = False
    lanes: int = 1

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.name)

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def is_bool(self) -> bool:
        return self.dtype.kind == "b"

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    @property
    def is_signed(self) -> bool:
        return self.dtype.kind == "i"

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer or bool type."""
        if self.is_bool:
            return 0, 1
        info = np.iinfo(self.dtype)
        return int(info.min), int(info.max)

    @property
    def slot_format(self) -> str:
        """For `struct`: this type at the start of 8 bytes."""
        letter = {"int64": "q", "uint64": "Q"}.get(self.name, self.dtype.char)
        return f"{letter}{8 - self.size}x"

    def with_lanes(self, lanes: int) -> Type:
        return replace(self, lanes=lanes)

    def box(self, value: Any) -> Any:
        """`value` as the object that CPython would hold."""
        boxed = self.dtype.type(value)
        return boxed.item() if self.weak else boxed

    def __str__(self) -> str:
        return self.name.removesuffix("64") if self.weak else self.name


BOOL = Type("bool")
UINT8 = Type("uint8")
INT32 = Type("int32")
UINT32 = Type("uint32")
INT64 = Type("int64")
UINT64 = Type("uint64")
FLOAT32 = Type("float32")
FLOAT64 = Type("float64")
PYTHON_BOOL = Type("bool", weak=True)
INT = Type("int64", weak=True)
FLOAT = Type("float64", weak=True)

_PYTHON_TYPES: dict[type, Type] = {bool: PYTHON_BOOL, int: INT, float: FLOAT}


def type_of_class(kind: object) -> Type | None:
    """The type that a scalar class, such as `float` or `np.int32`, stands for."""
    if not isinstance(kind, type):
        return None
    if kind in _PYTHON_TYPES:
        return _PYTHON_TYPES[kind]
    if kind in np.sctypeDict.values() and np.dtype(kind).name in ELEMENT_TYPES:
        return Type(np.dtype(kind).name)
    return None
