"""pystencils 1 and 2. The first has blocking and streaming stores, and the second reductions."""

from __future__ import annotations

import importlib
import os
from importlib import metadata
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from programs import TOTALS, Body, Kernel, Margins, Peer

ps: Any = importlib.import_module("pystencils")
sympy: Any = importlib.import_module("sympy")
VERSION = metadata.version("pystencils")
THREADS = int(os.environ["OMP_NUM_THREADS"])


class Setting(NamedTuple):
    vectors: bool
    streams: bool = False
    rows: int = 0  # in a block of a 3-D grid


_FIRST = [Setting(False), *(Setting(True, s, rows) for s in (False, True) for rows in (0, 16, 48))]


class Adapter(Peer):
    name = f"pystencils {VERSION}"
    settings = _FIRST if VERSION.startswith("1.") else [Setting(False), Setting(True)]

    def field(self, array: Any, margin: int) -> Any:
        self._margin = margin
        self.settings = [each for each in self.settings if array.ndim > 2 or not each.rows]
        return importlib.import_module("pystencils.alignedarray").aligned_zeros(
            array.shape, byte_alignment=64, dtype=array.dtype, byte_offset=margin * array.itemsize
        )

    def values(self, field: Any) -> Any:
        return field

    def kernel(self, body: Body, margins: Margins) -> Kernel:
        built: dict[Setting, Any] = {}

        def call(s: float = 0.0, **fields: Any) -> list[float]:
            if (setting := self.setting) not in built:
                built[setting] = self._compiled(body, margins, fields, setting)
            function, sums = built[setting]
            for total in sums.values():
                total[0] = 0
            function(s=s, **fields, **sums)
            return [float(total[0]) for total in sums.values()]

        return call

    def _compiled(self, body: Body, margins: Margins, arrays: Any, setting: Setting) -> Any:
        fields = {name: ps.Field.create_from_numpy_array(name, a) for name, a in arrays.items()}
        sample = next(iter(arrays.values()))
        reads = {name: lambda *at, field=field: field[at] for name, field in fields.items()}
        outputs = body(SimpleNamespace(s=sympy.Symbol("s"), **reads))
        sums = {name: np.zeros(1, sample.dtype) for name in outputs if name in TOTALS}
        if sums and VERSION.startswith("1."):
            raise NotImplementedError("it has no reductions")
        shared, values = sympy.cse(list(outputs.values()))
        lines = [ps.Assignment(*pair) for pair in shared]
        for name, value in zip(outputs, values, strict=True):
            if name in sums:
                lines.append(ps.AddReductionAssignment(ps.TypedSymbol(name, sample.dtype), value))
            else:
                lines.append(ps.Assignment(fields[name].center, value))
        configure = self._first_config if VERSION.startswith("1.") else self._second_config
        return ps.create_kernel(lines, config=configure(sample, margins, setting)).compile(), sums

    def _first_config(self, sample: Any, margins: Margins, setting: Setting) -> Any:
        is_aligned = margins[-1][0] == self._margin
        vectors = {
            "instruction_set": "best",
            "assume_aligned": is_aligned,
            "nontemporal": setting.streams and is_aligned,
            "assume_inner_stride_one": True,
            "assume_sufficient_line_padding": False,
        }
        return ps.CreateKernelConfig(
            data_type=sample.dtype.name,
            default_number_float=sample.dtype.name,
            ghost_layers=list(margins),
            cpu_openmp=THREADS,
            cpu_blocking=(-(-len(sample) // THREADS), setting.rows, 0) if setting.rows else None,
            cpu_vectorize_info=vectors if setting.vectors else None,
        )

    def _second_config(self, sample: Any, margins: Margins, setting: Setting) -> Any:
        target = ps.Target.auto_cpu() if setting.vectors else ps.Target.CPU
        config = ps.CreateKernelConfig(
            target=target, default_dtype=sample.dtype.name, ghost_layers=list(margins)
        )
        config.cpu.openmp.enable, config.cpu.openmp.num_threads = True, THREADS
        if setting.vectors:
            config.cpu.vectorize.enable = config.cpu.vectorize.assume_inner_stride_one = True
        return config
