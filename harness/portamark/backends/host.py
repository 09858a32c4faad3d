"""The host's processor and memory."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import mmap
import os
import platform
import types
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_CPUS = Path("/sys/devices/system/cpu")
_HUGE_PAGE = 2**21
_staggers = itertools.count()


@cache
def usable_cores() -> tuple[int, ...]:
    """The cores that this process may use, second hardware threads last."""
    has_affinity = hasattr(os, "sched_getaffinity")
    allowed = os.sched_getaffinity(0) if has_affinity else range(os.cpu_count() or 1)

    def is_second_thread(core: int) -> bool:
        siblings = _cpu_list(_CPUS / f"cpu{core}/topology/thread_siblings_list")
        return core != min(siblings & set(allowed), default=core)

    cores = sorted(allowed, key=lambda core: (is_second_thread(core), core))
    return tuple(cores[: int(os.environ.get("NUMBA_NUM_THREADS") or len(cores))])


def restrict_cores(count: int) -> None:
    """Confine this process to `count` cores, before any device is opened."""
    cores = usable_cores()[:count]
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    for variable in ("NUMBA_NUM_THREADS", "POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"):
        os.environ[variable] = str(len(cores))
    usable_cores.cache_clear()


def _cpu_list(path: Path) -> set[int]:
    spans = (span.split("-") for span in path.read_text().split(",")) if path.exists() else ()
    return {core for span in spans for core in range(int(span[0]), int(span[-1]) + 1)}


@cache
def _cpuinfo(*fields: str) -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith(fields):
                return " ".join(line.partition(":")[2].split())
    return ""


def processor_name() -> str:
    return _cpuinfo("model name") or platform.processor() or platform.machine()


def processor_flags() -> str:
    """What code built on this machine may use. Nodes that share a cache can differ in it."""
    return _cpuinfo("flags", "Features") or processor_name()


def device_name(cores: int | None = None) -> str:
    cores = cores or len(usable_cores())
    return f"{processor_name()} ({cores} core{'s' * (cores > 1)})"


def cache_bytes(cores: int | None = None) -> dict[str, int]:
    """The data caches of the usable cores, added up for each level."""
    caches = {
        (_text(folder / "level"), _text(folder / "shared_cpu_list"), _text(folder / "size"))
        for core in usable_cores()[:cores]
        for folder in _CPUS.glob(f"cpu{core}/cache/index*")
        if (folder / "size").exists() and _text(folder / "type") != "Instruction"
    }
    totals: dict[str, int] = {}
    for level, _, size in sorted(caches):
        totals[f"L{level}"] = totals.get(f"L{level}", 0) + int(size.removesuffix("K")) * 1024
    return totals


def _text(path: Path) -> str:
    return path.read_text().strip()


def cache_traits() -> dict[str, Any]:
    caches = cache_bytes()
    if "L2" not in caches:
        return {}
    per_core = caches["L2"] // len(usable_cores())
    return {"core_cache_bytes": per_core, "shared_cache_bytes": max(caches.values())}


def hardware(cores: int | None = None) -> dict[str, str | int]:
    return {
        "processor": processor_name(),
        "architecture": platform.machine(),
        "cores": len(usable_cores()[:cores]),
        **{f"{level}_bytes": size for level, size in cache_bytes(cores).items()},
    }


def aligned_array(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """Zeros that start on a 128-byte boundary, in huge pages where the system gives them.

    Each array starts at another offset in its page, so that streams do not evict each other.
    """
    stagger = next(_staggers) % 16 * 9 * 128
    size = int(np.prod(shape, dtype=object)) * dtype.itemsize + stagger
    boundary = _HUGE_PAGE if size >= _HUGE_PAGE else mmap.PAGESIZE
    private: Any = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
    memory = mmap.mmap(-1, size + 2 * boundary, **private)
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    skipped = -ctypes.addressof(ctypes.c_char.from_buffer(memory)) % boundary
    return np.ndarray(shape, dtype, memory, skipped + stagger)


def bytes_at(address: int, size: int) -> np.ndarray[Any, Any]:
    """Host memory as an array, which keeps nothing alive."""
    interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))
