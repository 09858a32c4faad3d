"""One thread, in the source's order: for `seq` loops, and as the oracle at large sizes."""

from __future__ import annotations

from portamark import ir
from portamark.ir import build
from portamark.ir.functions import CARRIED
from portamark.ir.walk import rewrite
from portamark.transform.atomics import unguarded
from portamark.transform.schedule import (
    CompensatedSum,
    Grid,
    Schedule,
    is_float_sum,
    start,
    widen_sums,
    widened,
)


class Sequential(Schedule):
    exact = True

    def thread_body(self) -> ir.Block:
        self.notes.append("runs on one thread, in order")
        sums = {r.var.name: CompensatedSum(widened(r)) for r in self.reductions if is_float_sum(r)}

        def alone(node: ir.Node) -> ir.Block | None:
            if isinstance(node, ir.Reduce) and node.target.name in sums:
                return sums[node.target.name].add(node.value)
            if isinstance(node, ir.Atomic):  # one thread needs none, and packed fields have none
                return unguarded(node)
            return None

        ranges = (ir.Range(axis.counter, axis.start, axis.stop, build.ONE) for axis in self.axes)
        block = list(build.nest(tuple(ranges), rewrite(widen_sums(self.body), alone)))
        for reduction in self.reductions:
            result: ir.Expr = reduction.var
            if total := sums.get(reduction.var.name):
                block[:0], result = total.begin(), total.value
            elif reduction.op != CARRIED:
                block.insert(0, start(reduction, reduction.var))
            block.append(self.hand_in(reduction, result, build.ZERO))
        return tuple(block)

    def shape(self, trips: list[int], data_bytes: int) -> tuple[Grid, dict[str, int]]:
        return Grid(), {}
