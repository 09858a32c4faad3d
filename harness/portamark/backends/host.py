"""The host's processor and memory."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import mmap
import os
import platform
import signal
import sys
import types
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_CPUS = Path("/sys/devices/system/cpu")
_HUGE_PAGE = 2**21
_PR_SET_PDEATHSIG = 1
_JOB_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
THREADS = "NUMBA_NUM_THREADS"
_staggers = itertools.count()
# It imports nothing of ours, which would be slow, join MPI, or be of another commit under asv.
_TETHER = f"""
import ctypes, os, sys
if sys.platform == "linux":
    ctypes.CDLL(None).prctl({_PR_SET_PDEATHSIG}, {signal.SIGKILL:d})
    grandparent = open("/proc/%d/stat" % os.getppid()).read().rpartition(")")[2].split()[1]
    if sys.argv[1] not in (str(os.getppid()), grandparent):
        sys.exit(1)
os.execv(sys.executable, [sys.executable, *sys.argv[2:]])
"""


def allowed_cores() -> list[int]:
    """The cores of this process's affinity, second hardware threads last."""
    has_affinity = hasattr(os, "sched_getaffinity")
    allowed = set(os.sched_getaffinity(0) if has_affinity else range(os.cpu_count() or 1))
    return sorted(allowed, key=lambda core: (core != _first_thread(core, allowed), core))


def _first_thread(core: int, allowed: Collection[int]) -> int:
    siblings = _cpu_list(_CPUS / f"cpu{core}/topology/thread_siblings_list")
    return min(siblings.intersection(allowed), default=core)


def thread_limit() -> int | None:
    return int(os.environ.get(THREADS) or 0) or None


@cache
def usable_cores() -> tuple[int, ...]:
    return tuple(allowed_cores()[: thread_limit()])


def share_of_cores(position: int, count: int) -> list[int]:
    """Those of one of `count` processes with this affinity. A core's threads stay together."""
    allowed = allowed_cores()
    each = min(thread_limit() or max(1, len(allowed) // count), len(allowed))
    used = sorted(allowed[: each * count], key=lambda core: (_first_thread(core, allowed), core))
    return [used[(position * each + k) % len(used)] for k in range(each)]


def restrict_cores(count: int) -> None:
    confine(usable_cores()[:count])


def confine(cores: Collection[int]) -> None:
    """Keep this process on these cores. Call it before any device is opened."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    for variable in (THREADS, "POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"):
        os.environ[variable] = str(len(cores))
    usable_cores.cache_clear()


def is_one_of_several() -> bool:
    """Whether an MPI launcher has started this process among others."""
    counts = [os.environ[name] for name in _JOB_SIZES if name in os.environ]
    return int(counts[0]) > 1 if counts else "PMIX_RANK" in os.environ


def die_with_parent(how: int = signal.SIGKILL, parent: int | None = None) -> None:
    """A process in a group of its own would outlive a parent that is killed.

    With the parent's ID, this also holds if it is gone already.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, how)
    if parent not in (None, os.getppid()):
        os.kill(os.getpid(), how)


def tethered(arguments: Sequence[str]) -> list[str]:
    """Python's arguments for a child or grandchild that ends with its parent, however early."""
    return ["-P", "-c", _TETHER, str(os.getpid()), *arguments]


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
