import pytest
from scipy import stats

from portamark.measure.timer import Budget
from portamark.records.samples import median_interval


@pytest.mark.parametrize("count", [5, 8, 9, 12, 20, 77, 200])
def test_the_interval_holds_the_median_19_times_in_20(count):
    low, high = median_interval(range(count))
    assert low + high == count - 1
    assert 0.93 < 1 - 2 * stats.binom.cdf(low, count, 0.5) < 0.995


def test_sampling_ends_when_the_interval_is_tight_or_the_time_is_up():
    budget, tight, wide = Budget(1, 4, patience=3), [1, 1.01, 1.02, 1.04], [1, 1, 1, 1.2]
    assert [budget.wants_more(tight, spent) for spent in (0.5, 2)] == [True, False]
    assert [budget.wants_more(wide, spent) for spent in (2, 3)] == [True, False]
    assert not budget.wants_more([*wide, *[1] * 5], 2)  # one outlier in nine no longer counts
