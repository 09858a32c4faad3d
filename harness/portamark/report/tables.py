"""A frame as a booktabs table, Markdown or CSV. The index is not written, and names stay text."""

from __future__ import annotations

import csv
import io
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Number
from pathlib import Path
from typing import Any

import pandas as pd

from portamark.errors import UsageError
from portamark.files import write_atomically
from portamark.records.export import spell_cell
from portamark.report.formats import find_format
from portamark.report.labels import MISSING, number
from portamark.report.latex import escape

Spellings = Mapping[str, Callable[[Any], str]]

_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$#]")
_NUMERIC = re.compile(rf"[~<]?-?[\d.,]+ ?[^\s\d]{{0,3}}( .)?|{MISSING}|")
_LETTER, _GAP = 4.25, 8  # points: a digit of \footnotesize, and the space between columns
_MOST_ROWS = 44  # lines of one tabular, which cannot break across pages


@dataclass(frozen=True)
class _Column:
    heading: str
    cells: list[str]

    @property
    def is_numeric(self) -> bool:
        return all(_NUMERIC.fullmatch(cell) for cell in self.cells)


def to_csv(frame: pd.DataFrame) -> str:
    """Numbers in full. Text that a spreadsheet would run as a formula gets a leading `'`."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(spell_cell(str(name)) for name in frame.columns)
    columns = (zip(each.tolist(), each.isna().tolist(), strict=True) for _, each in frame.items())
    cells = (["" if missing else _csv_cell(v) for v, missing in column] for column in columns)
    writer.writerows(zip(*cells, strict=True))
    return stream.getvalue()


def markdown_text(text: str) -> str:
    """One line in which nothing is markup."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", _one_line(text))


def to_markdown(frame: pd.DataFrame, *, note: str = "", spell: Spellings | None = None) -> str:
    """A pipe table, with `note` below. `spell` says how to write the values of some columns."""
    columns = _columns(frame, spell or {})
    cells = [
        [
            markdown_text(each.heading),
            "---:" if each.is_numeric else ":---",
            *map(markdown_text, each.cells),
        ]
        for each in columns
    ]
    lines = ["| " + " | ".join(row) + " |" for row in zip(*cells, strict=True)]
    return "\n".join(lines + ["", markdown_text(note)] * bool(note)) + "\n"


def to_latex(
    frame: pd.DataFrame,
    *,
    note: str = "",
    spell: Spellings | None = None,
    style: str = "ieee",
    columns: int = 2,
) -> str:
    """What goes inside a `table`. It needs only booktabs.

    Long names are wrapped, and columns that do not fit continue below, after the first again.
    """
    # Slides scale their text with their width, so they hold what a page of 8 points does.
    page = find_format(style)
    room = page.width(columns) * min(1, 8 / page.size)
    wrapped = [_wrapped(each, int(0.4 * room / _LETTER)) for each in _columns(frame, spell or {})]
    parts = [tabular for block in _blocks(wrapped, room) for tabular in _tabulars(block)]
    parts += [escape(_one_line(note))] * bool(note)
    start = r"\begingroup\footnotesize\centering\setlength{\tabcolsep}{4pt}"
    return start + "\n" + "\n\\par\\medskip\n".join(parts) + "\n\\par\\endgroup\n"


def render(
    frame: pd.DataFrame,
    *,
    note: str = "",
    spell: Spellings | None = None,
    style: str = "ieee",
    columns: int = 2,
) -> dict[str, bytes]:
    """The content of each file, by its suffix: `tex`, `md` and `csv`."""
    texts = {
        "tex": to_latex(frame, note=note, spell=spell, style=style, columns=columns),
        "md": to_markdown(frame, note=note, spell=spell),
        "csv": to_csv(frame),
    }
    return {suffix: text.encode(errors="replace") for suffix, text in texts.items()}


def save(frame: pd.DataFrame, stem: str | Path, **options: Any) -> list[Path]:
    """Write `stem`.tex, .md and .csv, and return their paths. The options are `render`'s."""
    return write_beside(stem, render(frame, **options))


def write_beside(stem: str | Path, contents: Mapping[str, bytes]) -> list[Path]:
    """A file for each suffix. A dot in `stem` stays, unless it starts one of the suffixes."""
    stem = Path(stem)
    if stem.suffix[1:] in contents:
        stem = stem.with_suffix("")
    paths = [Path(f"{stem}.{suffix}") for suffix in contents]
    for path, content in zip(paths, contents.values(), strict=True):
        try:
            write_atomically(path, content)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from error
    return paths


def _csv_cell(value: object) -> str:
    """What is neither a number nor a truth value counts as text, whatever its type."""
    return spell_cell(value if isinstance(value, Number) else str(value))


def _columns(frame: pd.DataFrame, spell: Spellings) -> list[_Column]:
    if frame.columns.empty:
        raise UsageError("a table needs at least one column")
    return [
        _Column(
            _one_line(str(name)),
            [
                MISSING if missing else _one_line(spell.get(str(name), _spelt)(value))
                for value, missing in zip(values.tolist(), values.isna(), strict=True)
            ],
        )
        for name, values in frame.items()
    ]


def _spelt(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return number(value) if isinstance(value, float) and math.isfinite(value) else str(value)


def _one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())


def _wrapped(column: _Column, most: int) -> _Column:
    cells = [cell if len(cell) <= most else textwrap.fill(cell, most) for cell in column.cells]
    needed = max([10, *map(len, column.heading.split()), *map(_letters, cells)])
    return _Column(textwrap.fill(column.heading, min(most, needed)), cells)


def _letters(text: str) -> int:
    """The width of the longest line, in which a capital is half as wide again."""
    return max(len(line) + sum(map(str.isupper, line)) // 2 for line in text.split("\n"))


def _blocks(columns: list[_Column], room: float) -> Iterator[list[_Column]]:
    widths = [_LETTER * max(map(_letters, [c.heading, *c.cells])) + _GAP for c in columns]
    block, used = columns[:1], widths[0]
    for column, width in zip(columns[1:], widths[1:], strict=True):
        if len(block) > 1 and used + width > room + _GAP:
            yield block
            block, used = columns[:1], widths[0]
        block.append(column)
        used += width
    yield block


def _tabulars(block: list[_Column]) -> Iterator[str]:
    sides = ["r" if column.is_numeric else "l" for column in block]

    def line(cells: tuple[str, ...], anchor: str) -> str:
        stacked = (_stacked(cell, side, anchor) for cell, side in zip(cells, sides, strict=True))
        return " & ".join(stacked) + r" \\"

    pages: list[list[str]] = [[]]
    used = 0
    for row in zip(*(column.cells for column in block), strict=True):
        if used >= _MOST_ROWS:
            pages.append([])
            used = 0
        pages[-1].append(line(row, "t"))
        used += 1 + max(cell.count("\n") for cell in row)
    heading = line(tuple(column.heading for column in block), "b")
    for rows in pages:
        start = [
            r"\begin{tabular}{@{}" + "".join(sides) + "@{}}",
            r"\toprule",
            heading,
            r"\midrule",
        ]
        yield "\n".join([*start, *rows, r"\bottomrule", r"\end{tabular}"])


def _stacked(cell: str, side: str, anchor: str) -> str:
    lines = r"\\".join(map(escape, cell.split("\n")))
    if "\n" not in cell:
        return lines
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{lines}\end{{tabular}}"
