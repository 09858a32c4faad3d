import numpy as np
import pytest

from portamark.measure.comparison import Tolerance, mismatch
from portamark.measure.storage import working_copy


@pytest.mark.parametrize("dtype", [np.float64, [("x", "f8"), ("y", "f4")]])
@pytest.mark.parametrize("place", [0, 2**21 + 1, 2**22 + 2])
def test_every_share_of_a_large_array_is_copied_and_compared(dtype, place):
    wanted = np.arange(2**22 + 3).astype(dtype)
    got = working_copy(wanted, padded=False)
    assert np.array_equal(got, wanted)
    assert mismatch("a", got, wanted, Tolerance("float64")) is None
    got[place] = -(2**30)
    assert f"[{place}] is -1" in mismatch("a", got, wanted, Tolerance("float64"))
