"""As array expressions, and as hand-tuned kernels for CPUs and GPUs."""

from typing import Any

import numpy as np
from portamark_suites.stencil.heat3d import KEPT, RATE

import portamark as pm

# A core takes bands of rows through all its planes, so that three planes of a band stay in its
# cache. A band's rows are one run of aligned vectors, which store the faces' 0 again: no line is
# written in part, and so none is read first.
CPU = """
#define POINT(at) (kept * at(0) + rate * (at(-plane) + at(plane) + at(-n) + at(n) + at(-1) + at(1)))
#define ONE(offset) u[p + (offset)]
#define MANY(offset) (*($global const loose *)(u + p + (offset)))
$kernel heat3d($global real *restrict v, $global const real *restrict u, real kept, real rate) {
    const long n = $N, plane = n * n;
    const long low = 1 + (n - 2) * $group_x / $groups_x;
    const long high = 1 + (n - 2) * ($group_x + 1) / $groups_x;
    union { vec whole; real at[$W]; } lanes;
    for (int k = 0; k < $W; k++) lanes.at[k] = k;
    for (long row = 1; row < n - 1; row += $BAND) {
        for (long k = low; k < high; k++) {
            long p = k * plane + row * n, column = 0;
            const long end = k * plane + min(row + $BAND, n - 1) * n;
            for (; p < end && (p % $W || n < $W); p++, column = (column + 1) % n)
                if (column > 0 && column < n - 1) v[p] = POINT(ONE);
            for (; p + $W <= end; p += $W) {
                PREFETCH(u + p + plane + 96 * $W);
                vec value = POINT(MANY);
                if (column == 0 || column + $W >= n) {
                    const vec i = lanes.whole + (real)column;
                    value = (i == 0 | i == (real)(n - 1) | i == (real)n) ? (vec)0 : value;
                }
                column += column + $W >= n ? $W - n : $W;
                if ($STREAM) __builtin_nontemporal_store(value, ($global vec *)(v + p));
                else *($global vec *)(v + p) = value;
            }
            for (; p < end; p++, column++)
                if (column > 0 && column < n - 1) v[p] = POINT(ONE);
        }
    }
    FENCE();
}
"""

# A thread walks a column of planes, and keeps the three values along it in registers.
GPU = """
$kernel heat3d($global real *$restrict v, $global const real *$restrict u, real kept, real rate) {
    const int n = $N, i = $group_x * $ACROSS + $thread_x, j = 1 + $group_y * $DOWN + $thread_y;
    const int first = 1 + $group_z * $DEEP, last = first + $DEEP < n - 1 ? first + $DEEP : n - 1;
    if (i < 1 || i >= n - 1 || j >= n - 1) return;
    const $long plane = ($long)n * n;
    $long p = first * plane + ($long)j * n + i;
    real below = u[p - plane], here = u[p];
    #pragma unroll 4
    for (int k = first; k < last; k++, p += plane) {
        const real above = u[p + plane];
        v[p] = kept * here + rate * (below + above + u[p - n] + u[p + n] + u[p - 1] + u[p + 1]);
        below = here;
        here = above;
    }
}
"""
ACROSS, DOWN, DEEP = 64, 4, 32


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def heat3d(u: Any, v: Any, steps: int) -> Any:
    for _ in range(steps):
        inner = v[1:-1, 1:-1, 1:-1]
        np.add(u[:-2, 1:-1, 1:-1], u[2:, 1:-1, 1:-1], out=inner)
        inner += u[1:-1, :-2, 1:-1]
        inner += u[1:-1, 2:, 1:-1]
        inner += u[1:-1, 1:-1, :-2]
        inner += u[1:-1, 1:-1, 2:]
        inner *= RATE
        inner += KEPT * u[1:-1, 1:-1, 1:-1]
        u, v = v, u
    return u


@pm.baseline("hand-tuned", on="opencl")
@pm.baseline("hand-tuned", on="cuda")
def heat3d_by_hand(device: Any, u: Any, v: Any, steps: int) -> Any:
    n, traits, real = len(u), device.traits, u.dtype
    if traits.is_gpu:
        shape = {"ACROSS": ACROSS, "DOWN": DOWN, "DEEP": DEEP, "THREADS": ACROSS * DOWN}
        text, threads = device.spelt(GPU, real, N=n, **shape), [ACROSS, DOWN]
        groups = [-(-n // ACROSS), -(-(n - 2) // DOWN), -(-(n - 2) // DEEP)]
    else:
        band = max(1, traits.core_cache_bytes // (6 * n * real.itemsize))
        streams = 2 * u.size * real.itemsize > traits.shared_cache_bytes
        text = device.spelt(CPU, real, N=n, BAND=band, STREAM=int(streams))
        groups, threads = [traits.units], [1]
    for _ in range(steps):
        device.launch(text, "heat3d", groups, threads, v, u, real.type(KEPT), real.type(RATE))
        u, v = v, u
    return u
