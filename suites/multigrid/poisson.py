"""CAFe's V-cycle for the Laplacian: the subimage does the interior, and the host the boundary.

The faces are 0, and the solution is a product of sines. A fine level has its arrays twice. The
subimage's are whole, and the host keeps only the outer layers of its own current: 0 is the halo, 1
the boundary and 2 what the boundary reads. Coarse levels are on the host alone.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm
from portamark import coarray as co

Array = NDArray[Any]
Level = dict[str, Any]

OMEGA = 2 / 3
SWEEPS, COARSEST_SWEEPS = 2, 8  # even, so that the solution ends in `u`
CONVERGED = 40  # cycles


@pm.offload
def sweep(out: Array, u: Array, f: Array, weights: Any, low: Any, high: Any) -> None:
    """A step of weighted Jacobi or the residual, by its weights, on one box."""
    own, around, source = weights
    # pragma acc parallel loop collapse(3)
    for k in range(low[0], high[0]):
        for j in range(low[1], high[1]):
            for i in range(low[2], high[2]):
                out[k, j, i] = own * u[k, j, i] + source * f[k, j, i] + around * (
                    u[k - 1, j, i] + u[k + 1, j, i] + u[k, j - 1, i]
                    + u[k, j + 1, i] + u[k, j, i - 1] + u[k, j, i + 1]
                )  # fmt: skip


@pm.offload
def sweep_boundary(out: Array, u: Array, f: Array, weights: Any) -> None:
    nk, nj, ni = u.shape
    for k in (1, nk - 2):
        sweep(out, u, f, weights, (k, 1, 1), (k + 1, nj - 1, ni - 1))
    for j in (1, nj - 2):
        sweep(out, u, f, weights, (2, j, 1), (nk - 2, j + 1, ni - 1))
    for i in (1, ni - 2):
        sweep(out, u, f, weights, (2, 2, i), (nk - 2, nj - 2, i + 1))


@pm.offload
def restrict(coarse: Array, r: Array) -> None:
    """Full weighting."""
    # pragma acc parallel loop collapse(3)
    for k in range(1, coarse.shape[0] - 1):
        for j in range(1, coarse.shape[1] - 1):
            for i in range(1, coarse.shape[2] - 1):
                total = 0.0
                for c in range(-1, 2):
                    for b in range(-1, 2):
                        for a in range(-1, 2):
                            weight = (2 - c * c) * (2 - b * b) * (2 - a * a)
                            total += weight * r[2 * k + c, 2 * j + b, 2 * i + a]
                coarse[k, j, i] = total / 64


@pm.offload
def correct(u: Array, coarse: Array) -> None:
    """Linear prolongation, halos included."""
    # pragma acc parallel loop collapse(3)
    for k in range(u.shape[0]):
        for j in range(u.shape[1]):
            for i in range(u.shape[2]):
                total = 0.0
                for c in range(2):
                    for b in range(2):
                        for a in range(2):
                            total += coarse[(k + c) // 2, (j + b) // 2, (i + a) // 2]
                u[k, j, i] += total / 8


@pm.offload
def clear(u: Array) -> None:
    # pragma acc parallel loop collapse(3)
    for k in range(u.shape[0]):
        for j in range(u.shape[1]):
            for i in range(u.shape[2]):
                u[k, j, i] = 0.0


@pm.offload
def largest_error(u: Array, f: Array, eigenvalue: float) -> float:
    error = 0.0
    # pragma acc parallel loop collapse(3) reduction(max:error)
    for k in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            for i in range(1, u.shape[2] - 1):
                error = max(error, abs(u[k, j, i] - f[k, j, i] / eigenvalue))
    return error


@pm.offload
def copy_layers(target: Any, source: Any, first: int, last: int) -> None:
    """Sliced assignment between the image and its subimage, at all six faces."""
    co.mark(part="halo")
    for axis in range(3):
        n = source.shape[axis]
        for layers in (slice(first, last + 1), slice(n - 1 - last, n - first)):
            key = (slice(None),) * axis + (layers,)
            target[key] = source[key]


@pm.offload
def step(level: Level, out: str, u: str, weights: Any) -> None:
    host, ours, theirs = level["host"], level["ours"], level["theirs"]
    nk, nj, ni = ours[u].shape
    co.mark(part="interior")
    if theirs is ours:
        host.run(sweep, ours[out], ours[u], ours["f"], weights, (1, 1, 1), (nk - 1, nj - 1, ni - 1))
        host.run(level["grid"].exchange, ours[out])
        return
    core = (2, 2, 2), (nk - 2, nj - 2, ni - 2)
    interior = level["worker"].start(sweep, theirs[out], theirs[u], theirs["f"], weights, *core)
    co.mark(part="boundary")
    host.run(sweep_boundary, ours[out], ours[u], ours["f"], weights)
    host.run(level["grid"].exchange, ours[out])
    interior.wait()
    copy_layers(theirs[out], ours[out], 0, 1)
    copy_layers(ours[out], theirs[out], 2, 2)


@pm.offload
def relax(level: Level, sweeps: int) -> None:
    weights = (1 - OMEGA, OMEGA / 6, OMEGA / 6 / level["n"] ** 2)
    for _ in range(sweeps // 2):
        step(level, "v", "u", weights)
        step(level, "u", "v", weights)


@pm.offload
def cycle(levels: list[Level], depth: int) -> None:
    level = levels[depth]
    co.mark(depth)
    if depth == len(levels) - 1:
        relax(level, COARSEST_SWEEPS)
        return
    coarse, worker, n = levels[depth + 1], level["worker"], level["n"]
    is_split = coarse["theirs"] is not coarse["ours"]
    relax(level, SWEEPS)
    step(level, "v", "u", (-6.0 * n * n, 1.0 * n * n, 1.0))
    co.mark(depth)
    f, u = coarse["theirs"]["f"], coarse["theirs"]["u"]
    worker.run(restrict, f if is_split else coarse["grid"].share(f), level["theirs"]["v"])
    co.mark(depth + 1)
    coarse["worker"].run(clear, u)
    if is_split:
        copy_layers(coarse["ours"]["f"], f, 1, 1)
        copy_layers(coarse["ours"]["u"], u, 0, 2)
    else:
        coarse["grid"].combine(f)
    cycle(levels, depth + 1)
    co.mark(depth)
    worker.run(correct, level["theirs"]["u"], u if is_split else coarse["grid"].share(u))
    if level["theirs"] is not level["ours"]:
        copy_layers(level["ours"]["u"], level["theirs"]["u"], 0, 2)
    relax(level, SWEEPS)


@pm.offload
def poisson(arrays: list[Level], eigenvalue: float, cycles: int) -> float:
    """The largest error after these cycles from `u`."""
    host, device, levels = co.get_subimage("cpu"), co.get_subimage(), []
    for each in arrays:
        level = {"grid": each["grid"], "n": each["n"], "host": host, "worker": host}
        level["ours"] = level["theirs"] = each["ours"]
        if each["theirs"] is not None:
            level["worker"] = device
            level["theirs"] = {name: device.adopt(each["theirs"][name]) for name in "uvf"}
        levels.append(level)
    for _ in range(cycles):
        cycle(levels, 0)
    co.mark(0)
    finest = levels[0]["theirs"]
    error: float = levels[0]["worker"].run(largest_error, finest["u"], finest["f"], eigenvalue)
    return co.co_max(error)


def points(n: int, boxes: int) -> list[int]:
    return [n * length - 1 for length in co.arrangement(boxes)]


def divided(images: int, n: int, boxes: int, **others: int) -> object:
    if n < 4 or n & (n - 1):
        raise pm.UsageError(f"n must be a power of two from 4, not {n}")
    return co.decompose(points(n, boxes), images, coarsens=True)


def eigenvalue_of(boxes: int) -> float:
    return sum((math.pi / length) ** 2 for length in co.arrangement(boxes))


def inputs(rng: Any, dtype: Any, n: int, cycles: int, boxes: int, coarse: int) -> tuple[Any, ...]:
    """`boxes` unit cubes of `n` intervals. Levels of at most `coarse` intervals are the host's."""
    divided(co.num_images(), n, boxes)
    grid, levels = co.Grid(points(n, boxes), coarsens=True), list[Level]()
    for intervals in (n >> depth for depth in range(n.bit_length() - 1)):
        grid = grid.coarser() if levels else grid
        ours, theirs = ({name: grid.zeros(dtype) for name in "uvf"} for _ in range(2))
        is_fine = intervals > coarse and not grid.is_gathered
        levels.append(
            {"grid": grid, "n": intervals, "ours": ours, "theirs": theirs if is_fine else None}
        )
    finest, grid = levels[0], levels[0]["grid"]
    z, y, x = (
        np.sin(np.pi * np.arange(own.start + 1, own.stop + 1) / (extent + 1))
        for own, extent in zip(grid.block, grid.shape, strict=True)
    )
    for side in filter(None, (finest["ours"], finest["theirs"])):
        plane = eigenvalue_of(boxes) * np.outer(y, x)
        np.multiply(z[:, None, None], plane, out=side["f"][grid.interior])
    return levels, eigenvalue_of(boxes), cycles


def solution(levels: list[Level], *others: Any) -> list[tuple[co.Grid, Array]]:
    return [(levels[0]["grid"], (levels[0]["theirs"] or levels[0]["ours"])["u"])]


def discretisation_error(n: int, cycles: int, boxes: int, coarse: int) -> float | None:
    """The sines are an eigenvector of the discrete operator too, with a lower eigenvalue."""
    lower = sum((2 * n * math.sin(math.pi / (2 * n * each))) ** 2 for each in co.arrangement(boxes))
    return eigenvalue_of(boxes) / lower - 1 if cycles >= CONVERGED else None


workload = pm.Workload(
    poisson,
    inputs,
    sizes={
        "test": {"n": 16, "cycles": 2, "boxes": 1, "coarse": 4},
        "small": {"n": 64, "cycles": 2, "boxes": 1, "coarse": 32},
        "large": {"n": 256, "cycles": 2, "boxes": 1, "coarse": 64},
        "huge": {"n": 512, "cycles": 2, "boxes": 1, "coarse": 64},
        "converged": {"n": 32, "cycles": CONVERGED, "boxes": 1, "coarse": 16},
    },
    precisions=("float64",),
    images=divided,
    fields=solution,
    grows="boxes",
    expected=discretisation_error,
    result_tolerance=1e-8,  # the error is a small difference
)
