"""Launch-time proofs and regions, against every access that CPython makes."""

import contextlib
import sys

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from kernels import analyse, loop
from portamark.analysis.flow import extents

CONSTANTS = st.integers(-3, 5).map("({})".format)
FORMS = (
    *("({} + {})", "({} - {})", "({} * {})", "min({}, {})", "max({}, {})", "({} & {})"),
    *("({} % (abs({}) + 1))", "({} // 2 + {})", "({} >> 1) + {}", "({0} if {0} < {1} else {1})"),
    *("abs({} - {})", "int(np.int8(np.int64({}) * 50)) + {}"),
)


def expressions(*names):
    leaves = st.sampled_from([*names, *names, "n", "len(a)", "int(k[i % 4])"]) | CONSTANTS
    return st.recursive(
        leaves,
        lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner),
        max_leaves=3,
    )


def conditions(*names):
    ops = st.sampled_from(["<", "<=", ">", ">=", "==", "!="])
    one = st.builds("{} {} {}".format, expressions(*names), ops, expressions())
    return one | st.builds("not ({} or {})".format, one, one)


def blocks(depth, *names):
    value = expressions(*names)
    forms = ["a[{}] = 1", "a[{}] = 1", "y = a[{}]", "x = {}", "a[{}] += 1"]
    simple = st.builds(lambda form, e: [form.format(e)], st.sampled_from(forms), value)
    jump = conditions(*names).map(lambda test: [f"if {test}:", "    continue"])
    choices = [simple, simple, jump]

    def under(head, body):
        return [head, *(f"    {line}" for line in body)]

    if depth:
        counter, steps = f"j{depth}", st.sampled_from([1, 1, -1, 2, "n or 1"])
        head = st.builds(f"for {counter} in range({{}}, {{}}, {{}}):".format, value, value, steps)
        choices += [
            st.builds(under, head, blocks(depth - 1, *names, counter)),
            st.builds(under, conditions(*names).map("if {}:".format), blocks(depth - 1, *names)),
        ]
    return st.lists(st.one_of(choices), min_size=1, max_size=2).map(
        lambda parts: [line for part in parts for line in part]
    )


class Recorder:
    """Stands for `a`, and notes the line and index of each access up to the first bad one."""

    def __init__(self, length):
        self.length, self.seen = length, []

    def __len__(self):
        return self.length

    def _note(self, index, writes):
        self.seen.append((sys._getframe(2).f_lineno, index, writes))
        return range(self.length)[index]

    def __getitem__(self, index):
        return self._note(index, False)

    def __setitem__(self, index, value):
        self._note(index, True)


def elements(box):
    return set(range(*box[0])) if box else set()


@settings(max_examples=200)
@given(blocks(2, "i", "x"), st.sampled_from([1, -1, 2]))
def test_proofs_and_regions_are_sound(lines, step):
    body = "\n".join(["x = i", "y = a[0] + k[0] + n", *lines])
    f = loop("a, k, n, start, stop", body, over=f"start, stop, {step}")
    k = np.array([0, 3, -2, 1])
    kernel = analyse(f, a=np.zeros(5), k=k, n=1)
    rng = np.random.default_rng(0)
    for _ in range(40):
        length, n, start, stop = (int(x) for x in rng.integers([1, -2, -1, 0], [14, 5, 4, 7]))
        span = range(start, stop, 1)[:: abs(step)] if step > 0 else range(stop, start, -1)
        if not span:
            continue
        known = {"n": n, "a.n0": length, "k.n0": 4, "range.step": step}
        known |= {"range.start": span.start, "range.stop": span.stop}
        values = [
            known[v.name] for v in (*kernel.flow.kernel.scalars, *extents(kernel.flow.kernel))
        ]
        check_launch(f, kernel, (Recorder(length), k, n, span.start, span.stop), values)


def check_launch(f, kernel, args, values):
    a, finished = args[0], False
    with contextlib.suppress(IndexError):
        f.py_func(*args)
        finished = True
    ranges, evidence = kernel.footprint.survey(*values)
    proved = kernel.footprint.proved(evidence)
    tested = {
        check.where.line
        for check, _ in kernel.flow.checks
        if check.failure.error is IndexError
        and check.where.snippet.startswith("a[")
        and (check.serial not in proved or check.rule == "range")
    }
    assert all(0 <= index < len(a) for line, index, _ in a.seen if line not in tested)
    if finished:
        region, written = kernel.footprint.regions(*ranges, *values)[0], set()
        for _, index, writes in a.seen:
            if writes:
                written.add(index % len(a))
            else:
                assert index % len(a) in written | elements(region.read)
        assert elements(region.filled) <= written <= elements(region.written)


def test_a_sum_that_may_wrap_is_not_proved():
    f = loop("a, k, n", "a[min(max(k[i], n) + 1, 3)] = 1", over="1")
    kernel = analyse(f, a=np.zeros(5), k=np.zeros(1, np.int64), n=1)
    proved = kernel.footprint.proved(kernel.footprint.survey(0, 1, 1, 1, 5, 1)[1])
    assert kernel.flow.checks[-1][0].serial not in proved
