"""The one timed region, for every backend, ceiling and baseline."""

from __future__ import annotations

import contextlib
import gc
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from portamark.backends.cpu.device import CpuDevice
from portamark.backends.device import Device
from portamark.coarray.world import world
from portamark.records.samples import median_interval

_TIGHT = 1.05  # the ends of an interval of 2.5% each way


def _nothing() -> None:
    pass


@dataclass(frozen=True)
class Budget:
    """Sampling goes on for `seconds`, preparation included, within these counts.

    While the median's interval is not tight, it goes on for `patience`.
    """

    seconds: float
    least: int
    most: int = 200
    patience: float = 0.0

    def wants_more(self, samples: list[float], spent: float) -> bool:
        if spent < self.seconds or not samples:
            return True
        low, high = median_interval(samples)
        return spent < self.patience and high > low * _TIGHT


def timed(call: Callable[[], Any], finish: Callable[[], None] = _nothing) -> tuple[float, Any]:
    """Seconds from an idle device to an idle device, on every image, and what `call` returned."""
    barrier = world().barrier
    collecting = gc.isenabled()
    gc.disable()
    try:
        finish()
        barrier()
        started = time.perf_counter()
        result = call()
        finish()
        barrier()
        return time.perf_counter() - started, result
    finally:
        if collecting:
            gc.enable()


def sample(
    call: Callable[[], Any],
    budget: Budget,
    finish: Callable[[], None] = _nothing,
    prepare: Callable[[], object] = _nothing,
) -> list[float]:
    samples: list[float] = []
    started = time.perf_counter()
    while len(samples) < budget.least or (
        len(samples) < budget.most
        and world().from_image(budget.wants_more(samples, time.perf_counter() - started))
    ):
        prepare()
        samples.append(timed(call, finish)[0])
    return samples


@contextlib.contextmanager
def steady(device: Device) -> Iterator[None]:
    """While timing on the CPU, the calling thread is bound like the rest of its team."""
    with device.team.caller_bound() if isinstance(device, CpuDevice) else contextlib.nullcontext():
        yield
