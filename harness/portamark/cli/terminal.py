"""Consoles and tables in which names stay text."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

STATUS_STYLES = {"ok": "green", "wrong": "bold red", "failed": "bold red", "timeout": "bold red"}
_NO_EDGE = 10_000
warned: list[str] = []


def console(stderr: bool = False) -> Console:
    """A pipe or a file has no edge, so nothing is wrapped for it."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr,
        markup=False,
        highlight=False,
        emoji=False,
        width=None if is_terminal else _NO_EDGE,
    )


def status(name: str) -> Text:
    return Text(name, STATUS_STYLES.get(name, "yellow"))


def table(
    headers: Sequence[str], rows: Iterable[Sequence[str | Text]], numeric: Sequence[str] = ()
) -> Table:
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for header in headers:
        made.add_column(
            header,
            justify="right" if header in numeric else "left",
            overflow="fold",
            no_wrap=header in numeric,
        )
    for row in rows:
        made.add_row(*row)
    return made


def fits(made: Table) -> bool:
    out = console()
    return out.measure(made, options=out.options.update_width(_NO_EDGE)).maximum <= out.width


def rate(value: float | None) -> str:
    if not value:
        return ""
    return f"{value:.1f}" if value >= 0.995 else f"{value:.2g}"


def say(message: str) -> None:
    console(stderr=True).print(message)


def warn(message: str) -> None:
    """Once, however often the records are read."""
    if message not in warned:
        warned.append(message)
        print(f"warning: {message}", file=sys.stderr)


def print_missing(missing: Mapping[str, str]) -> None:
    for backend, reason in missing.items():
        console(stderr=True).print(f"{backend} is left out: {reason}", style="dim")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    scale, unit = next(
        (s, u)
        for s, u in ((1, "s"), (1e3, "ms"), (1e6, "us"))
        if seconds * s >= 0.9995 or u == "us"
    )
    return f"{seconds * scale:.3g} {unit}" if seconds < 999.5 else f"{seconds:.0f} s"
