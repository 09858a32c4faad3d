"""Kill runs at random moments, and check that nothing is lost, nothing is left and each resumes.

    python benchmarks/kills.py [TRIALS]

Every trial starts `portamark run` or `nightly` with `--resume`, and signals its driver, asv's
server or a worker. A run that ends must hold each of its cases once, and then another starts.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from portamark.records.schema import CaseRecord
from portamark.records.store import Store
from portamark.report.history.lines import case_name

CASES = ["stream.triad", "coarray.halo", "--size", "test", "--offload", "region", "--images", "1,2"]
CASES += ["--precision", "float64"]
VICTIMS, SIGNALS = ("driver", "asv", "worker"), (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
MARK, GRACE_S = "PORTAMARK_KILL_TRIAL", 10


def marked(folder: Path) -> list[psutil.Process]:
    """The trial's processes, wherever they are in the tree by now."""
    every = psutil.process_iter(["environ"])
    return [each for each in every if (each.info["environ"] or {}).get(MARK) == str(folder)]


def victim(driver: psutil.Process, kind: str) -> psutil.Process | None:
    with contextlib.suppress(psutil.Error):
        servers = [child for child in driver.children() if "run_server" in child.cmdline()]
        workers = [worker for server in servers for worker in server.children()]
        return next(iter({"driver": [driver], "asv": servers, "worker": workers}[kind]), None)
    return None


def finished(store: Store) -> list[CaseRecord]:
    return [r for r in store.records() if isinstance(r, CaseRecord) and r.status != "not-run"]


def start(folder: Path, command: str) -> psutil.Popen:
    return psutil.Popen(
        [sys.executable, "-m", "portamark", command, *CASES, "--resume"],
        cwd=folder,
        env=os.environ | {MARK: str(folder)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's `&` ignores it
    )


def trial(folder: Path, command: str, kind: str, how: int, rng: random.Random) -> str | None:
    """What was going on at the kill, or None if the run ended first."""
    store, driver = Store(folder / "results"), start(folder, command)
    said = list(itertools.islice(driver.stderr, rng.randrange(8)))
    time.sleep(rng.uniform(0, 1.5))
    while driver.poll() is None and not (found := victim(driver, kind)):
        time.sleep(0.01)
    if driver.poll() is not None or not found:
        assert driver.returncode == 0, driver.stderr.read()
        return None
    before = finished(store)
    with contextlib.suppress(psutil.NoSuchProcess):
        found.send_signal(how)
    if kind != "driver":  # the run must go on by itself
        said += itertools.islice(driver.stderr, 2)
        with contextlib.suppress(psutil.NoSuchProcess):
            driver.send_signal(how)
    said += driver.stderr
    driver.wait(GRACE_S)
    deadline = time.monotonic() + GRACE_S
    while left := marked(folder):
        assert time.monotonic() < deadline, [each.cmdline() for each in left]
        time.sleep(0.1)
    after = finished(store)
    assert all(record in after for record in before), "a finished case was lost"
    assert {record.status for record in after} <= {"ok", "unsupported"}, said
    return f"{len(before)} cases were stored"


def complete(folder: Path, command: str) -> int:
    driver = start(folder, command)
    said = driver.stderr.read()
    assert driver.wait() == 0, said
    store = Store(folder / "results")
    counts = Counter(map(case_name, finished(store)))
    planned = {case_name(r) for r in store.records() if isinstance(r, CaseRecord)}
    assert counts == dict.fromkeys(planned, 1), counts
    assert len({record.run for record in store.records()}) == 1
    return len(counts)


def main(trials: int = 50) -> None:
    rng, done = random.Random(0), 0
    kills = itertools.cycle(itertools.product(SIGNALS, VICTIMS))
    for command in itertools.cycle(("run", "nightly")):
        with tempfile.TemporaryDirectory() as scratch:
            for _ in range(min(7, trials - done)):
                how, kind = next(kills)
                if not (moment := trial(Path(scratch), command, kind, how, rng)):
                    break
                print(
                    f"{(done := done + 1):3} {command}: {how.name} to {kind}; {moment}", flush=True
                )
            print(f"    resumed to the end: {complete(Path(scratch), command)} cases, each once")
        if done == trials:
            print(f"{trials} kills: no case lost, no process left, and every run resumed")
            return


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
