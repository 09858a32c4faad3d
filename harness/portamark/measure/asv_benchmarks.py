"""The benchmarks that a plain `asv run` finds.

Their names and parameters are the same on every machine, because asv passes parameters by index.
The device comes from `PORTAMARK_DEVICE`.
"""

from __future__ import annotations

import hashlib
import math
import multiprocessing
import os
import platform
import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psutil

from portamark.backends.device import Target
from portamark.backends.host import die_with_parent
from portamark.backends.targets import BACKENDS, find_target
from portamark.errors import UnavailableError, UsageError
from portamark.measure.asv_server import asv_result
from portamark.measure.catalogue import Entry, installed
from portamark.measure.jobs import Case, Job, ceiling_job
from portamark.measure.provenance import Run, installed_commit, run_name
from portamark.measure.workers import become_worker, without_record, work
from portamark.records.schema import CeilingRecord, Record
from portamark.records.store import Store

MACHINE, RESULTS, QUICK = "PORTAMARK_MACHINE", "PORTAMARK_RESULTS", "PORTAMARK_QUICK"
_TIMEOUT_S = 600


def benchmarks() -> dict[str, Callable[[str, str], Any]]:
    found = [_benchmark(entry) for entry in installed()]
    return {function.__name__: function for function in found}


def _benchmark(entry: Entry) -> Callable[[str, str], Any]:
    def track(backend: str, layout: str) -> Any:
        return _measure(entry, backend, layout)

    name = re.sub(r"[^\w.]", "_", entry.name)
    track.__name__ = f"track_{name.replace('.', '__')}"
    vars(track).update(
        benchmark_name=f"{name}.track_time",
        pretty_name=entry.name,
        pretty_source=entry.text,
        version=entry.definition,
        params=[list(BACKENDS), list(entry.workload.layouts)],
        param_names=["backend", "layout"],
        unit="seconds",
        timeout=3 * _TIMEOUT_S,  # ours come first: the case's, and the ceilings'
    )
    return track


def _asv_process() -> psutil.Process:
    return next(each for each in psutil.Process().parents() if "run_server" not in each.cmdline())


def _this_run(asv: psutil.Process) -> Run:
    """The workers of one asv command share a run for each commit, whose formats may differ."""
    commit, dirty = (
        (os.environ["ASV_COMMIT"], False) if "ASV_COMMIT" in os.environ else installed_commit()
    )
    machine = os.environ.get(MACHINE) or platform.node()
    suffix = hashlib.sha256(ascii((machine, asv.pid, commit)).encode()).hexdigest()[:6]
    name = run_name(datetime.fromtimestamp(asv.create_time(), UTC), f"asv{suffix}")
    return Run(name, machine, commit, dirty, QUICK in os.environ)


def _measure(entry: Entry, backend: str, layout: str) -> Any:
    die_with_parent()
    asv = _asv_process()
    # With `--python=same` asv does not name its folder, but it works in it.
    folder = Path(os.environ.get("ASV_CONF_DIR") or asv.cwd())
    run, store = _this_run(asv), Store(folder / (os.environ.get(RESULTS) or "results"))
    workload, size = entry.workload, entry.workload.default_size
    case = Case(entry, size, workload.sizes[size], workload.precisions[0], layout)
    record = _watched(backend, lambda target: case.job(run, target, None, store), store)
    if record is None or record.status == "unsupported":
        return math.nan  # asv's mark of a skipped case
    probed = {each.device for each in store.records(run.name) if isinstance(each, CeilingRecord)}
    if record.device not in probed:
        _watched(backend, lambda target: ceiling_job(run, target, None), store)
    if record.status != "ok":
        raise RuntimeError(f"{record.status}: {record.reason}")
    return asv_result(record) or math.nan


def _watched(backend: str, job_on: Callable[[Target], Job], store: Store) -> Record | None:
    """In a process of its own, since asv keeps no reason for a crash. None with no such target."""
    context, parent = multiprocessing.get_context("fork"), os.getpid()
    receiver, sender = context.Pipe(duplex=False)

    def as_worker() -> None:
        become_worker(parent)
        try:
            target = find_target(backend, os.environ.get("PORTAMARK_DEVICE") or None)
        except (UnavailableError, UsageError):
            target = None
        sender.send(job := job_on(target) if target and target.timed else None)
        if job and job.blank.status == "unsupported":
            store.append(job.blank)
        elif job:
            work(job, store)

    worker = context.Process(target=as_worker)
    worker.start()
    sender.close()
    job: Job | None = receiver.recv()
    worker.join(_TIMEOUT_S)
    code = worker.exitcode
    worker.kill()
    if job and not job.stored(store):
        store.append(without_record(job, code, _TIMEOUT_S))
    return job.stored(store) if job else None
