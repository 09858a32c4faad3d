"""Verifying and timing one baseline of one workload."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from portamark.backends import host
from portamark.backends.device import Target
from portamark.backends.targets import find_target, open_device, own_target
from portamark.measure.baselines.application import Application
from portamark.measure.baselines.declared import Baseline
from portamark.measure.baselines.places import Host, InCupy, Kernels, Place
from portamark.measure.baselines.stock_numba import StockNumba
from portamark.measure.bench import Bench
from portamark.measure.catalogue import Entry
from portamark.measure.memory import require_room
from portamark.measure.problem import Problem, problems
from portamark.measure.sampling import RESIDENT, WITH_COPIES
from portamark.measure.timer import steady
from portamark.records.schema import CaseRecord
from portamark.records.store import Store


class Runner:
    """A baseline on a target. What it compiles serves all its problems."""

    def __init__(self, entry: Entry, baseline: Baseline, target: Target) -> None:
        self._baseline, self.device = baseline, open_device(target)
        self._stock = (
            None if baseline.path else StockNumba(entry.workload.function, entry.definition)
        )
        self._function: Callable[..., Any] = self._stock.run if self._stock else baseline.function
        self.place: Place
        if baseline.on == "cupy":
            self.place = InCupy(target)
        else:
            self.place = Host(self.device) if baseline.on == "cpu" else Kernels(self.device)

    @property
    def text(self) -> str:
        return self._stock.text if self._stock else self._baseline.text

    @property
    def kernel_texts(self) -> list[str]:
        return list(self.place.texts) if isinstance(self.place, Kernels) else []

    def verified(self, each: Iterable[Problem]) -> Application:
        """On the last of these problems, once it has passed them all."""
        for problem in each:
            threadpool_limits(len(host.usable_cores()))  # BLAS counted them before `--threads`
            application = Application(problem, self.place, self._function)
            application.verified()
        return application


def measured_baseline(
    entry: Entry, baseline: Baseline, blank: CaseRecord, store: Store
) -> CaseRecord:
    """It is credited with the source's bytes and flops, whatever it really does."""
    target = own_target(find_target(blank.backend, blank.target))
    runner = Runner(entry, baseline, target)
    require_room(entry, blank, runner.place.has_copies and not target.is_gpu)
    application = runner.verified(problems(entry, blank.parameters, blank.precision))
    problem, place, bench = application.problem, runner.place, Bench(blank.quick)
    with steady(runner.device):
        bench.run_controls()
        time_samples, before = application.samples(bench.budget(RESIDENT)), place.launches
        last, answer = application.verified()
        launches = None if before is None else (place.launches or 0) - before
        total_samples = time_samples = [*time_samples, last]
        if place.has_copies:
            total_samples = application.samples(bench.budget(WITH_COPIES), with_copies=True)
        bench.run_controls()
    operations = entry.workload.operations
    return replace(
        blank,
        status="ok",
        reason="",
        time_samples=time_samples,
        total_samples=total_samples,
        bytes=problem.work[0],
        flops=problem.work[1],
        data_bytes=problem.data_bytes,
        to_device_bytes=sum(array.nbytes for array in application.sent),
        to_host_bytes=sum(array.nbytes for array in application.fetched),
        host_copies=place.has_copies and not target.is_gpu,
        launches=launches,
        answer=answer,
        controls=bench.controls,
        code=store.put_text(runner.text),
        operations=operations and int(operations(**blank.parameters)),
    )
