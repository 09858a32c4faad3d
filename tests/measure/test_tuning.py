import itertools
import random

import numpy as np
import pytest

import portamark as pm
from portamark.measure.tuning import RejectedError, search

DEFAULTS = {"unroll": {2}, "tile": {1024}, "vector": {32}}


def machine(cost, seed=0, noise=0.0):
    """Timers on a machine that slows down steadily, and has this much noise."""
    rng, calls = random.Random(seed), itertools.count()

    def timer_for(values):
        return lambda: cost(values) * (1 + next(calls) / 500) * rng.lognormvariate(0, noise)

    return timer_for({}), timer_for


def test_it_climbs_past_the_first_neighbours_and_combines_gains():
    def cost(values):
        return (1 + 0.2 * np.log2(values.get("tile", 1024) / 64) ** 2) * (
            0.8 if values.get("unroll") == 4 else 1
        )

    found = search(*machine(cost, noise=0.01), DEFAULTS, 10)
    assert found.best == {"tile": 64, "unroll": 4}
    assert found.gain == pytest.approx(4.2 / 0.8, rel=0.02)


def test_noise_alone_is_all_but_never_kept():
    searches = [search(*machine(lambda _: 1, seed, 0.2), DEFAULTS, 10) for seed in range(500)]
    assert sum(found.gain != 1 for found in searches) > 200  # so many had a winner
    assert sum(bool(found.best) for found in searches) <= 3


def test_a_wrong_candidate_is_never_timed_and_no_vector_is_too_wide():
    default, timer_for = machine(lambda values: 0.1 if values else 1)

    def refusing(values):
        raise RejectedError("wrong")

    found = search(default, refusing, DEFAULTS, 10)
    assert found.best == {}
    assert [values for values, _ in found.rejected if "vector" in values] == [{"vector": 16}]
    assert search(default, timer_for, DEFAULTS, 0, {"unroll": 16}).best == {"unroll": 16}


@pm.offload
def smooth(u, v, steps):
    for _ in range(steps):
        # pragma acc parallel loop collapse(2)
        for j in range(1, u.shape[0] - 1):
            for i in range(1, u.shape[1] - 1):
                v[j, i] = u[j - 1, i] + u[j + 1, i] - u[j, i - 1] + u[j, i + 1]
        u, v = v, u


def test_parameters_change_the_code_and_not_the_result(target):
    tuning = {"block": 64, "tile": 32, "vector": 16, "unroll": 2, "time_tile": 2, "chunk": 1}
    first = np.random.default_rng(0).integers(0, 9, (2, 45, 131))
    wanted, texts = first.copy(), []
    smooth.py_func(*wanted, 5)
    for values in (None, tuning):
        variant, got = smooth.variant(device=target, offload="fused", tuning=values), first.copy()
        with variant.resident(got) as block:
            variant(*got, 5)
        np.testing.assert_array_equal(got, wanted)
        texts.append({build.text for build in block.session.ledger.builds})
    assert texts[0] != texts[1]


@pytest.mark.parametrize(
    ("tuning", "message"),
    [({"unrol": 2}, "unroll"), ({"block": 100}, "power of two from 32 to 1024"), (8, "maps")],
)
def test_a_bad_parameter_is_named(tuning, message):
    with pytest.raises(pm.UsageError, match=message):
        smooth.variant(tuning=tuning)
