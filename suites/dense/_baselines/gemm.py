"""By BLAS, and as hand-tuned kernels for CPUs and GPUs."""

from typing import Any

import portamark as pm

# A core packs a panel of `b`, which stays in its cache while every row of `a` passes. ROWS x WIDE
# vectors of the result stay in registers.
CPU = """
$kernel gemm($global real *restrict c, $global const real *restrict a,
             $global const real *restrict b, $global real *restrict panels, real alpha, real beta) {
    const long n = $N, width = $WIDE * $W, count = (n + width - 1) / width;
    $global real *panel = panels + $group_x * n * width;
    for (long q = count * $group_x / $groups_x; q < count * ($group_x + 1) / $groups_x; q++) {
        const long left = q * width, columns = min(width, n - left);
        for (long k = 0; k < n; k++) {
            if (columns == width)
                for (int s = 0; s < $WIDE; s++)
                    (($global vec *)panel)[k * $WIDE + s] =
                        (($global const loose *)(b + k * n + left))[s];
            else
                for (long j = 0; j < width; j++)
                    panel[k * width + j] = j < columns ? b[k * n + left + j] : 0;
        }
        for (long top = 0; top < n; top += $ROWS) {
            $global const real *rows[$ROWS];
            vec sums[$ROWS][$WIDE];
            #pragma unroll
            for (int r = 0; r < $ROWS; r++) {
                rows[r] = a + min(top + r, n - 1) * n;
                #pragma unroll
                for (int s = 0; s < $WIDE; s++) {
                    sums[r][s] = 0;
                    PREFETCH(c + (top + r) * n + left + s * $W);
                }
            }
            #pragma unroll 2
            for (long k = 0; k < n; k++) {
                #pragma unroll
                for (int r = 0; r < $ROWS; r++) {
                    #pragma unroll
                    for (int s = 0; s < $WIDE; s++)
                        sums[r][s] += rows[r][k] * (($global const vec *)panel)[k * $WIDE + s];
                }
            }
            #pragma unroll
            for (int r = 0; r < $ROWS; r++) {
                if (top + r >= n) continue;
                $global real *row = c + (top + r) * n + left;
                #pragma unroll
                for (int s = 0; s < $WIDE; s++) {
                    if ((s + 1) * $W <= columns) {
                        $global loose *place = ($global loose *)row + s;
                        *place = alpha * sums[r][s] + beta * *place;
                        continue;
                    }
                    union { vec whole; real at[$W]; } part = {sums[r][s]};
                    for (long j = s * $W; j < columns; j++)
                        row[j] = alpha * part.at[j - s * $W] + beta * row[j];
                }
            }
        }
    }
}
"""
ROWS = 6

# A group makes a square of 128, and each thread 8 x 8 of it, in runs of 16 bytes. The next slices
# of `a` and `b` are loaded into registers while the shared ones are multiplied.
GPU = """
#define FETCH(start) \\
    for (int m = 0; m < 4; m++) { \\
        const int i = top + own / 8 + 32 * m, k = (start) + own % 8; \\
        const int j = left + own % 128, l = (start) + own / 128 + 2 * m; \\
        next_a[m] = i < n && k < n ? a[($long)i * n + k] : 0; \\
        next_b[m] = l < n && j < n ? b[($long)l * n + j] : 0; \\
    }
$kernel gemm($global real *$restrict c, $global const real *$restrict a,
             $global const real *$restrict b, real alpha, real beta) {
    $shared pack columns[2][8][128 / $W + 1], rows[2][8][128 / $W];
    const int n = $N, own = $thread_x, x = own % 16, y = own / 16;
    const int top = $group_y * 128, left = $group_x * 128;
    real sums[8][8] = {{0}}, next_a[4], next_b[4];
    FETCH(0)
    for (int start = 0, side = 0; start < n; start += 8, side ^= 1) {
        #pragma unroll
        for (int m = 0; m < 4; m++) {
            const int i = own / 8 + 32 * m, j = own % 128;
            columns[side][own % 8][i / $W].at[i % $W] = next_a[m];
            rows[side][own / 128 + 2 * m][j / $W].at[j % $W] = next_b[m];
        }
        $barrier;
        FETCH(start + 8)
        #pragma unroll
        for (int k = 0; k < 8; k++) {
            pack down[8 / $W], across[8 / $W];
            #pragma unroll
            for (int m = 0; m < 8 / $W; m++) {
                down[m] = columns[side][k][y + 16 * m];
                across[m] = rows[side][k][x + 16 * m];
            }
            #pragma unroll
            for (int e = 0; e < 64; e++)
                sums[e / 8][e % 8] +=
                    down[e / 8 / $W].at[e / 8 % $W] * across[e % 8 / $W].at[e % $W];
        }
    }
    #pragma unroll
    for (int e = 0; e < 64; e++) {
        const int i = top + (y + 16 * (e / 8 / $W)) * $W + e / 8 % $W;
        const int j = left + (x + 16 * (e % 8 / $W)) * $W + e % $W;
        const $long p = ($long)i * n + j;
        if (i < n && j < n) c[p] = alpha * sums[e / 8][e % 8] + beta * c[p];
    }
}
"""
SIDE, THREADS = 128, 256


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def gemm(c: Any, a: Any, b: Any, alpha: float, beta: float) -> Any:
    product = a @ b
    product *= alpha
    c *= beta
    c += product
    return c


@pm.baseline("hand-tuned", on="opencl")
@pm.baseline("hand-tuned", on="cuda")
def gemm_by_hand(device: Any, c: Any, a: Any, b: Any, alpha: float, beta: float) -> Any:
    n, traits, real = len(c), device.traits, c.dtype
    factors = real.type(alpha), real.type(beta)
    if traits.is_gpu:
        text = device.spelt(GPU, real, N=n, THREADS=THREADS)
        device.launch(text, "gemm", [-(-n // SIDE)] * 2, [THREADS], c, a, b, *factors)
        return c
    wide = 4 if traits.vector_bytes == 64 else 2  # of 32 registers, or of 16
    panels = device.scratch("panels", (traits.units, n, wide * device.lanes(real)), real)
    text = device.spelt(CPU, real, N=n, ROWS=ROWS, WIDE=wide)
    device.launch(text, "gemm", [traits.units], [1], c, a, b, panels, *factors)
    return c
