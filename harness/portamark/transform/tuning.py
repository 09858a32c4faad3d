"""The parameters that `portamark tune` searches. None of them may change a result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from portamark.errors import UsageError, require_known


class Parameter(NamedTuple):
    """Its values are the powers of two from `least` to `most`."""

    least: int
    most: int

    @property
    def values(self) -> list[int]:
        return [self.least << k for k in range((self.most // self.least).bit_length())]


PARAMETERS = {
    "block": Parameter(32, 1024),  # threads in a GPU's group
    "tile": Parameter(32, 16384),  # KiB of cache that a CPU thread's tiles are made for
    "vector": Parameter(16, 64),  # bytes in a CPU's vector
    "unroll": Parameter(1, 16),  # independent vectors of a CPU thread, or elements of a GPU's
    "chunk": Parameter(1, 256),  # MiB of copies in a chunk of `streamed`
    "time_tile": Parameter(2, 64),  # the most launches that `fused` tiles across
}


@dataclass(frozen=True)
class Tuning:
    """Values that replace defaults. It notes what it is asked, so a search can skip the rest."""

    values: tuple[tuple[str, int], ...] = ()
    defaults: dict[str, set[int]] = field(default_factory=dict, compare=False, repr=False)

    @staticmethod
    def of(values: Mapping[str, int]) -> Tuning:
        if not isinstance(values, Mapping):
            raise UsageError('`tuning` maps names to numbers, as in `{"unroll": 8}`')
        for name, value in values.items():
            allowed = PARAMETERS[require_known("tuning parameter", name, PARAMETERS)]
            if type(value) is not int or value not in allowed.values:
                raise UsageError(
                    f"`{name}` is a power of two from {allowed.least} to {allowed.most}, "
                    f"not {value!r}"
                )
        return Tuning(tuple(sorted(values.items())))

    def choose(self, name: str, default: int) -> int:
        self.defaults.setdefault(name, set()).add(default)
        return dict(self.values).get(name, default)
