import doctest
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portamark.report import metrics


def test_the_examples_in_the_docstrings_hold():
    outcome = doctest.testmod(metrics)
    assert outcome.attempted
    assert not outcome.failed


@given(st.lists(st.floats(1e-6, 3), min_size=1, max_size=15))
def test_pp_is_the_harmonic_mean(efficiencies):
    mean = pytest.approx(statistics.harmonic_mean(efficiencies))
    assert metrics.pp(efficiencies) == mean
    assert metrics.pp_supported([0.0, *efficiencies, None]) == (mean, len(efficiencies))


def test_pp_of_no_platform_is_unknown():
    assert metrics.pp([]) is None
    assert metrics.pp_supported([0.0, None]) == (None, 0)
