"""One random directive loop. It has no race, and its result does not depend on any order."""

import re
from dataclasses import replace

from fuzz.values import EXACT, SMALL, Counter, Expressions, Value, either, product, summed

EXTENTS = {1: ("n",), 2: ("n", "n"), 3: ("d", "d", "n")}
OUTPUTS = {1: "out1", 2: "out2", 3: "out3"}  # no loop reads these, so they may grow
_MOST_TRIPS = 80
_TERM = 64  # of a reduction, in units of a quarter: 10,000 of them stay exact
_SCALARS = {
    "total": ("+", "total += {x}", "total = total - {x} + 1"),
    "count": ("+", "count += int({x})", "if {c}:\n    count += 1"),
    "high": ("max", "high = max(high, {x})", "if {x} > high:\n    high = {x}"),
    "low": ("min", "low = min(low, {x})"),
    "bits": ("^", "bits ^= int({x})"),
    "some": ("or", "some = some or {c}", "if {c}:\n    some = True"),
    "every": ("and", "every = every and {c}"),
    "sign": ("*", "sign *= -1.0 if {c} else 1.0"),
    "wave": ("+", "wave += {x} * 1j + 1", "wave -= z[i]"),
}
_SHARED = {
    "sums": ("+", "sums[{at}] += {x}", "sums[{at}] -= {x}"),
    "counts": ("+", "counts[{at}] += 1", "counts[{at}] = counts[{at}] + int({x})"),
    "peaks": ("max", "peaks[{at}] = max(peaks[{at}], {x})"),
    "masks": ("|", "masks[{at}] |= 1 << (int({x}) & 7)"),
    "made": ("+", "made[{at}] += {x} * 1j + 1"),
}


def indented(lines):
    return ["    " + line for each in lines for line in each.splitlines()]


class LoopWriter:
    odd_spans = 6  # one range in this many has a step

    def __init__(self, choose, arrays, target):
        """It stores into `target`, and reads the other `arrays`."""
        self.choose, self.target, self.clauses = choose, target, {}
        self.is_output = target in OUTPUTS.values()
        self.rank = int(target[-1]) if self.is_output else len(arrays[target][0])
        self.own = arrays.get(target)
        margin, names = choose.one(0, 1, 1, 2), "lji"[-self.rank :]
        margins = [min(margin, 1) if extent == "d" else margin for extent in EXTENTS[self.rank]]
        counters = list(map(Counter, names, EXTENTS[self.rank], margins))
        readable = {name: each for name, each in arrays.items() if name != target}
        self.values = Expressions(choose, readable, counters, regular=choose.chance(2))
        self._serial, self._atomic = 0, {}

    def lines(self):
        plain = self.values.regular and not self.choose.chance(3)
        body = [] if plain else self.block(self.choose.one(1, 2, 3), depth=2)
        if self.choose.chance(3):
            body += self.inner_product()
        body += self.store()
        used = [n for n in self.values.arrays if re.search(rf"\b{re.escape(n)}\[", " ".join(body))]
        if used and self.choose.chance(4):
            body.insert(0, f"# pragma acc cache({self.choose.one(*used)})")
        return self._nest(body)

    def _nest(self, body):
        counters, choose = self.values.counters, self.choose
        form = choose.one("collapse", "collapse", "tile", "loop", "none", "triangle")
        for position, counter in reversed(list(enumerate(counters))):
            stop = choose.one(counter.extent, counter.extent, "m" if counter.extent == "n" else "d")
            low, high = str(counter.margin), f"{stop} - {counter.margin}"
            if form == "triangle" and position and counter == counters[-1]:
                outer = counters[-2].name
                below = f"min({outer} + 1, {high})" if self.rank == 3 else f"{outer} + 1"
                low, high = choose.one((low, below), (f"{outer} + {low}", high))
            span = f"{low}, {high}"
            if choose.chance(self.odd_spans):
                span = choose.one(f"{span}, 2", f"{high} - 1, {low} - 1, -1", f"{span}, w + 1")
            directive = ["# pragma acc loop vector"] * (form == "loop" and position > 0)
            body = [*directive, f"for {counter.name} in range({span}):", *indented(body)]
        clauses = [f"reduction({op}:{name})" for name, op in self.clauses.items()]
        if form == "collapse":
            clauses.append(f"collapse({self.rank})")
        elif form == "tile":
            sizes = (choose.one("*", "4", "16", "32", "5") for _ in range(self.rank))
            clauses.append(f"{choose.one('', 'device_type(gpu) ')}tile({', '.join(sizes)})")
        return [f"# pragma acc parallel loop {' '.join(clauses)}", *body]

    def store(self):
        order = [each.name for each in self.values.counters]
        if self.rank == 2 and self.choose.chance(5):
            order.reverse()
        index = ", ".join(order)
        place = self.target.format(index) if "{" in self.target else f"{self.target}[{index}]"
        if self.is_output and self.choose.chance(6):
            counter, span, term = self._product()
            return [f"for {counter.name} in range({span}):", f"    {place} += {term}"]
        value = self.values.value(self.choose.one(1, 2, 2))
        for held in list(self.values.variables.values())[-2:]:
            value, held = value.within(2**14), held.within(2**14)
            value = summed(f"({value} + {held})", value, held)
        if self.is_output:
            if self.choose.chance(3):
                return [f"{place} += {self._rounded(value, 2**12)}"]
            return [f"{place} = {value.within(EXACT)}"]
        if self.choose.chance(3):
            value = summed(f"({value} + {place})", value, Value("", is_int=self.own[1]))
        line = f"{place} = {value.folded()}"
        guarded = not self.values.regular and self.choose.chance(4)
        return [f"if {self.values.condition()}:", *indented([line])] if guarded else [line]

    @staticmethod
    def _rounded(value, limit):
        return value.within(limit) if value.scale <= 4 else value.folded()

    def _name(self, stem):
        self._serial += 1
        return f"{stem}{self._serial}"

    def _keep(self, name, value):
        self.values.variables[name] = replace(value, text=name)

    def block(self, count, depth):
        kinds = ["assignment", "reduction", "reduction", "shared_update"]
        kinds += ["branch", "inner_product"] * (depth > 0)
        if depth == 2 and not self.values.regular:
            kinds += ["inner_loop", "while_loop", "local_array", "skip", "capture", "record"]
        lines = []
        for _ in range(count):
            kind = self.choose.one(*kinds)
            lines += self.branch(depth) if kind == "branch" else getattr(self, kind)()
        return lines

    def assignment(self):
        name, value = self._name("t"), self.values.value(2).within(2**14)
        self._keep(name, value)
        return [f"{name} = {value}"]

    def branch(self, depth):
        name, before = self._name("t"), dict(self.values.variables)
        first = self.values.value(1).within(2**10)
        lines, outcomes = [f"{name} = {first}"], [first]
        for head in (f"if {self.values.condition()}:", "else:")[: self.choose.one(1, 2)]:
            inside = self.block(self.choose.one(0, 1), depth - 1)
            outcomes.append(self.values.value(1).within(2**10))
            lines += [head, *indented([*inside, f"{name} = {outcomes[-1]}"])]
            self.values.variables = dict(before)
        self._keep(name, either(name, *outcomes))
        return lines

    def _summing(self, span, counter, term_of, clause=True):
        """`term_of` gives the lines before the update, and what is added."""
        name = self._name("s")
        self.values.counters.append(counter)
        lines, term = term_of()
        self.values.counters.pop()
        term, directive = term.within(2**12), []
        op = self.choose.one("+", "+", "+", "max")
        update = f"{name} += {term.term}" if op == "+" else f"{name} = max({name}, {term})"
        if clause and self.choose.chance(2):
            directive = [
                f"# pragma acc loop {self.choose.one('', 'vector ')}reduction({op}:{name})"
            ]
        self._keep(name, replace(term, size=term.size * _MOST_TRIPS))
        head = [f"{name} = {0 if term.is_int else 0.0}", *directive]
        return [*head, f"for {counter.name} in range({span}):", *indented([*lines, update])]

    def inner_product(self):
        counter, span, term = self._product()
        return self._summing(span, counter, lambda: ([], term))

    def _product(self, grids_only=False):
        """A row against a column, a row or a line, as in products of matrices."""
        counter, outer = Counter(self._name("q"), "n"), [each.name for each in self.values.counters]

        ranks = (2,) if grids_only else (1, 2)

        def factor(beside):
            name = self.choose.one(
                *(n for n, (e, _) in self.values.arrays.items() if len(e) in ranks)
            )
            extents, is_int = self.values.arrays[name]
            index = self.choose.one([beside, counter.name], [counter.name, beside])
            index = ", ".join(index) if len(extents) == 2 else counter.name
            return Value(name.format(index) if "{" in name else f"{name}[{index}]", is_int=is_int)

        span = self.choose.one("n", "n", "m", "1, m", f"{outer[-1]}", f"{outer[0]}, n, 2")
        return counter, span, product(factor(outer[-2:][0]), factor(outer[-1]))

    def inner_loop(self):
        counter, jump = Counter(self._name("q"), "n"), self.choose.one("", "break", "continue")

        def term():
            lines = [f"if {self.values.condition()}:", f"    {jump}"] if jump else []
            return lines, self.values.value(1)

        span = self.choose.one("3", "d", "abs(k[i]) % 5", "d - 1, -1, -2")
        return self._summing(span, counter, term, clause=jump != "break")

    def while_loop(self):
        left, trips = self._name("left"), self._name("trips")
        lines = [f"{left}, {trips} = abs(int({self.values.value(1).within(2**10)})), 0"]
        self._keep(trips, Value(trips, 12, True))
        body = [f"{left} //= 2", f"{trips} += 1", f"if {self.values.condition()}:", "    break"]
        return [*lines, f"while {left} > 0:", *indented(body)]

    def local_array(self):
        name, q = self._name("local"), self._name("q")
        value = self.values.value(1).within(2**10)
        at = self.choose.one("1", "i % 3", "k[i] % 3")
        lines = [
            f"{name} = np.zeros(3)",
            f"for {q} in range(3):",
            f"    {name}[{q}] = {value} + {q}",
        ]
        self.values.variables[name] = Value(f"{name}[{at}]", value.size + 2, False, value.scale)
        return lines

    def skip(self):
        return [f"if {self.values.condition()}:", "    continue"]

    def record(self):
        name, at = self._name("t"), self.values.index("n")
        self._keep(name, Value(name, 2 * SMALL * SMALL))
        part = self.choose.one("real", "imag")
        return [f"one = fixed[{at}]", f'{name} = (z[i] * complex(one["x"], one["v"][1])).{part}']

    def _update(self, forms, **parts):
        x, c = self._rounded(self.values.value(1), _TERM // 4), self.values.condition(0)
        return self.choose.one(*forms).format(x=x, c=c, **parts)

    def reduction(self):
        name = self.choose.one(*_SCALARS)
        self.clauses[name], *forms = _SCALARS[name]
        return [self._update(forms)]

    def shared_update(self):
        name = self.choose.one(*_SHARED)
        op, *forms = _SHARED[name]
        at = self.choose.one("k[i] % 7", "i % 7", "2", "k[i] % 7 - 7")
        if name not in self._atomic:
            self._atomic[name] = self.choose.chance(2)
            if not self._atomic[name]:
                self.clauses[self.choose.one(name, f"{name}[0:7]")] = op
        return ["# pragma acc atomic"] * self._atomic[name] + [self._update(forms, at=at)]

    def capture(self):
        """Whichever iteration takes a ticket, the same ones are taken."""
        name = self._name("ticket")
        self.clauses["tickets"] = "+"
        pair = [f"{name} = issued[i % 2]", "issued[i % 2] += 1"]
        return ["# pragma acc atomic capture", *pair, f"tickets += int({name})"]
