"""By BLAS, and as hand-tuned kernels for CPUs and GPUs."""

from typing import Any

import numpy as np

import portamark as pm

# Each core reads two distant runs at once, which keeps more lines in flight than one does.
CPU = """
$kernel dot_product($global real *restrict shares, $global const real *restrict a,
                    $global const real *restrict b, long n) {
    const long pairs = n / (4 * $W), far = 2 * pairs;
    const long first = pairs * $group_x / $groups_x, last = pairs * ($group_x + 1) / $groups_x;
    $global const vec *left = ($global const vec *)a, *right = ($global const vec *)b;
    union { vec whole; real at[$W]; } total = {0};
    for (long start = first; start < last; start += 512) {
        vec s0 = 0, s1 = 0, s2 = 0, s3 = 0;
        for (long i = 2 * start; i < 2 * min(start + 512, last); i += 2) {
            s0 += left[i] * right[i];
            s1 += left[i + 1] * right[i + 1];
            s2 += left[far + i] * right[far + i];
            s3 += left[far + i + 1] * right[far + i + 1];
        }
        total.whole += (s0 + s1) + (s2 + s3);
    }
    real sum = 0;
    for (long i = pairs * 4 * $W; i < n && $group_x == 0; i++) sum += a[i] * b[i];
    for (int k = 0; k < $W; k++) sum += total.at[k];
    shares[$group_x] = sum;
}
"""

# As many groups as the device holds at once stride over 16-byte packs.
GPU = """
$kernel dot_product($global real *$restrict shares, $global const real *$restrict a,
                    $global const real *$restrict b, $long n) {
    $shared real sums[$THREADS];
    const int own = $thread_x;
    const $long first = ($long)$group_x * $THREADS + own, stride = ($long)$groups_x * $THREADS;
    real sum = 0;
    #pragma unroll 4
    for ($long i = first; i < n / $W; i += stride) {
        const pack left = (($global const pack *)a)[i], right = (($global const pack *)b)[i];
        for (int k = 0; k < $W; k++) sum += left.at[k] * right.at[k];
    }
    if (first < n % $W) sum += a[n - 1 - first] * b[n - 1 - first];
    sums[own] = sum;
    for (int distance = $THREADS / 2; distance > 0; distance /= 2) {
        $barrier;
        if (own < distance) sums[own] += sums[own + distance];
    }
    $barrier;
    if (own == 0) shares[$group_x] = sums[0];
}
"""
THREADS, GROUPS_PER_UNIT = 256, 8


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def dot(a: Any, b: Any) -> Any:
    return a @ b


@pm.baseline("hand-tuned", on="opencl")
@pm.baseline("hand-tuned", on="cuda")
def dot_by_hand(device: Any, a: Any, b: Any) -> float:
    text, groups, threads = CPU, device.traits.units, 1
    if device.traits.is_gpu:
        text, groups, threads = GPU, groups * GROUPS_PER_UNIT, THREADS
    shares = device.scratch("shares", (groups,), a.dtype)
    text = device.spelt(text, a.dtype, THREADS=threads)
    device.launch(text, "dot_product", [groups], [threads], shares, a, b, np.int64(len(a)))
    return float(device.get(shares).sum(dtype=np.float64))
