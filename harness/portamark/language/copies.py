"""Assigning a whole record, array field or complex element, one leaf at a time."""

from __future__ import annotations

import ast
import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from portamark import ir
from portamark.ir import build
from portamark.ir.build import ZERO
from portamark.ir.fields import DType, is_number, leaves, members
from portamark.ir.walk import contains
from portamark.language.complexes import Complex, Number
from portamark.language.operators import Operators
from portamark.language.records import Records, View, loaded
from portamark.language.scope import MAX_UNROLLED_TRIPS, Value, is_list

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
    if (target.shape or isinstance(target, Records)) and contains(target.index, ir.Load):
        # One of the stores may change what the index reads.
        target = replace(target, index=tuple(map(expressions.builder.snapshot, target.index)))
    _Assignment(expressions, node, source or node).store(target, value)


@dataclass(frozen=True)
class _Assignment:
    expressions: Expressions
    node: ast.expr
    source: ast.expr

    @property
    def _ops(self) -> Operators:
        return self.expressions.at(self.node)

    def store(self, target: View | Records, value: Value) -> None:
        is_cast = isinstance(value, View | Records)
        if isinstance(value, View | Records):
            value = self.expressions.located(loaded(value), self.source)
        if target.shape:
            self._store_each(target, value)
        elif isinstance(target, View):
            # NumPy checks a scalar that goes into a signed integer, and lets an array's wrap.
            kind, ops = target.array.type, self._ops
            number = self.expressions.as_scalar(value, self.source)
            number = ops.convert(number, kind, strict=kind.is_signed and not is_cast)
            ops.builder.emit(ir.Store(target.array, target.index, number, where=ops.where))
        elif target.is_complex:
            self._store_complex(target, self.expressions.as_number(value, self.source))
        elif members(target.dtype):
            self._store_fields(target, value)
        elif isinstance(value, Records) and not value.shape and value.dtype == target.dtype:
            self.store(target.as_bytes(), value.as_bytes())
        else:
            name = ".".join(target.path)
            problem = f"field `{name}` has type {target.dtype}, which a kernel can only copy"
            raise self._ops.error(problem, "assign the other fields one by one")

    def _store_complex(self, target: Records, number: Number) -> None:
        real, imag = (number.real, number.imag) if isinstance(number, Complex) else (number, ZERO)
        if contains(imag, ir.Load):
            imag = self.expressions.builder.snapshot(imag)
        self.store(target.member("real"), real)
        self.store(target.member("imag"), imag)

    def _store_fields(self, target: Records, value: Value) -> None:
        fields = members(target.dtype)
        parts: tuple[Value, ...] | None = None
        if isinstance(value, ir.Node | Complex):
            parts = (self.expressions.frozen(value),) * len(fields)
        elif isinstance(value, Records) and not value.shape:
            parts = tuple(
                value.member(name) if field.itemsize else ()
                for name, (field, _) in members(value.dtype).items()
            )
        elif not is_list(value):
            parts = self.expressions.sequence(value, self.source)
        if parts is None or len(parts) != len(fields):
            problem = f"this record has {len(fields)} fields, and what is assigned to it does not"
            raise self._ops.error(problem, "assign a record or a tuple of as many")
        for (name, (field, _)), part in zip(fields.items(), parts, strict=True):
            if field.itemsize:
                self.store(target.member(name), part)

    def _items(self, target: View | Records, value: Value) -> tuple[Value, ...] | None:
        """What lies along the first axis of a list. Among records, a tuple is one record."""
        if target.dtype.names and not is_list(value):
            return None
        return self.expressions.sequence(value, self.source)

    def _shape(self, target: View | Records, value: Value) -> tuple[ir.Expr, ...]:
        if isinstance(value, View | Records):
            return value.shape
        items = self._items(target, value)
        if items is None:
            return ()
        inner = {self._shape(target, item) for item in items}
        if len(inner) != 1:
            raise self._ops.error("the rows differ in length", "make them equal")
        return (build.integer(len(items)), *inner.pop())

    def _store_each(self, target: View | Records, value: Value) -> None:
        """A value of lower rank is repeated along the leading axes."""
        builder, extent = self.expressions.builder, target.shape[0]
        if not isinstance(extent, ir.Const):
            problem = "this is a whole row, and a kernel stores single elements"
            raise self._ops.error(problem, "loop over it")
        shape, length = self._shape(target, value), int(extent.value)
        if shape and shape != target.shape[-len(shape) :]:
            problem = "the two sides may have different shapes"
            raise self._ops.error(problem, "copy the elements in a loop")
        repeated = len(shape) < len(target.shape)
        if not repeated and (items := self._items(target, value)):
            for number, item in enumerate(items):
                self.store(target.at(build.integer(number)), item)
            return
        if not isinstance(value, View | Records):
            value = self.expressions.frozen(value)

        def store_at(position: ir.Expr) -> None:
            if isinstance(value, View | Records) and not repeated:
                self.store(target.at(position), value.at(position))
            else:
                self.store(target.at(position), value)

        if length <= _LONGEST_UNROLLED or _fits_registers(target):
            for number in range(length):
                store_at(build.integer(number))
            return
        counter = builder.temporary(extent.type, "k")
        with builder.nested() as body:
            store_at(counter)
        builder.emit(build.loop(counter, 0, length, tuple(body)))


def _fits_registers(target: View | Records) -> bool:
    shape = target.array.shape if isinstance(target, View) else None
    return shape is not None and math.prod(shape) <= MAX_UNROLLED_TRIPS


def local_like(
    expressions: Expressions, dtype: DType, shape: tuple[int, ...], node: ast.expr
) -> View | Records:
    """A local array of numbers, complex numbers or records."""
    context, where = expressions.context, expressions.at(node).where
    extents = shape or (1,)
    views = {}
    for path, leaf in leaves(dtype).items():
        name, kind = ".".join(("local", *path)), ir.Type(leaf.dtype.name)
        views[path] = context.local_array(name, kind, (*extents, *leaf.shape), where)
    found: View | Records
    if is_number(dtype):
        found = views[()]
    else:
        found = Records(dtype, tuple(map(build.integer, extents)), lambda path: views[path].array)
    return found if shape else found.at(ZERO)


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
