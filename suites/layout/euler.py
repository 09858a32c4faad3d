"""Compressible flow on an unstructured mesh: Rusanov fluxes, with gathers of whole neighbours.

The mesh is a periodic square of 2 n^2 triangles, with jittered corners and random diagonals. What
leaves one cell enters the next, so the total mass stays 1.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import portamark as pm

GAMMA = 1.4
Cells = NDArray[Any]


def gas(cell: Any) -> tuple[Any, Any, Any, Any]:
    """Velocity, pressure and the speed of sound."""
    volume = 1 / cell["density"]
    u, v = cell["momentum"]["x"] * volume, cell["momentum"]["y"] * volume
    pressure = (GAMMA - 1) * (cell["energy"] - 0.5 * cell["density"] * (u * u + v * v))
    return u, v, pressure, math.sqrt(GAMMA * pressure * volume)


def flux(own: Any, other: Any, flow: Any, other_flow: Any, damping: Any) -> Any:
    return 0.5 * (own * flow + other * other_flow - damping * (other - own))


@pm.offload
def euler(old: Cells, new: Cells, mesh: Cells, dt: Any, steps: int) -> tuple[Cells, Cells]:
    for _ in range(steps):
        # pragma acc parallel loop
        for i in range(old.shape[0]):
            own = old[i]
            u, v, p, sound = gas(own)
            mass = px = py = energy = 0.0
            for side in range(3):
                face = mesh[i]["face"][side]
                other = old[face["neighbour"]]
                u2, v2, p2, sound2 = gas(other)
                nx, ny = face["normal"]["x"], face["normal"]["y"]  # as long as the face
                flow, flow2 = u * nx + v * ny, u2 * nx + v2 * ny
                length = math.sqrt(nx * nx + ny * ny)
                damping = max(abs(flow) + sound * length, abs(flow2) + sound2 * length)
                mass += flux(own["density"], other["density"], flow, flow2, damping)
                px += flux(own["momentum"]["x"], other["momentum"]["x"], flow, flow2, damping)
                py += flux(own["momentum"]["y"], other["momentum"]["y"], flow, flow2, damping)
                energy += flux(own["energy"], other["energy"], flow, flow2, damping)
                px += 0.5 * (p + p2) * nx
                py += 0.5 * (p + p2) * ny
                energy += 0.5 * (p * flow + p2 * flow2)
            rate = dt / mesh[i]["area"]
            new[i]["density"] = own["density"] - rate * mass
            new[i]["momentum"]["x"] = own["momentum"]["x"] - rate * px
            new[i]["momentum"]["y"] = own["momentum"]["y"] - rate * py
            new[i]["energy"] = own["energy"] - rate * energy
        old, new = new, old
    return old, mesh


def triangulate(rng: np.random.Generator, dtype: Any, n: int) -> Cells:
    """Each square has a triangle with its lower side, and one with its upper side."""
    face = [("neighbour", np.int32), ("normal", [("x", dtype), ("y", dtype)])]
    mesh = np.zeros((n, n, 2), np.dtype([("face", face, (3,)), ("area", dtype)], align=True))

    def beside(values: Any, up: int, right: int) -> Any:
        return np.roll(values, (-up, -right), axis=(0, 1))

    jitter = (rng.random((n, n, 2)) - 0.5).view(np.complex128)[..., 0] * 0.3
    sw, se, nw, ne = (
        beside(jitter, up, right) + right + up * 1j for up in (0, 1) for right in (0, 1)
    )
    rising = rng.random((n, n)) < 0.5  # the diagonal runs from the south-west corner
    lower = 2 * np.arange(n * n).reshape(n, n)
    west, east = beside(lower + ~rising, 0, -1), beside(lower + rising, 0, 1)
    corners = (sw, se, np.where(rising, ne, nw)), (ne, nw, np.where(rising, sw, se))
    across = (
        (
            beside(lower + 1, -1, 0),
            np.where(rising, east, lower + 1),
            np.where(rising, lower + 1, west),
        ),
        (beside(lower, 1, 0), np.where(rising, west, lower), np.where(rising, lower, east)),
    )
    for half, (a, b, c) in enumerate(corners):
        mesh["area"][..., half] = ((b - a).conjugate() * (c - a)).imag / 2
        for side, edge in enumerate((b - a, c - b, a - c)):
            faces = mesh["face"][..., half, side]
            faces["neighbour"] = across[half][side]
            faces["normal"]["x"], faces["normal"]["y"] = edge.imag, -edge.real
    return mesh.reshape(-1)


def total_mass(result: tuple[Cells, Cells]) -> float:
    cells, mesh = result
    return float(np.sum(cells["density"] * mesh["area"], dtype=np.float64) / (len(mesh) / 2))


def inputs(rng: np.random.Generator, dtype: Any, n: int, steps: int) -> tuple[Any, ...]:
    cell = np.dtype(
        [("density", dtype), ("momentum", [("x", dtype), ("y", dtype)]), ("energy", dtype)]
    )
    mesh = triangulate(rng, dtype, n)
    noise = 0.9 + 0.2 * rng.random((len(mesh), 4), dtype)
    old = (noise * np.array([1, 0.5, 0.25, 2.5], dtype)).view(cell).reshape(-1)
    old["density"] /= total_mass((old, mesh))
    return old, np.zeros_like(old), mesh, dtype(0.03), steps


workload = pm.Workload(
    euler,
    inputs,
    sizes={
        "test": {"n": 19, "steps": 3},
        "small": {"n": 128, "steps": 4},
        "large": {"n": 1800, "steps": 4},
        "huge": {"n": 8000, "steps": 4},
    },
    precisions=("float32", "float64"),
    layouts=("aos", "soa", "aosoa"),
    answer=total_mass,
    expected=lambda n, steps: 1.0,
)
