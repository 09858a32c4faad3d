"""Straight-line Python for arithmetic that is known in form now, and in value at each launch."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

from portamark.analysis.formula import ON_INTEGERS

Term = int | str  # a number, or the name of one


class Script:
    """Constants fold and equal expressions are shared, so a launch pays for little."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def let(self, text: str) -> str:
        if text.isidentifier():
            return text
        return self._names.setdefault(text, f"t{len(self._names)}")

    def apply(self, template: str, *terms: Term) -> Term:
        text = template.format(*(f"({term})" if isinstance(term, int) else term for term in terms))
        if all(isinstance(term, int) for term in terms):
            result: int = eval(text, ON_INTEGERS)
            return result
        return self.let(text)

    def total(self, terms: Iterable[tuple[Term, int]], constant: int = 0) -> Term:
        named = []
        for term, factor in terms:
            if isinstance(term, int):
                constant += term * factor
            else:
                named.append(term if factor == 1 else f"{factor} * {term}")
        parts = sorted(named) + [str(constant)] * bool(constant)
        return self.let(" + ".join(parts)) if named else constant

    def least(self, *terms: Term) -> Term:
        return self._extreme("<", terms)

    def greatest(self, *terms: Term) -> Term:
        return self._extreme(">", terms)

    def _extreme(self, beats: str, terms: tuple[Term, ...]) -> Term:
        best, *rest = sorted(set(terms), key=lambda term: (isinstance(term, str), str(term)))
        for term in rest:
            best = self.apply(f"{{0}} if {{0}} {beats} {{1}} else {{1}}", best, term)
        return best

    def choose(self, condition: Term, then: Term, otherwise: Term) -> Term:
        if isinstance(condition, int) or then == otherwise:
            return then if condition else otherwise
        return self.apply("{1} if {0} else {2}", condition, then, otherwise)

    def all(self, *conditions: Term) -> Term:
        if any(isinstance(each, int) and not each for each in conditions):
            return False
        named = sorted({each for each in conditions if isinstance(each, str)})
        return self.let(" and ".join(named)) if named else True

    def needed(self, result: str) -> tuple[list[str], set[str]]:
        """The statements that `result` depends on, and every name in them."""
        used, lines = _names_in(result), []
        for text, name in reversed(self._names.items()):
            if name in used:
                used |= _names_in(text)
                lines.append(f"{name} = {text}")
        return lines[::-1], used

    def function(self, parameters: list[str], setup: list[str], result: str) -> Callable[..., Any]:
        body = "\n ".join([*setup, *self.needed(result)[0], f"return {result}"])
        namespace = dict(ON_INTEGERS)
        exec(f"def function({', '.join(parameters)}):\n {body}", namespace)
        function: Callable[..., Any] = namespace["function"]
        return function


def _names_in(text: str) -> set[str]:
    return set(re.findall(r"[a-z]\w*", text))
