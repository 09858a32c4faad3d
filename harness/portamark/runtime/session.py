"""One call of an offloaded function, or a `resident` block of them, on one device."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from types import MethodType
from typing import Any, ClassVar

from portamark.analysis.footprint import Ranges
from portamark.errors import SourceError
from portamark.language.barriers import SESSION
from portamark.language.directives import Clause
from portamark.language.host import HostFunction, Mode
from portamark.language.loops import Loop
from portamark.runtime.clauses import Claim, arrays_of
from portamark.runtime.frames import Array
from portamark.runtime.kernels import Build
from portamark.runtime.sites import Binding, Site


class Compiled:
    """A function's host code in each mode, and its launch sites."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.host = HostFunction(function)
        self._sites = [Site(site) if isinstance(site, Loop) else site for site in self.host.sites]
        self._code: dict[Mode, Callable[..., Any]] = {}

    def code(self, mode: Mode) -> Callable[..., Any]:
        if mode not in self._code:
            self._code[mode] = self.host.compile(mode, self._sites)
        return self._code[mode]


class Joins:
    """A function that runs in its caller's session when an offloaded function calls it."""

    compiled: Compiled


class Session(ABC):
    """Rewritten host code calls `launch`, `callee`, `data` and `update`."""

    mode: ClassVar[Mode]

    def __init__(self) -> None:
        self.launches = 0
        self.builds: dict[Build, None] = {}  # those launched, in order
        self._claims: list[Claim] = []

    def call(self, compiled: Compiled, /, *args: Any, **keywords: Any) -> Any:
        keywords[SESSION] = self
        return compiled.code(self.mode)(*args, **keywords)

    def callee(self, function: Any) -> Any:
        if isinstance(function, Joins):
            return partial(self.call, function.compiled)
        if type(function) is MethodType and isinstance(function.__func__, Joins):
            return partial(self.call, function.__func__.compiled, function.__self__)
        return function

    def data(self, clause: Clause, *values: Any) -> Claim:
        return Claim(clause, values, self._claims)

    def update(self, clause: Clause, *values: Any) -> None:
        for array in arrays_of(clause, values):
            if clause.name == "device":
                for claim in self._claims:
                    claim.supplied(array)
                self.to_device(array)
            else:
                self.to_host(array)

    def launch(self, site: Site, span: range, roots: tuple[Any, ...]) -> Sequence[Any]:
        """Run a loop, and give the new values of its reduction variables."""
        if type(span) is not range:
            raise SourceError(
                site.loop.directive.where, "`range` is not Python's here", "rename the other"
            )
        if not span:
            return roots[: site.result_count]
        binding, values = site.bind(roots)
        scalars, ranges, evidence = binding.survey(span, values)
        if not all(ranges):
            return roots[: site.result_count]
        if self._claims:
            regions = binding.kernel.footprint.regions(*ranges, *scalars, *binding.extents)
            for claim in self._claims:
                claim.check(binding.kernel, binding.kernel.arrays(values), regions)
        self.launches += 1
        try:
            return self._launch(binding, values, scalars, ranges, evidence)
        except (struct.error, OverflowError) as error:
            raise binding.too_large(scalars) or error from None

    @abstractmethod
    def _launch(
        self,
        binding: Binding,
        values: Sequence[Any],
        scalars: tuple[Any, ...],
        ranges: Ranges,
        evidence: tuple[bool, ...],
    ) -> Sequence[Any]:
        """`values` starts with the values that the reduction variables have before the loop."""

    # Sessions on the host's own memory have nothing to do for the rest.

    def to_host(self, array: Array, writes: bool = False, fills: bool = False) -> None:  # noqa: B027
        """Make `array` current for host code, which may then change it if it `writes`."""

    def to_device(self, array: Array) -> None:  # noqa: B027
        """Make `array` current on the device."""

    def keep(self, arrays: Sequence[Array]) -> None:  # noqa: B027
        """Put these arrays on the device, and leave them there between calls."""

    def hand_back(self) -> None:  # noqa: B027
        """Make every array current for host code, which may change any of them."""

    def end_call(self) -> None:  # noqa: B027
        """Hand back the arrays that are not kept."""

    def finish(self) -> None:  # noqa: B027
        """Wait for every launch so far."""

    def close(self) -> None:  # noqa: B027
        """Hand everything back, and free the device's memory."""
