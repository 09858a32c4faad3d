"""Workload files as a user would write them."""

SCALE = '''"""Doubles an array."""
import os, signal, sys, time
import numpy as np
import portamark as pm


@pm.offload
def scale(a, b):
    # pragma acc parallel loop
    for i in range(a.shape[0]):
        a[i] = 2 * b[i]


def inputs(rng, dtype, n):
    pass
    return np.zeros(n, dtype), rng.random(n, dtype)


workload = pm.Workload(scale, inputs, sizes={"test": {"n": 100}, "small": {"n": 5000}})
'''


def write(folder, name="scale", first="pass", change=("", "")):
    """`first` is the first statement of `inputs`, and `change` replaces a piece of the text."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.py"
    path.write_text(SCALE.replace("    pass\n", f"    {first}\n").replace(*change))
    return path
