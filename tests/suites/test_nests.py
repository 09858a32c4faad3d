"""The loop nests that benchmarks/user_nests.py times give what CPython does."""

import runpy
from pathlib import Path

import numpy as np
import pytest

_FILE = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "nests.py"))


@pytest.mark.parametrize("nest", _FILE["NESTS"], ids=lambda nest: nest.__name__)
def test_a_nest_equals_cpython(nest, monkeypatch):
    letters = _FILE["NESTS"][nest][1]
    got, wanted = (_FILE["arguments"](letters, 11 if "T" in letters else 37) for _ in range(2))
    nest(*got)
    monkeypatch.setitem(nest.py_func.__globals__, "product", _FILE["product"].py_func)
    nest.py_func(*wanted)
    for ours, right in zip(got, wanted, strict=True):
        np.testing.assert_allclose(ours, right, rtol=1e-11, atol=1e-13)
