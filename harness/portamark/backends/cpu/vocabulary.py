"""The functions that generated Python calls, on scalars and vectors alike."""

from __future__ import annotations

import math
import operator
from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from portamark.backends.cpu import gathers, vectors
from portamark.backends.cpu.elementary import ON_VECTORS
from portamark.backends.cpu.reals import Reals
from portamark.backends.cpu.vectors import (
    BIT,
    LONG,
    WORD,
    Vector,
    call,
    compare,
    element_of,
    suffix,
)
from portamark.ir.functions import BINARY_MATH, EXACT_MATH, LIBRARY_MATH
from portamark.ir.types import ELEMENT_TYPES

_LANE_COUNTS = (2, 4, 8, 16, 32, 64)
_LINE = 64
_LARGEST = 9.2233e18  # just below 2^63


def _same_typed(emit: Any, count: int) -> Any:
    """An intrinsic whose arguments and result have one type."""

    def typed(*args: Any) -> Any:
        kind = types.unliteral(args[0])
        return kind(*[kind] * count), lambda c, builder, s, args: emit(
            builder, element_of(kind), *args
        )

    return (
        intrinsic(lambda typing, a: typed(a))
        if count == 1
        else intrinsic(lambda typing, a, b: typed(a, b))
    )


_LIBRARY_NAMES = {"scalb": "ldexp", "drem": "remainder"}


def _math(name: str) -> Any:
    def emit(builder: Any, element: Any, *args: Any) -> Any:
        if name in ON_VECTORS and isinstance(args[0].type, llvm.VectorType):
            return ON_VECTORS[name](*(Reals(builder, arg) for arg in args)).value
        exact = f"llvm.{name}.{suffix(args[0].type)}"
        library = _LIBRARY_NAMES.get(name, name) + "f" * (element == types.float32)
        if name == "scalb":
            args = args[0], builder.fptosi(args[1], llvm.IntType(32))
        return call(builder, exact if name in EXACT_MATH else library, args[0].type, *args)

    return _same_typed(emit, 2 if name in BINARY_MATH else 1)


def _extreme(op: str) -> Any:
    return _same_typed(
        lambda builder, kind, a, b: builder.select(compare(builder, op, kind, b, a), b, a), 2
    )


def _abs(builder: Any, element: Any, value: Any) -> Any:
    if isinstance(element, types.Float):
        return call(builder, f"llvm.fabs.{suffix(value.type)}", value.type, value)
    return call(builder, f"llvm.abs.{suffix(value.type)}", value.type, value, BIT(0))


def _add_in_any_order(builder: Any, element: Any, total: Any, term: Any) -> Any:
    return builder.fadd(total, term, flags=("reassoc", "contract"))


def _atomic(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place, value, element = builder.gep(args[0], [args[1]]), args[2], signature.args[2]
        is_float = isinstance(element, types.Float)
        if name == "read":
            return builder.load_atomic(place, "monotonic", element.bitwidth // 8)
        if name == "exchange":
            return builder.atomic_rmw("xchg", place, value, "monotonic")
        if name == "add" or not (is_float or name == "mul"):
            prefix = (
                "f" if is_float else "u" if name in ("min", "max") and not element.signed else ""
            )
            return builder.atomic_rmw(prefix + name, place, value, "monotonic")
        bits = context.get_value_type(types.Integer.from_bitwidth(element.bitwidth))
        word = builder.bitcast(place, bits.as_pointer())
        again, done = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(again)
        builder.position_at_end(again)
        old = builder.load_atomic(word, "monotonic", element.bitwidth // 8)
        held = builder.bitcast(old, value.type)
        if name == "mul":
            new = (builder.fmul if is_float else builder.mul)(held, value)
        else:
            new = builder.select(
                compare(builder, "<" if name == "min" else ">", element, value, held), value, held
            )
        swapped = builder.cmpxchg(word, old, builder.bitcast(new, bits), "monotonic")
        builder.cbranch(builder.extract_value(swapped, 1), done, again)
        builder.position_at_end(done)
        return held

    def typed(typing: Any, memory: Any, offset: Any, value: Any) -> Any:
        return memory.dtype(memory, types.int64, memory.dtype), emit  # it gives the old value

    return intrinsic(typed)


@intrinsic(prefer_literal=True)
def _local(typing: Any, kind: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_value_type(kind.instance_type)
        memory = cgutils.alloca_once(builder, element, size=count.literal_value)
        memory.align = _LINE
        return memory

    return types.CPointer(kind.instance_type)(kind, count), emit


@intrinsic
def _address(typing: Any, memory: Any, offset: Any) -> Any:
    return types.int64(memory, types.int64), (
        lambda c, builder, s, args: builder.ptrtoint(builder.gep(args[0], [args[1]]), LONG)
    )


def _prefetch(locality: int) -> Any:
    @intrinsic
    def hint(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            place, read, data = builder.inttoptr(args[0], cgutils.voidptr_t), WORD(0), WORD(1)
            call(builder, "llvm.prefetch.p0", llvm.VoidType(), place, read, WORD(locality), data)

        return types.none(types.int64), emit

    return hint


def _bytes_on(builder: Any, memory: Any, offset: Any) -> Any:
    return builder.bitcast(
        builder.gep(builder.bitcast(memory, cgutils.voidptr_t), [offset]), memory.type
    )


@intrinsic
def _load_unaligned(typing: Any, memory: Any, offset: Any) -> Any:
    return memory.dtype(memory, types.int64), lambda c, b, s, args: b.load(
        _bytes_on(b, *args), align=1
    )


@intrinsic
def _store_unaligned(typing: Any, memory: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _bytes_on(builder, *args[:2]), align=1)

    return types.none(memory, types.int64, memory.dtype), emit


@intrinsic
def _keep_scalar(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.asm(llvm.FunctionType(llvm.VoidType(), []), "", "", [], side_effect=True)

    return types.none(), emit


@intrinsic
def _fence(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.fence("seq_cst")

    return types.none(), emit


@intrinsic
def _cycled(typing: Any, value: Any, period: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, period = args

        def below(left: Any, right: Any) -> Any:
            return builder.icmp_signed("<", left, right)

        near = builder.select(below(value, period), value, builder.sub(value, period))
        near = builder.select(below(value, LONG(0)), builder.add(value, period), near)
        result = cgutils.alloca_once_value(builder, near)
        far = builder.or_(below(near, LONG(0)), builder.not_(below(near, period)))
        with builder.if_then(far, likely=False):
            builder.store(context.get_function(operator.mod, signature)(builder, args), result)
        return builder.load(result)

    return types.int64(types.int64, types.int64), emit


def _integer_power(base: Any, exponent: Any) -> Any:
    result, square, rest = types.uint64(1), types.uint64(base), types.uint64(exponent)
    while rest:
        if rest & types.uint64(1):
            result *= square
        square *= square
        rest >>= types.uint64(1)
    return types.int64(result)


def _quotient(left: Any, right: Any) -> Any:
    return types.int64(types.uint64(0) - types.uint64(left)) if right == -1 else left // right


@intrinsic
def _likely(typing: Any, holds: Any) -> Any:
    return types.boolean(types.boolean), (
        lambda c, builder, s, args: call(builder, "llvm.expect.i1", BIT, args[0], BIT(1))
    )


@register_jitable
def _fail(code: Any, fault: Any) -> None:
    if not fault[0]:  # later failures may only be effects of the first
        fault[0] = code


def _checked_index(index: Any, extent: Any, code: Any, fault: Any) -> Any:
    if _likely(types.uint64(index) < types.uint64(extent)):
        return index
    if -extent <= index < 0:
        return index + extent
    _fail(code, fault)
    return 0


def _checked_range(value: Any, low: Any, high: Any, code: Any, fault: Any) -> Any:
    if _likely(low <= value <= high):
        return value
    _fail(code, fault)
    return value ^ value


def _checked_nonzero(value: Any, code: Any, fault: Any) -> Any:
    if value:
        return value
    _fail(code, fault)
    return 1


def _checked_sum(left: Any, right: Any, code: Any, fault: Any) -> Any:
    total = types.int64(types.uint64(left) + types.uint64(right))
    if _likely((left ^ total) & (right ^ total) >= 0):
        return total
    _fail(code, fault)
    return 0


def _checked_product(left: Any, right: Any, code: Any, fault: Any) -> Any:
    if abs(float(left) * float(right)) < _LARGEST:
        return left * right
    _fail(code, fault)
    return 0


def _checked_power(base: Any, exponent: Any, code: Any, fault: Any) -> Any:
    if abs(float(base)) ** float(exponent) < _LARGEST:
        return _integer_power(base, exponent)
    _fail(code, fault)
    return 0


def _checked_magnitude(value: Any, most: Any, code: Any, fault: Any) -> Any:
    if _likely(abs(value) <= most):
        return value
    _fail(code, fault)
    return types.float32(0)


def numba_type(name: str) -> Any:
    return getattr(types, "boolean" if name == "bool" else name)


def _namespace() -> dict[str, Any]:
    names: dict[str, Any] = {name: _math(name) for name in EXACT_MATH | LIBRARY_MATH}
    for element in map(numba_type, ELEMENT_TYPES):
        name = "boolean" if element == types.boolean else element.name
        names[name] = element
        names |= {f"{name}x{lanes}": Vector(element, lanes) for lanes in _LANE_COUNTS}
    for name in ("add", "mul", "min", "max", "and", "or", "xor", "exchange", "read"):
        names[f"atomic_{name}"] = _atomic(name)
    for name in ("load", "load_masked", "store", "store_masked", "stream"):
        names[name] = getattr(vectors, name)
    for name in ("splat", "ramp", "convert", "select"):
        names[name] = getattr(vectors, name)
    for name in ("pick", "gather", "scatter"):
        names |= {each: getattr(gathers, each) for each in (name, f"{name}_masked")}
    checks = (_checked_index, _checked_range, _checked_nonzero, _checked_product, _checked_power)
    for function in (*checks, _checked_sum, _checked_magnitude, _integer_power, _quotient):
        names[function.__name__.lstrip("_")] = register_jitable(function)
    return names | {
        "any": vectors.any_lane,
        "abs": _same_typed(_abs, 1),
        "min": _extreme("<"),
        "max": _extreme(">"),
        "add_in_any_order": _same_typed(_add_in_any_order, 2),
        "cycled": _cycled,
        "local": _local,
        "address": _address,
        "column": gathers.column,
        "slide": gathers.slide,
        "store_rows": gathers.store_rows,
        "fence": _fence,
        "keep_scalar": _keep_scalar,
        "load_unaligned": _load_unaligned,
        "store_unaligned": _store_unaligned,
        "prefetch": _prefetch(3),
        "prefetch_far": _prefetch(2),
        "inf": math.inf,
        "nan": math.nan,
    }


NAMESPACE = _namespace()
