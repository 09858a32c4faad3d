"""SIMD vectors as a Numba type, with their operators and memory accesses."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

BIT, WORD, LONG = llvm.IntType(1), llvm.IntType(32), llvm.IntType(64)
_CACHE_LINE = 64


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"{element}x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, llvm.VectorType(element, vector.lanes))


def element_of(kind: Any) -> Any:
    return kind.element if isinstance(kind, Vector) else types.unliteral(kind)


def suffix(kind: Any) -> str:
    """How LLVM spells a type in the name of an intrinsic."""
    if isinstance(kind, llvm.VectorType):
        return f"v{kind.count}{suffix(kind.element)}"
    return {"float": "f32", "double": "f64"}.get(str(kind), str(kind))


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = llvm.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def compare(builder: Any, op: str, element: Any, left: Any, right: Any) -> Any:
    if isinstance(element, types.Float):
        return (builder.fcmp_unordered if op == "!=" else builder.fcmp_ordered)(op, left, right)
    signed = getattr(element, "signed", False)
    return (builder.icmp_signed if signed else builder.icmp_unsigned)(op, left, right)


# Each operator's instruction for floats, signed and unsigned integers.
_INSTRUCTIONS = {
    operator.add: ("fadd", "add", "add"),
    operator.sub: ("fsub", "sub", "sub"),
    operator.mul: ("fmul", "mul", "mul"),
    operator.truediv: ("fdiv", "", ""),
    operator.and_: ("", "and_", "and_"),
    operator.or_: ("", "or_", "or_"),
    operator.xor: ("", "xor", "xor"),
    operator.lshift: ("", "shl", "shl"),
    operator.rshift: ("", "ashr", "lshr"),
}
_COMPARISONS: dict[Callable[..., Any], str] = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}


def _emit(function: Any, builder: Any, element: Any, args: Any) -> Any:
    is_float = isinstance(element, types.Float)
    if function in _COMPARISONS:
        return compare(builder, _COMPARISONS[function], element, *args)
    if function in _INSTRUCTIONS:
        column = 0 if is_float else 1 if getattr(element, "signed", False) else 2
        return getattr(builder, _INSTRUCTIONS[function][column])(*args)
    if function is operator.neg:
        return builder.fneg(*args) if is_float else builder.sub(args[0].type(None), *args)
    return builder.not_(*args)


def _register(function: Callable[..., Any], count: int) -> None:
    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            if not isinstance(args[0], Vector) or len(set(args)) != 1:
                return None
            return (Vector(types.boolean, args[0].lanes) if function in _COMPARISONS else args[0])(
                *args
            )

    @lower_builtin(function, *[Vector] * count)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit(function, builder, signature.args[0].element, args)


for _function in (*_INSTRUCTIONS, *_COMPARISONS):
    _register(_function, 2)
for _unary in (operator.neg, operator.invert):
    _register(_unary, 1)


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    empty = llvm.VectorType(value.type, lanes)(llvm.Undefined)
    first = builder.insert_element(empty, value, WORD(0))
    return builder.shuffle_vector(first, empty, llvm.VectorType(WORD, lanes)(None))


@intrinsic
def splat(typing: Any, value: Any, kind: Any) -> Any:
    vector = kind.instance_type
    return vector(vector.element, kind), lambda c, b, s, args: _broadcast(b, args[0], vector.lanes)


@intrinsic
def ramp(typing: Any, first: Any, kind: Any) -> Any:
    lanes = kind.instance_type.lanes
    steps = llvm.VectorType(LONG, lanes)(list(range(lanes)))
    return kind.instance_type(types.int64, kind), (
        lambda c, builder, s, args: builder.add(_broadcast(builder, args[0], lanes), steps)
    )


@intrinsic
def convert(typing: Any, value: Any, kind: Any) -> Any:
    source, target = value.element, kind.instance_type.element

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats = isinstance(source, types.Float), isinstance(target, types.Float)
        wider = target.bitwidth > source.bitwidth
        if all(floats):
            name = "fpext" if wider else "fptrunc"
        elif floats[0]:
            name = "fptosi" if target.signed else "fptoui"
        elif floats[1]:
            name = "sitofp" if source.signed else "uitofp"
        else:
            name = ("sext" if source.signed else "zext") if wider else "trunc"
        return getattr(builder, name)(args[0], context.get_value_type(signature.return_type))

    return kind.instance_type(value, kind), emit


@intrinsic
def select(typing: Any, mask: Any, then: Any, otherwise: Any) -> Any:
    return then(mask, then, otherwise), lambda c, builder, s, args: builder.select(*args)


@intrinsic
def any_lane(typing: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call(builder, f"llvm.vector.reduce.or.{suffix(args[0].type)}", BIT, args[0])

    return types.boolean(mask), emit


def _place(builder: Any, args: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(args[0], [args[1]]), vector.as_pointer())


@intrinsic
def load(typing: Any, memory: Any, offset: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_place(builder, args, vector), align=memory.dtype.bitwidth // 8)

    return kind.instance_type(memory, types.int64, kind), emit


@intrinsic
def load_masked(typing: Any, memory: Any, offset: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        place, alignment = _place(builder, args, vector), WORD(memory.dtype.bitwidth // 8)
        name = f"llvm.masked.load.{suffix(vector)}.p0"
        return call(builder, name, vector, place, alignment, args[2], vector(None))

    return Vector(memory.dtype, mask.lanes)(memory, types.int64, mask), emit


def _store(builder: Any, args: Any, memory: Any) -> None:
    builder.store(args[2], _place(builder, args, args[2].type), align=memory.dtype.bitwidth // 8)


@intrinsic
def store(typing: Any, memory: Any, offset: Any, value: Any) -> Any:
    return types.none(memory, types.int64, value), lambda c, b, s, args: _store(b, args, memory)


@intrinsic
def store_masked(typing: Any, memory: Any, offset: Any, value: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place, alignment = _place(builder, args, args[2].type), WORD(memory.dtype.bitwidth // 8)
        name = f"llvm.masked.store.{suffix(args[2].type)}.p0"
        call(builder, name, llvm.VoidType(), args[2], place, alignment, args[3])

    return types.none(memory, types.int64, value, mask), emit


@intrinsic
def stream(typing: Any, memory: Any, offset: Any, value: Any, wanted: Any) -> Any:
    """A store that skips the read of its cache line, where that is wanted and it is aligned."""
    alignment = min(_CACHE_LINE, value.lanes * memory.dtype.bitwidth // 8)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = _place(builder, args, args[2].type)
        skew = builder.and_(builder.ptrtoint(place, LONG), LONG(alignment - 1))
        bypass = builder.and_(cgutils.is_null(builder, skew), cgutils.is_not_null(builder, args[3]))
        with builder.if_else(bypass) as (streaming, plain):
            with streaming:
                stored = builder.store(args[2], place, align=alignment)
                stored.set_metadata("nontemporal", builder.module.add_metadata([WORD(1)]))
            with plain:
                _store(builder, args, memory)

    return types.none(memory, types.int64, value, types.int64), emit
