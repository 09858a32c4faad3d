"""Which accesses of a kernel might meet in two different iterations."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from portamark import ir
from portamark.analysis.flow import Access, Flow
from portamark.analysis.linear import linear
from portamark.ir.walk import contains, names_in, without_checks


def conflicting_pairs(flow: Flow) -> Iterator[tuple[Access, Access]]:
    """Each write, with each access to its array whose order against it matters."""
    for array in flow.kernel.arrays:
        accesses = flow.of(array)
        for position, write in enumerate(accesses):
            for other in accesses if write.writes else ():
                seen = other.writes and accesses.index(other) < position
                if not seen and not _commute(flow, write.node, other.node):
                    yield write, other


def _commute(flow: Flow, one: ir.Node, other: ir.Node) -> bool:
    match one, other:
        case ir.Atomic(op) as one, ir.Atomic(other_op) as other:
            if one.is_plain_update and other.is_plain_update:
                return op == other_op
            return not (one.reduces or other.reduces)  # the source asks for any order
        case ir.Store(value=value), ir.Store(value=other_value):
            return value == other_value and flow.is_uniform(value)
    return False


def stay_apart(
    flow: Flow, pair: tuple[Access, Access], counters: Collection[str], fixed: Collection[str] = ()
) -> bool:
    """Whether the two can reach one element only at the same values of `counters`.

    The counters in `fixed` are taken as equal. It holds as long as no index wraps.
    """
    settled = flow.scalars | set(fixed)
    shared = [a for a, b in zip(pair[0].node.index, pair[1].node.index, strict=True) if a == b]
    forms = [linear(without_checks(index)) for index in shared]
    for _ in forms:
        for form in forms:
            loose = [a for a, _ in form.terms if contains(a, ir.Load) or not names_in(a) <= settled]
            if len(loose) == 1 and isinstance(loose[0], ir.Var) and loose[0].name in counters:
                settled.add(loose[0].name)
    return settled >= set(counters)
