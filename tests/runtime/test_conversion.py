"""What is converted and when, and host code among converted arrays."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import portamark as pm
from kernels import define
from portamark.measure import cases, timer
from portamark.measure.problem import Problem, WrongResultError
from portamark.runtime import arranging
from portamark.runtime.converted import Converted
from portamark.runtime.direct import DirectSession
from runtime.kernels import bump
from runtime.records import PACKED, POINT, agree, filled, mark, push

CONVERTING = ("soa", "aosoa:4")
LAYOUTS = ("aos", *CONVERTING)


@pytest.fixture
def conversions(monkeypatch):
    """The direction and the fields of each conversion."""
    seen, launch = [], Converted._launch

    def noted(copy, batch, axes, records, inward):
        seen.append(("in" if inward else "out", "".join(sorted(path[0] for path, _ in batch))))
        launch(copy, batch, axes, records, inward)

    monkeypatch.setattr(Converted, "_launch", noted)
    return seen


@pm.offload
def steps(p):
    for _ in range(3):
        push(p)
        mark(p)


@pytest.mark.parametrize("layout", CONVERTING)
@pytest.mark.parametrize("length", [64, 1024])
def test_a_region_converts_and_copies_the_fields_in_use_once(layout, length, target, conversions):
    traffic = agree(steps, length, device=target, layout=layout).ledger
    assert conversions == [("in", "xy"), ("out", "xz")]
    moved = 0 if target == "cpu" else 2 * 8 * length
    assert (traffic.to_device_bytes, traffic.to_host_bytes) == (moved, moved)


@pytest.mark.parametrize("layout", CONVERTING)
def test_a_new_length_compiles_nothing(layout, target):
    first, *later = (
        agree(steps, n, device=target, layout=layout).ledger.builds for n in (37, 5, 1001)
    )
    assert later == [first, first]


@pytest.mark.parametrize("layout", ["aos", "soa"])
def test_packed_records(layout, target):
    agree(steps, dtype=PACKED, device=target, layout=layout)


def test_an_unaligned_plain_array(target):
    a = np.zeros(81, np.uint8)[1:].view("f8")
    bump.variant(device=target)(a)
    assert (a == 1).all()


def test_fields_that_kernels_cannot_hold_are_kept(target):
    p = np.zeros(5, [("x", "f8"), ("y", "f8"), ("name", "U2"), ("day", "M8[D]")])
    p["y"], p["name"], p["day"] = 2, "ab", "NaT"
    push.variant(device=target, layout="soa")(p)
    assert p.tolist() == [(2, 2, "ab", None)] * 5


def program(lines):
    head = "from runtime.kernels import bump\nfrom runtime.records import mark, push\n"
    body = ["seen, r, one = [], p.view(np.recarray), p[3]", *lines, "return seen"]
    return define(head + "def f(p):\n" + "".join(f"    {line}\n" for line in body))


HOST_CODE = [
    "seen.append(p[3]['x'] + p['x'][5] + one['x'] + one[0])",
    "seen.append(r.x[2] + r[4].x + r.x.sum())",
    "seen.append(p[2:9].tolist())",
    "seen.append(one.item())",
    "x, y, z, tag = one; seen.append(x)",
    "seen.append([each['x'] for each in p])",
    "one['y'] = 5",
    "one['x'] += 1",
    "r[6].x += 1",
    "r.y = r.x",
    "r.x += 1",
    "p[1] = p[2]",
    "p[4] = (1, 2, 3, 4)",
    "p['y'][::3] = 7.0",
    "p[:] = p[::-1].copy()",
    "p[['y', 'z']] = 0",
    "some = p[['y', 'z']]; push(p); some[...] = 0",
    "for k in range(len(p)): p[k]['y'] = p[k]['x'] % 5",
    "push(p[5:20]); push(p[10:])",
    "bump(p['x'])",
    "q = p.copy(); push(q); seen.append(q['x'][1]); del q; push(p.copy())",
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_host_code_between_loops(layout, target):
    for line in HOST_CODE:
        agree(program(["push(p)", line, "push(p)"]), device=target, layout=layout)


STATEMENTS = [
    *["push(p)", "mark(p)"] * 4,
    *HOST_CODE,
    *(f"# pragma acc transform {clause}" for clause in ("aos(p)", "soa(p)", "aosoa(p: 4)") * 3),
    *(f"# pragma acc update {clause}" for clause in ("device(p)", "host(p)") * 2),
]


@settings(max_examples=40)
@given(
    lines=st.lists(st.sampled_from(STATEMENTS), min_size=4, max_size=14),
    layout=st.sampled_from(["source", "source", *CONVERTING]),
    offload=st.sampled_from(["region", "loop"]),
)
def test_random_programs(target, lines, layout, offload):
    agree(program(lines), device=target, layout=layout, offload=offload)


def test_a_single_record_in_a_loop_is_refused():
    """The loop would read it with no barrier."""
    loop = ["# pragma acc parallel loop", "for i in range(4): a[i] = one['x']"]
    with pytest.raises(pm.SourceError, match="single record"):
        program(["a = np.zeros(4)", *loop])(filled(9))


@pm.offload
def add_to(p, a):
    # pragma acc parallel loop
    for i in range(a.shape[0]):
        a[i] += p[i]["x"]


def test_a_field_beside_its_array(target):
    @pm.offload
    def f(p):
        for _ in range(2):
            push(p)
            add_to(p, p["y"])

    agree(f, device=target, layout="soa")
    p = filled(9)
    with pytest.raises(ValueError, match="overlap in memory"):
        add_to.variant(device=target, layout="soa")(p, p["x"][::-1])


def test_a_read_only_array_is_never_converted_back(target, conversions):
    p, a = filled(9), np.zeros(9)
    p.flags.writeable = False
    add_to.variant(device=target, layout="soa")(p, a)
    assert (a == p["x"]).all()
    assert conversions == [("in", "x")]
    with pytest.raises(ValueError, match="read-only"):
        push.variant(device=target, layout="soa")(p)


@pytest.mark.parametrize(
    ("line", "error"), [("1 / 0", ZeroDivisionError), ("add_to(p, np.zeros(99))", IndexError)]
)
def test_earlier_results_survive_an_error(line, error, target):
    p = filled(9)
    f = program(["from runtime.test_conversion import add_to", "push(p)", line])
    with pytest.raises(error):
        f.variant(device=target, layout="soa")(p)
    assert (p["x"] == filled(9)["x"] + p["y"]).all()


def test_temporaries_do_not_pile_up(target, monkeypatch):
    made, take = [], arranging._memory.take

    def noted(shape):
        made.append(weakref.ref(memory := take(shape)))
        return memory

    monkeypatch.setattr(arranging._memory, "take", noted)
    variant = push.variant(device=target, layout="soa")
    with variant.resident():
        for length in range(2, 22):
            variant(p := filled(length))
        last = weakref.ref(p)
        del p
        gc.collect()
        assert last() is None
        assert sum(each() is not None for each in made) <= 2


@pytest.mark.parametrize("layout", CONVERTING)
def test_resident_arrays_stay_converted(layout, target, conversions):
    p, first = filled(37), filled(37)
    variant = push.variant(device=target, layout=layout)
    with variant.resident(p) as block:
        variant(p)
        variant(p)
        assert conversions == [("in", "xy")]
        block.to_host(p)
        p["y"] = 1
        variant(p)
    assert (p["x"] == first["x"] + 2 * first["y"] + 1).all()


def problem_of(function, dtype=POINT):
    workload = pm.Workload(function, lambda *_, n: (filled(n, dtype),), sizes={"test": {"n": 37}})
    return Problem(workload, {"n": 37}, "float64", workload.inputs, padded=False)


@pytest.mark.parametrize("layout", ["source", *LAYOUTS])
def test_a_timed_resident_call_moves_nothing(layout, target, conversions, monkeypatch):
    moved, timed = [], timer.timed

    @pm.offload
    def f(p):
        # pragma acc transform soa(p)
        steps(p)

    def watched(call, finish):
        before = len(conversions), finish.__self__.ledger.copied
        result = timed(call, finish)
        moved.append(before != (len(conversions), finish.__self__.ledger.copied))
        return result

    for module in (cases, timer):
        monkeypatch.setattr(module, "timed", watched)
    monkeypatch.setattr(cases, "RESIDENT", timer.Budget(0, 2))
    cases._resident_samples(problem_of(f), f.variant(device=target, layout=layout))
    assert moved[1:] == [False] * 3  # the first call only warms up


@pytest.mark.parametrize("layout", CONVERTING)
def test_old_results_in_a_converted_copy_do_not_pass_for_new(layout, monkeypatch):
    problem, variant, run = problem_of(mark), mark.variant(layout=layout), DirectSession.run
    cases.verify(problem, variant)
    restore = problem.restore

    def only_conversions(session, plan, *launch):
        return run(session, plan, *launch) if "convert" in plan.build.program.name else ()

    def restore_and_break(**options):
        restore(**options)
        monkeypatch.setattr(DirectSession, "run", only_conversions)

    monkeypatch.setattr(problem, "restore", restore_and_break)
    monkeypatch.setattr(cases, "RESIDENT", timer.Budget(0, 1))
    for attempt in (cases.verify, cases._resident_samples):
        with pytest.raises(WrongResultError, match="still poison"):
            attempt(problem, variant)
        monkeypatch.setattr(DirectSession, "run", run)


@pytest.mark.parametrize("dtype", [POINT, PACKED])
def test_bytes_count_only_the_fields_in_use(dtype):
    assert problem_of(push, dtype).reference.counts.bytes == 37 * 3 * 8
    assert problem_of(mark, dtype).reference.counts.bytes == 37 * 2 * 8
