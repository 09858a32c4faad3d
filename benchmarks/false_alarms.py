"""How often a night reports unchanged code, and how often it finds a slowdown of 15%.

    python benchmarks/false_alarms.py FOLDER

Nights run as `portamark nightly` runs them, less its ceilings and pages. The tree must be clean.
Each comparison is one night against those before it, and every third has a background load. From
the twelfth night on, a night with a planted slowdown follows each, on a copy of the history.
It goes on where it stopped, so `--nights N` can spread it over time.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from portamark.campaign.night import THRESHOLD, Night
from portamark.campaign.plans import NIGHTLY, Plan, Request
from portamark.campaign.selection import Selection
from portamark.measure import catalogue
from portamark.records.store import Store
from portamark.report.history.verdict import FAILURES, Verdict

COMPARISONS, PLANTINGS, PLANTED_PERCENT = 20, 10, 15
BUNDLED = ["stream.dot", "stencil.himeno", "offload.mandelbrot", "dense.gemm"]
KERNELS = {  # the statement, and the length of its arrays
    "memory": ("a[i] = b[i] + 0.4 * c[i]", 2**24),
    "arithmetic": ("a[i] = math.exp(b[i]) * math.log(1 + c[i]) + math.sin(b[i])", 2**22),
}
WORKLOAD = """import math
import numpy as np
import portamark as pm

@pm.offload
def kernel(a, b, c):
    for count in (len(a), len(a) * {percent} // 100):  # the second pass repeats work
        # pragma acc parallel loop
        for i in range(count):
            {statement}

def inputs(rng, dtype, n):
    return np.zeros(n, dtype), rng.random(n, dtype), rng.random(n, dtype)

workload = pm.Workload(kernel, inputs, {{"test": {{"n": 1000}}, "large": {{"n": {n}}}}})
"""
LOADS = {
    "a busy core": "while True: pass",
    "memory traffic": "import numpy as np\na = np.ones(2**25)\nwhile True: a *= 1",
    "bursts": "import random, time\nwhile True:\n time.sleep(random.uniform(0, 2))\n"
    " end = time.time() + random.uniform(0, 1)\n while time.time() < end: pass",
}


@contextlib.contextmanager
def loaded(load: str) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", LOADS.get(load, "")]) as process:
        try:
            yield
        finally:
            process.kill()


def night(folder: Path, store: Store, planted: str = "") -> Verdict:
    for name, (statement, n) in KERNELS.items():
        percent = PLANTED_PERCENT * (name == planted)
        (folder / f"{name}.py").write_text(
            WORKLOAD.format(statement=statement, n=n, percent=percent)
        )
    patterns = [str(folder / f"{name}.py") for name in KERNELS if planted in ("", name)]
    patterns += [] if planted else BUNDLED
    selection = Selection(backends=["cpu"], offloads=["region"], layouts=["source"])
    plan = Plan.of(Request(NIGHTLY, patterns, selection), catalogue.select(patterns))
    if plan.run.dirty:
        sys.exit("commit your changes first: a dirty night stays out of the history")
    tonight = Night(plan, selection.targets(emulate=False), store, THRESHOLD)
    defaults = {entry.name: entry.workload.precisions[0] for entry in plan.entries}
    tonight.waiting[:] = [
        job
        for job in tonight.waiting
        if job.path and vars(job.blank)["precision"] == defaults[vars(job.blank)["workload"]]
    ]
    list(tonight.measure(600, math.inf))
    tonight.conclude(verdict := tonight.verdict(), 0)
    return verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nights", type=int, default=COMPARISONS + 1)
    given = parser.parse_args()
    store, log = Store(given.folder / "results"), given.folder / "log.jsonl"
    given.folder.mkdir(parents=True, exist_ok=True)
    log.touch()

    def note(number: int, kind: str, verdict: Verdict) -> None:
        alarms = [f"{c.case}: {c.detail}" for c in verdict.cases if c.outcome in FAILURES]
        line = json.dumps({"night": number, "kind": kind, "alarms": alarms, **verdict.counts})
        print(line, flush=True)
        log.write_text(log.read_text() + line + "\n")

    for number in range(len([*store.verdicts()]), COMPARISONS + 1)[: given.nights]:
        load = "quiet" if number % 3 or not number else [*LOADS][number // 3 % len(LOADS)]
        with loaded(load):
            note(number, load, night(given.folder, store))
        if number > COMPARISONS - PLANTINGS:
            copy = Store(shutil.copytree(store.folder, given.folder / f"planted{number}"))
            note(number, "planted", night(given.folder, copy, [*KERNELS][number % 2]))
    rows = [json.loads(line) for line in log.read_text().splitlines()]
    planted = [row for row in rows if row["kind"] == "planted"]
    unchanged = [row for row in rows if row["kind"] != "planted" and row["night"]]
    for title, own in (("false alarms", unchanged), ("planted slowdowns found", planted)):
        print(f"{title}: {sum(bool(row['alarms']) for row in own)} of {len(own)}")


if __name__ == "__main__":
    main()
