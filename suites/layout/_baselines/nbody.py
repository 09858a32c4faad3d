"""As array expressions, and as hand-tuned kernels for CPUs and GPUs."""

from typing import Any

import numpy as np

import portamark as pm

FIELDS = 7  # x, y, z, mass, and the velocity
PAIRS = {True: 2**15, False: 2**26}  # at once: in the host's cache, or enough to fill a GPU

# Lanes hold bodies. The processor's estimate of the inverse root, and one Newton step, replace a
# root and a division in float32, where the runtime has that estimate. PoCL has not.
CPU = """
typedef union { vec whole; real at[$W]; } lanes;
$helper vec inverse_root(vec x) {
#if $ESTIMATES
    const vec guess = native_rsqrt(x);
    return guess * (1.5f - 0.5f * x * guess * guess);
#else
    return 1 / sqrt(x);
#endif
}
$kernel kick($global real *restrict bodies, real dt, real softening, int n) {
    const int count = (n + 2 * $W - 1) / (2 * $W);
    for (int q = count * $group_x / $groups_x; q < count * ($group_x + 1) / $groups_x; q++) {
        lanes own[2][3], gained[2][3];
        for (int e = 0; e < 2 * $W; e++)
            for (int d = 0; d < 3; d++)
                own[e / $W][d].at[e % $W] = bodies[7 * min(q * 2 * $W + e, n - 1) + d];
        vec ax[2] = {0, 0}, ay[2] = {0, 0}, az[2] = {0, 0};
        for ($global const real *other = bodies; other < bodies + 7 * n; other += 7) {
            #pragma unroll
            for (int h = 0; h < 2; h++) {
                const vec dx = other[0] - own[h][0].whole, dy = other[1] - own[h][1].whole;
                const vec dz = other[2] - own[h][2].whole;
                const vec near = inverse_root(softening + dx * dx + dy * dy + dz * dz);
                const vec pull = other[3] * near * (near * near);
                ax[h] += pull * dx;
                ay[h] += pull * dy;
                az[h] += pull * dz;
            }
        }
        #pragma unroll
        for (int h = 0; h < 2; h++)
            gained[h][0].whole = ax[h], gained[h][1].whole = ay[h], gained[h][2].whole = az[h];
        for (int e = 0; e < 2 * $W && q * 2 * $W + e < n; e++)
            for (int d = 0; d < 3; d++)
                bodies[7 * (q * 2 * $W + e) + 4 + d] += gained[e / $W][d].at[e % $W] * dt;
    }
}
"""

# Bodies pass through shared memory. Each of a body's SLICES threads takes a part of them, so that
# a few thousand bodies fill the device.
GPU = """
#if !defined(__CUDACC_RTC__) && !defined(__OPENCL_VERSION__)
#define rsqrt$f(x) (1 / sqrt$f(x))
#endif
typedef struct __attribute__((aligned(16))) { real x, y, z, mass; } body;
$kernel kick($global real *$restrict bodies, real dt, real softening, int n) {
    $shared body others[$THREADS];
    const int own = $thread_y * $BODIES + $thread_x, i = $group_x * $BODIES + $thread_x;
    $global const real *self = bodies + 7 * (i < n ? i : n - 1);
    const real x = self[0], y = self[1], z = self[2];
    real ax = 0, ay = 0, az = 0;
    for (int start = 0; start < n; start += $THREADS) {
        $global const real *next = bodies + 7 * (start + own < n ? start + own : n - 1);
        const body loaded = {next[0], next[1], next[2], start + own < n ? next[3] : 0};
        others[own] = loaded;
        $barrier;
        #pragma unroll 16
        for (int j = 0; j < $BODIES; j++) {
            const body other = others[$thread_y * $BODIES + j];
            const real dx = other.x - x, dy = other.y - y, dz = other.z - z;
            const real near = rsqrt$f(softening + dx * dx + dy * dy + dz * dz);
            const real pull = other.mass * near * (near * near);
            ax += pull * dx;
            ay += pull * dy;
            az += pull * dz;
        }
        $barrier;
    }
    const body gained = {ax, ay, az, 0};
    others[own] = gained;
    $barrier;
    if (own < $BODIES && i < n) {
        for (int s = own + $BODIES; s < $THREADS; s += $BODIES)
            ax += others[s].x, ay += others[s].y, az += others[s].z;
        bodies[7 * i + 4] += ax * dt;
        bodies[7 * i + 5] += ay * dt;
        bodies[7 * i + 6] += az * dt;
    }
}
"""
DRIFT = """
$kernel drift($global real *$restrict bodies, real dt, int n) {
    const int i = $group_x * $THREADS + $thread_x;
    for (int d = 0; d < 3 && i < n; d++) bodies[7 * i + d] += bodies[7 * i + 4 + d] * dt;
}
"""
BODIES, SLICES = 64, 4


@pm.baseline("numpy")
@pm.baseline("cupy", on="cupy")
def nbody(bodies: Any, dt: Any, softening: Any, steps: int) -> Any:
    table = bodies.view(dt.dtype).reshape(len(bodies), FIELDS)
    place, mass, velocity = table[:, :3].T.copy(), table[:, 3].copy(), table[:, 4:].T
    rows = max(1, PAIRS[isinstance(table, np.ndarray)] // len(bodies))
    for _ in range(steps):
        for first in range(0, len(bodies), rows):
            apart = place[:, None, :] - place[:, first : first + rows, None]
            square = softening + apart[0] * apart[0] + apart[1] * apart[1] + apart[2] * apart[2]
            apart *= mass / (square * np.sqrt(square))
            velocity[:, first : first + rows] += apart.sum(axis=2) * dt
        place += velocity * dt
    table[:, :3] = place.T
    return bodies


@pm.baseline("hand-tuned", on="opencl")
@pm.baseline("hand-tuned", on="cuda")
def nbody_by_hand(device: Any, bodies: Any, dt: Any, softening: Any, steps: int) -> Any:
    n, real, size = np.int32(len(bodies)), dt.dtype, BODIES * SLICES
    if device.traits.is_gpu:
        kick = device.spelt(GPU, real, BODIES=BODIES, THREADS=size)
        groups, threads = [-(-len(bodies) // BODIES)], [BODIES, SLICES]
    else:
        estimates = real == np.float32 and "intel" in device.target.name
        kick = device.spelt(CPU, real, ESTIMATES=int(estimates))
        groups, threads = [device.traits.units], [1]
    drift = device.spelt(DRIFT, real, THREADS=size)
    for _ in range(steps):
        device.launch(kick, "kick", groups, threads, bodies, dt, softening, n)
        device.launch(drift, "drift", [-(-len(bodies) // size)], [size], bodies, dt, n)
    return bodies
