"""One name that holds values of several types, against CPython."""

import numpy as np
import pytest

import portamark as pm
from kernels import agree, loop


@pytest.mark.parametrize(
    ("body", "a", "result"),
    [
        ("t = 1e8 + i\nb[i] = t - 1e8\nt = a[i]", np.float32(1), np.float64),
        ("t = i + 20000001\nb[i] = t\nt = a[i]", np.float32(1), np.int64),
        ("t = a[i]\nb[i] = t % 1000\nt = t / 2**62", np.int64(2**60 + 1), np.int64),
        ("t = 100\nb[i] = t * t\nt = a[i]", np.uint8(1), np.int64),
        ("t = 1\nfor k in range(i):\n    b[i] += t\n    t = a[i]", np.float64(0.5), np.float64),
        ("t = 1\nwhile t < i:\n    t = t + a[i]\nb[i] = t", np.float64(0.5), np.float64),
        ("t = 1\nif i > 3:\n    t = a[i]\nb[i] = t", np.float64(0.5), np.float64),
        ("t = a[i - 1] if i > 0 else 0\nb[i] = t + 1", np.uint8(7), np.int64),
    ],
)
def test_a_value_keeps_its_type_until_paths_join(target, body, a, result):
    agree(loop("a, b", body), target, np.full(8, a), np.zeros(8, result))


@pytest.mark.parametrize(
    ("body", "dtype"),
    [
        ("t = a[i - 1] if i > 0 else 0\nb[i] = t - 1", np.uint8),
        ("t = a[i - 1] if i > 0 else 0\nb[i] = 2 * t - 1", np.uint32),
        ("t = 100\nif i > 5:\n    t = a[i]\nb[i] = t * t", np.uint8),
    ],
)
def test_a_python_int_that_would_wrap_is_refused(body, dtype):
    with pytest.raises(pm.SourceError, match="Python int on one path"):
        agree(loop("a, b", body), "cpu", np.ones(8, dtype), np.zeros(8, np.int64))
