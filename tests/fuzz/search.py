"""Compare random directive programs with CPython on every target.

    python -m fuzz.search --programs 10000      from tests/, or `nox -s fuzz`

A batch is the same for the same seed, so `--seed N --programs 50` repeats one.
"""

import argparse
import itertools
import os
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from hypothesis import HealthCheck, given, note, seed, settings

from fuzz.programs import programs
from kernels import define
from portamark.backends.targets import find_target

TARGETS = "cpu,opencl:intel,opencl:pocl,cuda:emulator"
_DRAWS = 6  # for each program that is run
_BATCH = 50  # a process never unloads a kernel


def outcome(function, program, run):
    """All that a caller can see. Which of several errors comes first is left open."""
    arguments = program.arguments(*run)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(*arguments), arguments
        except (IndexError, ValueError):
            if run not in program.damaged:
                raise
            return "an error"


def compare(program, targets):
    f = define(program.text)
    expected = {run: outcome(f.py_func, program, run) for run in (*program.sizes, *program.damaged)}
    keys = {"layout": program.layout, "tuning": program.tuning}
    for target, offload in itertools.product(targets, dict.fromkeys(("region", program.offload))):
        variant = f.variant(device=target, offload=offload, **keys)
        for run, wanted in expected.items():
            try:
                np.testing.assert_equal(outcome(variant, program, run), wanted)
            except Exception:
                note(f"on {target}, as {offload}, with `arguments{run}`")
                raise


def is_variation(program, other):
    """Hypothesis follows each program with some that differ in one choice, and cost as much."""
    lines, known = (set(each.statements) for each in (program, other))
    return len(lines - known) <= len(lines) // 4


def search(number, count, targets):
    """Gives the hash of each program that agreed. Raises the smallest difference it can find."""
    agreed, failed = [], []

    @seed(number)
    @settings(
        max_examples=_DRAWS * count,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(programs())
    def agrees(program):
        if failed or (len(agreed) < count and not any(is_variation(program, p) for p in agreed)):
            failed.append(program)
            compare(program, targets)
            agreed.append(failed.pop())

    agrees()
    return {program.digest for program in agreed}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--programs", type=int, default=10_000, help="how many different ones")
    parser.add_argument("--seed", type=int, default=0, help="of the first batch")
    parser.add_argument("--targets", default=TARGETS)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    given = parser.parse_args()
    targets = [find_target(None, name).name for name in given.targets.split(",")]
    seeds, agreed = itertools.count(given.seed), set()
    with (
        tempfile.TemporaryDirectory(prefix="portamark-fuzz-") as cache,
        ProcessPoolExecutor(given.processes, max_tasks_per_child=1) as pool,
    ):
        os.environ |= {"PORTAMARK_CACHE_DIR": cache, "OMP_WAIT_POLICY": "passive"}
        while (wanted := given.programs - len(agreed)) > 0:
            batches = list(itertools.islice(seeds, min(given.processes, -(-wanted // _BATCH))))
            print(f"{len(agreed)} programs agree; next, seeds {batches}", flush=True)
            for each in [pool.submit(search, number, _BATCH, targets) for number in batches]:
                agreed |= each.result()
    print(f"{len(agreed)} different programs agree with CPython on {', '.join(targets)}")


if __name__ == "__main__":
    main()
