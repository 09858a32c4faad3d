"""The cases of a night, and how much each is worth."""

from __future__ import annotations

import contextlib
import itertools
import multiprocessing
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from enum import IntEnum
from typing import NamedTuple

from portamark.backends import host
from portamark.backends.device import Target
from portamark.campaign.selection import Selection
from portamark.coarray.launcher import Launcher
from portamark.errors import PortamarkError
from portamark.measure.baselines.declared import Baseline
from portamark.measure.catalogue import Entry
from portamark.measure.jobs import Case
from portamark.runtime.granularities import REGION

_IMAGES, _TRIAL_S = 2, 10
_AXES = [each.name for each in fields(Case) if each.name not in ("entry", "size")]


class Rank(IntEnum):
    """A case that has waited this many nights is as urgent as a default that has waited one."""

    DEFAULT = 1  # on a device's first target
    OTHER_TARGET = 2
    SWEPT = 3  # a variation that the workload or the user asks for
    VARIED = 4  # any other variation of one axis on a device's first target, or a baseline
    CROSSED = 8  # only with `--all`


class Ranked(NamedTuple):
    rank: Rank
    case: Case
    target: Target


def nightly_cases(
    entry: Entry,
    selection: Selection,
    targets: Sequence[Target],
    crossed: bool = False,
    baselines: Sequence[Baseline] = (),
) -> Iterator[Ranked]:
    """Those of one workload. Each axis that the user gives starts with its default."""
    own = replace(
        selection,
        sizes=[size for size in selection.sizes if size in entry.workload.sizes],
        settings={k: v for k, v in selection.settings.items() if k in entry.workload.sizes["test"]},
    )
    if selection.sizes and not own.sizes:
        return
    asked = own.cases([entry])
    default = next((case for case in asked if case.offload == REGION), asked[0])
    if not (crossed and _inputs_are_safe(entry)):
        own = replace(own, layouts=own.layouts or entry.workload.layouts)
    first = {target.device: target for target in reversed(targets)}.values()
    for case, target in itertools.product(_cross_product(entry, own), targets):
        distance = sum(getattr(case, axis) != getattr(default, axis) for axis in _AXES)
        if distance == 0:
            yield Ranked(Rank.DEFAULT if target in first else Rank.OTHER_TARGET, case, target)
        elif distance == 1 and case in asked:
            yield Ranked(Rank.SWEPT, case, target)
        elif distance == 1 and target in first and not case.why_unsupported(target.backend):
            yield Ranked(Rank.VARIED, case, target)
        elif crossed:
            yield Ranked(Rank.CROSSED, case, target)
    for baseline, target in itertools.product(baselines, targets):
        yield Ranked(Rank.VARIED, default.by(baseline), target)


def _inputs_are_safe(entry: Entry) -> bool:
    """Finding undeclared layouts runs `inputs` here, and its crash must not end the night."""
    trial = multiprocessing.get_context("fork").Process(target=lambda: entry.has_fields)
    trial.start()
    trial.join(_TRIAL_S)
    trial.kill()
    return trial.exitcode == 0


def _cross_product(entry: Entry, selection: Selection) -> list[Case]:
    """A workload with coarrays also runs on two images, if it and the machine can."""
    if entry.workload.images and not selection.images and len(host.usable_cores()) >= _IMAGES:
        with contextlib.suppress(PortamarkError):
            Launcher(selection.launcher).words(_IMAGES)
            return replace(selection, images=[1, _IMAGES]).cases([entry], every_variant=True)
    return selection.cases([entry], every_variant=True)
