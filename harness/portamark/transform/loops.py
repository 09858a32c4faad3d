"""Facts about the inner loops of a body whose checks are discharged, before it is flat."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import islice

from portamark import ir
from portamark.analysis.linear import Linear, linear
from portamark.ir import build
from portamark.ir.walk import assigned_in, children, contains, find, names_in, substitute, walk

Access = ir.Load | ir.Store | ir.Atomic

_SHORT = 32  # trips
_LARGEST_INLINED = 64  # nodes


def size(tree: ir.Node | ir.Block) -> int:
    return sum(1 for _ in walk(tree))


def changed_in(tree: ir.Node | ir.Block) -> set[str]:
    return {var.name for var in assigned_in(tree)}


def has_checks(tree: ir.Node | tuple[ir.Node, ...]) -> bool:
    return any(call.name.startswith("checked_") for call in find(tree, ir.Call))


def is_pure(value: ir.Expr | tuple[ir.Expr, ...]) -> bool:
    """Whether its variables alone decide it, and it cannot fail."""
    return not contains(value, ir.Load) and not has_checks(value)


def is_fixed(value: ir.Expr | tuple[ir.Expr, ...], changing: Collection[str]) -> bool:
    return is_pure(value) and names_in(value).isdisjoint(changing)


def is_lazy(tree: ir.Node | ir.Block) -> bool:
    """Whether a conditional value in it may leave out a load."""
    skipped = [side for each in find(tree, ir.Select) for side in (each.then, each.otherwise)]
    skipped += (each.right for each in find(tree, ir.Binary) if each.op in ("and", "or"))
    return contains(tuple(skipped), ir.Load)


def bounds(loop: ir.Range) -> tuple[ir.Expr, ...]:
    return loop.start, loop.stop, loop.step


def is_short(loop: ir.Range) -> bool:
    length = linear(loop.stop) - linear(loop.start)
    return not length.terms and abs(length.constant) <= _SHORT


def is_innermost(loop: ir.For) -> bool:
    """With no loop and no jump in it."""
    return not contains(loop.body, ir.For, ir.Forever, ir.Break, ir.Continue)


def pace(index: ir.Expr, var: ir.Var, changing: Collection[str] = ()) -> int | None:
    """What `index` gains as `var` gains 1, if nothing else in it changes."""
    terms = dict(linear(index).terms)
    step = terms.pop(var, 0)
    return step if is_fixed(tuple(terms), {var.name, *changing}) else None


def walks_along(access: Access, var: ir.Var) -> bool:
    """Whether `var` takes it from each element to the next in memory."""
    paces = [pace(part, var) for part in access.index]
    return any(paces) and paces == [axis == access.array.unit_axis for axis in range(len(paces))]


def walks_across(access: Access, var: ir.Var) -> bool:
    """Whether `var` takes it from one row to another."""
    return any(
        var.name in names_in(part) and axis != access.array.unit_axis
        for axis, part in enumerate(access.index)
    )


def never_meet(fixed: Access, other: Access, loop: ir.For) -> bool:
    """Whether no trip takes `other` to the element of `fixed`, along an axis where that stays."""
    span, changing = loop.range, changed_in(loop)
    for own, theirs in zip(fixed.index, other.index, strict=True):
        step = pace(theirs, span.var, changing)
        if step is None or not is_fixed(own, changing):
            continue
        rest = linear(theirs) - linear(span.var) * step - linear(own)
        if not step and not rest.terms and rest.constant:
            return True
        ends = (linear(span.start), 1), (linear(span.stop) - Linear(constant=1), -1)
        for end, side in ends if step and span.step == build.ONE else ():
            gap = rest + end * step
            if not gap.terms and gap.constant * step * side > 0:
                return True
    return False


def keep_to_their_trips(one: Access, other: Access, loop: ir.For) -> bool:
    """Whether the two can reach one element only in the same trip."""
    var, changing = loop.range.var, changed_in(loop)
    pairs = zip(one.index, other.index, strict=True)
    return (
        any(own == theirs and pace(own, var, changing) for own, theirs in pairs)
        or never_meet(one, other, loop)
        or never_meet(other, one, loop)
    )


def conflicts(ones: Collection[Access], others: Collection[Access]) -> list[tuple[Access, Access]]:
    return [
        (one, other)
        for one in ones
        for other in others
        if one.array == other.array
        and not (isinstance(one, ir.Load) and isinstance(other, ir.Load))
    ]


def read_first(block: ir.Block, known: Collection[str] = ()) -> Iterator[str]:
    """The variables that `block` may read before it assigns them."""
    known = set(known)
    for statement in block:
        parts = tuple(each for each in children(statement) if not isinstance(each, ir.Stmt))
        match statement:
            case ir.Assign(target, value):
                yield from names_in(value) - known
                known.add(target.name)
            case ir.For(span, body):
                yield from names_in(bounds(span)) - known
                yield from read_first(body, {*known, span.var.name})
            case ir.If(condition, then, otherwise):
                yield from names_in(condition) - known
                yield from (*read_first(then, known), *read_first(otherwise, known))
                known |= _surely_assigned(then) & _surely_assigned(otherwise)
            case ir.Forever(body):
                yield from read_first(body, known)
            case _:
                yield from names_in(parts) - known


def _surely_assigned(block: ir.Block) -> set[str]:
    return {each.target.name for each in block if isinstance(each, ir.Assign)}


def leaving(loop: ir.Node, body: ir.Block) -> set[str]:
    """The variables that `loop` changes, and that the rest of `body` mentions."""
    inside, everywhere = (Counter(var.name for var in find(each, ir.Var)) for each in (loop, body))
    return {name for name in changed_in(loop) if inside[name] < everywhere[name]}


def inlined(body: ir.Block, is_movable: Callable[[ir.Expr], bool]) -> ir.Block:
    """With values in place of the variables that are assigned once, where `is_movable` allows."""
    times = Counter(var.name for var in assigned_in(body))
    uses = Counter(var.name for var in find(body, ir.Var))

    def visit(block: ir.Block, unsettled: set[str]) -> ir.Block:
        done: list[ir.Stmt] = []
        values: dict[str, ir.Expr] = {}
        for position, original in enumerate(block):
            match statement := substitute(original, values) if values else original:
                case ir.Assign(ir.Var(name), value) if (
                    times[name] == 1
                    and is_movable(value)
                    and names_in(value).isdisjoint(unsettled)
                    and not any(islice(walk(value), _LARGEST_INLINED, None))
                    and sum(v.name == name for v in find(block[position:], ir.Var)) == uses[name]
                ):
                    values[name] = value
                    continue
                case ir.For(span, inner):
                    settled = {span.var.name} if times[span.var.name] == 1 else set()
                    statement = replace(statement, body=visit(inner, unsettled - settled))
            done.append(statement)
        return tuple(done)

    return visit(body, set(times))


def with_plain_indexes(body: ir.Block) -> ir.Block:
    """Indexes and bounds in terms of counters and scalars, as far as they follow from those."""
    return inlined(body, lambda value: value.type.is_integer and is_pure(value))
