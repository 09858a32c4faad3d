"""Refusing a case that the host's memory cannot hold, before its inputs are made."""

from __future__ import annotations

import contextlib
import itertools
import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from portamark.cache import cached
from portamark.coarray.world import alone
from portamark.errors import PortamarkError, UnsupportedError
from portamark.measure.catalogue import Entry
from portamark.measure.control import control_bytes
from portamark.measure.problem import SEED, Problem
from portamark.measure.storage import named_arrays
from portamark.measure.workload import Parameters, Workload
from portamark.records.schema import CaseRecord
from portamark.runtime.choices import SOURCE

_TRIAL_BYTES = 2**21, 2**25  # the second only before a refusal: boundaries bend its slopes less
_MOST_DOUBLINGS = 16
_CGROUPS = Path("/sys/fs/cgroup")


class MemoryInUseError(PortamarkError):
    """The case fits the machine, but not beside its other programs."""


def require_room(entry: Entry, blank: CaseRecord, copies_on_host: bool) -> None:
    """`copies_on_host` says that the target's own memory is the host's."""
    workload = entry.workload
    if blank.parameters == workload.sizes["test"]:
        return
    memory = psutil.virtual_memory()
    total = min([memory.total, *_job_limits()])
    for trial in _TRIAL_BYTES:
        key = entry.definition, sorted(blank.parameters.items()), blank.precision, trial
        estimate = partial(_data_bytes, workload, blank.parameters, blank.precision, trial)
        data, changed = json.loads(cached("bytes", key, estimate))
        # The first values, the working arrays, the right results, and the variant's copies.
        need = 2 * data + changed + data * (blank.layout != SOURCE)
        need += min(data, blank.device_memory or data) * copies_on_host
        need += 0 if blank.quick else control_bytes()
        if need <= min(total, memory.available):
            return
    needs = f"it needs about {need / 1e9:,.1f} GB of memory to run and verify"
    if need > total:
        raise UnsupportedError(f"{needs}, and there are {total / 1e9:.1f} GB")
    raise MemoryInUseError(f"{needs}, and other programs leave {memory.available / 1e9:.1f} GB")


def _data_bytes(workload: Workload, parameters: Parameters, precision: str, trial: int) -> bytes:
    """The size of the arguments, and of those that a run changes, as JSON."""
    test = workload.sizes["test"]

    def sizes_at(point: Parameters) -> dict[str, int]:
        given = workload.inputs(np.random.default_rng(SEED), np.dtype(precision).type, **point)
        return {n: a.nbytes for n, a in named_arrays(workload.function.py_func, given).items()}

    with alone():
        small = Problem(workload, test, precision, workload.inputs, padded=False)
        try:
            sizes = _extrapolated(sizes_at, test, parameters, trial)
        except Exception:  # `inputs` need not take the sizes in between
            sizes = {}
    uses = (small.usage.overwrites, small.usage.reads_what_it_changes)
    changed = [name for name, array in small.arrays.items() if any(use(array) for use in uses)]
    return json.dumps([sum(sizes.values()), sum(sizes.get(name, 0) for name in changed)]).encode()


def _extrapolated(
    sizes_at: Callable[[Parameters], dict[str, int]],
    start: Parameters,
    wanted: Parameters,
    trial: int,
) -> dict[str, float]:
    """Each array's size, by its power of each parameter at about `trial` bytes.

    A sum of products of powers lies above these tangents, so the error is on the low side.
    """
    point = {n: start[n] if 0 < start.get(n, 0) < value else value for n, value in wanted.items()}
    sizes, halves = sizes_at(point), dict[str, int | float]()
    for name in itertools.islice(itertools.cycle(point), _MOST_DOUBLINGS * len(point)):
        is_small = sum(sizes.values()) < trial
        if point[name] < wanted[name] and (is_small or name not in halves):
            halves[name], point[name] = point[name], min(2 * point[name], wanted[name])
            sizes = sizes_at(point)
    found: dict[str, float] = dict(sizes)
    for name in (name for name in halves if point[name] < wanted[name]):
        for array, smaller in sizes_at(point | {name: halves[name]}).items():
            if smaller and sizes.get(array):
                found[array] *= (wanted[name] / point[name]) ** math.log2(sizes[array] / smaller)
    return found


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
