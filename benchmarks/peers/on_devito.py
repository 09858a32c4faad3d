"""Devito's operators, called with arguments that are prepared once. A setting is a block shape."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from programs import TOTALS, Body, Kernel, Margins, Peer

devito: Any = importlib.import_module("devito")


class Adapter(Peer):
    name = f"Devito {devito.__version__}"
    settings: Sequence[Any] = (
        None,
        (8, 8),
        (16, 16),
        (32, 32),
        (64, 8),
        (64, 32),
        (128, 16),
        (128, 64),
    )

    def __init__(self) -> None:
        super().__init__()
        devito.configuration["log-level"], devito.configuration["language"] = "ERROR", "openmp"
        self._grid: Any = None
        self._numbers = itertools.count()

    def field(self, array: Any, margin: int) -> Any:
        if array.ndim < 3:  # it never blocks the last axis
            self.settings = [None]
        self._grid = self._grid or devito.Grid(shape=array.shape, dtype=array.dtype.type)
        return devito.Function(
            name=f"f{next(self._numbers)}", grid=self._grid, space_order=max(1, margin)
        )

    def values(self, field: Any) -> Any:
        return field.data.view(np.ndarray)

    def kernel(self, body: Body, margins: Margins) -> Kernel:
        operators: dict[bool, Any] = {}
        prepared: dict[object, Any] = {}

        def call(s: float = 0.0, **fields: Any) -> list[float]:
            blocks = self.setting
            if bool(blocks) not in operators:
                operators[bool(blocks)] = self._operator(body, fields, bool(blocks))
            operator, first, sums = operators[bool(blocks)]
            if (key := (blocks, *map(id, fields.values()))) not in prepared:
                given = {first[name].name: field for name, field in fields.items()}
                sizes = (p.name for p in operator.parameters if p.name.endswith("_blk0_size"))
                given |= dict(zip(sizes, blocks or (), strict=False))
                for axis, n, ends in zip(
                    self._grid.dimensions, self._grid.shape, margins, strict=True
                ):
                    given |= {f"{axis}_m": ends[0], f"{axis}_M": n - 1 - ends[1]}
                prepared[key] = operator.arguments(**given)
            values, totals = prepared[key], [self.values(each) for each in sums]
            for total in totals:
                total[0] = 0
            operator.cfunction(
                *(s if p.name == "s" else values[p.name] for p in operator.parameters)
            )
            return [float(total[0]) for total in totals]

        return call

    def _operator(self, body: Body, fields: dict[str, Any], is_blocked: bool) -> Any:
        axes, kind = self._grid.dimensions, self._grid.dtype

        def at(field: Any, *offsets: int) -> Any:
            return field[tuple(axis + d for axis, d in zip(axes, offsets, strict=True))]

        reads = {name: partial(at, field) for name, field in fields.items()}
        equations, sums = [], []
        scalar = devito.Constant(name="s", dtype=kind)
        for name, value in body(SimpleNamespace(s=scalar, **reads)).items():
            if name in TOTALS:
                one = (devito.Dimension(name="one"),)
                sums.append(devito.Function(name=name, shape=(1,), dimensions=one, dtype=kind))
                equations.append(devito.Inc(sums[-1][0], value))
            else:
                equations.append(devito.Eq(fields[name][axes], value))
        options = {"blocklazy": False, "blockrelax": True} if is_blocked else {"blocklevels": 0}
        return devito.Operator(equations, opt=("advanced", options)), fields, sums
