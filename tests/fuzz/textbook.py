"""A bare stencil, transpose or product, since only such loops get the fastest code."""

import itertools

from fuzz.loops import EXTENTS, LoopWriter
from fuzz.values import Counter, Value, product, summed

_WEIGHTS = (Value("2", 2, True), Value("0.25", 1, False, 4), Value("w", 5, True))


class TextbookWriter(LoopWriter):
    odd_spans = 20

    def lines(self):
        names = [each.name for each in self.values.counters]
        alike = [n for n, (e, _) in self.values.arrays.items() if e == EXTENTS[self.rank]]
        source = self.choose.one(*(name for name in alike if "{" not in name))
        kind = self.choose.one("stencil", *["transpose", "product", "product"] * (self.rank == 2))
        body = [f"# pragma acc cache({source})"] * (kind != "product" and self.choose.chance(4))
        if kind == "stencil":
            value = self._stencil(source)
        elif kind == "transpose":
            value = Value(f"{source}[i, j]", is_int=self.values.arrays[source][1])
        else:
            counter, _, term = self._product(grids_only=True)
            span = self.choose.one("n", "n", "m", "1, n")
            body += self._summing(span, counter, lambda: ([], term))
            (value,) = self.values.variables.values()
        index = ", ".join(names)
        place = self.target.format(index) if "{" in self.target else f"{self.target}[{index}]"
        if not self.is_output and kind != "transpose":
            value = value.folded()
        return self._nest([*body, f"{place} = {value}"])

    def _stencil(self, source):
        counters = self.values.counters
        counters[:] = (Counter(each.name, each.extent, max(1, each.margin)) for each in counters)
        shells = []
        for _ in range(self.choose.one(1, 2, 3)):
            steps = [self.choose.one(*range(each.margin + 1)) for each in counters]
            axes = (
                {f"{c.name} + {d}", f"{c.name} + {-d}"}
                for c, d in zip(counters, steps, strict=True)
            )
            loads = [
                Value(f"{source}[{', '.join(index)}]", is_int=self.values.arrays[source][1])
                for index in sorted(itertools.product(*axes))
            ]
            shell = summed(f"({' + '.join(map(str, loads))})", *loads)
            shells.append(product(self.choose.one(*_WEIGHTS), shell))
        return summed(f"({' + '.join(map(str, shells))})", *shells)
