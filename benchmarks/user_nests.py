"""The loop nests of `nests.py`, through a plain call on NumPy's own arrays, beside stock Numba."""

from __future__ import annotations

import argparse
import hashlib
import inspect
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import nests
import numpy as np
from interleaving import interleaved, ratios, with_range

from portamark.measure.baselines.stock_numba import StockNumba
from portamark.measure.timer import Budget, sample, steady


def compare(ours: Any, n: int, letters: str, rounds: int) -> float:
    definition = hashlib.sha256(inspect.getsource(nests).encode()).hexdigest()
    stock, first = StockNumba(ours, definition).run, nests.arguments(letters, n)
    arrays, wanted = ([array.copy() for array in first] for _ in range(2))
    ours(*arrays)
    stock(*wanted)
    for got, right in zip(arrays, wanted, strict=True):
        np.testing.assert_allclose(got, right, rtol=1e-9, atol=1e-12)

    def restore() -> None:
        for array, values in zip(arrays, first, strict=True):
            array[...] = values

    def side(function: Callable[..., Any]) -> list[float]:
        return sample(partial(function, *arrays), Budget(seconds=0, least=1), prepare=restore)

    with steady(ours.variant().setting.device):
        seconds = interleaved({"ours": partial(side, ours), "numba": partial(side, stock)}, rounds)
    over, own = ratios(seconds["numba"], seconds["ours"]), statistics.median(seconds["ours"])
    print(f"| `{ours.__name__}` | {n} | {own * 1e3:.1f} | {with_range(over)} |", flush=True)
    return statistics.median(over)


def main() -> None:
    named = {nest.__name__: nest for nest in nests.NESTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NEST", default=list(named))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("-n", type=int, help="in place of each nest's own")
    options = parser.parse_args()
    if unknown := set(options.names) - named.keys():
        parser.error(f"no nest is called {min(unknown)}: there are {', '.join(named)}")
    print("| Nest | n | ms | Over stock Numba |\n|---|---:|---:|---|")
    found = []
    for nest in map(named.__getitem__, options.names):
        n, letters = nests.NESTS[nest]
        found.append(compare(nest, options.n or n, letters, options.rounds))
    print(f"\ngeometric mean {statistics.geometric_mean(found):.2f}")


if __name__ == "__main__":
    main()
