import pytest

import portamark as pm
from measure.samples import write
from portamark.backends.targets import find_target
from portamark.measure.cases import measure
from portamark.measure.catalogue import select
from portamark.measure.jobs import Case
from portamark.measure.provenance import Run
from portamark.records.store import Store


def names(*patterns):
    return [entry.name for entry in select(map(str, patterns))]


def test_names_groups_globs_files_and_folders(tmp_path):
    path = write(tmp_path / "mine")
    (path.parent / "notes.py").write_text("raise SystemExit")
    assert names("stream.triad", "*.tri*") == ["stream.triad"]
    assert len(names("stream")) == 6
    assert names(path, path.parent) == ["scale", "mine.scale"]


def with_helper(folder, n):
    path = write(folder, change=("workload = ", "from sizes import N\nworkload = "))
    path.write_text(path.read_text().replace("100}", "N}"))
    (folder / "sizes.py").write_text(f"N = {n}\n")
    return select([str(path)])[0]


def test_each_folder_gets_its_own_helpers_and_they_define_the_problem(tmp_path):
    entries = [with_helper(tmp_path / "one", 10), with_helper(tmp_path / "two", 20)]
    assert [entry.workload.sizes["test"]["n"] for entry in entries] == [10, 20]
    assert entries[0].definition != entries[1].definition


def test_a_file_edited_during_a_run_is_not_recorded_under_its_old_source(tmp_path):
    store, entry = Store(tmp_path / "results"), select([str(write(tmp_path))])[0]
    job = Case(entry, "test", {"n": 100}, "float64").job(
        Run.begin(None), find_target("cpu"), None, store
    )
    write(tmp_path, change=("2 * b", "3 * b"))
    record = measure(select([str(job.path)])[0], job.blank, store)
    assert (record.status, record.reason) == ("failed", "scale.py changed after the run began")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("@pm.offload\n", ""), "must be decorated"),
        (("workload = pm", "# pm"), "declares 0 workloads"),
        (('"test"', '"tiny"'), "needs a size that CPython can run"),
        (('{"n": 100}', "100"), "must map names to numbers"),
        (("dtype, n)", "dtype, m)"), "cannot take size `test`"),
        (("Doubles", "D\0"), "scale.py holds NUL bytes"),
        (("scale, inputs", "scale, ()"), "`inputs` must be a function"),
        (("import numpy", "import nompy"), r"scale.py:3: ModuleNotFoundError"),
        (("def scale(a, b):", "def scale(a, b)"), "scale.py:8: expected ':'"),
    ],
)
def test_the_usual_mistakes_are_named(tmp_path, change, message):
    with pytest.raises(pm.UsageError, match=message):
        _ = select([str(write(tmp_path, change=change))])[0].workload
