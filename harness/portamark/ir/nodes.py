"""The loop tree. Nodes are immutable, and equal when they compute the same thing.

Names that the compiler makes hold a `.` or a `#`, so that they never meet a name from the source.
What follows a `#` only tells names apart, and is not printed.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from portamark.errors import Location
from portamark.ir.types import BOOL, INT, PYTHON_BOOL, Type

COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})


@dataclass(frozen=True)
class Digit:
    """One axis of an array in memory: `(start + sum(weights * index)) // divisor % radix`."""

    weights: tuple[int, ...]  # those left out at the end are 0
    stride: int | None = None  # None: it is a parameter of the launch
    start: int = 0
    divisor: int = 1
    radix: int | None = None

    @staticmethod
    def of_axis(axis: int, stride: int | None = None) -> Digit:
        return Digit((0,) * axis + (1,), stride)

    def span(self, box: tuple[tuple[int, int], ...]) -> tuple[int, int]:
        """The start and the stop of its values over a box of indexes."""
        ends = [
            (w * start, w * (stop - 1)) for w, (start, stop) in zip(self.weights, box, strict=False)
        ]
        low, high = ((self.start + sum(end[k] for end in ends)) // self.divisor for k in (0, 1))
        if self.radix is None:
            return low, high + 1
        wraps = low // self.radix != high // self.radix
        return (0, self.radix) if wraps else (low % self.radix, high % self.radix + 1)


@dataclass(frozen=True)
class Placement:
    """An element is at `origin + offset + sum(digit * stride)` in `memory`, counted in elements."""

    memory: str
    digits: tuple[Digit, ...]
    offset: int = 0
    bytewise: bool = False  # counted in bytes, because the elements are not aligned


@dataclass(frozen=True)
class Array:
    """An argument, or a small array of fixed `shape` that lives in the kernel."""

    name: str
    type: Type
    rank: int
    unit_axis: int | None = None  # the axis along which elements, or their records, are adjacent
    shape: tuple[int, ...] | None = None
    shared: bool = False  # one copy for a group of GPU threads

    inner: tuple[int, ...] = ()  # the extents of its last axes, where a record's dtype fixes them
    placement: Placement | None = None  # None: each axis has a stride, as in NumPy

    def extent(self, axis: int) -> Expr:
        fixed = self.shape or self.inner
        if axis >= self.rank - len(fixed):
            return Const(fixed[axis - self.rank], INT)
        return Var(f"{self.name}.n{axis}", INT)


@dataclass(frozen=True)
class Node:
    where: Location | None = field(default=None, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Const(Node):
    value: bool | int | float
    type: Type


@dataclass(frozen=True)
class Var(Node):
    name: str
    type: Type


@dataclass(frozen=True)
class Load(Node):
    """An element. Lanes get those from there on, `step` apart if given, or one for each offset."""

    array: Array
    index: tuple[Expr, ...]
    lanes: int = 1
    mask: Expr | None = None
    step: Expr | None = None
    column: tuple[int, int] | None = None  # each lane has a row: which element of it, and its width
    aligned: bool = False  # to the size of all its lanes

    @property
    def type(self) -> Type:
        return self.array.type.with_lanes(self.lanes)


@dataclass(frozen=True)
class Address(Node):
    """Where an element is, in bytes."""

    array: Array
    index: tuple[Expr, ...]

    @property
    def type(self) -> Type:
        return INT


@dataclass(frozen=True)
class Unary(Node):
    op: str  # - ~ not
    operand: Expr

    @property
    def type(self) -> Type:
        return self.operand.type


@dataclass(frozen=True)
class Binary(Node):
    """Operands have one type. Operators mean what they do in Python; `and` and `or` are lazy.

    Shift counts are below the type's width. A NumPy integer wraps, and gives 0 when divided by 0.
    """

    op: str
    left: Expr
    right: Expr
    type: Type = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        left, right = self.left.type, self.right.type
        result = right if left.weak else left
        if self.op in COMPARISONS:
            result = (PYTHON_BOOL if result.weak else BOOL).with_lanes(result.lanes)
        object.__setattr__(self, "type", result)


@dataclass(frozen=True)
class Select(Node):
    """Only the chosen side is evaluated, unless the condition has lanes."""

    condition: Expr
    then: Expr
    otherwise: Expr

    @property
    def type(self) -> Type:
        return self.then.type


@dataclass(frozen=True)
class Cast(Node):
    """A conversion; from one lane to several, a broadcast."""

    value: Expr
    type: Type


@dataclass(frozen=True)
class Call(Node):
    """A function that every backend has: `portamark.ir.functions` lists them."""

    name: str
    args: tuple[Expr, ...]
    type: Type


Rule = Literal["index", "range", "nonzero", "sum", "product", "power", "magnitude"]


@dataclass(frozen=True)
class Failure:
    """What a failed check raises."""

    error: type[Exception]
    problem: str
    mend: str = ""


@dataclass(frozen=True)
class Check(Node):
    """A value that CPython would refuse in some cases. It is proved safe or tested in the kernel.

    index (i, n): i, wrapped if negative     range (v, low, high): v     nonzero (v): v
    product (a, b): a * b in 64 bits         power (a, b): likewise      magnitude (x, most): x
    sum (a, b): a + b in 64 bits
    """

    rule: Rule
    args: tuple[Expr, ...]
    serial: int = field(compare=False)
    failure: Failure = field(compare=False, repr=False)

    @property
    def type(self) -> Type:
        return self.args[0].type

    @property
    def unchecked(self) -> Expr:
        """The value where the check holds and no index wraps."""
        if self.rule in ("sum", "product"):
            return Binary("+" if self.rule == "sum" else "*", *self.args, where=self.where)
        if self.rule == "power":
            return Call("integer_power", self.args, self.type, where=self.where)
        return self.args[0]


Expr = Const | Var | Load | Address | Unary | Binary | Select | Cast | Call | Check


@dataclass(frozen=True)
class Assign(Node):
    target: Var
    value: Expr


@dataclass(frozen=True)
class Store(Node):
    array: Array
    index: tuple[Expr, ...]
    value: Expr
    mask: Expr | None = None
    streaming: Expr | None = None  # where true, an aligned store may bypass the caches
    step: Expr | None = None  # between its lanes, if they are not adjacent


@dataclass(frozen=True)
class Atomic(Node):
    """`element = element op value` in one step. `=` replaces the element, and `read` keeps it."""

    op: str
    array: Array
    index: tuple[Expr, ...]
    value: Expr
    captured: Var | None = None  # gets the old value. Nothing else assigns it
    reduces: bool = False  # a `reduction` clause asked for it

    @property
    def is_plain_update(self) -> bool:
        """Whether nothing can tell in which order such updates came."""
        return self.captured is None and self.op not in ("=", "read")


@dataclass(frozen=True)
class Reduce(Node):
    """`target = target op value`, in any order."""

    op: str
    target: Var
    value: Expr


@dataclass(frozen=True)
class Effect(Node):
    call: Call


@dataclass(frozen=True)
class If(Node):
    condition: Expr
    then: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class Hint:
    """What a directive asks of one loop on one type of device."""

    device_type: str = ""  # empty before any `device_type`, and `*` for those that are not named
    tile: int | None = None
    sequential: bool = False


@dataclass(frozen=True)
class Range(Node):
    """Python's `range`, with a step that is not 0. Nothing in the loop changes these values."""

    var: Var
    start: Expr
    stop: Expr
    step: Expr
    ascends: bool = False  # a step that is not a constant is known to be positive
    hints: tuple[Hint, ...] = field(default=(), compare=False)

    def hint(self, device_types: tuple[str, ...]) -> Hint:
        """For a device that goes by these names, the closest first."""
        given = {each.device_type: each for each in self.hints}
        return next((given[name] for name in (*device_types, "*", "") if name in given), Hint())


@dataclass(frozen=True)
class For(Node):
    range: Range
    body: Block
    order: Literal["unstated", "independent", "sequential"] = "unstated"
    rolled: bool = False  # unrolling it would only take a GPU's registers


@dataclass(frozen=True)
class Forever(Node):
    body: Block


@dataclass(frozen=True)
class Break(Node):
    pass


@dataclass(frozen=True)
class Continue(Node):
    pass


Stmt = Assign | Store | Atomic | Reduce | Effect | If | For | Forever | Break | Continue
Block = tuple[Stmt, ...]


@dataclass(frozen=True)
class Reduction(Node):
    """The imaginary parts of complex variables come after all the others."""

    op: str
    var: Var
    imaginary_of: int | None = None  # the position of its real part


@dataclass(frozen=True)
class Kernel(Node):
    """One outermost directive loop: `body` for each point of `loops`, in any order."""

    name: str
    loops: tuple[Range, ...]
    body: Block
    arrays: tuple[Array, ...]
    scalars: tuple[Var, ...]
    reductions: tuple[Reduction, ...] = ()
    cached: tuple[str, ...] = ()  # the arrays that `cache` directives name

    @property
    def results(self) -> tuple[Reduction, ...]:
        """One for each variable that the host gets back."""
        return tuple(each for each in self.reductions if each.imaginary_of is None)


@dataclass(frozen=True)
class Program:
    """A kernel mapped to a device: what each of its threads runs, over flat memory."""

    name: str
    pointers: tuple[Array, ...]
    scalars: tuple[Var, ...]
    body: Block
    group_size: int = 1
    aliased: bool = False  # its pointers may reach the same element
    exact: bool = False  # each operation rounds as it is written

    @property
    def parameters(self) -> tuple[Array | Var, ...]:
        return (*self.pointers, *self.scalars)
