"""Which layout an array gets: the variant's, or that of the directives that named it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from portamark.backends.device import Target
from portamark.backends.targets import find_target
from portamark.errors import SourceError, UsageError, require_known, suggest
from portamark.ir.fields import Path, members, paths
from portamark.language.captures import unit_axis
from portamark.language.records import is_aligned
from portamark.language.transforms import LAYOUT_KINDS, Step, Transform
from portamark.runtime.frames import Array, Geometry
from portamark.transform.layouts import Layout, LayoutError, Level, arrange

SOURCE = "source"
LAYOUTS = (SOURCE, *LAYOUT_KINDS)
MAX_LANES = 1024
_DEFAULT = ""  # the device type of the clauses before any `device_type`
Identity = tuple[Geometry, np.dtype[Any]]


def identity(array: Array) -> Identity:
    return Geometry.of(array), array.dtype


def parse_layout(name: str) -> tuple[str, int | None]:
    """`aosoa:8` is AoSoA with 8 lanes."""
    kind, colon, lanes = str(name).partition(":")
    require_known("layout", kind, LAYOUTS)
    if not colon:
        return kind, None
    is_number = lanes.isascii() and lanes.isdecimal()
    if kind != "aosoa" or not is_number or not 1 <= int(lanes) <= MAX_LANES:
        raise UsageError(
            f"cannot read layout `{name}`: "
            f"only `aosoa` takes lanes, from 1 to {MAX_LANES}, as in `aosoa:8`"
        )
    return kind, int(lanes)


def _default_lanes(target: Target) -> int:
    return 32 if target.is_gpu else 16  # a warp; a cache line of float32


def layout_of(array: Array, name: str, target: Target, directed: Layout | None) -> Layout | None:
    """The layout to convert `array` to under the variant's layout `name`, or None to leave it.

    A variant's layout replaces the source's for records, and for arrays with marked fields.
    """
    layout = directed or Layout()
    kind, lanes = parse_layout(name)
    if kind != SOURCE and (array.dtype.names or layout.field_axis is not None):
        layout = Layout((Level((), kind, lanes or _default_lanes(target)),), (), layout.field_axis)
    if not array.size or not array.ndim:
        return None
    # Only the CPU backend can address numbers that are not aligned.
    usable = target.backend == "cpu" or is_aligned(array)
    return None if usable and _is_so_already(array, layout) else layout


def _is_so_already(array: Array, layout: Layout) -> bool:
    if layout.reshapes or any(level.path or level.hot for level in layout.levels):
        return False
    kind = layout.levels[0].kind if layout.levels else None
    if layout.field_axis is None or kind is None:
        return kind in (None, "aos")
    if kind == "aos":
        return unit_axis(array) == layout.field_axis
    return kind == "soa" and layout.field_axis == 0 and unit_axis(array) == array.ndim - 1


@dataclass(frozen=True)
class _Order:
    """A step with its values."""

    step: Step
    name: str
    array: Array
    path: Path
    numbers: tuple[int, ...]

    def error(self, problem: str, mend: str) -> SourceError:
        return SourceError(self.step.where, f"`{self.name}` {problem}", mend)


def directed(
    transform: Transform,
    values: Sequence[Sequence[Any]],
    target: Target,
    known: dict[Identity, Layout],
) -> dict[Identity, Layout]:
    """The new layouts on `target`. Other devices' are checked too, so a mistake shows anywhere."""
    by_array: dict[Identity, list[_Order]] = {}
    for step, (root, *numbers) in zip(transform.steps, values, strict=True):
        order = _order(step, root, numbers)
        by_array.setdefault(identity(order.array), []).append(order)
    preferred = (target.backend, "gpu" if target.is_gpu else "cpu", "*", _DEFAULT)
    layouts = {}
    for key, orders in by_array.items():
        before = known.get(key, Layout())
        choices = {
            device: _layout(before, its_orders, target)
            for device, its_orders in _by_device(orders).items()
        }
        layouts[key] = next((choices[device] for device in preferred if device in choices), before)
    return layouts


def _by_device(orders: list[_Order]) -> dict[str, list[_Order]]:
    """A device's clauses replace the defaults, but for `fields`, which comes first."""
    by_device: dict[str, list[_Order]] = {}
    for order in orders:
        for device in order.step.device_types or (_DEFAULT,):
            by_device.setdefault(device, []).append(order)
    marks = [order for order in by_device.get(_DEFAULT, ()) if order.step.kind == "fields"]
    return {
        device: marks + sorted(its_orders, key=lambda order: order.step.kind != "fields")
        for device, its_orders in by_device.items()
    }


def check_marks(transform: Transform, values: Sequence[Sequence[Any]]) -> None:
    """Check `fields` alone, once for each kind of array: every plain CPU call reaches it."""
    key = tuple(
        (getattr(root, "ndim", None), getattr(root, "dtype", None), *map(repr, numbers))
        for root, *numbers in values
    )
    if key not in transform.checked:
        directed(transform, values, find_target("cpu"), {})
        transform.checked.add(key)


def _order(step: Step, value: Any, numbers: Sequence[Any]) -> _Order:
    name, *rest = step.target
    while rest and not isinstance(value, np.ndarray):
        value = value.get(rest[0]) if isinstance(value, dict) else getattr(value, rest[0], None)
        name += f".{rest.pop(0)}"
    if not isinstance(value, np.ndarray) or not value.ndim:
        raise SourceError(step.where, f"`{name}` is not an array", "name the array to lay out")
    try:
        order = _Order(step, name, value, tuple(rest), tuple(map(operator.index, numbers)))
    except TypeError:
        raise SourceError(
            step.where, f"`{step.kind}` takes whole numbers", "use `//` to divide"
        ) from None
    known = [".".join(path) for path in paths(value.dtype)]
    for path in (order.path, *((*order.path, *field) for field in step.fields)):
        if path and path not in paths(value.dtype):
            mend = suggest(".".join(path), known) if known else "it is a plain array"
            raise order.error(f"has no field `{'.'.join(path)}`", mend)
    return order


def _layout(before: Layout, orders: list[_Order], target: Target) -> Layout:
    """A directive replaces the one before, unless it only marks the same fields again."""
    layout = Layout(field_axis=before.field_axis)
    for order in orders:
        layout = _with(layout, order, target)
        try:
            if order.array.size:
                arrange(layout, order.array.dtype, order.array.shape)
        except LayoutError as error:
            raise order.error(str(error), f"change this `{order.step.kind}`") from None
    only_marks = all(order.step.kind == "fields" for order in orders)
    return before if only_marks and layout.field_axis == before.field_axis else layout


def _with(layout: Layout, order: _Order, target: Target) -> Layout:
    kind, array = order.step.kind, order.array
    has_fields = members(array.dtype) or layout.field_axis is not None
    if kind in (*LAYOUT_KINDS, "split"):
        if layout.is_expanded or not has_fields:
            raise order.error(
                "has no fields here",
                f"mark an axis with `fields({order.name}: 0)`, or use `transpose`",
            )
        return _with_level(layout, order, target)
    if order.path:
        raise order.error(f"must be named whole in `{kind}`", "leave out the field")
    if kind == "fields":
        (axis,) = order.numbers
        if members(array.dtype) or array.ndim < 2 or not -array.ndim <= axis < array.ndim:
            raise order.error(
                f"has no axis {axis} that could be its fields",
                "name one axis of a plain array that has several",
            )
        return replace(layout, field_axis=axis % array.ndim)
    places_fields = layout.is_expanded or layout.levels
    if layout.field_axis is not None or (kind == "expand" and places_fields):
        raise order.error(f"already has a layout that `{kind}` cannot add to", "keep one of them")
    return replace(layout, reshapes=(*layout.reshapes, (kind, order.numbers)))


def _with_level(layout: Layout, order: _Order, target: Target) -> Layout:
    others = tuple(level for level in layout.levels if level.path != order.path)
    level = layout.level_of(order.path)
    if level.path != order.path:
        level = level._replace(path=order.path, hot=())
    if order.step.kind == "split":
        group = tuple((*order.path, *field) for field in order.step.fields)
        level = level._replace(hot=(*level.hot, group))
    else:
        (lanes,) = order.numbers or (_default_lanes(target),)
        if not 1 <= lanes <= MAX_LANES:
            raise order.error(f"cannot have {lanes} lanes", f"choose from 1 to {MAX_LANES}")
        level = level._replace(kind=order.step.kind, lanes=lanes)
    return replace(layout, levels=(*others, level))
