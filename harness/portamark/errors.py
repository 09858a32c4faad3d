"""The errors that name a user's mistake. The command line prints them without a traceback."""

from __future__ import annotations

import difflib
import errno
import sysconfig
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


class PortamarkError(Exception):
    """Bad usage or input."""


class UsageError(PortamarkError, ValueError):
    """An argument, option or file that cannot be used."""


class UnavailableError(PortamarkError, RuntimeError):
    """A backend or device that is not here. The message says how to get it."""


class UnsupportedError(PortamarkError, RuntimeError):
    """A variant that cannot exist on this device."""


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class Location:
    """A stretch of one source line. Columns count characters from 0."""

    file: str
    line: int
    text: str
    start: int
    end: int

    @property
    def snippet(self) -> str:
        return self.text[self.start : self.end]

    def explain(self, problem: str, mend: str = "") -> str:
        """A compiler-style diagnostic that underlines this stretch."""
        indent = len(self.text) - len(self.text.lstrip())
        lines = [
            f"{Path(self.file).name}:{self.line}: {problem}",
            f"    {self.text.strip()}",
            "    " + " " * (self.start - indent) + "^" * max(1, self.end - self.start),
        ]
        return "\n".join([*lines, mend] if mend else lines)


class SourceError(PortamarkError):
    """A fault in an offloaded function: a bad directive, a race or an unsupported construct."""

    def __init__(self, where: Location, problem: str, mend: str) -> None:
        super().__init__(where, problem, mend)
        self.where, self.problem, self.mend = where, problem, mend

    def __str__(self) -> str:
        return self.where.explain(self.problem, self.mend)


def suggest(name: str, known: Iterable[str]) -> str:
    """The nearest known name as a question, or else all of them."""
    names = list(dict.fromkeys(known))
    lowered = {each.lower(): each for each in names}
    if nearest := difflib.get_close_matches(name.lower(), lowered, n=1):
        return f"did you mean `{lowered[nearest[0]]}`?"
    return "choose from " + ", ".join(names)


def require_known(kind: str, name: str, known: Iterable[str]) -> str:
    """`name`, or a `UsageError` that suggests the nearest known one."""
    names = list(known)
    if name not in names:
        raise UsageError(f"unknown {kind} `{name}`: {suggest(str(name), names)}")
    return name


def describe(error: BaseException) -> str:
    """An exception as a message, with the last line of the user's own code that led to it."""
    if isinstance(error, PortamarkError):
        return str(error)
    if isinstance(error, SyntaxError) and error.filename:
        return f"{Path(error.filename).name}:{error.lineno}: {error.msg}"
    libraries = (str(Path(__file__).parent), *map(sysconfig.get_path, ("stdlib", "platlib")), "<")
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(libraries)] or frames
    place = f"{Path(own[-1].filename).name}:{own[-1].lineno}: " if own else ""
    return f"{place}{type(error).__name__}: {error}"
