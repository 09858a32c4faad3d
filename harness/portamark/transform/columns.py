"""Neighbouring fields of a vector's records, moved as rows and transposed in registers.

One field at a time costs an access for each lane. Several cost about one for each vector.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, takewhile

from portamark import ir
from portamark.ir import build
from portamark.ir.walk import find, rewrite

# An access's records, and its field's offset among them.
Locate = Callable[[ir.Load | ir.Store], tuple[Hashable, int]]
_NARROWEST = 4
_PIECE_BYTES = 16  # all the alignment that NumPy gives its arrays


def fields_by_records(
    accesses: Iterable[ir.Load | ir.Store], locate: Locate
) -> dict[Hashable, set[int]]:
    found: dict[Hashable, set[int]] = defaultdict(set)
    for records, field in map(locate, accesses):
        found[records].add(field)
    return found


def loaded_row(field: int, fields: set[int], most: int) -> tuple[int, int] | None:
    """The start and width of the row that holds `field`. It stays between fields that are read."""
    first, last = min(fields), max(fields)
    width = min(most, 1 << (last - first + 1).bit_length() - 1)
    start = first + (field - first) // width * width
    if start + width > last + 1:
        width = max(_NARROWEST, 1 << (last - start).bit_length())
        start = last + 1 - width
    worthwhile = width >= _NARROWEST and sum(start <= each < start + width for each in fields) > 1
    return (start, width) if worthwhile and start >= first and width <= most else None


def stored_rows(fields: set[int], most: int) -> list[tuple[int, int]]:
    """Rows with no gap. The last of a run may overlap the one before it."""
    rows = []
    for first in sorted(field for field in fields if field - 1 not in fields):
        run = set(takewhile(fields.__contains__, count(first)))
        rows += sorted({row for field in run if (row := loaded_row(field, run, most))})
    return rows


def _is_whole_gather(load: ir.Load) -> bool:
    return load.step is not None and load.mask is None


def _sure_loads(block: ir.Block) -> Iterator[ir.Load]:
    for statement in block:
        if not isinstance(statement, ir.For):
            part = statement.condition if isinstance(statement, ir.If) else statement
            yield from find(part, ir.Load)


@dataclass(frozen=True)
class Transposer:
    locate: Locate
    vector_bytes: int
    streaming: ir.Expr

    def _widest(self, kind: ir.Type) -> int:
        return min(kind.lanes, self.vector_bytes // kind.size)

    def transposed(self, block: ir.Block) -> ir.Block:
        read = {load.array for load in find(block, ir.Load)}

        def rule(node: ir.Node) -> ir.Node | None:
            if isinstance(node, ir.For):
                return replace(node, body=self._with_stored_rows(node.body, read))
            return None

        return self._with_stored_rows(rewrite(self._with_loaded_rows(block, []), rule), read)

    def _with_loaded_rows(self, block: ir.Block, around: list[ir.Load]) -> ir.Block:
        """Only loads that surely run with these can bound a row. Others may lie past the array."""
        sure = around + [load for load in _sure_loads(block) if _is_whole_gather(load)]
        rule = partial(self._as_column, fields_by_records(sure, self.locate))

        def changed(node: ir.Stmt) -> ir.Stmt:
            match node:
                case ir.If(condition, then, otherwise):
                    sides = (self._with_loaded_rows(side, sure) for side in (then, otherwise))
                    return ir.If(rewrite(condition, rule), *sides)
                case ir.For(_, body):
                    return replace(node, body=self._with_loaded_rows(body, sure))
            return rewrite(node, rule)

        return tuple(map(changed, block))

    def _as_column(self, fields: dict[Hashable, set[int]], node: ir.Node) -> ir.Load | None:
        if not isinstance(node, ir.Load) or not _is_whole_gather(node):
            return None
        records, field = self.locate(node)
        row = loaded_row(field, fields[records], self._widest(node.type))
        if row is None:
            return None
        start, width = row
        index = (build.add(*node.index, start - field),)
        return replace(node, index=index, column=(field - start, width))

    def _with_stored_rows(self, block: ir.Block, read: set[ir.Array]) -> ir.Block:
        """Stores wait until the block's end, which is safe for an array that only they touch."""
        direct = [each for each in block if isinstance(each, ir.Store)]
        others = tuple(each for each in block if not isinstance(each, ir.Store))
        untouched = {s.array for s in direct} - read - {s.array for s in find(others, ir.Store)}
        waiting: dict[ir.Array, dict[int, ir.Var]] = {}
        rows: list[ir.Stmt] = []
        for array in dict.fromkeys(store.array for store in direct if store.array in untouched):
            stores = [store for store in direct if store.array == array]
            groups = fields_by_records(stores, self.locate)
            if len(groups) == 1 and all(store.step and store.mask is None for store in stores):
                waiting[array] = {}
                (fields,) = groups.values()
                rows += self._rows(stores[0], fields, waiting[array])

        def held(each: ir.Stmt) -> ir.Stmt:
            if not isinstance(each, ir.Store) or each.array not in waiting:
                return each
            column = waiting[each.array].get(self.locate(each)[1])
            return ir.Assign(column, each.value) if column else each

        return (*map(held, block), *rows)

    def _rows(self, store: ir.Store, fields: set[int], columns: dict[int, ir.Var]) -> ir.Block:
        """The stores for these fields. `columns` gets the variable that each waits in."""
        kind, first, own = store.value.type, min(fields), self.locate(store)[1]
        rows = stored_rows(fields, self._widest(kind))
        covered = {field for start, width in rows for field in range(start, start + width)}
        for field in sorted(covered):
            columns[field] = ir.Var(f"{store.array.name}.column{field - first}", kind)
        record = (build.add(*store.index, first - own),)
        target = replace(store, index=record)
        gapless = max(fields) - first + 1 == len(covered)
        whole = gapless and store.step == build.integer(len(covered))
        length = kind.lanes * len(columns)
        if stages := whole and length * kind.size % _PIECE_BYTES == 0:
            buffer = ir.Array(f"{store.array.name}.rows#staged", store.array.type, 1, 0, (length,))
            target = replace(store, array=buffer, index=(build.ZERO,))
        block: list[ir.Stmt] = []
        for start, width in rows:
            value = ir.Call("columns", tuple(columns[start + k] for k in range(width)), kind)
            block.append(
                replace(target, index=(build.add(*target.index, start - first),), value=value)
            )
        if stages:  # whole records need not be read first, if they are streamed in order
            piece, lanes = build.counter(f"{store.array.name}.piece"), _PIECE_BYTES // kind.size
            value_of_piece = ir.Load(target.array, (piece,), lanes)
            streamed = ir.Store(
                store.array, (build.add(*record, piece),), value_of_piece, streaming=self.streaming
            )
            block.append(build.loop(piece, 0, length, (streamed,), lanes))
        return tuple(block)
