"""The host values that a loop uses, found again at each launch.

The loop's own free names come first. Whatever it reaches through them (an attribute, an item, a
helper's global) is a path from an earlier slot, added when the translator first meets it.
"""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from portamark.ir.types import type_of_class

MISSING = object()
ARRAY_CLASSES = frozenset({np.ndarray, np.memmap, np.recarray})
_FIXED_MODULES = (math, np)

Step = Callable[[Any, Any], Any]


def global_of(function: FunctionType, name: str) -> object:
    """What `name` means inside `function`, where it is not a local."""
    free = function.__code__.co_freevars
    if name in free and function.__closure__:
        return function.__closure__[free.index(name)].cell_contents
    return function.__globals__[name] if name in function.__globals__ else getattr(builtins, name)


def default_of(function: FunctionType, position: int | str) -> object:
    defaults: Any = function.__kwdefaults__ if isinstance(position, str) else function.__defaults__
    return defaults[position]


def extent_of(array: np.ndarray[Any, Any], axis: int) -> int:
    extent: int = array.shape[axis]
    return extent


@dataclass(frozen=True)
class Captured:
    """A host value. One with no slot is the same at every launch."""

    value: Any
    label: str
    slot: int | None = None
    constant: bool = False  # spelt in capitals at module level, so it is compiled in


class Captures:
    def __init__(self, roots: list[str]) -> None:
        self.roots = roots
        self.paths: list[tuple[Step, int, Hashable]] = []
        self.pinned: list[int] = []  # slots whose values are compiled in

    def resolve(self, roots: tuple[Any, ...]) -> list[Any]:
        values = list(roots)
        for step, parent, key in self.paths:
            values.append(_follow(step, values[parent], key))
        return values

    def child(self, parent: Captured, step: Step, key: Hashable, label: str) -> Captured:
        value = _follow(step, parent.value, key)
        if parent.slot is None or any(parent.value is module for module in _FIXED_MODULES):
            return Captured(value, label)
        path = (step, parent.slot, key)
        if path not in self.paths:
            self.paths.append(path)
        constant = (
            parent.constant if step is operator.getitem else step is global_of and _shouts(key)
        )
        return Captured(value, label, len(self.roots) + self.paths.index(path), constant)

    def pin(self, captured: Captured) -> None:
        if captured.slot is not None and captured.slot not in self.pinned:
            self.pinned.append(captured.slot)


def _shouts(name: Hashable) -> bool:
    return isinstance(name, str) and name.isupper()


def _follow(step: Step, parent: object, key: Hashable) -> object:
    try:
        return step(parent, key)
    except (AttributeError, LookupError, TypeError, ValueError):
        return MISSING  # the path belongs to a call with other arguments, or gets a diagnostic


def kind_of(value: Any) -> Any:
    """What a translation depends on, for anything but an array."""
    kind = type(value)
    if kind is FunctionType:
        return value.__code__
    if kind in (tuple, list) or isinstance(value, tuple):
        return kind, len(value)
    if kind is str or value is None or isinstance(value, np.dtype | type | np.ufunc):
        return kind, value
    if kind is type(math) or kind is type(len):
        return value
    if callable(value) and not type_of_class(kind):
        return kind, getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    return kind


def unit_axis(array: np.ndarray[Any, Any]) -> int | None:
    """The axis along which elements are adjacent."""
    axes = [axis for axis, stride in enumerate(array.strides) if stride == array.itemsize]
    return axes[-1] if axes and array.size else None
