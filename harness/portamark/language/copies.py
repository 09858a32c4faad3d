"""Assigning a whole record, array field or complex element, one leaf at a time."""

from __future__ import annotations

import ast
import math
from dataclasses import replace
from typing import TYPE_CHECKING

from portamark import ir
from portamark.ir import build
from portamark.ir.fields import DType, is_number, leaves, members
from portamark.ir.walk import contains
from portamark.language.complexes import Complex
from portamark.language.records import Records, View, loaded
from portamark.language.scope import MAX_UNROLLED_TRIPS, Value

if TYPE_CHECKING:
    from portamark.language.expressions import Expressions

_LONGEST_UNROLLED = 4


def store(
    expressions: Expressions,
    target: View | Records,
    value: Value,
    node: ast.expr,
    source: ast.expr | None = None,
) -> None:
    """`node = source`, which are `target` and `value`. Fields pair off by position, as in NumPy."""
    ops = expressions.at(node)
    if isinstance(value, View | Records):
        value = expressions.located(loaded(value), source or node)
    if target.shape:
        _store_each(expressions, target, value, node)
    elif isinstance(target, View):
        kind = target.array.type
        number = ops.convert(
            expressions.as_scalar(value, source or node), kind, strict=kind.is_signed
        )  # as NumPy does
        expressions.builder.emit(ir.Store(target.array, target.index, number, where=ops.where))
    elif target.is_complex:
        number = expressions.as_number(value, source or node)
        if isinstance(number, Complex) and contains(number.imag, ir.Load):
            number = replace(number, imag=expressions.builder.snapshot(number.imag))
        parts = (number.real, number.imag) if isinstance(number, Complex) else (number, build.ZERO)
        for name, part in zip(members(target.dtype), parts, strict=True):
            store(expressions, target.member(name), part, node)
    elif not members(target.dtype):
        if not isinstance(value, Records) or value.shape or value.dtype != target.dtype:
            problem = f"field `{'.'.join(target.path)}` has type {target.dtype}, which a kernel can only copy"
            raise ops.error(problem, "assign the other fields one by one")
        store(expressions, target.as_bytes(), value.as_bytes(), node)
    else:
        for name, part in zip(
            members(target.dtype), _fields(expressions, target, value, node), strict=True
        ):
            store(expressions, target.member(name), part, node)


def _fields(
    expressions: Expressions, target: Records, value: Value, node: ast.expr
) -> tuple[Value, ...]:
    count = len(members(target.dtype))
    if isinstance(value, ir.Node | Complex):
        return (expressions.frozen(value),) * count
    parts = expressions.sequence(value, node)
    if isinstance(value, Records) and not value.shape:
        parts = tuple(map(value.member, members(value.dtype)))
    if parts is None or len(parts) != count:
        problem = f"this record has {count} fields, and what is assigned to it does not"
        raise expressions.at(node).error(problem, "assign a record or a tuple of as many")
    return parts


def _store_each(
    expressions: Expressions, target: View | Records, value: Value, node: ast.expr
) -> None:
    ops, extent = expressions.at(node), target.shape[0]
    if not isinstance(extent, ir.Const):
        raise ops.error("this is a whole row, and a kernel stores single elements", "loop over it")
    length = int(extent.value)
    items = (
        None
        if isinstance(target, Records)
        and isinstance(value, tuple)
        and len(target.shape) == 1
        and not target.is_complex
        else expressions.sequence(value, node)
    )
    is_row = isinstance(value, View | Records) and len(value.shape) >= len(target.shape)
    if (items is not None and len(items) != length) or (
        is_row and getattr(value, "shape", ()) != target.shape
    ):
        raise ops.error("the two sides have different shapes", "copy the elements in a loop")
    whole = (
        value
        if items is not None or isinstance(value, View | Records)
        else expressions.frozen(value)
    )

    def store_at(position: ir.Expr) -> None:
        part = whole.at(position) if is_row and isinstance(whole, View | Records) else whole
        store(expressions, target.at(position), part, node)

    if items is not None:
        for number, item in enumerate(items):
            store(expressions, target.at(build.integer(number)), item, node)
    elif length <= _LONGEST_UNROLLED or (
        isinstance(target, View)
        and target.array.shape
        and math.prod(target.array.shape) <= MAX_UNROLLED_TRIPS
    ):
        for number in range(length):
            store_at(build.integer(number))
    else:
        counter = expressions.builder.temporary(extent.type, "k")
        with expressions.builder.nested() as body:
            store_at(counter)
        expressions.builder.emit(build.loop(counter, 0, length, tuple(body)))


def local_like(
    expressions: Expressions, dtype: DType, shape: tuple[int, ...], node: ast.expr
) -> View | Records:
    """A local array of numbers, complex numbers or records."""
    context, where = expressions.context, expressions.at(node).where
    arrays = {
        path: context.local_array(
            ".".join(("local", *path)),
            ir.Type(leaf.dtype.name),
            (*(shape or (1,)), *leaf.shape),
            where,
        )
        for path, leaf in leaves(dtype).items()
    }
    found = (
        arrays[()]
        if is_number(dtype)
        else Records(
            dtype, tuple(map(build.integer, shape or (1,))), lambda path: arrays[path].array
        )
    )
    return found if shape else found.at(build.ZERO)


def copied(expressions: Expressions, original: View | Records, node: ast.expr) -> View | Records:
    """`original.copy()`."""
    shape = tuple(int(extent.value) for extent in original.shape if isinstance(extent, ir.Const))
    if len(shape) != len(original.shape):
        raise expressions.unsupported(node, "a copy of a row", "copy the elements in a loop")
    copy = local_like(expressions, original.dtype, shape, node)
    store(expressions, copy, original, node)
    if isinstance(copy, Records) and isinstance(original, Records):
        return replace(copy, has_attributes=original.has_attributes)
    return copy
