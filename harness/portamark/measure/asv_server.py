"""Running jobs under asv's fork server: a fresh process for each, with a real time limit."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from portamark.backends.host import tethered
from portamark.measure.jobs import Job
from portamark.measure.workers import (
    FROM_OUTSIDE,
    become_worker,
    pass_on_warnings,
    without_record,
    work,
)
from portamark.records.schema import CaseRecord, Record
from portamark.records.store import Store

_SUITE = "from portamark.measure.asv_server import preload, track_job\n\npreload()\n"
_JOB_FILE = "job.pickle"
_ATTEMPTS = 2  # a kill from outside is not the case's fault, unless it happens again


def preload() -> None:
    """In the server. Bare imports only: a device or a thread would not survive its forks."""
    import llvmlite.binding  # noqa: F401
    import pyopencl  # noqa: F401


def asv_result(record: Record) -> dict[str, Any] | None:
    """Samples in the form from which asv makes its own statistics."""
    if isinstance(record, CaseRecord) and record.status == "ok" and record.time_samples:
        return {"samples": record.time_samples, "number": 1}
    return None


def track_job() -> dict[str, Any] | None:
    """The benchmark that asv runs. Its working folder holds the job."""
    job, store, folder, server = pickle.loads(Path(_JOB_FILE).read_bytes())
    become_worker(server)
    os.chdir(folder)  # a workload may read files of its own
    return asv_result(work(job, store))


class Tethered:
    """An environment of asv whose fork server ends with this process, however early that is."""

    def __init__(self, environment: Any) -> None:
        self._environment, self.env_vars = environment, environment.env_vars
        self.process: subprocess.Popen[bytes] | None = None

    def run(self, arguments: list[str], **options: Any) -> Any:
        self.process = self._environment.run(tethered(arguments), **options)
        return self.process


class AsvServer:
    def __init__(self, store: Store, timeout: float) -> None:
        self._store, self._timeout = Store(store.folder.resolve()), timeout
        self._scratch = tempfile.TemporaryDirectory(prefix="portamark-")
        self._folder = Path(self._scratch.name)
        self._server: Any = None
        self._served: set[str] = set()
        self._environment: Tethered | None = None

    def _start(self) -> None:
        from asv.config import Config
        from asv.environment import ExistingEnvironment
        from asv.runner import ForkServer

        suite = self._folder / "portamark_jobs"
        suite.mkdir(exist_ok=True)
        (suite / "__init__.py").write_text(_SUITE)
        settings = {
            "repo": ".",
            "dvcs": "none",
            "benchmark_dir": str(suite),
            "env_dir": str(self._folder / "env"),
        }
        variables = {("nobuild", "ASV_PYTHONPATH"): os.environ.get("PYTHONPATH", "")}
        environment = ExistingEnvironment(Config.from_json(settings), sys.executable, {}, variables)
        self._environment = Tethered(environment)
        self._server = ForkServer(self._environment, str(suite))
        started, output = self._server.preimport()
        if not started:
            raise RuntimeError(f"asv did not start: {output}")

    def run(self, job: Job, deadline: float = float("inf")) -> Record | None:
        """The job's record, which is in the store: its own, or one that says how it ended.

        None if the monotonic clock reached `deadline` first.
        """
        # Forks share their addresses, and so any bad luck with them. A second look must not.
        if (case := repr(replace(job.blank, started=""))) in self._served and job.is_repeat:
            self._stop()
        self._served.add(case)
        for attempt in range(1, _ATTEMPTS + 1):
            if (timeout := min(self._timeout, deadline - time.monotonic())) <= 0:
                return None
            output, code = self._attempt(job, timeout)
            pass_on_warnings(output)
            if record := job.stored(self._store):
                return record
            if code is None and timeout < self._timeout:
                return None
            if code not in FROM_OUTSIDE or attempt == _ATTEMPTS:
                break
        self._store.append(record := without_record(job, code, timeout, output))
        return record

    def _attempt(self, job: Job, timeout: float) -> tuple[str, int | None]:
        """The worker's output, and its exit code unless its time was up."""
        from asv.util import TIMEOUT_RETCODE, UserError

        try:
            if self._server is None:
                self._start()
            task = job, self._store, Path.cwd(), self._server.server_proc.pid
            (self._folder / _JOB_FILE).write_bytes(pickle.dumps(task))
            result = str(self._folder / "result.json")
            output, code = self._server.run(
                "track_job", "{}", "None", result, timeout, str(self._folder)
            )
        except (ConnectionError, RuntimeError, UserError) as error:
            self._stop()
            return f"asv's server ended ({error})", -signal.SIGKILL
        return output, None if code == TIMEOUT_RETCODE else code

    def _stop(self) -> None:
        server, self._server, self._served = self._server, None, set()
        environment, self._environment = self._environment, None
        if server is not None:
            server.interrupt()
            server.close()
        if environment and environment.process:  # one that was starting, and what a workload left
            with contextlib.suppress(ProcessLookupError):
                os.killpg(environment.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self._stop()
        self._scratch.cleanup()
