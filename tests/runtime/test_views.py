import gc
import mmap
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import portamark as pm
from portamark.backends.host import bytes_at
from portamark.runtime import boxes
from portamark.runtime.frames import Frame, Geometry, covered
from runtime.kernels import bump, bump_grid, shift, total

cuts = st.builds(
    slice,
    st.none() | st.integers(0, 7),
    st.none() | st.integers(0, 9),
    st.sampled_from([1, 1, 2, -1, -3]),
)
views = st.tuples(st.sampled_from([(6, 8), (4, 12), (12, 4)]), st.booleans(), cuts, cuts)
actions = st.sampled_from(["grid", "grid", "row", "sum", "read", "fill", "add", "one"])


def view_of(base, shape, transposed, rows, columns):
    grid = base.reshape(shape)
    return (grid.T if transposed else grid)[rows, columns]


def sequence(steps):
    seen = []
    for action, view, row in steps:
        if action == "grid":
            bump_grid(view)
        elif action == "row":
            bump(row)
        elif action == "sum":
            seen.append(total(row))
        elif action == "read":
            seen.append(view.tolist())
        elif action == "fill":
            view[:] = 5.0
        elif action == "add":
            view += 1
        elif row.size:
            row[0] = row[-1] + 1
    return seen


offloaded_sequence = pm.offload(sequence)
MEMORIES = {
    "own": lambda: np.zeros((6, 8)),
    "flat": lambda: np.zeros(48),
    "mmap": lambda: np.frombuffer(mmap.mmap(-1, 48 * 8)),
}


@settings(max_examples=120)
@given(
    steps=st.lists(st.tuples(actions, views), min_size=3, max_size=12),
    memory=st.sampled_from(list(MEMORIES)),
    offload=st.sampled_from(["region", "region", "loop"]),
    kept=st.none() | views,
)
def test_random_launches_and_host_accesses(target, steps, memory, offload, kept):
    def bound(base):
        base.flat = np.arange(48)
        found = [(action, view_of(base, *view)) for action, view in steps]
        return [(action, v, v[0] if len(v) else base.reshape(-1)) for action, v in found]

    ours, theirs = MEMORIES[memory](), np.zeros(48)
    variant, given = offloaded_sequence.variant(device=target, offload=offload), bound(ours)
    with variant.resident(*[view_of(ours, *kept)] if kept else []):
        got = variant(given[:2]) + variant(given[2:])
    with pytest.MonkeyPatch.context() as patch:
        for kernel in (bump, bump_grid, total):
            patch.setitem(globals(), kernel.__name__, kernel.py_func)
        assert got == sequence(bound(theirs))
    assert ours.ravel().tolist() == theirs.tolist()


@given(views)
def test_a_views_box_holds_its_bytes_and_says_if_it_holds_more(view):
    base = np.zeros((6, 8))
    part, frame = view_of(base, *view), Frame.around(Geometry.of(base))
    if not part.size:
        return
    part.view(np.int64)[...] = -1
    box, exact = covered(frame, Geometry.of(part))
    copied = np.zeros(base.nbytes, bool)
    for offset, width, count, pitch in frame.rows(box):
        for row in range(count):
            copied[offset + row * pitch :][:width] = True
    used = bytes_at(frame.start, base.nbytes) > 0
    assert copied.sum() == boxes.volume(box)
    assert not (used & ~copied).any()
    assert exact == (used == copied).all()


spans = st.tuples(st.integers(0, 5), st.integers(1, 4)).map(lambda s: (s[0], s[0] + s[1]))


@given(st.lists(st.tuples(st.booleans(), st.tuples(spans, spans, spans)), max_size=8))
def test_boxes_are_disjoint_and_hold_the_right_points(changes):
    pieces, wanted, got = [], np.zeros((9, 9, 9), int), np.zeros((9, 9, 9), int)
    for adds, box in changes:
        pieces = (boxes.joined if adds else boxes.without)(pieces, box)
        wanted[tuple(slice(*span) for span in box)] = adds
    for box in pieces:
        got[tuple(slice(*span) for span in box)] += 1
    assert (got == wanted).all()


def test_awkward_arguments(target):
    variant, a = shift.variant(device=target), np.arange(8.0)
    variant(a, a)
    variant(a[:0], a[:0])
    variant(a[::2], a[1::2])
    assert a.tolist() == [3, 2, 5, 4, 7, 6, 9, 8]
    frozen = np.frombuffer(np.ones(8).tobytes())
    variant(a, frozen)
    assert (a == 2).all()
    with pytest.raises(pm.UsageError, match="`a` is read-only"):
        variant(frozen, a)
    with pytest.raises(pm.UsageError, match="overlap in memory"):
        variant(a[1:], a[:-1])
    with pytest.raises(IndexError):
        variant(a, a[:0])


def test_threads_call_at_once(target):
    adding, summing = shift.variant(device=target), total.variant(device=target)

    def work(start):
        a, b = np.zeros(5000), np.full(5000, float(start))
        for _ in range(10):
            adding(a, b)
            a, b = b, a
        return summing(b)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [5000.0 * (k + 10) for k in range(8)]


def test_calls_keep_nothing_alive(target):
    variant, a, counts = bump.variant(device=target), np.zeros(8), []
    for _ in range(3):
        for _ in range(200):
            variant(a)
        gc.collect()
        counts.append(len(gc.get_objects()))
    assert counts[2] - counts[1] < 100
    alive = weakref.ref(a)
    del a
    assert alive() is None
