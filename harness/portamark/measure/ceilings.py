"""A device's measured limits: the best rate of any probe at each cache level and precision."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from portamark.backends.device import Block, DeviceWithMemory, Target
from portamark.backends.host import aligned_array, usable_cores
from portamark.backends.targets import find_target, open_device
from portamark.measure import probes
from portamark.measure.provenance import scrubbed
from portamark.measure.statuses import status_of
from portamark.measure.timer import Budget, sample, steady
from portamark.measure.workload import PRECISIONS
from portamark.records.schema import MEMORY, CeilingRecord
from portamark.runtime.frames import address_of
from portamark.runtime.granularities import REGION
from portamark.runtime.offload import Offloaded

_BUDGET = Budget(seconds=0.08, least=5)
_LEAST_MEMORY_BYTES = 3 * 2**28
_CACHES_EXCEEDED = 8  # times over, in the memory probes
_SWEPT_BYTES_PER_UNIT = 2**28
_BLAS_ORDER = 1024
COPIED_BYTES, _PIECE_BYTES = 2**26, 2**23  # Intel's runtime is quicker with larger pieces only

Rate = tuple[str, str, float]  # the level or precision, the probe's name, and its best rate


def measure_ceilings(blank: CeilingRecord) -> CeilingRecord:
    target = find_target(blank.backend, blank.target)
    try:
        with steady(open_device(target)):
            rates, launch_s, link = probe_rates(target), launch_latency(target), link_rate(target)
        rates += [] if target.is_gpu else blas_rates()
    except Exception as error:
        status, reason = status_of(error)
        return replace(blank, status=status, reason=scrubbed(reason))
    bytes_per_s, flops_per_s = best_rates(rates)
    return replace(
        blank,
        status="ok",
        reason="",
        cache_bytes=target.cache_bytes,
        bytes_per_s=bytes_per_s,
        flops_per_s=flops_per_s,
        launch_s=launch_s,
        link_bytes_per_s=link,
        probes={f"{limit} {name}": rate for limit, name, rate in rates},
    )


def probe_rates(target: Target) -> list[Rate]:
    return [*_caches(target), *memory_rates(target), *_arithmetic(target)]


def best_rates(rates: list[Rate]) -> tuple[dict[str, float], dict[str, float]]:
    """Bytes a second by level, and flops a second by precision."""
    best = {limit: max(rate for each, _, rate in rates if each == limit) for limit, _, _ in rates}
    flops = {limit: best.pop(limit) for limit in PRECISIONS if limit in best}
    return best, flops


def ones(*shape: int, dtype: str = "float64") -> Any:
    array = aligned_array(shape, np.dtype(dtype))
    array.fill(1)
    return array


def _rate(target: Target, limit: str, probe: Offloaded[..., Any], work: int, *args: Any) -> Rate:
    variant = probe.variant(offload=REGION, device=target.name)
    with variant.resident(*(arg for arg in args if isinstance(arg, np.ndarray))) as block:
        variant(*args)
        best = min(sample(lambda: variant(*args), _BUDGET, block.session.finish))
    return limit, probe.py_func.__name__, work / best


def _streams(target: Target, limit: str, total_bytes: int) -> Iterator[Rate]:
    memory = ones(3, total_bytes // 24 // 512 * 512 + 72)  # rows that start on different lines
    (a, b, c), size = memory, memory[0].nbytes
    halves = memory.reshape(-1)[: memory.size // 16 * 16].reshape(2, -1)
    yield _rate(target, limit, probes.copy, halves.nbytes, *halves)
    yield _rate(target, limit, probes.triad, 3 * size, a, b, c)
    yield _rate(target, limit, probes.update, 6 * size, memory.reshape(-1))
    yield _rate(target, limit, probes.accumulate, 4 * size, a, b, c)
    yield _rate(target, limit, probes.read, 3 * size, a, b, c)


def memory_rates(target: Target) -> Iterator[Rate]:
    wanted = _CACHES_EXCEEDED * max(target.cache_bytes.values(), default=0)
    wanted = max(wanted, _LEAST_MEMORY_BYTES * (4 if target.is_gpu else 1))
    room = min(psutil.virtual_memory().available, int(target.hardware.get("memory_bytes", 2**62)))
    return _streams(target, MEMORY, min(wanted, room // 5))


def _caches(target: Target) -> Iterator[Rate]:
    """From L2 outwards: a launch takes longer than a pass over L1."""
    units, inner = open_device(target).traits.units, 0
    for level, capacity in target.cache_bytes.items():
        # Twice the level inside it, at least, or that level would serve part of the data.
        size, inner = max(capacity // 4, 2 * inner), capacity
        if level == "L1" or size > capacity:
            continue
        repeats = max(1, _SWEPT_BYTES_PER_UNIT * min(units, 32) // size)
        if target.is_gpu:
            a = ones(1 << (size // 8).bit_length())
            yield _rate(target, level, probes.sweep_in_circles, repeats * a.nbytes, a, repeats)
        else:
            a, b = (ones(units, size // 16 // units // 8 * 8) for _ in range(2))
            yield _rate(target, level, probes.sweep_rows, 3 * repeats * a.nbytes, a, b, repeats)


def _arithmetic(target: Target) -> Iterator[Rate]:
    traits = open_device(target).traits
    count, repeats = traits.units * (2**15 if target.is_gpu else 2**13), 2**12
    for precision in PRECISIONS if traits.float64 else ["float32"]:
        half, work = np.dtype(precision).type(0.5), probes.FLOPS_PER_REPEAT * count * repeats
        a = ones(count, dtype=precision)
        yield _rate(target, precision, probes.multiply_add, work, a, half, half, repeats)


def launch_latency(target: Target) -> float:
    """Of a loop too short to matter, until the host has its result."""
    variant, arrays = probes.read.variant(offload=REGION, device=target.name), [*ones(3, 64)]
    with variant.resident(*arrays) as block:
        variant(*arrays)
        return statistics.median(sample(partial(variant, *arrays), _BUDGET, block.session.finish))


def link_rate(target: Target) -> float | None:
    """There and back, from memory that is not pinned, as `region` copies."""
    device = open_device(target)
    if not isinstance(device, DeviceWithMemory):
        return None
    array, buffer = ones(2, COPIED_BYTES // 8), device.allocate(COPIED_BYTES)
    up, down = (
        [Block(k, address_of(row) + k, _PIECE_BYTES) for k in range(0, COPIED_BYTES, _PIECE_BYTES)]
        for row in array
    )

    def there_and_back() -> None:
        for block in up:
            device.upload(buffer, block)
        for block in down:
            device.download(buffer, block)

    try:
        return 2 * COPIED_BYTES / statistics.median(sample(there_and_back, _BUDGET, device.finish))
    finally:
        device.release(buffer)


def blas_rates() -> list[Rate]:
    rates = []
    threadpool_limits(len(usable_cores()))
    for precision in PRECISIONS:
        a, b, c = (ones(_BLAS_ORDER, _BLAS_ORDER, dtype=precision) for _ in range(3))
        best = min(sample(partial(np.matmul, a, b, out=c), Budget(0.05, 3)))
        rates.append((precision, "BLAS", 2 * _BLAS_ORDER**3 / best))
    return rates
