"""Taichi's kernels on dense fields. Its compiler reads their text and annotations as they are."""

# mypy: allow-untyped-defs, allow-incomplete-defs, disable-error-code="valid-type"

import importlib
import os
import warnings
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from programs import TOTALS, Body, Kernel, Margins, Peer, Run

ti: Any = importlib.import_module("taichi")


class Adapter(Peer):
    name = "Taichi {}.{}.{}".format(*ti.__version__)
    # The parallel loop spans all axes, or all but the last, whose own loop LLVM may vectorise.
    settings: tuple[str, ...] = ("cells", "rows")

    def __init__(self) -> None:
        super().__init__()
        warnings.simplefilter("ignore")  # that a kernel calls plain Python, which builds its sums
        self._ghost_fillers: dict[int, Any] = {}
        self._real: Any = None

    def field(self, array: Any, margin: int) -> Any:
        if self._real is None:
            self._real = ti.f32 if array.dtype == np.float32 else ti.f64
            threads = int(os.environ["OMP_NUM_THREADS"])
            ti.init(ti.cpu, default_fp=self._real, cpu_max_num_threads=threads, fast_math=True)
        return ti.field(self._real, array.shape)

    def values(self, field: Any) -> Any:
        return field.to_numpy()

    def store(self, field: Any, array: Any) -> None:
        field.from_numpy(array)

    def clip(self, value: Any) -> Any:
        return ti.min(ti.max(value, 0.0), 1.0)

    def fill_ghosts(self, field: Any) -> None:
        def fill():
            for i in range(n):
                field[0, i], field[n - 1, i] = field[1, i], field[n - 2, i]
                field[i, 0], field[i, n - 1] = field[i, 1], field[i, n - 2]

        n = field.shape[0]
        if id(field) not in self._ghost_fillers:
            self._ghost_fillers[id(field)] = ti.kernel(fill)
        self._ghost_fillers[id(field)]()

    def kernel(self, body: Body, margins: Margins) -> Kernel:
        built: dict[object, Any] = {}

        def call(s: float = 0.0, **fields: Any) -> list[float]:
            if (key := (self.setting, *map(id, fields.values()))) not in built:
                built[key] = self._compiled(body, margins, fields)
            function, sums, count = built[key]
            function(s)
            return [sums[k] for k in range(len(count))]

        return call

    def _compiled(self, body: Body, margins: Margins, fields: dict[str, Any]) -> Any:
        shape = next(iter(fields.values())).shape
        spans = [(low, n - high) for (low, high), n in zip(margins, shape, strict=True)]
        by_rows, sums, summed = self.setting == "rows", ti.field(self._real, len(TOTALS)), set()
        parallel, (first, last) = spans[:-1] if by_rows else spans, spans[-1] if by_rows else (0, 1)
        real, subscript = self._real, importlib.import_module("taichi.lang.impl").subscript

        def point(outer: Any, i: Any, s: Any, own: Any) -> None:
            place = [subscript(None, outer, k) for k in range(len(parallel))] + [i] * by_rows

            def at(field: Any, *offsets: int) -> Any:
                return subscript(None, field, *(p + d for p, d in zip(place, offsets, strict=True)))

            reads = {name: partial(at, field) for name, field in fields.items()}
            outputs = body(SimpleNamespace(s=s, **reads))
            values = {name: ti.lang.impl.expr_init(value) for name, value in outputs.items()}
            for name, value in values.items():
                if name in TOTALS:
                    summed.add(name)
                    total = subscript(None, own, TOTALS.index(name))
                    total._assign(total + value)
                else:
                    at(fields[name], *[0] * len(place))._assign(value)

        def sweep(s: ti.f64):
            total = 0.0
            squares = 0.0
            for outer in ti.grouped(ti.ndrange(*parallel)):
                own = ti.Vector([0.0, 0.0])
                for i in range(first, last):
                    point(outer, i, ti.cast(s, real), own)
                if ti.static(len(summed) > 0):
                    total += own[0]
                    squares += own[1]
            sums[0], sums[1] = total, squares

        return ti.kernel(sweep), sums, summed

    def nbody(self, *arguments: Any) -> Run:
        table, dt, softening, steps = arguments
        n, dt, softening = len(table), float(dt), float(softening)
        (bodies,) = self.fields(table)
        columns = ti.field(self._real, (4, n))

        def step(inverts: ti.template()):
            for k, i in columns:
                columns[k, i] = bodies[i, k]
            for i in range(n):
                ax, ay, az = 0.0, 0.0, 0.0
                x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
                for j in range(n):
                    dx, dy, dz = columns[0, j] - x, columns[1, j] - y, columns[2, j] - z
                    square = softening + dx * dx + dy * dy + dz * dz
                    pull = columns[3, j]
                    if ti.static(inverts):
                        near = ti.rsqrt(square)
                        pull *= near * near * near
                    else:
                        pull /= square * ti.sqrt(square)
                    ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
                bodies[i, 4] += ax * dt
                bodies[i, 5] += ay * dt
                bodies[i, 6] += az * dt
            for i, k in ti.ndrange(n, 3):
                bodies[i, k] += bodies[i, 4 + k] * dt

        self.settings, compiled = ("rsqrt", "sqrt"), ti.kernel(step)

        def run(most: int) -> Any:
            for _ in range(min(steps, most)):
                compiled(self.setting == "rsqrt")
            return bodies

        return run
