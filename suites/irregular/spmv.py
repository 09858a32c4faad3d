"""`y = a x` for a matrix in compressed rows: gathers, and rows of uneven length.

Most entries lie near the diagonal, as in a mesh, and one in eight anywhere. `--input` puts the
matrix of a Matrix Market file in its place.
"""

import gzip
import io
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

BAND = 1000
NOT_NUMBERS = re.compile(rb"^[-+.\deE \t]*+[^%\r\n].*", re.MULTILINE)

Array = NDArray[Any]


@pm.offload
def spmv(y: Array, starts: Array, columns: Array, values: Array, x: Array) -> None:
    # pragma acc parallel loop
    for row in range(y.shape[0]):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += values[entry] * x[columns[entry]]
        y[row] = total


def random_matrix(rng: np.random.Generator, dtype: Any, n: int, per_row: int) -> list[Array]:
    lengths = 1 + rng.negative_binomial(2, 2 / (per_row + 1), n)
    columns = np.repeat(np.arange(n, dtype=np.int32), lengths)
    columns += rng.integers(-BAND, BAND, len(columns), np.int32)
    columns[::8] = rng.integers(0, n, len(columns[::8]), np.int32)
    columns %= n
    return [np.concatenate([[0], np.cumsum(lengths)]), columns, rng.random(len(columns), dtype)]


def inputs(
    rng: np.random.Generator, dtype: Any, n: int, per_row: int = 0, width: int = 0, matrix: int = 0
) -> tuple[Any, ...]:
    given = pm.kept_arrays(matrix) if matrix else random_matrix(rng, dtype, n, per_row)
    starts, columns, values = given
    if matrix and np.abs(values).max() > np.finfo(dtype).max:
        raise pm.UsageError(f"the matrix has an entry too large for {np.dtype(dtype)}")
    x = rng.random(width or n, dtype)
    return np.zeros(n, dtype), starts, columns, values.astype(dtype, copy=False), x


def from_file(path: Path) -> dict[str, int]:
    """Both triangles of a symmetric matrix, ones for a pattern, and the sum of repeated entries."""
    import scipy.io
    import scipy.sparse

    try:
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        rows = scipy.sparse.csr_array(scipy.io.mmread(io.BytesIO(text)))
    except (ValueError, OverflowError, OSError, EOFError, MemoryError, zlib.error) as error:
        raise pm.UsageError(f"cannot read {path.name} as a Matrix Market file: {error}") from None
    if odd := NOT_NUMBERS.search(text):  # SciPy would read `1,5` as 1
        number, line = (
            1 + text.count(b"\n", 0, odd.start()),
            odd[0].decode(errors="replace").strip(),
        )
        raise pm.UsageError(f"line {number} of {path.name} is `{line}`: write numbers as 1.5e2")
    if rows.dtype.kind == "c":
        raise pm.UsageError(f"{path.name} is complex: give a real, integer or pattern matrix")
    if not rows.data.any():
        raise pm.UsageError(f"{path.name} has no entry other than 0")
    if not np.isfinite(rows.data).all():
        raise pm.UsageError(f"{path.name} has an entry that is infinite")
    n, width = rows.shape
    columns = rows.indices.astype(np.int32 if width < 2**31 else np.int64)
    matrix = pm.keep_arrays(rows.indptr.astype(np.int64), columns, rows.data.astype(np.float64))
    return {"n": n, "width": width, "matrix": matrix}


workload = pm.Workload(
    spmv,
    inputs,
    sizes={
        "test": {"n": 2003, "per_row": 12},
        "small": {"n": 2**13, "per_row": 24},
        "large": {"n": 1_500_000, "per_row": 24},
        "huge": {"n": 40_000_000, "per_row": 24},
    },
    from_file=from_file,
)
