"""The parts of asv that we rely on. The fork server's are in campaign/test_run.py too."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from measure.samples import write
from portamark.backends.targets import find_target
from portamark.measure.asv_server import AsvServer
from portamark.measure.catalogue import installed, select
from portamark.measure.jobs import Case
from portamark.measure.provenance import Run
from portamark.records.store import Store

ROOT = Path(__file__).parents[2]
# The real suite, at a size that a test can afford, and without the ceilings.
SUITE = """from portamark.measure import asv_benchmarks, workload
workload.Workload.default_size = "test"
asv_benchmarks.ceiling_job = lambda *_: type("Nothing", (), {"execute": lambda *_: None})()
"""


def test_the_fork_server_passes_our_samples_on(tmp_path):
    store, entry = Store(tmp_path / "results"), select([str(write(tmp_path))])[0]
    case = Case(entry, "test", {"n": 100}, "float64")
    server = AsvServer(store, timeout=120)
    try:
        record = server.run(case.job(Run.begin(None), find_target("cpu"), None, store))
        result = json.loads((server._folder / "result.json").read_text())
    finally:
        server.close()
    assert record.status == "ok"
    assert result == {"samples": record.time_samples, "number": 1}


def test_plain_asv_discovers_runs_and_takes_our_median(tmp_path):
    suite = tmp_path / "asv_suite"
    suite.mkdir()
    (suite / "__init__.py").write_text(SUITE + (ROOT / "harness/asv_suite/__init__.py").read_text())
    config = json.loads((ROOT / "asv.conf.json").read_text())
    assert config["benchmark_dir"] == "harness/asv_suite"
    (tmp_path / "asv.conf.json").write_text(json.dumps(config | {"benchmark_dir": "asv_suite"}))

    def run(*command):
        environment = os.environ | {"HOME": str(tmp_path), "PORTAMARK_DEVICE": "cpu"}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    run("git", "init")
    run("git", "-c", "user.name=t", "-c", "user.email=t@t", "commit", "--allow-empty", "-m", "t")
    asv, commit = (sys.executable, "-m", "asv"), run("git", "rev-parse", "HEAD")
    run(*asv, "machine", "--yes")
    run(*asv, "run", "--python=same", "--set-commit-hash", commit, "-b", r"triad.*'cpu'")
    found = json.loads((tmp_path / ".asv/results/benchmarks.json").read_text())
    assert found.keys() - {"version"} == {f"{entry.name}.track_time" for entry in installed()}
    [record] = Store(tmp_path / "results").records()
    [stored] = (tmp_path / ".asv/results").glob(f"*/{commit[:8]}*.json")
    medians = json.loads(stored.read_text())["results"]["stream.triad.track_time"][0]
    assert medians[0] == pytest.approx(record.time_s)
