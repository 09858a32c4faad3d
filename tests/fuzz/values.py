"""Random expressions whose value is exact in float32, so that no order of a sum can change it."""

from dataclasses import dataclass, field

from hypothesis import strategies as st

EXACT = 2**22
SMALL = 8  # every array that a loop may read holds whole numbers up to this
HELPERS = """
def fold(x):
    x = np.floor(x)
    return x - 8 * np.floor(x * 0.125) - 3

def ramp(x, top=4):
    if x < -1:
        return -1
    if x > top:
        return top
    return x

def ordered(a, b):
    if a > b:
        a, b = b, a
    return a, b

def first_above(line, level, stop):
    for at in range(stop):
        if line[at] > level:
            return at
    return -1
"""


@dataclass(frozen=True)
class Value:
    """A multiple of `1 / scale`, no larger than `size`."""

    text: str
    size: int = SMALL
    is_int: bool = False
    scale: int = 1

    def __str__(self):
        return self.text

    def within(self, limit):
        return self if self.size * self.scale <= limit else self.folded()

    def folded(self):
        return Value(f"(({self} & 7) - 3)" if self.is_int else f"fold({self})", is_int=self.is_int)

    @property
    def term(self):
        """Safe to add to a Python int, which NumPy's narrow integers are not."""
        return f"int({self})" if self.is_int else self.text


def either(text, *values):
    size, scale = max(each.size for each in values), max(each.scale for each in values)
    return Value(text, size, all(each.is_int for each in values), scale)


def summed(text, *values):
    widest = either(text, *values)
    return Value(text, sum(each.size for each in values), widest.is_int, widest.scale)


def product(left, right):
    left, right = left.within(256), right.within(256)
    is_int = left.is_int and right.is_int
    return Value(f"({left} * {right})", left.size * right.size, is_int, left.scale * right.scale)


@dataclass(frozen=True)
class Counter:
    """It stays `margin` away from both ends of `range(extent)`."""

    name: str
    extent: str
    margin: int = 0


@dataclass
class Chooser:
    draw: object

    def one(self, *choices):
        return choices[self.draw(st.integers(0, len(choices) - 1))]

    def chance(self, one_in):
        return self.draw(st.integers(1, one_in)) == one_in


@dataclass
class Expressions:
    """`arrays` maps each readable array to its extents and whether it holds integers."""

    choose: Chooser
    arrays: dict
    counters: list
    regular: bool  # no gathers, guards or helpers, as in the loops that get the fast paths
    variables: dict = field(default_factory=dict)

    def index(self, extent, counter=None):
        fitting = [each for each in self.counters if extent == "n" or each.extent == "d"]
        if not fitting:
            return self.choose.one("0", "-1", "2")
        counter = counter if counter in fitting else self.choose.one(*fitting)
        at, step = counter.name, self.choose.one(1, -1, 2, -2)
        near = self.choose.one(0, *range(-counter.margin, counter.margin + 1))
        if self.regular or not self.choose.chance(3):
            return f"{at} + {near}" if near else at
        return self.choose.one(
            f"min(max({at} + {step}, 0), {extent} - 1)",
            f"({at} + {step}) % {extent}",
            f"{at} - 1",
            f"{extent} - 1 - {at}",
            f"{at} // 2",
            f"k[{at}]" if extent == "n" else "1",
            "-1",
        )

    def element(self, name=None):
        name = name or self.choose.one(*self.arrays)
        extents, is_int = self.arrays[name]
        natural = ([None] * 3 + self.counters)[-len(extents) :]
        if self.choose.chance(4):
            natural = [None] * len(extents)
        index = ", ".join(map(self.index, extents, natural))
        return Value(name.format(index) if "{" in name else f"{name}[{index}]", is_int=is_int)

    def leaf(self):
        kind = self.choose.one(*["element"] * 5, "variable", "variable", "counter", "constant")
        if kind == "variable" and self.variables:
            return self.choose.one(*self.variables.values())
        if kind == "counter":
            return Value(self.choose.one(*self.counters).name, 80, True)
        if kind == "constant":
            return self.choose.one(
                Value("3", 3, True),
                Value("w", 5, True),
                Value("0.5", 1, False, 2),
                Value("-2.0", 2),
            )
        return self.element()

    def stencil(self):
        name = self.choose.one(*self.arrays)
        weights = [Value("2", 2, True), Value("0.25", 1, False, 4), Value("w", 5, True)]
        terms = [self.element(name) for _ in range(self.choose.one(2, 3, 5, 7))]
        terms = [
            product(self.choose.one(*weights), each) if self.choose.chance(3) else each
            for each in terms
        ]
        return summed(f"({' + '.join(map(str, terms))})", *terms)

    def condition(self, depth=1):
        left, right = self.value(depth - 1), self.value(0)
        test = f"{left} {self.choose.one('<', '>', '==', '!=', '<=', '>=')} {right}"
        if depth and self.choose.chance(4):
            return f"({test} {self.choose.one('and', 'or', 'and not')} {self.condition(0)})"
        return test

    def value(self, depth=2):
        if depth <= 0:
            return self.leaf()
        kinds = ["leaf", "+", "-", "*", "stencil", "extreme", "unary"]
        kind = self.choose.one(*kinds, *["choice", "integer", "helper"] * (not self.regular))
        if kind in ("leaf", "stencil"):
            return getattr(self, kind)()
        left = self.value(depth - 1).within(2**10)
        if kind in ("unary", "integer", "helper"):
            return getattr(self, f"_{kind}")(left)
        right = self.value(depth - 1).within(2**10)
        if kind == "*":
            return product(left, right)
        if kind == "extreme":
            name = self.choose.one("min", "max", "np.minimum", "np.maximum")
            return either(f"{name}({left}, {right})", left, right).within(2**14)
        if kind == "choice":
            return either(f"({left} if {self.condition(0)} else {right})", left, right).within(
                2**14
            )
        return summed(f"({left} {kind} {right})", left, right).within(2**14)

    def _unary(self, x):
        return self.choose.one(
            either(f"(-{x})", x),
            either(f"abs({x})", x),
            Value(f"np.float32({x})", x.size, False, x.scale),
            Value(f"float({x})", x.size, False, x.scale),
            Value(f"({x} / 4)", x.size, False, x.scale * 4),
            Value(f"np.int32({x})", x.size, True),
            Value(f"math.floor({x})", x.size + 1, True),
        )

    def _integer(self, x):
        whole, byte = f"int({x})", f"narrow[{self.index('n')}]"
        return self.choose.one(
            Value(f"({whole} // 3)", x.size, True),
            Value(f"({whole} % -5)", 5, True),
            Value(f"({x} % 3)", 3, x.is_int, x.scale),
            Value(f"({x} // 2)", x.size + 1, x.is_int),
            Value(f"({whole} >> 1 ^ 5)", 2 * x.size + 8, True),
            Value(f"int({byte} * {byte} + 100)", 255, True),
            Value(f"int({self.condition(0)})", 1, True),
            Value(f"round({x})", x.size + 1, True),
        )

    def _helper(self, x):
        other = self.leaf().within(2**10)
        return self.choose.one(
            either(f"ramp({x})", x, Value("4", 4, True)),
            either(f"ordered({x}, {other})[1]", x, other).within(2**14),
            Value(f"first_above(k, {x}, d)", 9, True),
        )
