"""Generated code over a baseline on the same device, interleaved, with the data resident.

`region` is the plain lowering, in the layout that the baseline gets. The best variant is chosen
in a round of its own, over layouts and `fused`. Every side that is reported is verified.
"""

from __future__ import annotations

import argparse
import statistics
from functools import partial

from interleaving import (
    Side,
    interleaved,
    problem_at,
    ratios,
    variants_of,
    with_range,
)

from portamark.backends.device import Target
from portamark.backends.targets import find_target
from portamark.measure.baselines.cases import Runner
from portamark.measure.baselines.declared import Baseline, baselines_of
from portamark.measure.calls import verify
from portamark.measure.catalogue import Entry, select
from portamark.measure.sampling import resident_samples
from portamark.measure.timer import Budget, steady

BUDGET = Budget(seconds=0.05, least=2)


def compare(
    entry: Entry, baseline: Baseline, target: Target, options: argparse.Namespace
) -> tuple[float, float]:
    problem, _ = problem_at(entry, options.size, options.precision)
    runner = Runner(entry, baseline, target)
    theirs = partial(runner.verified([problem]).samples, BUDGET)
    variants = variants_of(entry, problem, target)
    sides: dict[str, Side] = {
        name: partial(resident_samples, problem, variant, BUDGET)
        for name, variant in variants.items()
    }
    with steady(runner.device):
        best = min(sides, key=lambda name: min(sides[name]())) if len(sides) > 1 else "region"
    chosen = {name: sides[name] for name in ("region", best)}
    for name in chosen:
        verify(problem, variants[name])
    with steady(runner.device):
        seconds = interleaved({**chosen, "baseline": theirs}, options.rounds)
    plain, fastest = (ratios(seconds["baseline"], seconds[name]) for name in ("region", best))
    time_s = statistics.median(seconds["baseline"])
    rates = " | ".join(f"{count / time_s / 1e9:.0f}" for count in problem.work)
    print(
        f"| `{entry.name}` | {time_s * 1e3:.2f} | {rates} | {with_range(plain)} "
        f"| {with_range(fastest)} | `{best}` |",
        flush=True,
    )
    return statistics.median(plain), statistics.median(fastest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["*"])
    parser.add_argument("--device", default="opencl:intel")
    parser.add_argument("--baseline", default="hand-tuned")
    parser.add_argument("--size", default="large")
    parser.add_argument("--precision")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    target = find_target(None, options.device)
    pairs = [
        (entry, baseline)
        for entry in select(options.workloads)
        for baseline in baselines_of(entry)
        if baseline.name == options.baseline and baseline.runs_on(target)
    ]
    if not pairs:
        parser.error(f"no such workload has a baseline `{options.baseline}` on {target.name}")
    print("| Workload | Baseline: ms | GB/s | GFLOP/s | `region` | Best | Which |")
    print("|---|---:|---:|---:|---|---|---|")
    found = [compare(*pair, target, options) for pair in pairs]
    plain, fastest = map(statistics.geometric_mean, zip(*found, strict=True))
    print(f"| geometric mean | | | | {plain:.2f} | {fastest:.2f} | |")


if __name__ == "__main__":
    main()
