"""Fixed kernels that tell a slow machine from slow code.

They are LLVM IR on plain threads, so no change to Portamark's compiler or runtime, or to a driver,
can slow them along with a case. Never change their work: stored times would lose their meaning.
"""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from portamark.backends import host
from portamark.coarray.world import world
from portamark.measure.crew import on_each_core
from portamark.records.schema import MEMORY

ARITHMETIC = "arithmetic"
_CHAINS = range(8)
_STEPS = 2**22  # long enough to be preempted by any other busy process
_ROUNDS = 3
_LEAST_BYTES = 2**28
_CACHES_EXCEEDED = 4
_LINE = "<8 x double>"
_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


def _each_chain(line: str) -> str:
    return "\n  ".join(line.replace("#", str(chain)) for chain in _CHAINS)


_TEXT = f"""
define void @{MEMORY}({_LINE}* %lines, i64 %count) {{
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %place = getelementptr {_LINE}, {_LINE}* %lines, i64 %i
  %old = load {_LINE}, {_LINE}* %place
  %new = fneg {_LINE} %old
  store {_LINE} %new, {_LINE}* %place
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %loop, label %end
end:
  ret void
}}

define void @{ARITHMETIC}({_LINE}* %line, i64 %count) {{
entry:
  {_each_chain(f"%first# = load volatile {_LINE}, {_LINE}* %line")}
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  {_each_chain(f"%x# = phi {_LINE} [%first#, %entry], [%y#, %loop]")}
  {_each_chain(f"%square# = fmul contract {_LINE} %x#, %x#")}
  {_each_chain(f"%y# = fadd contract {_LINE} %square#, %x#")}
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %loop, label %end
end:
  {_each_chain(f"store volatile {_LINE} %y#, {_LINE}* %line")}
  ret void
}}
"""


def control_bytes() -> int:
    return max(_LEAST_BYTES, _CACHES_EXCEEDED * max(host.cache_bytes().values(), default=0))


def control_samples() -> dict[str, list[float]]:
    """A few times of each kernel, on all usable cores of every image at once."""
    kernels, images = _kernels(host.usable_cores(), world().size), world()
    images.barrier()
    kernels[ARITHMETIC]()  # until the case's own threads have stopped spinning
    rounds = [{name: run() for name, run in kernels.items()} for _ in range(_ROUNDS)]
    return {name: [round(each[name], 6) for each in rounds] for name in kernels}


@cache
def _engine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), jit=True
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(_TEXT), machine)
    engine.finalize_object()
    return engine


@cache
def _kernels(cores: tuple[int, ...], images: int) -> dict[str, Callable[[], float]]:
    lines = control_bytes() // 64 // len(cores) // images
    shares = [host.aligned_array((lines, 8), np.dtype(np.float64)) for _ in cores]

    def seconds(name: str, count: int) -> float:
        kernel = _KERNEL(_engine().get_function_address(name))
        started = time.perf_counter()
        on_each_core(lambda core: kernel(shares[core].ctypes.data, count))
        return time.perf_counter() - started

    seconds(MEMORY, lines)  # each thread brings in its own pages
    return {
        MEMORY: partial(seconds, MEMORY, lines),
        ARITHMETIC: partial(seconds, ARITHMETIC, _STEPS),
    }
