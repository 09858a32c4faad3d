import getpass
import signal
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from cli.command import portamark, start
from measure.samples import write
from portamark.backends.targets import find_target
from portamark.campaign import run
from portamark.campaign.selection import Selection
from portamark.measure.catalogue import installed, select
from portamark.measure.provenance import Run
from portamark.records.schema import CeilingRecord
from portamark.records.store import Store

QUICK = ("--backend", "cpu", "--size", "test")


def test_bad_cases_are_recorded_and_the_run_goes_on(tmp_path):
    folder = tmp_path / "mine"
    write(folder, "a_crash", "os.kill(os.getpid(), signal.SIGSEGV)")
    write(folder, "b_raise", "open(os.path.expanduser('~/no such/file'))")
    write(folder, "c_exit", "sys.exit(0)")
    write(folder, "d_wrong", change=("sizes=", "answer=lambda _: 1, expected=lambda n: 2, sizes="))
    write(folder, "e_right")
    status, out, _ = portamark(tmp_path, "run", folder, *QUICK)
    records = Store(tmp_path / "results").records()
    assert [record.status for record in records] == ["failed", "failed", "failed", "wrong", "ok"]
    assert "SIGSEGV" in records[0].reason
    assert "b_raise.py:15: FileNotFoundError" in records[1].reason
    assert [bool(record.time_samples) for record in records] == [False] * 4 + [True]
    assert status == 1
    assert "index.html" in out
    stored = "".join(path.read_text() for path in (tmp_path / "results").glob("*/*"))
    for secret in (str(tmp_path), f"{Path.home()}/", f"/{getpass.getuser()}/"):
        assert secret not in stored


def test_a_hanging_case_times_out(tmp_path):
    entries, store = select([str(write(tmp_path, first="time.sleep(600)"))]), Store(tmp_path)
    jobs = run.plan(Run.begin(None), entries, Selection(), [find_target("cpu")], store)
    assert [isinstance(job.blank, CeilingRecord) for job in jobs] == [True, False, True]
    assert [record.status for record in run.execute(jobs[1:2] * 2, store, 0.3)] == ["timeout"] * 2
    assert len(store.records()) == 2


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_finished_cases_and_leaves_no_process(tmp_path, ending):
    first = write(tmp_path, "first")
    second = write(tmp_path, "second", "open('hanging', 'w'); time.sleep(600)")
    with start(tmp_path, "run", first, second, *QUICK) as driver:
        try:
            wait_until((tmp_path / "hanging").exists)
            children = psutil.Process(driver.pid).children(recursive=True)
            driver.send_signal(ending)
            _, errors = driver.communicate(timeout=60)
        finally:
            driver.kill()
    wait_until(lambda: all(map(is_gone, children)))
    statuses = [record.status for record in Store(tmp_path / "results").records()]
    assert statuses == (["ok"] if ending == signal.SIGKILL else ["ok", "not-run"])
    assert driver.returncode != 0
    assert "Traceback" not in errors


def test_the_tour_stays_bounded_and_visits_each_group(monkeypatch):
    entry = installed()[0]
    many = [replace(entry, name=f"group{k // 20}.w{k}") for k in range(100)]
    monkeypatch.setattr(run, "installed", lambda: many)
    chosen = run.tour([find_target("cpu")] * 2, Selection())
    assert len(chosen) == 6
    assert len({each.name.partition(".")[0] for each in chosen}) == 5
