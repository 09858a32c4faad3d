"""Vector lanes along an inner loop, for a body whose inner loops follow rows in memory."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from portamark import ir
from portamark.ir import build
from portamark.ir.walk import (
    assigned_in,
    contains,
    find,
    memory_accesses,
    names_in,
    rewrite,
    substitute,
)
from portamark.transform import gathers
from portamark.transform.addressing import flatten
from portamark.transform.lanes import Lanes, NotVectorisedError
from portamark.transform.loops import (
    bounds,
    changed_in,
    conflicts,
    has_checks,
    is_fixed,
    is_innermost,
    is_short,
    keep_to_their_trips,
    leaving,
    read_first,
    size,
    walks_across,
    walks_along,
)
from portamark.transform.schedule import Traits, start, widen_sums
from portamark.transform.serial import folded
from portamark.transform.versions import KEEP_SCALAR

_BUNDLE = 4  # iterations that share their inner loops
_LARGEST_BUNDLED = 320  # nodes
_LEAST_TRIPS = 8


def follows_rows(body: ir.Block, var: ir.Var) -> bool:
    """Whether its long inner loops mostly walk along rows of which `var` picks one."""
    along = across = 0
    for loop in find(body, ir.For):
        for access in set(memory_accesses(loop)) if not is_short(loop.range) else ():
            along += walks_along(access, loop.range.var) and walks_across(access, var)
            across += walks_along(access, var)
    return along > across


class InnerLanes:
    """`single` is the flat body. `bundled`, if there is one, runs `bundle` iterations of `var`."""

    def __init__(self, body: ir.Block, var: ir.Var, traits: Traits) -> None:
        self._traits, self.notes = traits, list[str]()
        loops = [loop for loop in find(body, ir.For) if _has_independent_trips(loop, body)]
        self._independent = {loop.range.var.name for loop in loops}
        body = widen_sums(body)
        self.bundle = traits.tuning.choose("unroll", _BUNDLE) if _can_bundle(body, var) else 1
        self.single = self._vectorised(body, chains=1 if self.bundle > 1 else 2)
        self.bundled = ir.Block()
        if self.bundle > 1:
            self.bundled = self._vectorised(_bundled(body, var, self.bundle), chains=1)
            name = var.name.partition("#")[0]
            self.notes.append(f"{self.bundle} iterations of `{name}` share their inner loops")

    def _vectorised(self, body: ir.Block, chains: int) -> ir.Block:
        def rule(node: ir.Node) -> ir.Stmt | None:
            if isinstance(node, ir.For) and node.range.var.name in self._independent:
                with contextlib.suppress(NotVectorisedError):
                    return self._in_lanes(node, chains) if KEEP_SCALAR not in node.body else None
            return None

        return rewrite(flatten(body), rule)

    def _in_lanes(self, loop: ir.For, chains: int) -> ir.Stmt | None:
        traits, span, carried = (
            self._traits,
            loop.range,
            changed_in(loop.body) & {*read_first(loop.body)},
        )
        body = rewrite(loop.body, lambda node: _as_reduction(node, carried))
        widest = max((access.array.type.size for access in memory_accesses(body)), default=8)
        count = max(2, min(traits.max_lanes, traits.vector_bytes // widest * chains))
        lanes = Lanes(
            replace(span.var, name=f"{span.var.name}#v"),
            _moved(body, span.var),
            count,
            traits.masks,
        )
        if not gathers.pays(lanes, False) or any(a.array.placement for a in memory_accesses(body)):
            return None
        totals = list(
            dict.fromkeys(ir.Reduction(each.op, each.target) for each in find(body, ir.Reduce))
        )
        vectors = (
            *(start(total, lanes.widened(total.var)) for total in totals),
            *lanes.plain_loop(span.start, span.stop),
            *(each for t in totals for each in folded(t.op, lanes.widened(t.var), t.var)),
        )
        note = f"{count} vector lanes along the inner `{span.var.name.partition('#')[0]}`"
        self.notes += [note] * (
            not any(each.endswith(note.partition("along")[2]) for each in self.notes)
        )
        is_long = build.binary(">=", build.subtract(span.stop, span.start), _LEAST_TRIPS)
        return ir.If(is_long, vectors, (replace(loop, body=(KEEP_SCALAR, *loop.body)),))


def _moved(body: ir.Block, var: ir.Var) -> ir.Block:
    """The lanes' counter runs past the loop's end, so it is a variable of its own."""
    return substitute(body, {var.name: replace(var, name=f"{var.name}#v")})


def _as_reduction(node: ir.Node, carried: set[str]) -> ir.Reduce | None:
    """Sums may be reordered, and the other operators are exact on integers."""
    if not isinstance(node, ir.Assign) or node.target.name not in carried:
        return None
    total = node.target
    match node.value:
        case ir.Binary("-", left, right) if left == total and total.type.is_float:
            return ir.Reduce("+", total, ir.Unary("-", right))
        case ir.Binary("+" | "&" | "|" | "^" as op, left, right) | ir.Call(
            "min" | "max" as op, (left, right)
        ) if total in (left, right) and (
            total.type.is_integer or (op == "+" and total.type.is_float)
        ):
            return ir.Reduce(op, total, right if left == total else left)
    return None


def _has_independent_trips(loop: ir.For, body: ir.Block) -> bool:
    """Apart from sums and the like, which nothing else in the loop reads."""
    span, changing = loop.range, changed_in(loop.body)
    if (
        not is_innermost(loop)
        or is_short(span)
        or span.step != build.ONE
        or KEEP_SCALAR in loop.body
    ):
        return False
    if has_checks(loop) or contains(loop, ir.Atomic) or span.var.name in changing:
        return False
    carried = changing & {*read_first(loop.body)}
    reduced = rewrite(loop.body, lambda node: _as_reduction(node, carried))
    totals = {(each.target.name, each.op) for each in find(reduced, ir.Reduce)}
    rest = rewrite(
        reduced, lambda n: ir.Assign(span.var, n.value) if isinstance(n, ir.Reduce) else None
    )
    accesses = memory_accesses(loop.body)
    return (
        is_fixed(bounds(span), changed_in(loop))
        and len(totals) == len(dict(totals))
        and carried.isdisjoint(names_in(rest))
        and (leaving(loop, body) & changing) <= dict(totals).keys()
        and span.var.name not in read_first(body)
        and sum(var == span.var for var in assigned_in(body)) == len(_loops_over(span.var, body))
        and all(keep_to_their_trips(*pair, loop) for pair in conflicts(accesses, accesses))
    )


def _loops_over(var: ir.Var, body: ir.Block) -> list[ir.Range]:
    return [span for span in find(body, ir.Range) if span.var == var]


def _can_bundle(body: ir.Block, var: ir.Var) -> bool:
    """Its loops must be the same in every iteration."""
    loops = find(body, ir.For)
    counters = {loop.range.var.name for loop in loops}
    assigned = {each.target.name for each in find(body, ir.Assign)}
    return (
        follows_rows(body, var)
        and size(body) <= _LARGEST_BUNDLED
        and not has_checks(body)
        and not contains(body, ir.Forever, ir.Break, ir.Continue, ir.Atomic)
        and not any(access.array.shape for access in memory_accesses(body))
        and not any(contains(branch, ir.For) for branch in find(body, ir.If))
        and counters.isdisjoint(assigned)
        and all(is_fixed(bounds(loop.range), {var.name, *assigned}) for loop in loops)
    )


def _bundled(body: ir.Block, var: ir.Var, count: int) -> ir.Block:
    """Each statement for `count` iterations in turn, with variables of their own."""
    own = {each.target for each in find(body, ir.Assign)}
    renamings: list[dict[str, ir.Expr]] = [
        {var.name: build.add(var, k), **{v.name: ir.Var(f"{v.name}#b{k}", v.type) for v in own}}
        for k in range(count)
    ]

    def woven(block: ir.Block) -> ir.Block:
        done: list[ir.Stmt] = []
        for statement in block:
            if isinstance(statement, ir.For):
                done.append(replace(statement, body=woven(statement.body)))
            else:
                done += (substitute(statement, names) for names in renamings)
        return tuple(done)

    return woven(body)
