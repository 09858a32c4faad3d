"""The threads that run CPU kernels, each bound to a core.

They are OpenMP's, started directly: Numba's own threading layer is global state, which belongs to
the user and which an OpenCL runtime can switch.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property

# A launch's block: two OpenMP functions and the worker count, then the kernel's arguments.
HEADER_SLOTS = 3
Entry = Callable[[bytes, int, int], None]
ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64)


def _load_openmp() -> ctypes.CDLL | None:
    for name in ("libgomp.so.1", "libomp.so", "libomp.dylib"):
        with contextlib.suppress(OSError):
            library = ctypes.CDLL(name)
            library.GOMP_parallel.argtypes = (
                ctypes.c_void_p,
                ctypes.c_char_p,
                ctypes.c_uint,
                ctypes.c_uint,
            )
            library.GOMP_parallel.restype = None
            return library
    return None


class Team:
    def __init__(self, cores: tuple[int, ...]) -> None:
        self.cores = cores
        self._openmp = _load_openmp()
        self._caller = threading.local()  # OpenMP keeps a team for each thread that starts one
        self.header = (0, 0)
        if self._openmp:
            queries = (self._openmp.omp_get_thread_num, self._openmp.omp_get_num_threads)
            first, second = (ctypes.cast(query, ctypes.c_void_p).value or 0 for query in queries)
            self.header = (first, second)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_threads)

    @property
    def runtime(self) -> str:
        return "OpenMP" if self._openmp else "Python threads"

    def _forget_threads(self) -> None:
        """GNU OpenMP hangs in a forked child."""
        self._openmp = None
        vars(self).pop("_pool", None)

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(len(self.cores))

    def run(self, entry: Entry, team_entry: int, block: bytes, workers: int) -> None:
        if workers == 1:
            entry(block, 0, 1)
        elif self._openmp is None:
            others = [
                self._pool.submit(entry, block, worker, workers) for worker in range(1, workers)
            ]
            try:
                entry(block, 0, workers)
            finally:
                wait(others)
        else:
            if not hasattr(self._caller, "bound"):
                self._bind_helpers(self._openmp)
            # Always the whole team: a smaller one would end the other threads.
            self._openmp.GOMP_parallel(team_entry, block, len(self.cores), 0)

    def _bind_helpers(self, openmp: ctypes.CDLL) -> None:
        @ctypes.CFUNCTYPE(None, ctypes.c_void_p)  # type: ignore[untyped-decorator]
        def bind(_: int) -> None:
            if number := openmp.omp_get_thread_num():
                with contextlib.suppress(OSError):
                    os.sched_setaffinity(0, {self.cores[number]})

        self._caller.bound = True
        if (
            hasattr(os, "sched_setaffinity")
            and not {"OMP_PROC_BIND", "OMP_PLACES"} & os.environ.keys()
        ):
            openmp.GOMP_parallel(ctypes.cast(bind, ctypes.c_void_p), None, len(self.cores), 0)

    @contextlib.contextmanager
    def caller_bound(self) -> Iterator[None]:
        """Bind the calling thread too. Only timing does: its new threads would inherit that."""
        if not hasattr(os, "sched_setaffinity"):
            yield
            return
        if self._openmp and not hasattr(self._caller, "bound"):
            self._bind_helpers(self._openmp)
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, self.cores[:1] if self._openmp else allowed)
        try:
            yield
        finally:
            os.sched_setaffinity(0, allowed)
