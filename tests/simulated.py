"""Every workload's GPU kernels at `test` size, on a simulator or an emulator.

    python -m simulated [WORKLOAD ...]      from tests/, or `nox -s oclgrind`

runs them under Oclgrind, which reports races and bad accesses, and exits with 0 all the same.
"""

import os
import subprocess
import sys
from pathlib import Path

from portamark.measure.calls import verify
from portamark.measure.catalogue import select
from portamark.measure.spread import problems_here

OCLGRIND = "opencl:oclgrind"


def verified_builds(entry, target, precision):
    """The kernels that ran on `target`, in each of the workload's layouts."""
    workload, builds = entry.workload, {}
    for problem in problems_here(entry, workload.sizes["test"], precision):
        for layout in workload.layouts:
            variant = workload.function.variant(device=target, layout=layout, offload="region")
            ran = verify(problem, variant).ledger.builds
            builds |= {build: None for build in ran if build.device is variant.setting.device}
    return list(builds)


def under_oclgrind(code, *arguments):
    """What Python prints when it runs `code`, and what Oclgrind finds."""
    done = subprocess.run(
        ["oclgrind", "--data-races", "--uniform-writes", sys.executable, "-c", code, *arguments],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parent)},
        capture_output=True,
        text=True,
    )
    return done.stdout, done.stderr or (f"exit status {done.returncode}" * bool(done.returncode))


def simulate(name):
    [entry] = select([name])
    precisions = entry.workload.precisions
    print(sum(len(verified_builds(entry, OCLGRIND, each)) for each in precisions), "kernels")


def main():
    failed = []
    for entry in select(sys.argv[1:] or ["*"]):
        code = "import sys; from simulated import simulate; simulate(sys.argv[1])"
        ran, found = under_oclgrind(code, entry.name)
        print(f"{entry.name}: {found[:2000] or ran.strip() + ', nothing found'}", flush=True)
        failed += [entry.name] * bool(found)
    sys.exit(f"Oclgrind found faults in {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
