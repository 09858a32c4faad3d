"""The `cpu` backend over stock Numba, interleaved, as the tables of docs/performance.md.

`region` keeps the layout that Numba gets. The best variant is chosen in a round of its own, over
layouts and granularities, and pays for its conversions. Every side that is reported is verified.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from dataclasses import dataclass, field
from functools import partial

from interleaving import (
    Side,
    best_variant,
    interleaved,
    problem_at,
    ratios,
    with_range,
)

from portamark.backends.targets import find_target, open_device
from portamark.errors import PortamarkError
from portamark.measure.baselines.application import Application
from portamark.measure.baselines.places import Host
from portamark.measure.baselines.stock_numba import StockNumba
from portamark.measure.calls import require_applied, verify
from portamark.measure.catalogue import Entry, select
from portamark.measure.ceilings import best_rates, blas_rates, memory_rates, probe_rates
from portamark.measure.sampling import resident_samples, samples_of
from portamark.measure.timer import Budget, steady
from portamark.profiles.costs import profile_of
from portamark.records.schema import MEMORY
from portamark.report.ceilings import Ceiling
from portamark.runtime.choices import SOURCE
from portamark.runtime.granularities import REGION

BUDGET = Budget(seconds=0.02, least=1)
SLOWER, LAUNCH_S = 1.1, 1e-5  # what `small` may cost over Numba
LONG_S = 0.25  # a side that takes longer runs in three rounds only


@dataclass
class Outcome:
    best: str = REGION
    seconds: dict[str, list[float]] = field(default_factory=dict)
    resident_s: float = 0.0  # of `region`, in the best variant's layout
    memory_rate: float = 0.0  # probed just after that, because it moves between two speeds
    launches: int = 0
    work: tuple[int, int] = (0, 0)
    data_bytes: int = 0
    precision: str = ""
    note: str = ""

    def over_numba(self, side: str) -> list[float]:
        return ratios(self.seconds["numba"], self.seconds[side])

    @property
    def is_within_allowance(self) -> bool:
        pairs = zip(self.seconds["numba"], self.seconds["region"], strict=False)
        excess = (own - SLOWER * theirs - LAUNCH_S * self.launches for theirs, own in pairs)
        return statistics.median(excess) <= 0

    def share(self, ceiling: Ceiling) -> tuple[float, str]:
        level, (moved, flops) = ceiling.level(self.data_bytes), self.work
        rates = ceiling.bytes_per_s | {MEMORY: self.memory_rate or ceiling.bytes_per_s[MEMORY]}
        least, bound = max(
            (moved / rates[level], level),
            (flops / ceiling.flops_per_s[self.precision], "compute"),
        )
        return least / self.resident_s, bound


def compare(entry: Entry, stock: StockNumba, size: str, options: argparse.Namespace) -> Outcome:
    problem, precision = problem_at(entry, size, options.precision)
    region = entry.workload.function.variant("cpu", offload=REGION)
    verify(problem, region)
    best = best_variant(entry, problem) if size != "small" else region
    found = Outcome(precision=precision, work=problem.work, data_bytes=problem.data_bytes)
    found.launches = problem.reference.counts.launches
    sides: dict[str, Side] = {"region": partial(samples_of, problem, region, BUDGET)}
    if best.setting != region.setting:
        ledger = verify(problem, best).ledger
        try:
            require_applied(best.setting.offload, ledger)
        except PortamarkError:  # it is `region` under another name
            best = entry.workload.function.variant("cpu", best.setting.layout, REGION)
    if best.setting != region.setting:
        sides["best"] = partial(samples_of, problem, best, BUDGET)
        found.best = f"{best.setting.layout} {best.setting.offload}".removeprefix(f"{SOURCE} ")
    try:
        numba = Application(problem, Host(region.setting.device), stock.run)
        numba.verified()
        sides["numba"] = partial(numba.samples, BUDGET)
    except PortamarkError as error:
        found.note = f"Numba: {error}"
    with steady(region.setting.device):
        found.seconds = interleaved(sides, options.rounds, LONG_S)
    found.seconds.setdefault("best", found.seconds["region"])
    found.resident_s = statistics.median(found.seconds["region"])
    if best.setting.layout != SOURCE:
        placed = entry.workload.function.variant("cpu", best.setting.layout, REGION)
        with steady(placed.setting.device):
            found.resident_s = statistics.median(resident_samples(problem, placed, Budget(0, 3)))
        found.data_bytes = problem.reference.used_bytes
    if size != "small" and not options.stored_ceilings:
        with steady(region.setting.device):
            found.memory_rate = max(rate for *_, rate in memory_rates(find_target("cpu")))
    return found


def probed() -> list[tuple[str, str, float]]:
    with steady(open_device(target := find_target("cpu"))):
        rates = probe_rates(target)
    return rates + blas_rates()


def row(name: str, large: Outcome | None, small: Outcome | None, ceiling: Ceiling) -> str:
    cells = [""] * 7
    if large:
        share, bound = large.share(ceiling)
        cells[0] = f"{statistics.median(large.seconds['best']) * 1e3:.1f}"
        cells[3:5] = f"`{large.best}`", f"{share:.0%} of {bound}"
        if not large.note:
            cells[1:3] = (with_range(large.over_numba(side)) for side in ("region", "best"))
    if small and not small.note:
        cells[5] = f"{statistics.median(small.over_numba('region')):.2f}"
        cells[6] = "yes" if small.is_within_allowance else "**no**"
    return f"| `{name}` | {' | '.join(cells)} |"


def summary(large: dict[str, Outcome], small: dict[str, Outcome], ceiling: Ceiling) -> None:
    print()
    for side in ("region", "best") if large else ():
        medians = {n: statistics.median(o.over_numba(side)) for n, o in large.items() if not o.note}
        if medians:
            worst = min(medians, key=medians.__getitem__)
            mean = statistics.geometric_mean(medians.values())
            print(
                f"- {side}: {mean:.2f}, the geometric mean of {len(medians)}; the least is "
                f"`{worst}` at {medians[worst]:.2f}"
            )
    if large:
        share = statistics.median(each.share(ceiling)[0] for each in large.values())
        rates = {**ceiling.bytes_per_s, **ceiling.flops_per_s}
        named = ", ".join(f"{name} {rate / 1e9:.0f}" for name, rate in rates.items())
        print(f"- the median share of the roofline is {share:.0%} (GB/s and GFLOP/s: {named})")
    if small:
        over = [n for n, each in small.items() if not each.note and not each.is_within_allowance]
        print(f"- over the allowance at `small`: {', '.join(over) or 'none'}")
    for name, each in (*large.items(), *small.items()):
        if each.note:
            print(f"- `{name}`, {each.note}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["*"])
    parser.add_argument("--size", default="large,small")
    parser.add_argument("--precision")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--stored-ceilings", action="store_true", help="skip the probes")
    options = parser.parse_args()
    target, rates = find_target("cpu"), []
    profile = profile_of(target)
    ceiling = Ceiling("", dict(target.cache_bytes), profile.bytes_per_s, profile.flops_per_s)
    large: dict[str, Outcome] = {}
    small: dict[str, Outcome] = {}
    entries = select(options.workloads)
    for number, entry in enumerate(entries):
        if not options.stored_ceilings and number % 16 == 0:  # the machine drifts; the best counts
            rates += probed()
            ceiling = Ceiling("", dict(target.cache_bytes), *best_rates(rates))
        stock = StockNumba(entry.workload.function, entry.definition)
        for size in options.size.split(","):
            try:
                outcome = compare(entry, stock, size, options)
                (small if size == "small" else large)[entry.name] = outcome
            except Exception as error:  # one workload must not cost the whole table
                print(f"FAILED: {entry.name} at {size}: {error!r}", flush=True)
        line = row(entry.name, large.get(entry.name), small.get(entry.name), ceiling)
        print(line, file=sys.stderr, flush=True)
    print("\n| Workload | ms | `region` | Best | Which | Roofline | `small` | Within |")
    print("|---|---:|---|---|---|---|---:|---|")
    for entry in entries:
        print(row(entry.name, large.get(entry.name), small.get(entry.name), ceiling))
    summary(large, small, ceiling)


if __name__ == "__main__":
    main()
