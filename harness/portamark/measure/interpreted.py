"""The oracle at `test` size: the source, run by CPython."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from portamark.runtime.launch import Launch
from portamark.runtime.session import Session
from portamark.runtime.sites import Site


class Interpreted(Session):
    """CPython runs the loops. Only float sums differ from `py_func`: they are kept wider."""

    mode = "interpreted"

    def widen(self, site: Site, values: Sequence[Any]) -> list[Any]:
        pairs = zip(site.loop.results.values(), values, strict=True)
        return [_WideSum(value, np.longdouble(0)) if op == "+" else value for op, value in pairs]

    def narrow(self, site: Site, values: Sequence[Any]) -> list[Any]:
        return [value.value if isinstance(value, _WideSum) else value for value in values]

    def submit(self, launch: Launch) -> Sequence[Any]:
        raise AssertionError("interpreted code launches nothing")


@dataclass(frozen=True)
class _WideSum:
    """The sum as CPython has it, and what its additions rounded away."""

    plain: Any
    lost: Any  # a long double, real or complex
    __array_ufunc__ = None  # so that `x + total` comes here too

    def __add__(self, term: Any) -> _WideSum:
        return self._after(self.plain + term, _wide(term))

    def __sub__(self, term: Any) -> _WideSum:
        return self._after(self.plain - term, -_wide(term))

    __radd__ = __add__

    def _after(self, plain: Any, term: Any) -> _WideSum:
        if not isinstance(plain, float | complex | np.inexact) or not np.isfinite(plain):
            return _WideSum(plain, np.longdouble(0))
        return _WideSum(plain, self.lost + (_wide(self.plain) - _wide(plain) + term))

    @property
    def value(self) -> Any:
        return type(self.plain)(self.plain + self.lost) if self.lost else self.plain


def _wide(number: Any) -> Any:
    is_complex = isinstance(number, complex | np.complexfloating)
    return np.clongdouble(number) if is_complex else np.longdouble(number)
