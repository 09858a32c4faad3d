"""As array expressions, and as hand-tuned kernels for CPUs and GPUs."""

from typing import Any

import numpy as np

import portamark as pm

# Each core takes a run of whole vectors, and stores past the cache when the arrays exceed it.
CPU = """
$kernel triad($global real *restrict a, $global const real *restrict b,
              $global const real *restrict c, real s, long n) {
    const long vectors = n / $W;
    const long first = vectors * $group_x / $groups_x, last = vectors * ($group_x + 1) / $groups_x;
    $global vec *out = ($global vec *)a;
    $global const vec *left = ($global const vec *)b, *right = ($global const vec *)c;
    for (long i = first; i < last; i++) {
        PREFETCH(left + i + 32);
        PREFETCH(right + i + 32);
        const vec value = left[i] + s * right[i];
        if ($STREAM) __builtin_nontemporal_store(value, out + i);
        else out[i] = value;
    }
    if ($group_x == 0)
        for (long i = vectors * $W; i < n; i++) a[i] = b[i] + s * c[i];
    FENCE();
}
"""

# Each thread moves 16 bytes of each array.
GPU = """
$kernel triad($global real *$restrict a, $global const real *$restrict b,
              $global const real *$restrict c, real s, $long n) {
    const $long i = ($long)$group_x * $THREADS + $thread_x;
    if ((i + 1) * $W <= n) {
        const pack left = (($global const pack *)b)[i], right = (($global const pack *)c)[i];
        pack value;
        for (int k = 0; k < $W; k++) value.at[k] = left.at[k] + s * right.at[k];
        (($global pack *)a)[i] = value;
    } else {
        for ($long k = i * $W; k < n; k++) a[k] = b[k] + s * c[k];
    }
}
"""
THREADS = 256


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def triad(a: Any, b: Any, c: Any, s: float) -> None:
    np.multiply(c, s, out=a)
    a += b


@pm.baseline("hand-tuned", on="opencl")
@pm.baseline("hand-tuned", on="cuda")
def triad_by_hand(device: Any, a: Any, b: Any, c: Any, s: Any) -> None:
    n, traits = len(a), device.traits
    if traits.is_gpu:
        text = device.spelt(GPU, a.dtype, THREADS=THREADS)
        groups, threads = -(-n // (THREADS * device.lanes(a.dtype))), THREADS
    else:
        streams = 3 * n * a.dtype.itemsize > traits.shared_cache_bytes
        text, groups, threads = device.spelt(CPU, a.dtype, STREAM=int(streams)), traits.units, 1
    device.launch(text, "triad", [groups], [threads], a, b, c, s, np.int64(n))
