"""The best parameters that `portamark tune` found, for each target on this machine."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

from portamark import cache
from portamark.backends.device import Target
from portamark.transform.tuning import PARAMETERS

_KIND = "tuned"


class Subject(NamedTuple):
    """What was tuned. The best tile for one size or precision is not that for another."""

    definition: str
    parameters: Mapping[str, int | float]
    precision: str
    layout: str
    offload: str


def _key(target: Target, subject: Subject) -> object:
    ordered = subject._replace(parameters=dict(sorted(subject.parameters.items())))
    return target.name, target.device, target.versions, tuple(ordered)


def tuned_for(target: Target, subject: Subject) -> dict[str, int] | None:
    """None if it was never tuned, and empty if the defaults won."""
    values: dict[str, int] | None = json.loads(cache.fetch(_KIND, _key(target, subject)) or "null")
    known = (n in PARAMETERS and v in PARAMETERS[n].values for n, v in (values or {}).items())
    return values if all(known) else None


def keep_tuned(target: Target, subject: Subject, values: dict[str, int] | None) -> bool:
    """Tell whether it is stored, which it is not where the folder is full or read-only."""
    cache.keep(_KIND, _key(target, subject), json.dumps(values).encode())
    return tuned_for(target, subject) == values
