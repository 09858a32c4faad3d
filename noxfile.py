"""Checks and tests. They run in the environment that `uv run --group dev nox` makes."""

import json
import os
import sys
import tempfile
from pathlib import Path

import nox
from platformdirs import user_cache_dir

nox.options.sessions = ["lint", "types", "tests"]
nox.options.default_venv_backend = "none"
ROOT = Path(__file__).parent
# Each has an environment of its own, because they bound NumPy and SymPy differently.
PEERS = {
    "devito": ["devito>=4.8.23,<5"],
    "pystencils": ["pystencils>=2,<3", "py-cpuinfo"],
    "pystencils1": ["pystencils>=1.4,<2", "py-cpuinfo", "setuptools"],
    "taichi": ["taichi>=1.7,<2"],
}


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on everything, and the layers of the package."""
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports", "--no-cache")


@nox.session
def types(session: nox.Session) -> None:
    """Strict mypy on the source."""
    session.run("mypy")


@nox.session
def tests(session: nox.Session) -> None:
    """The tests. With CI set, a missing toolchain fails and does not skip."""
    session.run("pytest", "--numprocesses=auto", "--maxprocesses=8", *session.posargs)


@nox.session
def package(session: nox.Session) -> None:
    """Install a wheel, and the last commit by its git URL, and run each outside any checkout."""
    uv = os.environ.get("UV", "uv")
    with tempfile.TemporaryDirectory() as scratch, session.chdir(scratch):
        session.run(uv, "build", "--quiet", "--out-dir", "dist", str(ROOT))
        (wheel,) = Path(scratch).glob("dist/*.whl")
        commit = str(session.run("git", "-C", str(ROOT), "rev-parse", "HEAD", silent=True)).strip()
        sources = {"wheel": (wheel.as_uri(), ""), "git": (f"git+{ROOT.as_uri()}@{commit}", commit)}
        for name, (url, recorded) in sources.items():
            session.run(uv, "venv", "--quiet", "--python", sys.executable, name)
            session.run(
                uv, "pip", "install", "--quiet", "--python", name, f"portamark[local] @ {url}"
            )
            _try_installation(session, Path(scratch) / name, recorded)


def _try_installation(session: nox.Session, venv: Path, commit: str) -> None:
    for stray in ("harness", "suites", "asv_suite", "tests"):
        if list(venv.glob(f"lib/*/site-packages/{stray}")):
            session.error(f"`{stray}` was installed as a package")
    program, results, reports = (
        str(venv / part) for part in ("bin/portamark", "results", "reports")
    )
    session.run(program, "check", "stream.dot", "--backend", "cuda", "--precision", "float64")
    places = ("--results", results, "--reports", reports)
    session.run(
        program, "run", "stream.triad", "--size", "small", "--backend", "cpu,opencl", *places
    )
    (run,) = Path(results).glob("runs/*.jsonl")
    records = [json.loads(line) for line in run.read_text().splitlines()]
    if {(record["status"], record["commit"]) for record in records} != {("ok", commit)}:
        session.error(f"the records are not all ok at commit {commit!r}")
    if not Path(reports, "index.html").exists():
        session.error("no report was written")


@nox.session
def fuzz(session: nox.Session) -> None:
    """10,000 random directive programs against CPython, on every target. It takes hours."""
    with session.chdir(ROOT / "tests"):
        session.run("python", "-m", "fuzz.search", *session.posargs)


@nox.session
def oclgrind(session: nox.Session) -> None:
    """Every workload at `test` size on the OpenCL simulator, which finds races and bad accesses."""
    with session.chdir(ROOT / "tests"):
        session.run("python", "-m", "simulated", *session.posargs)


@nox.session
def peers(session: nox.Session) -> None:
    """The stencils and nbody beside Devito, pystencils and Taichi. It needs a C compiler."""
    uv = os.environ.get("UV", "uv")
    folder = Path(os.environ.get("PORTAMARK_PEERS") or user_cache_dir("portamark-peers"))
    for name, requirements in PEERS.items():
        place = str(folder / name)
        session.run(uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, place)
        session.run(uv, "pip", "install", "--quiet", "--python", place, *requirements)
    session.run("python", "benchmarks/beside_peers.py", str(folder), *session.posargs)


@nox.session
def two_nodes(session: nox.Session) -> None:
    """As root: a solve across two network namespaces, which are made for it and then removed."""
    session.run("bash", "scripts/two_nodes.sh", env={"PYTHON": sys.executable})


@nox.session
def gpu(session: nox.Session) -> None:
    """Verify every CUDA variant on a real GPU, and then run the suite there."""
    session.run("bash", "scripts/gpu.sh", *session.posargs, env={"PYTHON": sys.executable})
