"""The best `cpu` variant beside Devito, pystencils and Taichi, interleaved. See `nox -s peers`.

Each peer runs in a process and an environment of its own, on the same cores and inputs, at the
fastest of its settings whose result is right. Its data is already in its own arrays, and
Portamark pays for any conversion.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from interleaving import Side, best_variant, interleaved, problem_at, ratios, with_range
from numpy.lib.recfunctions import structured_to_unstructured

from portamark.backends import host
from portamark.measure.calls import verify
from portamark.measure.catalogue import Entry, select
from portamark.measure.sampling import samples_of
from portamark.measure.timer import Budget, steady
from portamark.runtime.nested import map_arrays

PROGRAMS_FOLDER = Path(__file__).with_name("peers")
sys.path.append(str(PROGRAMS_FOLDER))
from programs import PROGRAMS  # noqa: E402

# Each environment's folder, and the module that drives its peer.
PEERS = {
    "devito": "on_devito",
    "pystencils": "on_pystencils",
    "pystencils1": "on_pystencils",
    "taichi": "on_taichi",
}
_SETTLING_S = 0.1  # until the last side's threads stop spinning


def plain(array: Any) -> Any:
    return np.ascontiguousarray(structured_to_unstructured(array) if array.dtype.names else array)


@contextlib.contextmanager
def served(python: Path, *arguments: str) -> Iterator[tuple[dict[str, str], Side]]:
    cores = host.usable_cores()
    threads = {"OMP_NUM_THREADS": str(len(cores)), "OMP_PROC_BIND": "true"}
    threads["OMP_PLACES"] = ",".join(f"{{{core}}}" for core in cores)
    with subprocess.Popen(
        [python, PROGRAMS_FOLDER / "serving.py", *arguments],
        env=os.environ | threads,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
    ) as process:
        replies, requests = process.stdout, process.stdin
        assert replies
        assert requests

        def timed() -> list[float]:
            time.sleep(_SETTLING_S)
            requests.write("\n")
            return [float(replies.readline())]

        crashed = {"name": python.parts[-3], "reason": "its process ended"}
        yield json.loads(replies.readline() or "null") or crashed, timed


def compare(entry: Entry, options: argparse.Namespace) -> dict[str, list[float]]:
    """Each peer's time over ours, in each round."""
    problem, _ = problem_at(entry, options.size)
    variant = best_variant(entry, problem)
    verify(problem, variant)
    wanted = plain(problem.arrays[PROGRAMS[entry.name][1]]).copy()
    problem.restore(poison=False)

    def ours() -> list[float]:
        time.sleep(_SETTLING_S)
        with steady(variant.setting.device):
            return samples_of(problem, variant, Budget(0, 1))

    sides: dict[str, Side] = {"ours": ours}
    with tempfile.NamedTemporaryFile() as file, contextlib.ExitStack() as running:
        pickle.dump((map_arrays(problem.arguments(), plain), wanted), file)
        file.flush()
        for peer in options.peers.split(","):
            python = options.environments / peer / "bin/python"
            start = partial(served, python, PEERS[peer], entry.name, file.name)
            about, side = running.enter_context(start())
            print(entry.name, *about.values(), sep=": ", file=sys.stderr, flush=True)
            sides |= {} if "reason" in about else {about["name"]: side}
        seconds = interleaved(sides, options.rounds)
    own = seconds.pop("ours")
    over = {name: ratios(theirs, own) for name, theirs in seconds.items()}
    each = ", ".join(f"{name} {with_range(ordered)}" for name, ordered in over.items())
    print(f"{variant}, {statistics.median(own) * 1e3:.1f} ms: {each}", file=sys.stderr, flush=True)
    return over


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environments", type=Path, help="the folder that has one for each peer")
    parser.add_argument("workloads", nargs="*", default=list(PROGRAMS))
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--size", default="large", choices=("small", "large", "huge"))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    entries = select(options.workloads)
    for name in {entry.name for entry in entries} - PROGRAMS.keys():
        parser.error(f"the peers have no program for {name}")
    found = {entry.name: compare(entry, options) for entry in entries}
    names = sorted({name for over in found.values() for name in over}, key=str.lower)
    print(f"| Workload | {' | '.join(names)} |\n|{'---|' * (1 + len(names))}")
    for workload, over in found.items():
        cells = (with_range(over[name]) if name in over else "" for name in names)
        print(f"| `{workload}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
