"""Refusing a case that the host's memory cannot hold, before its inputs are made."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from portamark.cache import cached
from portamark.coarray.world import alone
from portamark.errors import PortamarkError, UnsupportedError
from portamark.measure.catalogue import Entry
from portamark.measure.problem import SEED, Problem
from portamark.measure.storage import named_arrays
from portamark.measure.workload import Parameters, Workload
from portamark.records.schema import CaseRecord
from portamark.runtime.choices import SOURCE

_TRIAL_BYTES = 2**23  # enough that boundaries and small tables hardly bend the slope
_MOST_DOUBLINGS = 16
_CGROUPS = Path("/sys/fs/cgroup")


class MemoryInUseError(PortamarkError):
    """The case fits the machine, but not beside its other programs."""


def require_room(entry: Entry, blank: CaseRecord, copies_on_host: bool) -> None:
    """`copies_on_host` says that the target's own memory is the host's."""
    workload = entry.workload
    if blank.parameters == workload.sizes["test"]:
        return
    key = entry.definition, sorted(blank.parameters.items()), blank.precision

    def estimate() -> bytes:
        return json.dumps(_data_bytes(workload, blank.parameters, blank.precision)).encode()

    data, changed = json.loads(cached("sizes", key, estimate))
    # The first values, the working arrays, the right results, and the copies of the variant.
    need = 2 * data + changed + data * (blank.layout != SOURCE)
    need += min(data, blank.device_memory or data) * copies_on_host
    memory = psutil.virtual_memory()
    total = min([memory.total, *_job_limits()])
    needs = f"it needs about {need / 1e9:,.1f} GB of memory to run and verify"
    if need > total:
        raise UnsupportedError(f"{needs}, and there are {total / 1e9:.1f} GB")
    if need > memory.available:
        raise MemoryInUseError(f"{needs}, and other programs leave {memory.available / 1e9:.1f} GB")


def _data_bytes(workload: Workload, parameters: Parameters, precision: str) -> tuple[float, float]:
    """The size of the arguments, and of those that a run changes, by extrapolating small ones."""
    test = workload.sizes["test"]

    def bytes_at(**changes: int | float) -> int:
        rng, dtype = np.random.default_rng(SEED), np.dtype(precision).type
        given = workload.inputs(rng, dtype, **{**test, **changes})
        return sum(a.nbytes for a in named_arrays(workload.function.py_func, given).values())

    with alone():
        small = Problem(workload, test, precision, workload.inputs, padded=False)
        data = base = max(1.0, small.data_bytes)
        for name, wanted in parameters.items():
            if not 0 < (value := test.get(name, 0)) < wanted:
                continue
            reached, power = base, 0.0
            with contextlib.suppress(Exception):  # `inputs` need not take every value
                for _ in range(_MOST_DOUBLINGS):
                    if value == wanted or (reached > _TRIAL_BYTES and value > test[name]):
                        break
                    size = max(1, bytes_at(**{name: (larger := min(2 * value, wanted))}))
                    power = math.log(size / reached, larger / value)
                    value, reached = larger, size
            data *= reached / base * (wanted / value) ** power
    changed = sum(
        a.nbytes
        for a in small.arrays.values()
        if small.usage.overwrites(a) or small.usage.reads_what_it_changes(a)
    )
    return data, data * changed / base


def _job_limits() -> Iterator[int]:
    """Those of this process's control groups, by which Slurm and containers cap memory."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers in ("", "memory"):
                file = "memory.limit_in_bytes" if controllers else "memory.max"
                for group in (own := Path(name.lstrip("/")), *own.parents):
                    with contextlib.suppress(OSError, ValueError):  # no limit is `max`
                        yield int((_CGROUPS / controllers / group / file).read_text())


def be_killed_first() -> None:
    """If an estimate falls short, the kernel ends this process and spares the others."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
