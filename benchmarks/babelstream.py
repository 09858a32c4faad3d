"""The stream workloads on `cpu` beside BabelStream's OpenMP program, interleaved in one run.

Both sides have the same cores and binding. Of several builds, the fastest counts.
"""

from __future__ import annotations

import argparse
import csv
import os
import statistics
import subprocess

from interleaving import problem_at, ratios, with_range

from portamark.backends import host
from portamark.measure.calls import verify
from portamark.measure.catalogue import Entry, select
from portamark.measure.sampling import samples_of
from portamark.measure.timer import Budget, steady
from portamark.runtime.granularities import REGION

BUDGET = Budget(seconds=0.2, least=3)


def babelstream(program: str, kernel: str, n: int, precision: str) -> float:
    cores = host.usable_cores()
    places = ",".join(f"{{{core}}}" for core in cores)
    binding = {"OMP_NUM_THREADS": str(len(cores)), "OMP_PROC_BIND": "true", "OMP_PLACES": places}
    command = [program, "--csv", "-n", "20", "-s", str(n), "--only", kernel]
    done = subprocess.run(
        command + ["--float"] * (precision == "float32"),
        env=os.environ | binding,
        capture_output=True,
        text=True,
        check=True,
    )
    (row,) = csv.DictReader(line for line in done.stdout.splitlines() if "," in line)
    return float(row["min_runtime"])


def compare(entry: Entry, options: argparse.Namespace) -> None:
    problem, precision = problem_at(entry, options.size)
    variant = entry.workload.function.variant(offload=REGION)
    verify(problem, variant)
    kernel, n = entry.path.stem.title(), int(entry.workload.sizes[options.size]["n"])
    own: list[float] = []
    theirs: dict[str, list[float]] = {program: [] for program in options.programs}
    for _ in range(options.rounds):
        with steady(variant.setting.device):
            own.append(min(samples_of(problem, variant, BUDGET)))
        for program, seconds in theirs.items():
            seconds.append(babelstream(program, kernel, n, precision))
    over = min((ratios(seconds, own) for seconds in theirs.values()), key=statistics.median)
    time_s = statistics.median(own)
    rate = problem.work[0] / time_s / 1e9
    print(f"| `{entry.name}` | {time_s * 1e3:.1f} | {rate:.1f} | {with_range(over)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", help="builds of its OpenMP program")
    parser.add_argument("--size", default="large")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for entry in select(["stream"]):
        compare(entry, options)


if __name__ == "__main__":
    main()
