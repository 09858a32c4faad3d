"""Generated triad over a device's copy bandwidth, interleaved, with the data resident.

The copy is the faster of the generated one and the array library's: on CUDA, the driver's own.
"""

from __future__ import annotations

import argparse
import statistics
from functools import partial

from interleaving import Side, interleaved, problem_at, with_range

from portamark.backends.targets import find_target, open_device
from portamark.measure.baselines.cases import Runner
from portamark.measure.baselines.declared import baselines_of
from portamark.measure.calls import verify
from portamark.measure.catalogue import select
from portamark.measure.sampling import resident_samples
from portamark.measure.timer import Budget, steady
from portamark.runtime.granularities import REGION

BUDGET = Budget(seconds=0.1, least=5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--size", default="large")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    target, sides, moved = find_target(None, options.device), dict[str, Side](), {}
    for entry in select(["stream.triad", "stream.copy"]):
        problem, _ = problem_at(entry, options.size)
        variant = entry.workload.function.variant(offload=REGION, device=target.name)
        verify(problem, variant)
        sides[entry.name] = partial(resident_samples, problem, variant, BUDGET)
        moved[entry.name] = problem.work[0]
    for baseline in baselines_of(entry):
        if baseline.path and baseline.runs_on(target):
            application = Runner(entry, baseline, target).verified([problem])
            sides[baseline.name] = partial(application.samples, BUDGET)
            moved[baseline.name] = problem.work[0]
    with steady(open_device(target)):
        seconds = interleaved(sides, options.rounds)
    rates = {name: [moved[name] / each for each in own] for name, own in seconds.items()}
    for name, own in rates.items():
        print(f"{name}: {statistics.median(own) / 1e9:.0f} GB/s")
    shares = sorted(triad / max(copies) for triad, *copies in zip(*rates.values(), strict=True))
    print(f"triad over the faster copy: {with_range(shares)}")


if __name__ == "__main__":
    main()
