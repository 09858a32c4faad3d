"""Where `arrange` puts each number. Nothing is compiled."""

import math

import numpy as np
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from portamark.ir.fields import leaves, paths
from portamark.transform.layouts import Layout, LayoutError, Level, arrange
from runtime.records import record_dtypes

SHAPES = st.lists(st.sampled_from([1, 2, 3, 4, 6, 8]), min_size=1, max_size=3).map(tuple)
KINDS = st.sampled_from(["aos", "soa", "aosoa"])
LANES = st.sampled_from([1, 2, 3, 4, 16])


def draw_reshapes(draw, order, width=None):
    """Some clauses, and `order` as NumPy reshapes it. With a `width`, one of them is `expand`."""
    names = draw(st.lists(st.sampled_from(["transpose", "redim"]), max_size=3))
    if width:
        names.insert(draw(st.integers(0, len(names))), "expand")
    reshapes = []
    for name in names:
        numbers = ()
        if name == "expand":
            order = order[..., None] * width + np.arange(width)
        elif name == "transpose":
            numbers = tuple(draw(st.permutations(range(order.ndim))))
            order = order.transpose(numbers)
        else:
            divisor = draw(st.sampled_from([k for k in range(1, 13) if order.size % k == 0]))
            numbers = draw(st.sampled_from([(-1, divisor), (divisor, -1), (order.size,)]))
            order = order.reshape(numbers)
        reshapes.append((name, numbers))
    return tuple(reshapes), order


def arranged(layout, dtype, shape):
    try:
        return arrange(layout, dtype, shape)
    except LayoutError:
        reject()


def digits(home, shape):
    index = np.indices(shape)
    for axis in home.axes:
        digit = axis.digit
        total = digit.start + sum(w * i for w, i in zip(digit.weights, index, strict=False))
        value = np.broadcast_to(total // digit.divisor, shape)
        yield axis, value if digit.radix is None else value % digit.radix


def addresses(home, shape):
    return home.offset + sum(value * axis.stride for axis, value in digits(home, shape))


def check_homes(draw, arrangement, dtype, shape):
    owners = [np.zeros(math.prod(size), int) for size in arrangement.allocations]
    for path, leaf in leaves(dtype).items():
        home, whole, size = arrangement.homes[path], shape + leaf.shape, leaf.dtype.itemsize
        starts = addresses(home, whole)
        assert starts.min() >= 0
        assert not (starts % size).any()
        np.add.at(owners[home.allocation], starts[..., None] + np.arange(size), 1)
        box = tuple((a := draw(st.integers(0, n - 1)), draw(st.integers(a + 1, n))) for n in whole)
        for axis, value in digits(home, whole):
            inside = value[tuple(slice(*span) for span in box)]
            low, high = axis.digit.span(box)
            assert 0 <= low <= inside.min() <= inside.max() < high <= axis.extent
            assert axis.digit.stride in (None, axis.stride // size)
    assert max(each.max() for each in owners) == 1


@settings(max_examples=150)
@given(record_dtypes(), SHAPES | st.just((3, 131)), st.data())
def test_every_number_has_bytes_of_its_own(dtype, shape, data):
    draw, levels = data.draw, []
    for path in draw(st.lists(st.sampled_from([(), (), *paths(dtype)]), unique=True, max_size=3)):
        below = [each for each in paths(dtype) if each[: len(path)] == path]
        hot = draw(st.lists(st.tuples(st.sampled_from(below)), max_size=2))
        levels.append(Level(path, draw(KINDS), draw(LANES), tuple(hot)))
    reshapes, order = draw_reshapes(draw, np.arange(math.prod(shape)).reshape(shape))
    arrangement = arranged(Layout(tuple(levels), reshapes), dtype, shape)
    check_homes(draw, arrangement, dtype, shape)
    for path, leaf in leaves(dtype).items():
        firsts = addresses(arrangement.homes[path], shape + leaf.shape).reshape(order.size, -1)
        assert (np.argsort(firsts[:, 0]) == order.ravel()).all()


@settings(max_examples=100)
@given(record_dtypes(["f4"]), SHAPES, st.data())
def test_expand_gives_the_order_of_numpys_view(dtype, shape, data):
    records = np.arange(math.prod(shape)).reshape(shape)
    reshapes, order = draw_reshapes(data.draw, records, dtype.itemsize // 4)
    arrangement = arranged(Layout((), reshapes), dtype, shape)
    check_homes(data.draw, arrangement, dtype, shape)
    numbered = np.arange(order.size, dtype="f4").view(dtype).reshape(shape)
    for path, leaf in leaves(dtype).items():
        places = addresses(arrangement.homes[path], shape + leaf.shape) // 4
        assert (order.ravel()[places] == leaf.of(numbered)).all()


@settings(max_examples=50)
@given(SHAPES, KINDS, LANES, st.data())
def test_any_axis_can_be_the_fields(shape, kind, lanes, data):
    shape, dtype = (*shape, 5), np.dtype("f4")
    axis = data.draw(st.integers(0, len(shape) - 1))
    arrangement = arrange(Layout((Level((), kind, lanes),), (), axis), dtype, shape)
    check_homes(data.draw, arrangement, dtype, shape)
    if kind != "aosoa":
        places = np.moveaxis(addresses(arrangement.homes[()], shape), axis, -(kind == "aos"))
        assert (np.diff(places.ravel()) > 0).all()
