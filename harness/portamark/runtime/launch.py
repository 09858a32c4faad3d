"""One run of a loop, as sessions and granularities hand it on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from portamark.analysis.footprint import Patch, Ranges, Region
from portamark.runtime.frames import Array
from portamark.runtime.sites import Binding


class Launch:
    """Its scalars are as they were when host code reached the loop."""

    __slots__ = (
        "_regions",
        "binding",
        "evidence",
        "on_host",
        "ranges",
        "results",
        "scalars",
        "values",
    )

    def __init__(
        self,
        binding: Binding,
        values: Sequence[Any],
        scalars: tuple[Any, ...],
        ranges: Ranges,
        evidence: tuple[bool, ...],
        on_host: bool = False,
    ) -> None:
        self.binding, self.values, self.scalars = binding, values, scalars
        self.ranges, self.evidence = ranges, evidence
        self.on_host = on_host  # its `if` clause was false
        self.results: Sequence[Any] = ()  # the reduction variables, once it has run
        self._regions: Sequence[Region] | None = None

    @property
    def name(self) -> str:
        return self.binding.kernel.kernel.name

    @property
    def starts(self) -> Sequence[Any]:
        """The reduction variables before it runs."""
        return self.values[: len(self.binding.kernel.kernel.results)]

    @property
    def arrays(self) -> Sequence[Array]:
        return self.binding.arrays(self.values)

    @property
    def regions(self) -> Sequence[Region]:
        if self._regions is None:
            self._regions = self.binding.regions(self.ranges, self.scalars)
        return self._regions

    @property
    def patches(self) -> Sequence[Patch]:
        """What has to move. An array may have several, which lie within its region."""
        return self.binding.patches(self.ranges, self.scalars) or list(enumerate(self.regions))

    def over(self, ranges: Ranges, starts: Sequence[Any] = ()) -> Launch:
        """A part of the iterations. With `starts`, its reductions go on from those values."""
        values = (*starts, *self.values[len(starts) :])
        return Launch(self.binding, values, self.scalars, ranges, self.evidence, self.on_host)

    def bound_to(self, binding: Binding) -> Launch:
        return Launch(binding, self.values, self.scalars, self.ranges, self.evidence, self.on_host)
