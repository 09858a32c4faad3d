import numpy as np
import pytest

import portamark as pm
from portamark.measure.baselines.stock_numba import StockNumba


@pm.offload
def crowded(counts, least, sums, keys, values):
    # pragma acc parallel loop reduction(+:sums)
    for i in range(len(keys) - 1, 0, -2):
        # pragma acc atomic
        counts[keys[i]] += 1
        # pragma acc atomic
        least[keys[i]] = min(least[keys[i]], values[i])
        sums[keys[i]] -= values[i]


@pm.offload
def spellings(values):
    most, total, found, every = -1, 5, False, True
    # pragma acc parallel loop reduction(max:most) reduction(+:total) \
    # reduction(or:found) reduction(and:every)
    for i in range(1, len(values), 3):
        if values[i] > most:
            most = values[i]
        total = values[i] + total - 1
        if i == len(values) - 3:
            found = True
        every = every and i != len(values) - 3
        if i % 5:
            continue
        total -= 7
    return most, total, found, every


@pm.offload
def with_scratch(out, values, scratch):
    # pragma acc parallel loop private(scratch)
    for i in range(len(out)):
        for k in range(len(scratch)):
            scratch[k] = values[i] + k
        out[i] = scratch[values[i] % 4] + scratch[3 - values[i] % 4]


@pm.offload
def compacted(out, count, values):
    # pragma acc parallel loop
    for i in range(len(values)):
        if values[i] % 2:
            # pragma acc atomic capture
            slot = count[0]
            count[0] += 1
            out[slot] = values[i]


def doubled(x):
    return 2 * x


@pm.offload
def host_is_python(arrays):
    totals = {}
    for name, a in arrays.items():
        total = 0
        # pragma acc parallel loop reduction(+:total)
        for i in range(len(a)):
            total += doubled(a[i])
        totals[name] = total
    return totals


@pytest.fixture
def values():
    return np.random.default_rng(0).integers(0, 10**6, 100_000)


def test_each_thread_gets_a_copy_where_prange_would_race(values):
    def run(function):
        arrays = np.ones(3, np.int64), np.full(3, 10**7), np.ones(3, np.int64)
        function(*arrays, values % 3, values)
        return np.array(arrays).tolist()

    stock = StockNumba(crowded)
    assert run(stock.run) == run(crowded.py_func)
    assert "prange" in stock.text


def test_every_spelling_of_a_reduction_reaches_the_host(values):
    assert StockNumba(spellings).run(values) == spellings.py_func(values)


def test_a_private_array_is_not_shared(values):
    out = np.zeros_like(values)
    StockNumba(with_scratch).run(out, values, np.zeros(4, np.int64))
    np.testing.assert_array_equal(out, 2 * values + 3)


def test_a_loop_that_captures_an_atomic_runs_in_order(values):
    out, count, stock = np.zeros_like(values), np.zeros(1, np.int64), StockNumba(compacted)
    stock.run(out, count, values)
    np.testing.assert_array_equal(out[: count[0]], values[values % 2 == 1])
    assert "prange" not in stock.text


def test_loops_are_compiled_where_the_host_code_cannot_be(values):
    stock = StockNumba(host_is_python)
    assert stock.run({"a": values, "b": values[:5]}) == {
        "a": 2 * values.sum(),
        "b": 2 * values[:5].sum(),
    }
    assert "prange" in stock.text
