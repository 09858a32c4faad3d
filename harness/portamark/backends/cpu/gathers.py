"""Vector accesses to elements that are not adjacent."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from portamark.backends.cpu.vectors import BIT, LONG, WORD, Vector

_MANY_LANES = 32  # from here on, a loop over those that are on is shorter, and as fast


def _stepped(builder: Any, args: Any, lanes: int) -> list[Any]:
    first = builder.gep(args[0], [args[1]])
    return [builder.gep(first, [builder.mul(args[2], LONG(lane))]) for lane in range(lanes)]


def _picked(builder: Any, args: Any, lanes: int) -> list[Any]:
    return [builder.gep(args[0], [builder.extract_element(args[1], WORD(k))]) for k in range(lanes)]


def _masked(builder: Any, places: list[Any], mask: Any = None) -> list[Any]:
    """A lane that is off goes to a spare slot."""
    if mask is None:
        return places
    spare = cgutils.alloca_once(builder, places[0].type.pointee)
    return [
        builder.select(builder.extract_element(mask, WORD(k)), place, spare)
        for k, place in enumerate(places)
    ]


def _spilt(builder: Any, vector: Any) -> Any:
    memory = cgutils.alloca_once(builder, vector.type)
    builder.store(vector, memory)
    return builder.bitcast(memory, vector.type.element.as_pointer())


@contextlib.contextmanager
def _lanes_on(builder: Any, mask: Any) -> Iterator[Any]:
    """A loop over the lanes that are on."""
    bits = builder.bitcast(mask, llvm.IntType(mask.type.count))
    left = cgutils.alloca_once_value(builder, builder.zext(bits, LONG))
    test, body, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    bits = builder.load(left)
    builder.cbranch(cgutils.is_null(builder, bits), done, body)
    builder.position_at_end(body)
    yield builder.cttz(bits, BIT(1))
    builder.store(builder.and_(bits, builder.sub(bits, LONG(1))), left)
    builder.branch(test)
    builder.position_at_end(done)


def _sparse_gather(builder: Any, args: Any, vector: Any) -> Any:
    """`args` has the memory, the offsets or else the first and a step, and the mask."""
    values = _spilt(builder, vector(None))
    offsets = _spilt(builder, args[1]) if isinstance(args[1].type, llvm.VectorType) else None
    with _lanes_on(builder, args[-1]) as lane:
        if offsets is None:
            offset = builder.add(args[1], builder.mul(args[2], lane))
        else:
            offset = builder.load(builder.gep(offsets, [lane]))
        builder.store(builder.load(builder.gep(args[0], [offset])), builder.gep(values, [lane]))
    return builder.load(builder.bitcast(values, vector.as_pointer()))


def _gather(find: Callable[[Any, Any, int], list[Any]], masked: bool) -> Any:
    """Lane by lane, which is faster than the hardware's gather."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        if masked and vector.count >= _MANY_LANES:
            return _sparse_gather(builder, args, vector)
        value = vector(llvm.Undefined)
        places = find(builder, args, signature.return_type.lanes)
        for lane, place in enumerate(_masked(builder, places, args[-1] if masked else None)):
            value = builder.insert_element(value, builder.load(place), WORD(lane))
        return value

    return emit


def _scatter(context: Any, builder: Any, signature: Any, args: Any) -> None:
    if args[4:] and args[3].type.count >= _MANY_LANES:
        values = _spilt(builder, args[3])
        with _lanes_on(builder, args[4]) as lane:
            place = builder.gep(args[0], [builder.add(args[1], builder.mul(args[2], lane))])
            builder.store(builder.load(builder.gep(values, [lane])), place)
        return
    places = _stepped(builder, args, args[3].type.count)
    for lane, place in enumerate(_masked(builder, places, *args[4:])):
        builder.store(builder.extract_element(args[3], WORD(lane)), place)


@intrinsic
def gather(typing: Any, memory: Any, offset: Any, step: Any, kind: Any) -> Any:
    return kind.instance_type(memory, types.int64, types.int64, kind), _gather(_stepped, False)


@intrinsic
def gather_masked(typing: Any, memory: Any, offset: Any, step: Any, mask: Any) -> Any:
    vector = Vector(memory.dtype, mask.lanes)
    return vector(memory, types.int64, types.int64, mask), _gather(_stepped, True)


@intrinsic
def pick(typing: Any, memory: Any, offsets: Any) -> Any:
    return Vector(memory.dtype, offsets.lanes)(memory, offsets), _gather(_picked, False)


@intrinsic
def pick_masked(typing: Any, memory: Any, offsets: Any, mask: Any) -> Any:
    return Vector(memory.dtype, offsets.lanes)(memory, offsets, mask), _gather(_picked, True)


@intrinsic
def scatter(typing: Any, memory: Any, offset: Any, step: Any, value: Any) -> Any:
    return types.none(memory, types.int64, types.int64, value), _scatter


@intrinsic
def scatter_masked(typing: Any, memory: Any, offset: Any, step: Any, value: Any, mask: Any) -> Any:
    return types.none(memory, types.int64, types.int64, value, mask), _scatter


def _shuffled(builder: Any, one: Any, other: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(one, other, llvm.VectorType(WORD, len(order))(order))


@intrinsic(prefer_literal=True)
def slide(
    typing: Any, one: Any, other: Any, steps: Any, period: Any, offset: Any, kind: Any
) -> Any:
    pace, first, vector = steps.literal_value, offset.literal_value, kind.instance_type
    order = [(pace * lane + first) // period.literal_value for lane in range(vector.lanes)]
    return vector(one, other, steps, period, offset, kind), (
        lambda context, builder, signature, args: _shuffled(builder, args[0], args[1], order)
    )


def _rows(builder: Any, args: Any, lanes: int, width: int) -> list[Any]:
    row = llvm.VectorType(args[0].type.pointee, width).as_pointer()
    return [builder.bitcast(place, row) for place in _stepped(builder, args, lanes)]


@intrinsic(prefer_literal=True)
def column(
    typing: Any, memory: Any, offset: Any, step: Any, position: Any, width: Any, kind: Any
) -> Any:
    """One element of each lane's row. LLVM shares loads and shuffles between a row's columns."""
    vector, size = kind.instance_type, memory.dtype.bitwidth // 8

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [
            builder.load(row, align=size)
            for row in _rows(builder, args, vector.lanes, width.literal_value)
        ]
        wanted = position.literal_value
        while len(parts) > 1:
            length = 2 * parts[0].type.count
            order = range(length)  # rows are joined until they fill a vector, and then thinned
            if length > vector.lanes:
                order, wanted = range(wanted % 2, length, 2), wanted // 2
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [_shuffled(builder, one, other, order) for one, other in pairs]
        return parts[0]

    return vector(memory, types.int64, types.int64, position, width, kind), emit


@intrinsic
def store_rows(typing: Any, memory: Any, offset: Any, step: Any, columns: Any) -> Any:
    """The reverse: each lane's row is its element of each of these vectors."""
    lanes, width = columns.dtype.lanes, columns.count

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        parts = cgutils.unpack_tuple(builder, args[3])
        woven = [k // 2 + k % 2 * lanes for k in range(2 * lanes)]
        for _ in range(width.bit_length() - 1):
            pairs = zip(parts[: width // 2], parts[width // 2 :], strict=True)
            parts = [
                _shuffled(builder, *pair, half)
                for pair in pairs
                for half in (woven[:lanes], woven[lanes:])
            ]
        for lane, row in enumerate(_rows(builder, args, lanes, width)):
            part, start = parts[lane * width // lanes], lane * width % lanes
            builder.store(
                _shuffled(builder, part, part, range(start, start + width)),
                row,
                align=memory.dtype.bitwidth // 8,
            )

    return types.none(memory, types.int64, types.int64, columns), emit
