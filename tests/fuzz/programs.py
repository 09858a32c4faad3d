"""A Hypothesis strategy for whole directive programs, with their arguments and variants."""

import hashlib
import re
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from fuzz.loops import EXTENTS, OUTPUTS, LoopWriter, indented
from fuzz.rows import RowWriter
from fuzz.textbook import TextbookWriter
from fuzz.values import HELPERS, Chooser
from portamark.runtime.granularities import GRANULARITIES
from portamark.transform.tuning import PARAMETERS

RANKS = {"a": 1, "b": 1, "u": 2, "v": 2, "g": 2, "c": 3, "e": 3}
_FIELDS = {'p[{}]["x"]': False, 'p[{}]["v"][2]': False, 'p[{}]["at"]["tag"]': True}
_SHARED = {"sums": None, "peaks": None, "counts": "i8", "masks": "u1", "issued": "i4"}
_PARAMETERS = [*RANKS, *OUTPUTS.values(), *_SHARED, "k", "narrow", "z", "p", "fixed", "m"]
_RESULTS = "total, count, high, low, bits, some, every, sign, wave, tickets"
_STARTS = "0.0, 1, -3.0, 9.0, 5, False, True, 1.0, 0, 0"
_VIEWS = ("dense", "dense", "dense", "dense", "offset", "transposed", "strided")
_HOST = (
    "w = int(total + count) % 5",
    "w = int(u[1, 2]) % 5",
    "a[2] = w",
    "v[:, 1] = 2",
    "seen.append(float(out2[1, 1] + out1[2]))",
    "seen.append(int(counts.sum()))",
)


@dataclass(frozen=True)
class Program:
    text: str
    dtypes: dict
    views: dict
    sizes: tuple  # each is n, m and d
    layout: str
    offload: str
    tuning: dict

    def __repr__(self):
        return f"{self.text}\n# " + repr({k: v for k, v in vars(self).items() if k != "text"})

    @property
    def statements(self):
        return [line.strip() for line in self.text.partition(_STARTS)[2].splitlines()[1:-1]]

    @property
    def digest(self):
        return hashlib.sha256(self.text.encode()).hexdigest()

    @property
    def damaged(self):
        """Runs with an index out of range, or with NaN, where the language promises CPython's way.

        A reduction evaluates a term that `and` or `or` would skip, `x * 1j` has a weight of 0, and
        NumPy does not define NaN as an integer.
        """
        kinds = [] if re.search("some or|every and", self.text) else ["index", "nan"]
        kinds = kinds[:1] if re.search(r"1j|np\.int32\(", self.text) else kinds
        return [(*self.sizes[0], kind) for kind in kinds]

    def arguments(self, n, m, d, damage=None):
        random, real = np.random.default_rng(n), self.dtypes["real"]

        def numbers(dtype, *shape):
            return random.integers(-5, 6, shape).astype(dtype)

        found = {"k": random.integers(-n, n, n).astype(self.dtypes["k"]), "m": m}
        for name, rank in (RANKS | {name: rank for rank, name in OUTPUTS.items()}).items():
            shape = [{"n": n, "d": d}[extent] for extent in EXTENTS[rank]]
            found[name] = _seen_as(numbers(self.dtypes[name], *shape), self.views.get(name))
        found |= {name: numbers(dtype or real, 7) for name, dtype in _SHARED.items()}
        found["narrow"] = (numbers("i8", n) * 25).astype(self.dtypes["narrow"])
        found["z"] = numbers(real, n) + 1j * numbers(real, n)
        fields = [("at", [("tag", "i4")]), ("x", real), ("v", real, (3,))]
        for name in ("p", "fixed"):
            found[name] = records = np.zeros(n, np.dtype(fields, align=self.dtypes["aligned"]))
            records["x"], records["v"] = numbers(real, n), numbers(real, n, 3)
            records["at"]["tag"] = numbers("i4", n)
        if damage == "index":
            found["k"][4] = n + 2
        for array in (found[name] for name in RANKS if damage == "nan"):
            if array.dtype.kind == "f":
                array[random.random(array.shape) < 0.05] = np.nan
        return [found[name] for name in _PARAMETERS]


def _seen_as(array, view):
    if view == "transposed":
        return np.asfortranarray(array)
    if view in ("offset", "strided"):
        part = slice(1, -2) if view == "offset" else slice(-1, None, -2)
        length = array.shape[-1] + 3 if view == "offset" else 2 * array.shape[-1]
        base = np.zeros((*array.shape[:-1], length), array.dtype)
        base[..., part] = array
        return base[..., part]
    return array


def _body(choose, dtypes):
    arrays = {name: (EXTENTS[rank], dtypes[name][0] == "i") for name, rank in RANKS.items()}
    if choose.chance(3):
        arrays |= {name: (EXTENTS[1], is_int) for name, is_int in _FIELDS.items()}
    lines = []
    for _ in range(choose.one(1, 1, 2, 2, 3)):
        target = choose.one(*OUTPUTS.values(), "out2", *arrays)
        by_rows = [RowWriter] * (target in ("out2", "u", "v", "g"))
        writer = choose.one(LoopWriter, TextbookWriter, LoopWriter, *by_rows)
        lines += writer(choose, arrays, target).lines()
        if choose.chance(4):
            lines.append(choose.one(*_HOST))
    if choose.chance(3):
        pairs = [f"{x}, {y} = {y}, {x}" for x, y in ("ab", "uv", "ce") if dtypes[x] == dtypes[y]]
        swaps = pairs * choose.one(1, 0)
        lines = [f"for step in range({choose.one(2, 3)}):", *indented([*lines, *swaps])]
    return lines


@st.composite
def programs(draw):
    choose = Chooser(draw)
    real, is_mixed = choose.one("f8", "f4"), choose.chance(3)
    dtypes = {name: choose.one("f8", "f4", "i4", "i8") if is_mixed else real for name in RANKS}
    dtypes |= dict.fromkeys(OUTPUTS.values(), real) | {"real": real, "k": choose.one("i8", "i4")}
    dtypes |= {"narrow": choose.one("u1", "i1"), "aligned": not choose.chance(4)}
    views = {name: choose.one(*_VIEWS) for name in (*RANKS, "out2")} if choose.chance(3) else {}
    layout = choose.one("source", "source", "soa", "aos", "aosoa", "aosoa:4")
    lines = ["n, d, w, seen, made = len(a), len(c), 2, [], np.ones(7, complex)"]
    lines.append(f"{_RESULTS} = {_STARTS}")
    if choose.chance(6):
        step = choose.one("transpose(g: 1, 0)", "fields(c: 0)", "soa(p)", "aosoa(fixed: 8)")
        lines.append(f"# pragma acc transform {step}")
    lines += [*_body(choose, dtypes), f"return {_RESULTS}, seen, made"]
    text = "\n".join([HELPERS, f"def f({', '.join(_PARAMETERS)}):", *indented(lines), ""])
    large = choose.one((37, 33, 5), (33, 16, 9), (70, 19, 4), (64, 32, 3))
    small = choose.one((9, 7, 3), (10, 1, 6), (17, 17, 4))
    tuned = PARAMETERS.items() if choose.chance(3) else ()
    tuning = {name: choose.one(*each.values) for name, each in tuned if choose.chance(2)}
    return Program(text, dtypes, views, (small, large), layout, choose.one(*GRANULARITIES), tuning)
