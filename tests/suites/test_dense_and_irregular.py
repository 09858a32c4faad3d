"""The dense and irregular workloads against NumPy and SciPy, and matrices from a user's file."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse import csgraph

import portamark as pm
from cli.command import portamark
from portamark.campaign.selection import Selection
from portamark.measure.catalogue import select


def run(name):
    """The arguments before a call at `test` size, and after it."""
    workload = select([name])[0].workload
    before, after = (
        workload.inputs(np.random.default_rng(1), np.float64, **workload.sizes["test"])
        for _ in range(2)
    )
    workload.function(*after)
    return before, after


def rows_of(starts, columns, values, width):
    return sparse.csr_array((values, columns, starts), shape=(len(starts) - 1, width))


FIRST_ARGUMENTS = {
    "dense.gemm": lambda c, a, b, alpha, beta: alpha * a @ b + beta * c,
    "dense.transpose": lambda out, a: a.T,
    "dense.atax": lambda y, a, x, ax: a.T @ (a @ x),
    "dense.covariance": lambda cov, data, mean: np.cov(data, rowvar=False),
    "dense.floyd_warshall": csgraph.floyd_warshall,
    "irregular.spmv": lambda y, *rest: rows_of(*rest[:3], len(y)) @ rest[3],
    "irregular.histogram": lambda counts, values: np.histogram(values, len(counts), (0, 1))[0],
    "irregular.bfs": lambda level, marked, starts, neighbours, source: csgraph.shortest_path(
        rows_of(starts, neighbours, np.ones(len(neighbours)), len(level)),
        unweighted=True,
        indices=source,
    ),
}


@pytest.mark.parametrize("name", FIRST_ARGUMENTS)
def test_it_computes_what_the_library_does(name):
    before, after = run(name)
    np.testing.assert_allclose(after[0], FIRST_ARGUMENTS[name](*before), rtol=1e-12)


def test_lookup_interpolates_as_numpy_does():
    (_, particles, (starts, nuclides, densities), (grid, sections)), after = run("irregular.lookup")
    for energy, material, got in zip(*particles, after[0], strict=True):
        mixed = slice(starts[material], starts[material + 1])
        each = [np.interp(energy, grid[n], sections[n, :, 2]) for n in nuclides[mixed]]
        assert got[2] == pytest.approx(densities[mixed] @ each, rel=1e-12)


def test_a_step_of_wave_is_the_second_difference_of_eighth_order():
    offsets = np.arange(-4.0, 5)
    weights = np.linalg.solve(np.vander(offsets, increasing=True).T, 2 * np.eye(9)[2])
    workload = select(["stencil.wave"])[0].workload
    u, before, courant, _ = workload.inputs(np.random.default_rng(1), np.float64, 16, 1)
    wanted = u + courant * sum(ndimage.correlate1d(u, weights, axis) for axis in range(3))
    inner = (slice(4, -4),) * 3
    got = workload.function(u, before, courant, 1)
    np.testing.assert_allclose(got[inner], wanted[inner], atol=1e-11)


def market(kind, *lines):
    return "\n".join([f"%%MatrixMarket matrix {kind}", "% a comment", *lines, ""]).encode()


def problem_in(path, content):
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return Selection(input=path).cases(select(["irregular.spmv"]))[0]


GENERAL = market("coordinate real general", "2 3 3", "1 1 1.5", "2 3 -2e0", "1 2 4")
MATRICES = [
    (GENERAL, [[1.5, 4, 0], [0, 0, -2]]),
    (GENERAL.replace(b"\n", b"\r\n"), [[1.5, 4, 0], [0, 0, -2]]),
    (market("coordinate real symmetric", "2 2 2", "1 1 3", "2 1 0.5"), [[3, 0.5], [0.5, 0]]),
    (market("coordinate integer skew-symmetric", "2 2 1", "2 1 7"), [[0, -7], [7, 0]]),
    (market("coordinate pattern general", "3 2 2", "1 2", "3 1"), [[0, 1], [0, 0], [1, 0]]),
    (market("coordinate real general", "1 1 2", "1 1 2", "1 1 3"), [[5]]),
    (market("array real general", "2 2", "1", "2", "3", "4"), [[1, 3], [2, 4]]),
]


@pytest.mark.parametrize("name", ["a.mtx", "a.mtx.gz"])
@pytest.mark.parametrize(("content", "matrix"), MATRICES)
def test_spmv_multiplies_by_the_matrix_of_a_file(tmp_path, name, content, matrix):
    case = problem_in(tmp_path / name, content)
    workload = case.entry.workload
    y, *rest, x = workload.inputs(np.random.default_rng(1), np.float64, **case.parameters)
    workload.function(y, *rest, x)
    np.testing.assert_allclose(y, np.array(matrix) @ x, rtol=1e-14)


def test_a_matrix_is_known_by_its_entries_alone(tmp_path):
    first = problem_in(tmp_path / "a.mtx", GENERAL).parameters
    assert problem_in(tmp_path / "b.gz", GENERAL.replace(b"-2e0", b"-2")).parameters == first
    assert problem_in(tmp_path / "a.mtx", GENERAL.replace(b"1.5", b"1.6")).parameters != first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1 2\n3 4\n", "cannot read a.mtx as a Matrix Market file"),
        (b"", "cannot read a.mtx as a Matrix Market file"),
        (GENERAL.replace(b"1 2 4\n", b""), "Truncated"),
        (GENERAL.replace(b"1 2 4", b"3 2 4"), "Line 6"),
        (GENERAL.replace(b"1.5", b"1e999"), "is infinite"),
        (GENERAL.replace(b"1.5", b"1,5"), "line 4 of a.mtx is `1 1 1,5`"),
        (GENERAL.replace(b"1.5", b"1.5D+02"), "line 4 of a.mtx"),
        (market("coordinate complex general", "1 1 1", "1 1 1 2"), "is complex"),
        (market("coordinate real general", "2 2 0"), "no entry other than 0"),
    ],
)
def test_a_bad_matrix_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(pm.UsageError, match=message):
        problem_in(tmp_path / "a.mtx", content)


def test_a_run_records_the_matrix_and_not_its_path(tmp_path):
    wanted = problem_in(tmp_path / "secret.mtx", GENERAL).parameters["matrix"]
    given = ("--input", "secret.mtx", "--backend", "cpu")
    assert portamark(tmp_path, "run", "irregular.spmv", *given)[0] == 0
    [row] = csv.DictReader(portamark(tmp_path, "export")[1].splitlines())
    assert (row["status"], row["parameters"]) == ("ok", f"matrix={wanted},n=2,width=3")
    stored = filter(Path.is_file, tmp_path.glob("results/[!.]*/*"))
    assert not any(b"secret" in path.read_bytes() for path in stored)
    status, _, error = portamark(tmp_path, "check", "dense.gemm", *given)
    assert status == 2
    assert "dense.gemm takes no --input" in error
