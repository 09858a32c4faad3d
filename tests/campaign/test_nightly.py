"""Whole nights and resumed runs, through the command line."""

import json
import os
import signal
import subprocess
from datetime import timedelta
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

from campaign.test_run import wait_until
from cli.command import portamark, start
from made_records import case
from measure.samples import write
from portamark.campaign import plans
from portamark.campaign.selection import Selection
from portamark.cli.options import duration
from portamark.errors import UsageError
from portamark.measure.catalogue import select
from portamark.records.store import Store

ONE = ("--backend", "cpu", "--size", "test", "--offload", "region", "--precision", "float64")
HANG = "os.path.exists('go') or (open('hanging', 'w'), time.sleep(600))"


def statuses(folder):
    return [(record.workload, record.status) for record in Store(folder / "results").records()]


def verdict(folder):
    fields = json.loads((folder / "reports/verdict.json").read_text())
    return {each["workload"]: each["outcome"] for each in fields["cases"]}


def test_a_night_reports_what_broke_disappeared_and_slowed(tmp_path):
    for name in ("breaks", "goes", "slows"):
        write(tmp_path / "w", name)
    assert portamark(tmp_path, "nightly", "w", *ONE, "--quiet") == (0, "", "")
    assert set(verdict(tmp_path).values()) == {"new"}
    write(tmp_path / "w", "breaks", "os.kill(os.getpid(), signal.SIGSEGV)")
    (tmp_path / "w/goes.py").unlink()
    write(tmp_path / "w", "slows", change=("b):\n", "b):\n    time.sleep(0.01)\n"))
    status, out, _ = portamark(tmp_path, "nightly", "w", *ONE, "--quiet")
    assert status == 1
    assert verdict(tmp_path) == {"w.breaks": "broke", "w.goes": "gone", "w.slows": "slower"}
    assert statuses(tmp_path).count(("w.slows", "ok")) == 1 + 3
    assert "3 regressions" in out
    assert "w.slows was edited" in out
    history = json.loads((tmp_path / "reports/history/index.json").read_text())
    assert len(history["revision_to_hash"]) == 2
    assert (tmp_path / "reports/index.html").exists()


def test_a_budget_leaves_the_rest_not_run_and_resume_finishes_it(tmp_path):
    files = write(tmp_path, "hangs", HANG), write(tmp_path, "waits")
    assert portamark(tmp_path, "nightly", *files, *ONE, "--budget", "6s")[0] == 0
    assert verdict(tmp_path) == {"hangs": "not-run", "waits": "not-run"}
    (tmp_path / "go").touch()
    assert portamark(tmp_path, "nightly", "--resume")[0] == 0
    assert verdict(tmp_path) == {"hangs": "new", "waits": "new"}
    assert len({record.run for record in Store(tmp_path / "results").records()}) == 1


def test_a_workload_that_does_not_load_fails_the_night_and_the_others_run(tmp_path):
    write(tmp_path / "w", "broken", "1 +")
    write(tmp_path / "w", "whole")
    status, out, _ = portamark(tmp_path, "nightly", "w", *ONE)
    assert (status, verdict(tmp_path)) == (1, {"w.whole": "new"})
    assert "broken.py:15" in out


def test_a_killed_run_resumes_without_repeats_past_a_torn_record(tmp_path):
    files = write(tmp_path, "a"), write(tmp_path, "b"), write(tmp_path, "c", HANG)
    with start(tmp_path, "run", *files, *ONE) as driver:
        wait_until((tmp_path / "hanging").exists)
        driver.kill()
    (run,) = (tmp_path / "results/runs").iterdir()
    run.write_bytes(run.read_bytes()[:-50])
    (tmp_path / "go").touch()
    status, _, errors = portamark(tmp_path, "run", "--resume")
    assert status == 0
    assert errors.count(f"{run.name}:2 is not a whole record") == 1
    assert portamark(tmp_path, "run", *files, *ONE, "--resume")[0] == 0
    with pytest.warns(UserWarning, match="not a whole record"):
        assert statuses(tmp_path) == [("a", "ok"), ("b", "ok"), ("c", "ok")]


def test_a_night_of_other_code_or_of_yesterday_is_not_resumed(tmp_path, monkeypatch):
    store, files = Store(tmp_path), [str(write(tmp_path))]
    request, bare = (plans.Request(plans.NIGHTLY, each, Selection()) for each in (files, []))
    (plan := plans.Plan.of(request, select(files))).keep(store)
    assert plans.to_resume(request, store) == plans.to_resume(bare, store) == plan
    plan.keep(store, finished=True)
    assert (plans.to_resume(request, store), plans.to_resume(bare, store)) == (plan, None)
    with monkeypatch.context() as later:
        later.setattr(plans, "_NIGHT", timedelta(seconds=-5))
        assert plans.to_resume(request, store) is None
    write(tmp_path, first="edited = True")
    assert plans.to_resume(request, store) is None


def test_a_run_of_other_code_or_with_a_damaged_plan_is_refused(tmp_path):
    store, files = Store(tmp_path), [str(write(tmp_path))]
    plans.Plan.of(request := plans.Request(plans.RUN, files, Selection()), select(files)).keep(
        store
    )
    write(tmp_path, first="edited = True")
    with pytest.raises(UsageError, match="the code has changed"):
        plans.to_resume(request, store)
    next(tmp_path.glob(".plans/*.json")).write_text("{}")
    with pytest.raises(UsageError, match="is damaged"):
        plans.to_resume(request, store)


def test_there_must_be_a_run_to_resume(tmp_path):
    status, _, errors = portamark(tmp_path, "run", "--resume")
    assert (status, "no run of this machine to resume" in errors) == (2, True)


@pytest.mark.parametrize(("depth", "how"), [(0, signal.SIGKILL), (1, signal.SIGINT)])
def test_a_case_outlives_a_kill_of_asv_or_its_worker(tmp_path, depth, how):
    with start(tmp_path, "run", write(tmp_path, first=HANG), *ONE) as driver:
        wait_until((tmp_path / "hanging").exists)
        (tmp_path / "go").touch()
        psutil.Process(driver.pid).children(recursive=True)[depth].send_signal(how)
        driver.communicate(timeout=120)
    assert (driver.returncode, statuses(tmp_path)) == (0, [("scale", "ok")])


def test_a_second_run_says_who_holds_the_machine_and_waits(tmp_path):
    with FileLock(os.environ["PORTAMARK_LOCK"]):
        status, _, errors = portamark(tmp_path, "nightly", "--budget", "1")
        assert (status, f"still held by process {os.getpid()}" in errors) == (2, True)
        driver = start(tmp_path, "run", write(tmp_path), *ONE)
        assert f"Waiting: this machine is held by process {os.getpid()}" in driver.stderr.readline()
        assert statuses(tmp_path) == []
    driver.communicate(timeout=120)
    assert statuses(tmp_path) == [("scale", "ok")]


def test_a_full_disk_stops_the_run_and_it_resumes(tmp_path):
    fill = (
        "os.path.exists('go') or setattr(os, 'fsync', "
        "lambda _: open('/dev/full', 'wb', buffering=0).write(b'x'))"
    )
    files = write(tmp_path, "a"), write(tmp_path, "b", fill), write(tmp_path, "c")
    status, _, errors = portamark(tmp_path, "run", *files, *ONE)
    assert (status, "the disk is full" in errors) == (2, True)
    assert statuses(tmp_path) == [("a", "ok"), ("b", "not-run"), ("c", "not-run")]
    (tmp_path / "go").touch()
    status, out, _ = portamark(tmp_path, "run", "--resume")
    assert (status, "not-run" in out) == (0, False)
    assert statuses(tmp_path)[3:] == [("b", "ok"), ("c", "ok")]


def test_a_damaged_cache_entry_is_named_and_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("PORTAMARK_CACHE_DIR", str(tmp_path / "cache"))
    assert portamark(tmp_path, "run", write(tmp_path), *ONE)[0] == 0
    for entry in (tmp_path / "cache/cpu").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    status, _, errors = portamark(tmp_path, "run", write(tmp_path), *ONE)
    assert (status, "warning: an entry of the cache `cpu` was damaged" in errors) == (0, True)


def test_a_newer_record_stops_the_night_before_it_measures(tmp_path):
    (newer := tmp_path / "results/runs/later.jsonl").parent.mkdir(parents=True)
    newer.write_text('{"schema": 99}\n')
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/verdict.json").write_text("the night before")
    status, _, errors = portamark(tmp_path, "nightly", write(tmp_path), *ONE)
    assert (status, "later.jsonl:1 has record format 99" in errors) == (2, True)
    assert [*newer.parent.iterdir()] == [newer]
    assert not (tmp_path / "reports/verdict.json").exists()


def test_two_machines_merge_in_git_without_a_conflict(tmp_path):
    def git(*arguments):
        identity = ("-c", "user.name=t", "-c", "user.email=t@t")
        subprocess.run(
            ["git", *identity, *arguments], cwd=tmp_path, check=True, capture_output=True
        )

    git("init", "-b", "main")
    git("commit", "--allow-empty", "-m", "start")
    store = Store(tmp_path / "results")
    for day, machine in enumerate(("one", "two"), start=1):
        git("checkout", "-b", machine, "main")
        store.append(case(day=day, machine=machine, source=store.put_text("the same")))
        store.append(case(day=day, run="import-of-the-same-file"))
        store.put_verdict({"run": f"run-{day:02}"})
        git("add", "--all")
        git("commit", "-m", machine)
    git("merge", "one")
    assert (len(store.records()), len([*store.folder.glob("verdicts/*")])) == (4, 2)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("45m", 2700), ("1h30m", 5400), ("1.5H", 5400), ("2 min", 120)],
)
def test_a_budget_is_seconds_or_has_units(text, seconds):
    assert duration("--budget", text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-5", "1:30", "1h30", "soon", "nan"])
def test_other_budgets_are_refused(text):
    with pytest.raises(UsageError, match="--budget takes seconds"):
        duration("--budget", text)


def test_the_workflow_and_the_recipes_use_real_options():
    root, (_, usage, _) = Path(__file__).parents[2], portamark(Path.cwd(), "nightly", "--help")
    texts = [
        (root / name).read_text() for name in (".github/workflows/nightly.yml", "docs/nightly.md")
    ]
    lines = "\n".join(texts).replace("\\\n", " ").splitlines()
    words = {w for line in lines for w in line.partition("portamark nightly ")[2].split()}
    options = {word for word in words if word.startswith("--") and word[2:].isalpha()}
    assert options >= {"--budget", "--quiet"}
    assert options <= set(usage.split())
