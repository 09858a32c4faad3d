"""The stencil workloads, once for all peers. Each takes a peer and then the workload's arguments.

A program gives a function that runs at most so many steps, and returns the field of the result.
This folder runs in the peers' own environments, which have no Portamark.
"""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

TOTALS = ("total", "squares")  # outputs of these names are summed
Margins = Sequence[tuple[int, int]]  # the cells that a kernel leaves out at each end of each axis
Body = Callable[[Any], dict[str, Any]]  # `a.u(-1, 0)` reads a neighbour, and `a.s` the scalar
Kernel = Callable[..., list[float]]  # takes `s` and fields by name, and gives the sums
Run = Callable[[int], Any]


class Peer(ABC):
    name: str
    settings: Sequence[Any]
    setting: Any = None
    ghosts = 0  # layers that the fields have, and the workload's arrays lack

    def __init__(self) -> None:
        self._first: list[tuple[Any, Any]] = []

    def fields(self, *arrays: Any, margin: int = 1, ghosts: int = 0) -> list[Any]:
        """`margin` is where rows should be aligned."""
        self.ghosts, padded = ghosts, [np.pad(a, ghosts, "edge") if ghosts else a for a in arrays]
        self._first = [(self.field(array, margin), array) for array in padded]
        return [field for field, _ in self._first]

    def reset(self) -> None:
        for field, array in self._first:
            self.store(field, array)

    def store(self, field: Any, array: Any) -> None:
        self.values(field)[...] = array

    def fill_ghosts(self, field: Any) -> None:
        values = self.values(field)
        values[0], values[-1] = values[1], values[-2]
        values[:, 0], values[:, -1] = values[:, 1], values[:, -2]

    @abstractmethod
    def field(self, array: Any, margin: int) -> Any: ...

    @abstractmethod
    def values(self, field: Any) -> Any: ...

    @abstractmethod
    def kernel(self, body: Body, margins: Margins) -> Kernel: ...

    def clip(self, value: Any) -> Any:
        """To between 0 and 1."""
        sympy = importlib.import_module("sympy")
        return sympy.Min(sympy.Max(value, 0.0, evaluate=False), 1.0, evaluate=False)

    def nbody(self, *arguments: Any) -> Run:
        raise NotImplementedError("it is for stencils")


def shell(u: Any, rank: int, r: int = 1) -> Any:
    offsets = ([d * (k == axis) for k in range(rank)] for axis in range(rank) for d in (-r, r))
    first, *others = (u(*offset) for offset in offsets)
    return sum(others, first)


def swapping(sweep: Kernel, u: Any, v: Any, steps: int, **others: Any) -> Run:
    def run(most: int) -> Any:
        old, new = u, v
        for _ in range(min(steps, most)):
            sweep(u=old, v=new, **others)
            old, new = new, old
        return old

    return run


def jacobi2d(peer: Peer, u: Any, v: Any, steps: int) -> Run:
    u, v = peer.fields(u, v)
    return swapping(peer.kernel(lambda a: {"v": 0.25 * shell(a.u, 2)}, [(1, 1)] * 2), u, v, steps)


def heat3d(peer: Peer, u: Any, v: Any, steps: int) -> Run:
    u, v = peer.fields(u, v)
    sweep = peer.kernel(lambda a: {"v": 0.4 * a.u(0, 0, 0) + 0.1 * shell(a.u, 3)}, [(1, 1)] * 3)
    return swapping(sweep, u, v, steps)


def wave(peer: Peer, u: Any, before: Any, courant: Any, steps: int) -> Run:
    def body(a: Any) -> dict[str, Any]:
        laplacian = -205 / 24 * a.u(0, 0, 0)
        for r, weight in enumerate((8 / 5, -1 / 5, 8 / 315, -1 / 560), start=1):
            laplacian = laplacian + weight * shell(a.u, 3, r)
        return {"v": 2 * a.u(0, 0, 0) - a.v(0, 0, 0) + a.courant(0, 0, 0) * laplacian}

    u, before, courant = peer.fields(u, before, courant, margin=4)
    return swapping(peer.kernel(body, [(4, 4)] * 3), u, before, steps, courant=courant)


def hotspot(peer: Peer, old: Any, new: Any, power: Any, steps: int) -> Run:
    def body(a: Any) -> dict[str, Any]:
        here = a.u(0, 0)
        down, across = a.u(-1, 0) + a.u(1, 0) - 2 * here, a.u(0, -1) + a.u(0, 1) - 2 * here
        return {
            "v": here + 0.5 * (a.power(0, 0) + 0.2 * down + 0.25 * across + 0.02 * (300 - here))
        }

    def sweep(**fields: Any) -> list[float]:
        peer.fill_ghosts(fields["u"])
        return inner(**fields)

    old, new, power = peer.fields(old, new, power, ghosts=1)
    inner = peer.kernel(body, [(1, 1)] * 2)
    return swapping(sweep, old, new, steps, power=power)


def fdtd2d(peer: Peer, ex: Any, ey: Any, hz: Any, source: Any) -> Run:
    def curl(a: Any) -> Any:
        return a.ex(0, 1) - a.ex(0, 0) + a.ey(1, 0) - a.ey(0, 0)

    drive = peer.kernel(lambda a: {"ey": a.s}, [(0, len(hz) - 1), (0, 0)])
    down = peer.kernel(
        lambda a: {"ey": a.ey(0, 0) - 0.5 * (a.hz(0, 0) - a.hz(-1, 0))}, [(1, 0), (0, 0)]
    )
    across = peer.kernel(
        lambda a: {"ex": a.ex(0, 0) - 0.5 * (a.hz(0, 0) - a.hz(0, -1))}, [(0, 0), (1, 0)]
    )
    magnetic = peer.kernel(lambda a: {"hz": a.hz(0, 0) - 0.7 * curl(a)}, [(0, 1)] * 2)
    ex, ey, hz = peer.fields(ex, ey, hz, margin=0)

    def run(most: int) -> Any:
        for value in source[:most]:
            drive(s=float(value), ey=ey)
            down(ey=ey, hz=hz)
            across(ex=ex, hz=hz)
            magnetic(ex=ex, ey=ey, hz=hz)
        return hz

    return run


def diffusion(peer: Peer, *arrays: Any) -> Run:
    def flux(a: Any, *to: int) -> Any:
        value = a.lap(*to) - a.lap(0, 0, 0)
        # A step in place of a choice, which Devito lacks and pystencils 2 cannot vectorise.
        return value * peer.clip(1 - 1e200 * value * (a.u(*to) - a.u(0, 0, 0)))

    def laplacian(a: Any) -> dict[str, Any]:
        around = a.u(0, -1, 0) + a.u(0, 1, 0) + a.u(0, 0, -1) + a.u(0, 0, 1)
        return {"lap": 4 * a.u(0, 0, 0) - around}

    def update(a: Any) -> dict[str, Any]:
        divergence = a.east(0, 0, 0) - a.east(0, 0, -1) + a.south(0, 0, 0) - a.south(0, -1, 0)
        return {"out": a.u(0, 0, 0) - divergence / 64}

    out, u, lap, east, south = peer.fields(*arrays)
    first = peer.kernel(laplacian, [(0, 0), (1, 1), (1, 1)])
    second = peer.kernel(
        lambda a: {"east": flux(a, 0, 0, 1), "south": flux(a, 0, 1, 0)}, [(0, 0), (1, 2), (1, 2)]
    )
    third = peer.kernel(update, [(0, 0), (2, 2), (2, 2)])

    def run(most: int) -> Any:
        first(lap=lap, u=u)
        second(east=east, south=south, lap=lap, u=u)
        third(out=out, u=u, east=east, south=south)
        return out

    return run


def himeno(peer: Peer, a: Any, b: Any, c: Any, *others: Any) -> Run:
    def body(f: Any) -> dict[str, Any]:
        p, at = f.p, (0, 0, 0)
        s0 = (
            f.a0(*at) * p(1, 0, 0) + f.a1(*at) * p(0, 1, 0) + f.a2(*at) * p(0, 0, 1)
            + f.b0(*at) * (p(1, 1, 0) - p(1, -1, 0) - p(-1, 1, 0) + p(-1, -1, 0))
            + f.b1(*at) * (p(0, 1, 1) - p(0, -1, 1) - p(0, 1, -1) + p(0, -1, -1))
            + f.b2(*at) * (p(1, 0, 1) - p(-1, 0, 1) - p(1, 0, -1) + p(-1, 0, -1))
            + f.c0(*at) * p(-1, 0, 0) + f.c1(*at) * p(0, -1, 0) + f.c2(*at) * p(0, 0, -1)
            + f.wrk1(*at)
        )  # fmt: skip
        ss = (s0 * f.a3(*at) - p(*at)) * f.bnd(*at)
        return {"wrk2": p(*at) + 0.8 * ss, "total": ss * ss}

    *arrays, steps = others
    names = "a0 a1 a2 a3 b0 b1 b2 c0 c1 c2 p bnd wrk1 wrk2"
    fields = dict(zip(names.split(), peer.fields(*a, *b, *c, *arrays), strict=True))
    sweep = peer.kernel(body, [(1, 1)] * 3)
    back = peer.kernel(lambda f: {"p": f.wrk2(0, 0, 0)}, [(1, 1)] * 3)

    def run(most: int) -> Any:
        for _ in range(min(steps, most)):
            sweep(**fields)
            back(p=fields["p"], wrk2=fields["wrk2"])
        return fields["p"]

    return run


def srad(peer: Peer, *arguments: Any) -> Run:
    def coefficients(a: Any) -> dict[str, Any]:
        here = a.image(0, 0)
        dn, ds, dw, de = (a.image(*to) - here for to in ((-1, 0), (1, 0), (0, -1), (0, 1)))
        gradient = (dn * dn + ds * ds + dw * dw + de * de) / (here * here)
        laplacian = (dn + ds + dw + de) / here
        variation = (gradient / 2 - laplacian**2 / 16) / (1 + laplacian / 4) ** 2
        c = peer.clip(1 / (1 + (variation - a.s) / (a.s * (1 + a.s))))
        return {"north": dn, "south": ds, "west": dw, "east": de, "c": c}

    def update(a: Any) -> dict[str, Any]:
        own = a.c(0, 0) * (a.north(0, 0) + a.west(0, 0))
        divergence = own + a.c(1, 0) * a.south(0, 0) + a.c(0, 1) * a.east(0, 0)
        return {"image": a.image(0, 0) + divergence / 16}

    def moments(a: Any) -> dict[str, Any]:
        return {"total": a.image(0, 0), "squares": a.image(0, 0) * a.image(0, 0)}

    *arrays, steps = arguments
    names = "image", "c", "north", "south", "west", "east"
    fields = dict(zip(names, peer.fields(*arrays, ghosts=1), strict=True))
    sums, first, second = (peer.kernel(b, [(1, 1)] * 2) for b in (moments, coefficients, update))

    def run(most: int) -> Any:
        for _ in range(min(steps, most)):
            mean, square = (each / arrays[0].size for each in sums(image=fields["image"]))
            peer.fill_ghosts(fields["image"])
            first(s=square / mean**2 - 1, **fields)
            peer.fill_ghosts(fields["c"])
            second(**fields)
        return fields["image"]

    return run


def nbody(peer: Peer, *arguments: Any) -> Run:
    return peer.nbody(*arguments)


# Each program, and the argument that holds its result after an even count of steps.
PROGRAMS: dict[str, tuple[Callable[..., Run], str]] = {
    "stencil.diffusion": (diffusion, "out"),
    "stencil.fdtd2d": (fdtd2d, "hz"),
    "stencil.heat3d": (heat3d, "u"),
    "stencil.himeno": (himeno, "p"),
    "stencil.hotspot": (hotspot, "old"),
    "stencil.jacobi2d": (jacobi2d, "u"),
    "stencil.srad": (srad, "image"),
    "stencil.wave": (wave, "u"),
    "layout.nbody": (nbody, "bodies"),
}
