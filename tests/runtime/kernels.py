"""The few kernels that the runtime's tests share, so that each is compiled once."""

import portamark as pm


@pm.offload
def bump(a):
    # pragma acc parallel loop
    for i in range(a.shape[0]):
        a[i] = 2 * a[i] + 1
    return 1.0


@pm.offload
def shift(a, b):
    # pragma acc parallel loop
    for i in range(a.shape[0]):
        a[i] = b[i] + 1


@pm.offload
def total(a):
    result = 0.0
    # pragma acc parallel loop reduction(+:result)
    for i in range(a.shape[0]):
        result += a[i]
    return result


@pm.offload
def bump_grid(a):
    # pragma acc parallel loop collapse(2)
    for j in range(a.shape[0]):
        for i in range(a.shape[1]):
            a[j, i] += j - i
