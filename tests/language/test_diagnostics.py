"""What a user is told about a directive or a construct that cannot be compiled."""

import numpy as np
import pytest

import portamark as pm
from kernels import agree, define, loop


def message(make, *args):
    with pytest.raises(pm.SourceError) as caught:
        make()(*(args or (np.zeros(4),)))
    return str(caught.value)


def test_a_missing_reduction_in_full():
    text = message(lambda: loop("a", "total += a[i]", before="total = 0.0", after="return total"))
    assert text.splitlines() == [
        "user.py:6: `total` is summed across iterations of a parallel loop",
        "    total += a[i]",
        "    ^^^^^",
        "add `reduction(+:total)` to the directive on line 4",
    ]


@pytest.mark.parametrize(
    ("directive", "expected"),
    [
        ("pragma acc paralel loop", "did you mean `parallel loop`?"),
        ("pragma acc parallel loop colapse(2)", "did you mean `collapse`?"),
        ("pragma omp parallel for", "this is almost a directive"),
        ("pragam acc parallel loop", "this is almost a directive"),
        ("pragma acc parallel loop collapse(2)", "`collapse(2)` needs as many loops"),
        ("pragma acc parallel loop reduction(-:s)", "unknown reduction operator `-`"),
        ("pragma acc parallel loop reduction(+:s", "this parenthesis is never closed"),
        ("pragma acc parallel loop private(b)", "the loop does not use `b`"),
        ("pragma acc parallel loop seq gang", "`gang` contradicts `seq`"),
        ("pragma acc parallel loop tile(4, 4)", "`tile(4, 4)` needs as many loops"),
        ("pragma acc parallel loop tile(n)", "`tile` takes a positive whole number or `*`"),
        ("pragma acc parallel loop tile(0)", "`tile` takes a positive whole number or `*`"),
        ("pragma acc parallel loop tile(4) tile(8)", "`tile` is already given"),
        ("pragma acc parallel loop device_type(gup) seq", "did you mean `gpu`?"),
        ("pragma acc parallel loop device_type(gpu) private(a)", "cannot follow `device_type`"),
        ("pragma acc parallel loop reduction(+:a[0:m])", "`m` is not defined"),
        ("pragma acc cache(a[0:4])", "`cache` stands outside any parallel loop"),
        ("pragma acc parallel loop num_gangs(4)", "remove it: the size of a launch is chosen"),
        ("pragma acc parallel loop num_workers(4)", "remove it: the size of a launch is chosen"),
        ("pragma acc atomic", "`atomic` must stand directly above an assignment"),
    ],
)
def test_bad_directives(directive, expected):
    text = f"def f(a):\n    # {directive}\n    for i in range(4):\n        a[i] = 1\n"
    assert expected in message(lambda: define(text))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("print(i)", "`print` cannot be used in a parallel loop"),
        ("a[i:] = 1", "a slice cannot be used"),
        ("a[i] = a.sum()", "`.sum` cannot be used"),
        ("a[i] = sum([x for x in a])", "cannot be used"),
        ("a[i] = a", "`a` is an array, and a kernel computes on single elements"),
        ("a[i / 2] = 1", "an index must be an integer, and this is a float"),
        ("a[i, i] = 1", "`a` has 1 axis, not 2"),
        ("a[i] = 1j", "`1j` is complex, and a real number is needed"),
        ("a[i] = 'x'", "is a str, not a number"),
        ("a[i] = math.sqr(2)", "`math.sqr` is not defined"),
        ("a[i] = min(*a)", "takes 2 or more positional arguments"),
        ("a[i] = np.zeros(i)[0]", "the shape of a local array must be known"),
        ("a[i] = np.zeros(2, 'nonsense')[0]", "kernels lack this type"),
        ("a[i] = np.zeros(2, ('f8', -1))[0]", "kernels lack this type"),
        ("a[i] = ()[i]", "hold from 1 to 4096 elements"),
        ("a[i] = i + 2**64", "does not fit in the 64 bits"),
        ("a[i] = a[i] + 10**400", "too large"),
        ("a[i] = a[i] & 1", "NumPy's `bitwise_and` of float64 and int is not defined"),
        ("# pragma acc cache(np)\na[i] = 1", "the loop does not use `np`"),
        ("# pragma acc cache(a[j:1])\na[i] = 1", "`j` is not defined"),
        ("# pragma acc cache(i)\na[i] = 1", "`i` is not an array here"),
        ("# pragma acc cache(a[i:1][0:2])\na[i] = 1", "this section has more axes than `a`"),
        ("# pragma acc cache\na[i] = 1", "cannot read the list in `cache`"),
        ("# pragma acc atomic capture\na[0] += 1", "needs an update of an element, and a copy"),
        ("# pragma acc atomic capture\nx = a[1]\na[0] += 1", "needs an update of an element"),
        ("# pragma acc atomic capture\nx = a[0]\na[0] = x + 1", "cannot use the element's value"),
        ("# pragma acc atomic capture\nx = a[0]\na[0] = a[0] / 2", "cannot use the element's"),
        ("# pragma acc atomic write\na[0] += 1", "this is not an `atomic write`"),
        ("s = 0\n# pragma acc loop reduction(+:t)\nfor k in range(3):\n    s += k", "not use `t`"),
        ("break", "`break` cannot leave a parallel loop"),
        ("assert i", "`assert` cannot be used"),
        ("if i:\n    x = 1\na[i] = x", "`x` may be read here with the value that another"),
        ("x = np.uint64(i)\nx = np.int64(i)", "no integer type holds both uint64 and int64"),
        ("x = 0\nx += np.int8(i)", "`x` would accumulate in int8"),
    ],
)
def test_unsupported_constructs(body, expected):
    assert expected in message(lambda: loop("a", body))


@pytest.mark.parametrize(
    ("clause", "body", "expected"),
    [
        ("reduction(+:h)", "h[a[i]] += 1\na[i] = h[0]", "only update a `reduction` array"),
        ("reduction(+:h)", "h[i % 2] += 1\na[i] = h[0]", "only update a `reduction` array"),
        ("reduction(+:h)", "h[a[i]] *= 2", "may be updated by several iterations at once"),
        ("reduction(+:h.x)", "h[a[i]] += 1", "name a scalar, an array or a section"),
        ("reduction(+:h)", "h += a[i]", "update its elements one at a time"),
        ("firstprivate(h)", "h[0] += i\na[i] = h[0]", "for a copy, fill a local one in the loop"),
        ("firstprivate(h[0:4])", "a[i] = h[0]", "remove the array from the clause"),
        ("private(h[0:4])", "h[0] = i\na[i] = h[0]", "name the whole array"),
    ],
)
def test_clauses_on_arrays(clause, body, expected):
    assert expected in message(lambda: loop("a, h", body, clause), *np.zeros((2, 4), int))


@pytest.mark.parametrize(
    ("clause", "body"),
    [
        ("reduction(+:h)", "# pragma acc atomic\nh[a[i]] += 1"),
        ("reduction(+:h)", "j = 3 - i\nh[j] += 1"),
        ("firstprivate(h)", "a[i] = h[0]"),
    ],
)
def test_a_clause_on_an_array_that_needs_none_is_harmless(clause, body):
    agree(loop("a, h", body, clause), "cpu", np.zeros(4, int), np.ones(4, int))


@pytest.mark.parametrize("dtype", [">c16", "float16", [("x", object)], object, ">f8"])
def test_unsupported_element_types(dtype):
    assert "which kernels lack" in message(lambda: loop("a", "a[i] = a[i]"), np.zeros(4, dtype))
