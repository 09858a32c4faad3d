"""Kernels that do nothing but press on one limit of a device."""

from typing import Any

from numpy.typing import NDArray

from portamark.runtime.offload import offload

Array = NDArray[Any]


@offload
def copy(a: Array, b: Array) -> None:
    # pragma acc parallel loop
    for i in range(a.shape[0]):
        a[i] = b[i]


@offload
def triad(a: Array, b: Array, c: Array) -> None:
    # pragma acc parallel loop
    for i in range(a.shape[0]):
        a[i] = b[i] + 0.5 * c[i]


@offload
def update(a: Array) -> None:
    """Its stores go to lines that it has read, so all of its traffic counts."""
    # pragma acc parallel loop
    for i in range(a.shape[0]):
        a[i] = -a[i]


@offload
def accumulate(a: Array, b: Array, c: Array) -> None:
    # pragma acc parallel loop
    for i in range(a.shape[0]):
        a[i] += b[i] - c[i]


@offload
def read(a: Array, b: Array, c: Array) -> float:
    total = 0.0
    # pragma acc parallel loop reduction(+:total)
    for i in range(a.shape[0]):
        total += a[i] * b[i] + c[i]
    return total


@offload
def sweep_rows(a: Array, b: Array, repeats: int) -> None:
    """Each CPU thread goes over its own rows again and again, so a launch's cost does not show."""
    # pragma acc parallel loop
    for row in range(a.shape[0]):
        # pragma acc loop seq
        for _ in range(repeats):
            for i in range(a.shape[1]):
                a[row, i] = b[row, i] - a[row, i]


@offload
def sweep_in_circles(a: Array, repeats: int) -> float:
    """The same for a GPU's shared cache. The length is a power of two."""
    total, last = 0.0, a.shape[0] - 1
    # pragma acc parallel loop reduction(+:total)
    for k in range(repeats * a.shape[0]):
        total += a[k & last]
    return total


FLOPS_PER_REPEAT = 6


@offload
def multiply_add(a: Array, scale: Any, shift: Any, repeats: int) -> None:
    # pragma acc parallel loop
    for i in range(a.shape[0]):
        x, y, z = a[i], a[i] + shift, a[i] - shift
        for _ in range(repeats):
            x = x * scale + shift
            y = y * scale + shift
            z = z * scale + shift
        a[i] = x + y - z
