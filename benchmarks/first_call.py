"""What the first plain call of a function takes in a new process: cold, and from the disk cache.

The clock runs from after `import portamark` and NumPy's, over the decorator, to the call's end.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile

from portamark.measure.catalogue import select

TYPICAL = "stream.triad stream.dot stencil.jacobi2d stencil.heat3d offload.blackscholes "
TYPICAL += "dense.gemm irregular.spmv layout.nbody"
_PROGRAM = """
import runpy, sys, time
import numpy as np, numpy.random, numpy.typing
import portamark as pm

pm.Workload = lambda function, inputs, sizes, **others: (function, inputs, sizes)  # no harness
started = time.perf_counter()
function, inputs, sizes = runpy.run_path(sys.argv[1])["workload"]
spent = time.perf_counter() - started
arguments = inputs(np.random.default_rng(0), getattr(np, sys.argv[2]), **sizes["test"])
started = time.perf_counter()
function(*arguments)
print(spent + time.perf_counter() - started)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=TYPICAL.split())
    found = []
    print("| Workload | Cold: s | Cached: s |\n|---|---:|---:|")
    for entry in select(parser.parse_args().workloads):
        command = [sys.executable, "-c", _PROGRAM, str(entry.path), entry.workload.precisions[0]]
        with tempfile.TemporaryDirectory() as cache:
            settings = os.environ | {"PORTAMARK_CACHE_DIR": cache}
            found.append([float(subprocess.check_output(command, env=settings)) for _ in range(2)])
        print("| `{}` | {:.2f} | {:.2f} |".format(entry.name, *found[-1]), flush=True)
    print("| median | {:.2f} | {:.2f} |".format(*map(statistics.median, zip(*found, strict=True))))


if __name__ == "__main__":
    main()
