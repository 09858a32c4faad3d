"""From what the user asked for to cases and targets."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from portamark.backends import host
from portamark.backends.device import Target
from portamark.backends.targets import BACKENDS, EMULATOR, discover, emulator, matching
from portamark.errors import UnavailableError, UsageError, require_known
from portamark.measure.baselines.declared import chosen_baselines
from portamark.measure.catalogue import Entry
from portamark.measure.jobs import Case
from portamark.measure.workload import PRECISIONS, Parameters
from portamark.records.schema import CUSTOM
from portamark.runtime.choices import LAYOUTS, parse_layout
from portamark.runtime.granularities import AUTO, GRANULARITIES


@dataclass(frozen=True)
class Targets:
    found: list[Target]
    missing: dict[str, str]  # for each backend that is not here, how to get it


@dataclass(frozen=True)
class Selection:
    """Each axis as the user gave it. An empty one is left to the workload."""

    backends: Sequence[str] = ()
    devices: Sequence[str] = ()
    layouts: Sequence[str] = ()
    offloads: Sequence[str] = ()
    sizes: Sequence[str] = ()
    images: Sequence[int] = ()
    threads: Sequence[int] = ()
    precisions: Sequence[str] = ()
    settings: Parameters = field(default_factory=dict)
    input: Path | None = None  # a file that takes the place of the sizes
    device_memory: int | None = None
    launcher: str | None = None
    weak: bool = False  # problems grow with the count of images
    baselines: Sequence[str] = ()  # names, `all`, or files
    untuned: bool = False

    def __post_init__(self) -> None:
        if AUTO in self.backends:
            raise UsageError(
                "a result belongs to one device, so `--backend auto` is only for `show`: "
                "name the backends, with `--offload auto`"
            )
        for kind, names, known in (
            ("backend", self.backends, BACKENDS),
            ("granularity", self.offloads, GRANULARITIES),
            ("precision", self.precisions, PRECISIONS),
        ):
            for name in names:
                require_known(kind, name, known)
        if self.input and (self.sizes or self.settings):
            raise UsageError("--input gives the whole problem: leave out --size and --set")
        if self.baselines and (self.device_memory or min(self.images, default=1) > 1):
            raise UsageError("baselines run on one image, with no --device-memory: run them apart")
        for name in self.layouts:
            parse_layout(name)
        if max(self.threads, default=0) > (cores := len(host.usable_cores())):
            raise UsageError(f"--threads {max(self.threads)} is more than the {cores} usable cores")

    def targets(self, emulate: bool) -> Targets:
        """With `emulate`, the CUDA emulator is a target too. A backend asked for must be here."""
        if not emulate and any(name.endswith(EMULATOR) for name in self.devices):
            raise UsageError("the CUDA emulator verifies and is never timed: use `portamark check`")
        found, missing = [], {}
        for backend in self.backends or BACKENDS:
            try:
                found += discover(backend)
            except UnavailableError as error:
                missing[backend] = str(error)
        if emulate and "cuda" in (self.backends or BACKENDS):
            try:
                found.append(emulator())
                missing.pop("cuda", None)
            except UnavailableError as error:
                missing["cuda"] = "; ".join(filter(None, [missing.get("cuda"), str(error)]))
        found = [target for target in found if emulate or target.timed]
        asked = {*self.backends, *(name.partition(":")[0] for name in self.devices)}
        for backend in sorted(asked & missing.keys() - {target.backend for target in found}):
            raise UnavailableError(f"{backend} is not available: {missing[backend]}")
        if self.devices:
            found = list(dict.fromkeys(t for name in self.devices for t in matching(found, name)))
        if not found:
            raise UnavailableError("only simulators were found, and they are never timed")
        return Targets(found, {} if self.devices else missing)

    def require_known_to(self, entries: Sequence[Entry]) -> None:
        """Each size and parameter must be that of some workload."""
        sizes = [entry.workload.sizes for entry in entries]
        for name in self.sizes:
            require_known("size", name, (known for each in sizes for known in each))
        for name in self.settings:
            require_known("parameter", name, (known for each in sizes for known in each["test"]))

    def cases(
        self, entries: Sequence[Entry], size: str | None = None, every_variant: bool = False
    ) -> list[Case]:
        """`size` replaces the workload's default. `every_variant` sweeps unselected axes."""
        self.require_known_to(entries)
        cases = []
        for entry in entries:
            workload = entry.workload
            sizes = [
                name
                for name in self.sizes or [size or workload.default_size]
                if name in workload.sizes
            ]
            problems = {
                repr(found): found for found in (self._sized(entry, name) for name in sizes)
            }
            axes = itertools.product(
                problems.values(),
                self.precisions or workload.precisions[: None if every_variant else 1],
                self.layouts or self._own_layouts(entry, every_variant),
                self.offloads or (list(GRANULARITIES) if every_variant else workload.granularities),
                self.images or [1],
            )
            cases += [
                Case(
                    entry,
                    *self._grown(entry, sized, images),
                    precision,
                    layout,
                    offload,
                    images,
                    self.device_memory,
                )
                for sized, precision, layout, offload, images in axes
            ]
        for case in cases:
            case.require_divisible()
        return cases

    def cases_with_baselines(
        self, entries: Sequence[Entry], size: str | None = None, every_variant: bool = False
    ) -> list[Case]:
        """Each problem's variants are followed by its baselines, which run on one image."""
        chosen, cases = chosen_baselines(entries, self.baselines), []
        for _, alike in itertools.groupby(
            self.cases(entries, size, every_variant),
            key=lambda case: (case.entry, case.parameters, case.precision),
        ):
            cases += (variants := list(alike))
            cases += map(variants[0].by, chosen[variants[0].entry.name])
        return cases

    @property
    def uses_tuning(self) -> bool:
        """Tuning is on one image with all of a device's memory, and would bend a scaling curve."""
        return not (self.untuned or self.device_memory or max(self.images, default=1) > 1)

    def _grown(
        self, entry: Entry, sized: tuple[str, Parameters], images: int
    ) -> tuple[str, Parameters]:
        if not self.weak or images == 1 or not entry.workload.images:
            return sized
        if not (name := entry.workload.grows):
            raise UsageError(f"{entry.name} has no parameter that grows, so it cannot take --weak")
        return CUSTOM, {**sized[1], name: sized[1][name] * images}

    def _own_layouts(self, entry: Entry, every_variant: bool) -> list[str]:
        more = LAYOUTS[1:] if every_variant and entry.has_fields else ()
        return list(dict.fromkeys([*entry.workload.layouts, *more]))

    def _sized(self, entry: Entry, size: str) -> tuple[str, Parameters]:
        if self.input:
            if not entry.workload.from_file:
                raise UsageError(f"{entry.name} takes no --input, as irregular.spmv does")
            return CUSTOM, entry.workload.from_file(self.input)
        parameters = dict(entry.workload.sizes[size])
        changed = {name: value for name, value in self.settings.items() if name in parameters}
        for name, value in changed.items():
            if isinstance(parameters[name], float):
                changed[name] = float(value)
            elif not isinstance(value, int) or (value < 1 <= parameters[name]):
                raise UsageError(
                    f"`{name}` of {entry.name} is a positive whole number, not {value}"
                )
        return CUSTOM if changed else size, parameters | changed
