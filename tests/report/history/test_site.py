"""These also hold the parts of asv's publisher that the history relies on."""

import json

import pytest

from made_records import GPU, stored
from portamark.report.history.asv_files import history_records
from portamark.report.history.asv_site import write_history
from report.history.nights import ended, visit

A, B, C = (letter * 40 for letter in "abc")
DATES = {A: 1.0e9, B: 1.1e9, C: 1.2e9}


def site(tmp_path, *records):
    store, folder = stored(tmp_path / "results", *records), tmp_path / "history"
    write_history(history_records(store), DATES, folder)
    return json.loads((folder / "index.json").read_text())


def lines(tmp_path, index, benchmark="stream.triad.track_time"):
    """By the graph's parameters, each point's commit and time."""
    return {
        file.parent.relative_to(tmp_path / "history/graphs/branch-history").as_posix(): [
            (index["revision_to_hash"][str(revision)][:1], seconds)
            for revision, seconds in json.loads(file.read_text())
        ]
        for file in (tmp_path / "history/graphs").glob(f"branch*/**/{benchmark}.json")
    }


def test_all_machines_and_devices_stand_side_by_side_in_the_commits_order(tmp_path):
    index = site(
        tmp_path,
        visit(3.0, day=1, commit=C),
        visit(1.0, day=2, commit=A),
        visit(0.1, day=3, commit=B, machine="node", device=GPU, target="cuda:0"),
        visit(9.0, day=4, commit=B, machine="last", workload="other"),
    )
    assert index["params"]["machine"] == ["bench", "last", "node"]
    assert lines(tmp_path, index) == {
        "device-Invented CPU (2 cores)/machine-bench/target-cpu": [("a", 1.0), ("c", 3.0)],
        "device-Invented GPU/machine-node/target-cuda 0": [("b", 0.1)],
    }
    assert "control.memory.track_time" in index["benchmarks"]


def test_two_nights_on_one_commit_are_two_points_and_a_failure_is_a_gap(tmp_path):
    nights = [visit(1.0, day=1, commit=A), ended("wrong", day=2, commit=A)]
    index = site(tmp_path, *nights, visit(1.5, day=3, commit=A), visit(2.0, day=4, commit=B))
    (line,) = lines(tmp_path, index).values()
    assert line == [("a", 1.0), ("a", None), ("a", 1.5), ("b", 2.0)]
    assert json.loads((tmp_path / "history/regressions.json").read_text())["regressions"]


@pytest.mark.parametrize(
    "mark", [{"dirty": True}, {"quick": True}, {"size": "custom"}, {"origin": "log"}]
)
def test_only_full_runs_of_committed_code_enter(tmp_path, mark):
    index = site(tmp_path, visit(1.0, day=1, commit=A), visit(5.0, day=2, commit=A, **mark))
    assert [*lines(tmp_path, index).values()] == [[("a", 1.0)]]
    assert len(index["revision_to_hash"]) == 1


def test_a_new_library_or_definition_marks_its_point_and_keeps_the_line(tmp_path):
    newer = {"versions": {"numba": "<0.62>", "python": "3.11.7"}, "definition": "second"}
    index = site(tmp_path, visit(1.0, day=1, commit=""), visit(2.0, day=2, commit="", **newer))
    ((text, revision),) = index["tags"].items()
    assert revision == 1
    assert (
        "bench: numba 0.61.0 \N{RIGHTWARDS ARROW} &lt;0.62&gt;<br>stream.triad was edited" in text
    )
    assert [*lines(tmp_path, index).values()] == [[("n", 1.0), ("n", 2.0)]]


def test_each_variant_clock_and_problem_has_a_graph_of_its_own(tmp_path):
    index = site(
        tmp_path,
        visit(1.0, day=1, parameters={"n": 5}),
        visit(1.0, day=2, precision="float32", layout="aosoa:8", total_samples=[2.0]),
        visit(1.0, day=3, offload="fused"),
    )
    assert {name for name in index["benchmarks"] if name.startswith("stream")} == {
        "stream.triad.n_5.track_time",
        "stream.triad.float32_aosoa_8.track_time",
        "stream.triad.float32_aosoa_8.track_total",
        "stream.triad.fused.track_total",
    }


def test_odd_names_stay_text_and_other_files_stay(tmp_path):
    (tmp_path / "history").mkdir()
    (tmp_path / "history/notes.txt").write_text("mine")
    names = ["../<script>", "../>script<"]
    index = site(tmp_path, *(visit(1.0, machine=name, workload="<i>") for name in names))
    assert len(index["params"]["machine"]) == 2
    assert "<" not in json.dumps(index)
    assert (tmp_path / "history/notes.txt").read_text() == "mine"
