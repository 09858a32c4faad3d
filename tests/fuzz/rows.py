"""A parallel loop whose iterations each own a row or a column, and run inner loops along it."""

from fuzz.loops import LoopWriter, indented
from fuzz.values import Counter, Value, product, summed


class RowWriter(LoopWriter):
    def __init__(self, choose, arrays, target):
        super().__init__(choose, arrays, target)
        self.rank, self.values.counters = 1, [Counter("i", "n")]
        self._order = choose.one("i, {}", "i, {}", "{}, i")

    def lines(self):
        kinds = ["sweep", "recurrence", "scatter", *["layers"] * 2 * self.is_output]
        body = []
        for _ in range(self.choose.one(1, 1, 2, 3)):
            if self.choose.chance(3):
                body += self.inner_product()
            counter, before = Counter(self._name("q"), "n", 1), dict(self.values.variables)
            self.values.counters.append(counter)
            body += getattr(self, self.choose.one(*kinds))(counter.name)
            self.values.counters.pop()
            self.values.variables = before
        return self._nest(body)

    def _own(self, at):
        return f"{self.target}[{self._order.format(at)}]"

    def _over(self, q, body):
        span = self.choose.one(
            "1, n - 1",
            "1, n - 1",
            "1, m - 1",
            "1, i",
            "i + 1, n - 1",
            "n - 2, 0, -1",
            "1, k[i] % n",
        )
        return [f"for {q} in range({span}):", *indented(body)]

    def sweep(self, q):
        body = [] if self.values.regular else self.block(self.choose.one(0, 1), depth=1)
        value = self.values.value(2)
        value = self._rounded(value, 2**12) if self.is_output else value.folded()
        sign = self.choose.one("=", "+=") if self.is_output else "="
        return self._over(q, [*body, f"{self._own(q)} {sign} {value}"])

    def recurrence(self, q):
        name, value = self._name("carried"), self.values.value(1).within(2**10)
        if self.is_output or self.choose.chance(2):
            step = summed(f"({name} + {value})", value, Value(name)).folded()
            return [
                f"{name} = 1.0",
                *self._over(q, [f"{name} = {step}", f"{self._own(q)} = {name}"]),
            ]
        near = self._own(f"{q} {self.choose.one('-', '+')} 1")
        step = summed(f"({near} + {value})", value, Value(near, is_int=self.own[1])).folded()
        return self._over(q, [f"{self._own(q)} = {step}"])

    def scatter(self, q):
        self.clauses["out1"] = "+"
        return self._over(q, [f"out1[{q}] += {self._rounded(self.values.value(1), 2**8)}"])

    def layers(self, q):
        """A product of matrices with the summed loop in the middle."""
        middle = self._name("q")
        grids = [name for name, (extents, _) in self.values.arrays.items() if len(extents) == 2]
        left, right = (
            Value(f"{self.choose.one(*grids)}[{self.choose.one(f'{x}, {y}', f'{y}, {x}')}]")
            for x, y in (("i", middle), (middle, q))
        )
        inner = self._over(q, [f"{self._own(q)} += {product(left, right)}"])
        return [f"for {middle} in range({self.choose.one('n', 'm', 'i')}):", *indented(inner)]
