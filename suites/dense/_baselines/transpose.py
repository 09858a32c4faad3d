"""As an array expression, and as hand-tuned kernels for CPUs and GPUs."""

from typing import Any

import portamark as pm

# Squares of one vector a side turn in registers. Where rows are aligned, whole lines of the result
# are stored past the cache.
CPU = """
$kernel transpose($global real *restrict out, $global const real *restrict a) {
    const long n = $N, whole = n / $W * $W, bands = (whole + $BAND - 1) / $BAND;
    const long first = bands * $group_x / $groups_x, last = bands * ($group_x + 1) / $groups_x;
    for (long band = first; band < last; band++)
        for (long j = 0; j < whole; j += $W)
            for (long i = band * $BAND; i < min((band + 1) * $BAND, whole); i += $W) {
                vec rows[$W], next[$W];
                #pragma unroll
                for (int k = 0; k < $W; k++) {
                    rows[k] = *($global const loose *)(a + (i + k) * n + j);
                    PREFETCH(a + (i + k) * n + j + 4 * $W);
                }
                #pragma unroll
                for (int stage = 1; stage < $W; stage *= 2) {
                    #pragma unroll
                    for (int k = 0; k < $W / 2; k++) {
                        next[k] = (vec)(rows[2 * k].even, rows[2 * k + 1].even);
                        next[k + $W / 2] = (vec)(rows[2 * k].odd, rows[2 * k + 1].odd);
                    }
                    #pragma unroll
                    for (int k = 0; k < $W; k++) rows[k] = next[k];
                }
                #pragma unroll
                for (int k = 0; k < $W; k++) {
                    $global real *place = out + (j + k) * n + i;
                    if ($STREAM) __builtin_nontemporal_store(rows[k], ($global vec *)place);
                    else *($global loose *)place = rows[k];
                }
            }
    for (long j = n * $group_x / $groups_x; j < n * ($group_x + 1) / $groups_x; j++)
        for (long i = j < whole ? whole : 0; i < n; i++) out[j * n + i] = a[i * n + j];
    FENCE();
}
"""
BAND = 16  # rows that are read at once

# Both sides go along rows, through a shared square whose odd pitch avoids bank conflicts.
GPU = """
$kernel transpose($global real *$restrict out, $global const real *$restrict a) {
    $shared real square[$SIDE][$SIDE + 1];
    const int n = $N, x = $thread_x, y = $thread_y;
    const int top = $group_y * $SIDE, left = $group_x * $SIDE;
    #pragma unroll
    for (int k = 0; k < $SIDE; k += $DOWN)
        if (top + y + k < n && left + x < n)
            square[y + k][x] = a[($long)(top + y + k) * n + left + x];
    $barrier;
    #pragma unroll
    for (int k = 0; k < $SIDE; k += $DOWN)
        if (left + y + k < n && top + x < n)
            out[($long)(left + y + k) * n + top + x] = square[x][y + k];
}
"""
SIDE, DOWN = 32, 4


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def transpose(out: Any, a: Any) -> None:
    out[...] = a.T


@pm.baseline("hand-tuned", on="opencl")
@pm.baseline("hand-tuned", on="cuda")
def transpose_by_hand(device: Any, out: Any, a: Any) -> None:
    n, traits = len(a), device.traits
    if traits.is_gpu:
        text = device.spelt(GPU, a.dtype, N=n, SIDE=SIDE, DOWN=DOWN, THREADS=SIDE * DOWN)
        groups, threads = [-(-n // SIDE)] * 2, [SIDE, DOWN]
    else:
        is_large = 2 * a.size * a.dtype.itemsize > traits.shared_cache_bytes
        streams = is_large and not n % device.lanes(a.dtype)
        text = device.spelt(CPU, a.dtype, N=n, BAND=BAND, STREAM=int(streams))
        groups, threads = [traits.units], [1]
    device.launch(text, "transpose", groups, threads, out, a)
