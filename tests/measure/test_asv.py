"""The parts of asv that we rely on. The fork server's are in campaign/test_run.py too."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from campaign.test_run import is_gone, wait_until
from measure.samples import write
from portamark.backends.targets import find_target
from portamark.measure.asv_server import AsvServer
from portamark.measure.catalogue import installed, select
from portamark.measure.jobs import Case
from portamark.measure.provenance import Run
from portamark.records.store import Store
from report.history.nights import visit

ROOT = Path(__file__).parents[2]
# The real suite, at a size that a test can afford, and without the ceilings.
SUITE = """from portamark.measure import asv_benchmarks, workload
workload.Workload.default_size = "test"
asv_benchmarks.ceiling_job = lambda *_: None
"""
# The plugin must not depend on the state of this checkout.
_CLEAN = """from portamark.measure import provenance
provenance.installed_commit = lambda: ("", False)
from asv.main import main
main()
"""
ASV = (sys.executable, "-c", _CLEAN)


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


class Project:
    """A repository of empty commits, with our asv.conf.json and this environment."""

    def __init__(self, folder, prelude=""):
        self.folder, self.store = folder, Store(folder / "results")
        (suite := folder / "asv_suite").mkdir()
        real = (ROOT / "harness/asv_suite/__init__.py").read_text()
        (suite / "__init__.py").write_text(SUITE + prelude + real)
        config = json.loads((ROOT / "asv.conf.json").read_text())
        assert config["benchmark_dir"] == "harness/asv_suite"
        (folder / "asv.conf.json").write_text(json.dumps(config | {"benchmark_dir": "asv_suite"}))
        self.run("git", "init")
        self.run(*ASV, "machine", "--yes")

    def start(self, *command):
        settings = os.environ | {"HOME": str(self.folder), "PORTAMARK_DEVICE": "cpu"}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=settings, **output)

    def run(self, *command, status=0):
        with self.start(*command) as process:
            out = process.communicate()[0]
        assert process.returncode == status, out
        return out.strip()

    def commit(self):
        self.run(
            "git", "-c", "user.name=t", "-c", "user.email=t@t", "commit", "--allow-empty", "-mt"
        )
        return self.run("git", "rev-parse", "HEAD")

    def measuring(self, *options):
        return *ASV, "run", "--python=same", "-b", r"stream.(triad|dot).*'cpu'", *options


def test_plain_asv_discovers_runs_and_takes_our_median(tmp_path):
    project = Project(tmp_path)
    commit = project.commit()
    project.run(*project.measuring("--set-commit-hash", commit))
    found = json.loads((tmp_path / ".asv/results/benchmarks.json").read_text())
    assert found.keys() - {"version"} == {f"{entry.name}.track_time" for entry in installed()}
    _, triad = project.store.records()
    [stored] = (tmp_path / ".asv/results").glob(f"*/{commit[:8]}*.json")
    before = stored.read_text()
    assert json.loads(before)["results"]["stream.triad.track_time"][0][0] == pytest.approx(
        triad.time_s
    )
    project.run(*project.measuring("--set-commit-hash", commit, "--quick"))
    project.run(*project.measuring("--dry-run"))
    assert [record.quick for record in project.store.records()] == [False, False, True, True]
    assert stored.read_text() == before


def test_compare_show_and_publish_read_the_records(tmp_path):
    project = Project(tmp_path)
    old, new = project.commit(), project.commit()
    assert "no full run" in project.run(*ASV, "publish", status=1)
    for day, (commit, seconds) in enumerate([(old, 1.0), (new, 2.0), (new, 2.0)], start=1):
        project.store.append(visit(seconds, day=day, commit=commit))
    project.store.append(visit(50.0, day=4, commit=new, dirty=True))
    assert re.search(
        r"\| \+ .* 2(\.00)? \| stream.triad", project.run(*ASV, "compare", "HEAD~", "HEAD")
    )
    assert "stream.triad.track_time" in project.run(*ASV, "show", "HEAD")
    for limit, points in (((), 3), (("HEAD~..HEAD",), 2)):
        project.run(*ASV, "publish", *limit)
        index = json.loads((tmp_path / ".asv/html/index.json").read_text())
        assert len(index["revision_to_hash"]) == points


def with_triad(statement):
    return f"""import os, time
from portamark.measure.jobs import Job
def execute(job, store, real=Job.execute):
    if job.blank.workload == "stream.triad":
        {statement}
    return real(job, store)
Job.execute = execute
"""


def test_a_crash_under_plain_asv_keeps_its_reason(tmp_path):
    project = Project(tmp_path, with_triad("os.abort()"))
    project.commit()
    project.run(*project.measuring(), status=2)
    dot, triad = project.store.records()
    assert (dot.status, triad.status, "SIGABRT" in triad.reason) == ("ok", "failed", True)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_asv_keeps_finished_cases_and_leaves_no_process(tmp_path, ending):
    project = Project(tmp_path, with_triad(f"open('{tmp_path}/hanging', 'w'); time.sleep(600)"))
    project.commit()
    with project.start(*project.measuring()) as asv:
        wait_until((tmp_path / "hanging").exists)
        children = psutil.Process(asv.pid).children(recursive=True)
        asv.send_signal(ending)
        asv.communicate(timeout=60)
    wait_until(lambda: all(map(is_gone, children)))
    assert [(r.workload, r.status) for r in project.store.records()] == [("stream.dot", "ok")]
