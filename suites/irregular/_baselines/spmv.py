"""By SciPy's sparse matrices."""

from typing import Any

from scipy.sparse import csr_array

import portamark as pm


@pm.baseline("numpy")
def spmv(y: Any, starts: Any, columns: Any, values: Any, x: Any) -> None:
    starts = starts.astype(columns.dtype)  # or SciPy would widen every column's index
    y[...] = csr_array((values, columns, starts), shape=(len(y), len(x))) @ x
