"""Kernels that work on the host's arrays in place. A cached one loads without importing Numba."""

from __future__ import annotations

import hashlib
import os
import struct
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from portamark import ir
from portamark.backends import host
from portamark.backends.cpu.team import ENTRY, HEADER_SLOTS, Team
from portamark.backends.device import Device, Executable, Target
from portamark.cache import cached
from portamark.codegen.numba_text import numba_text
from portamark.transform.schedule import Grid, Traits


def discover() -> list[Target]:
    versions = {name: metadata.version(name) for name in ("numba", "llvmlite")}
    return [
        Target(
            "cpu", host.device_name(), False, True, host.hardware(), versions, host.cache_bytes()
        )
    ]


@cache
def _toolchain() -> tuple[object, ...]:
    """Everything besides its text that a kernel's object code depends on."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    settings = sorted(
        (k, v) for k, v in os.environ.items() if k.startswith("NUMBA_") and "THREAD" not in k
    )
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return hashlib.sha256(b"".join(sources)).hexdigest(), settings, processor


class CpuKernel:
    """A launch's arguments go to the machine code as one block of 8-byte slots."""

    def __init__(self, program: ir.Program, team: Team, entry: int, team_entry: int) -> None:
        self.address, self._entry, self._team_entry = entry, ENTRY(entry), team_entry
        self._team = team
        slots = "Q" * (HEADER_SLOTS + len(program.pointers))
        slots += "".join(var.type.slot_format for var in program.scalars)
        self._pack = struct.Struct(f"={slots}").pack

    def block(self, workers: int, pointers: Sequence[Any], scalars: Sequence[Any]) -> bytes:
        return self._pack(*self._team.header, workers, *pointers, *scalars)

    def frozen(
        self, grid: Grid, pointers: Sequence[Any], scalars: Sequence[Any]
    ) -> Callable[[], None]:
        """The same launch, as often as it is called."""
        block, workers = self.block(grid.groups[0], pointers, scalars), grid.groups[0]
        if workers == 1:
            return partial(self._entry, block, 0, 1)
        return partial(self._team.run, self._entry, self._team_entry, block, workers)

    def __call__(self, grid: Grid, pointers: Sequence[Any], scalars: Sequence[Any]) -> None:
        team, workers = self._team, grid.groups[0]
        block = self._pack(*team.header, workers, *pointers, *scalars)
        team.run(self._entry, self._team_entry, block, workers)


class CpuDevice(Device):
    def __init__(self, target: Target) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features()
        width = 64 if features.get("avx512f") else 32 if features.get("avx") else 16
        self.team = Team(host.usable_cores())
        shape = {"vector_bytes": width, "max_lanes": 64, "masks": True, **host.cache_traits()}
        super().__init__(target, Traits(False, len(self.team.cores), in_place=True, **shape))
        self._engines: dict[str, Any] = {}
        self._lock = threading.Lock()

    def text(self, program: ir.Program) -> str:
        return numba_text(program)

    def compile(self, program: ir.Program, text: str) -> Executable:
        kinds = [each.type.name for each in program.parameters]
        key = (text, kinds, program.aliased, program.exact, self.target.versions, _toolchain())
        symbol = f"portamark_{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}"

        def make() -> bytes:
            from portamark.backends.cpu.compiler import compile_library

            return bytes(compile_library(program, text, symbol)._get_compiled_object())

        with self._lock:
            engine = self._loaded(symbol, cached("cpu", key, make))
        return CpuKernel(
            program, self.team, *map(engine.get_function_address, (symbol, f"{symbol}_team"))
        )

    def _loaded(self, symbol: str, code: bytes) -> Any:
        """Each object gets an engine: Numba's inner symbols repeat from process to process."""
        if symbol not in self._engines:
            target = llvm.Target.from_triple(llvm.get_process_triple())
            engine = llvm.create_mcjit_compiler(
                llvm.parse_assembly(""), target.create_target_machine(jit=True)
            )
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            self._engines[symbol] = engine
        return self._engines[symbol]
