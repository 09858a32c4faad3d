"""Lattice QCD's inner product: four complex 3 x 3 matrices at each site, each times a fixed one.

A site nests an array of links, each a matrix of complex numbers: 864 flops on 144 numbers. The
fixed matrices are unitary, so the links keep their mean squared size.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm


@pm.offload
def su3(c: NDArray[Any], a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    # pragma acc parallel loop
    for i in range(a.shape[0]):
        for mu in range(4):
            left, product = a[i]["link"][mu]["e"], c[i]["link"][mu]["e"]
            for row in range(3):
                for column in range(3):
                    product[row, column] = (
                        left[row, 0] * b[mu, 0, column]
                        + left[row, 1] * b[mu, 1, column]
                        + left[row, 2] * b[mu, 2, column]
                    )
    return c


def mean_square(sites: NDArray[Any]) -> float:
    """Over the first sites, which is enough to tell."""
    return float(np.mean(np.abs(sites[:4096]["link"]["e"].astype(np.complex128)) ** 2))


def inputs(rng: np.random.Generator, dtype: Any, n: int) -> tuple[Any, ...]:
    number = np.result_type(dtype, np.complex64)
    fields = [
        ("link", [("e", number, (3, 3))], (4,)),
        ("place", np.int16, (4,)),
        ("index", np.int32),
    ]
    site = np.dtype([*fields, ("parity", np.int8)], align=True)
    a, c = np.zeros(n, site), np.zeros(n, site)
    a["link"]["e"] = (rng.random((n, 4, 3, 6), dtype) - 0.5).view(number)
    a["link"]["e"][:4096] /= np.sqrt(mean_square(a))
    a["index"] = c["index"] = np.arange(n)
    unitary = np.linalg.qr(rng.standard_normal((4, 3, 6)).view(np.complex128)).Q
    return c, a, unitary.astype(number)


workload = pm.Workload(
    su3,
    inputs,
    sizes={"test": {"n": 211}, "small": {"n": 8**4}, "large": {"n": 30**4}, "huge": {"n": 64**4}},
    precisions=("float32", "float64"),
    layouts=("aos", "soa", "aosoa"),
    answer=mean_square,
    expected=lambda n: 1.0,
)
