"""How carefully a case is sampled."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from portamark.measure.control import control_samples
from portamark.measure.timer import Budget


@dataclass(frozen=True)
class Bench:
    """What a case that is not quick gets: patience, and the controls around its samples."""

    quick: bool
    controls: dict[str, list[float]] = field(default_factory=dict)

    def budget(self, full: Budget) -> Budget:
        return replace(full, patience=0) if self.quick else full

    def run_controls(self) -> None:
        for name, seconds in ({} if self.quick else control_samples()).items():
            self.controls.setdefault(name, []).extend(seconds)


QUICK = Bench(quick=True)
