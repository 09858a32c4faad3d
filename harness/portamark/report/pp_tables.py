"""PP and its relatives for each problem, each group and the suite, with bootstrap intervals."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from portamark.report import applications, metrics
from portamark.report.applications import FAILURES, MEASURES, Cell, PlatformSet
from portamark.report.frame import SAMPLES
from portamark.report.selection import grouped

Draws = NDArray[np.float64]
Texts = Callable[[str], str | None]

SUITE = "suite"
PARTIAL = "partial"  # some of a group's workloads have no efficiency on the platform
_ENDS = [(1 - metrics.CONFIDENCE) / 2, (1 + metrics.CONFIDENCE) / 2]
_UNKNOWN = np.full(metrics.RESAMPLES, np.nan)
_KEYS = ["scope", "workload", "problem", "application"]
_CELL_COLUMNS = [
    *_KEYS, "platform", "status", "efficiency", "low", "high", "workloads", "choice", "winner",
    "row",
]  # fmt: skip
_TABLE_COLUMNS = [
    *_KEYS, "workloads", "pp", "pp_supported", "low", "high", "supported", "platforms",
    "pp_arithmetic", "arithmetic_low", "arithmetic_high", "cascade", "source_divergence",
    "generated_divergence",
]  # fmt: skip


@dataclass(frozen=True)
class Portability:
    """`scope` is `problem`, `group` or `suite`, and `workload` names the workload or the group."""

    platforms: PlatformSet
    kind: str
    measure: str
    cells: pd.DataFrame  # a row for each application on each platform
    table: pd.DataFrame  # a row for each application; `low` and `high` bound `pp_supported`


@dataclass
class _Sum:
    """An application on one platform, over one problem or over a group's workloads."""

    statuses: set[str] = field(default_factory=set)
    count: int = 0
    inverse: float = 0.0  # of the efficiencies, for their harmonic mean
    inverse_draws: Draws | float = 0.0

    def add(self, cell: Cell, draws: Draws) -> None:
        self.statuses.update(cell.status.split(", "))
        if cell.efficiency > 0:
            self.count += 1
            self.inverse += 1 / cell.efficiency
            self.inverse_draws = self.inverse_draws + 1 / draws

    def outcome(self) -> tuple[str, float, Draws]:
        if failures := [status for status in FAILURES if status in self.statuses]:
            return ", ".join(failures), 0.0, _UNKNOWN
        if not self.count:
            return ", ".join(sorted(self.statuses)), math.nan, _UNKNOWN
        status = "ok" if self.statuses == {"ok"} else PARTIAL
        return status, self.count / self.inverse, np.asarray(self.count / self.inverse_draws)


@dataclass
class _Pool:
    sums: dict[str, _Sum] = field(default_factory=dict)
    divergences: list[float] = field(default_factory=list)  # one for each workload


def portability(
    frame: pd.DataFrame,
    kind: str | None = None,
    measure: str = "total",
    platforms: Sequence[str] | PlatformSet | None = None,
    texts: Texts | None = None,
) -> Portability:
    """The PP tables of a frame of results. The arguments are those of `efficiencies`.

    `texts` gives generated code by its hash, as `Store.text` does, for its divergence.
    """
    if not isinstance(platforms, PlatformSet):
        platforms = applications.platform_set(frame, platforms)
    kind = kind or applications.kinds_for(platforms)[0]
    leading = {each[0] for each in applications.ranked_problems(frame, platforms).values()}
    tables, pools = _Tables(), dict[tuple[str, str, str], _Pool]()
    divergence = _divergence(frame, texts)
    for cells, draws in _drawn(frame, kind, measure, platforms):
        first, apart = cells[0], divergence(cells)
        tables.add_problem(cells, draws, apart)
        # A granularity that applies to a workload nowhere says nothing about portability.
        applies = {cell.status for cell in cells} - {applications.NO_RECORD} != {"unsupported"}
        if first.problem in leading and applies:
            for scope, name in (("group", first.group), (SUITE, SUITE)):
                pool = pools.setdefault((scope, name, first.application), _Pool())
                pool.divergences.append(apart)
                for cell, own in zip(cells, draws, strict=True):
                    pool.sums.setdefault(cell.platform, _Sum()).add(cell, own)
    for (scope, name, application), pool in sorted(pools.items()):
        tables.add_pool((scope, name, "", application), pool)
    cells_frame = pd.DataFrame(tables.cells, columns=_CELL_COLUMNS)
    table = pd.DataFrame(tables.rows, columns=_TABLE_COLUMNS)
    return Portability(
        platforms, kind, measure, cells_frame.assign(measure=measure), table.assign(measure=measure)
    )


def _drawn(
    frame: pd.DataFrame, kind: str, measure: str, platforms: PlatformSet
) -> Iterator[tuple[list[Cell], list[Draws]]]:
    """Each application's cells of one problem, with the bootstrap draws of their efficiencies."""
    clock = MEASURES[measure].clock
    samples, seconds = frame[SAMPLES[clock]].to_dict(), frame[clock].to_dict()

    @functools.lru_cache(maxsize=1024)
    def medians(row: int) -> Draws:
        enough = len(samples[row]) >= metrics.LEAST_SAMPLES
        return metrics.resampled_medians(samples[row]) if enough else _UNKNOWN

    def draws(cell: Cell) -> Draws:
        if not cell.efficiency > 0:
            return _UNKNOWN
        own = medians(cell.row)
        if measure == "architectural":  # the ceiling is taken as exact
            return np.asarray(cell.efficiency * seconds[cell.row] / own)
        return np.minimum(medians(cell.winner_row) / own, 1.0)

    for cells in applications.cells_by_problem(frame, kind, measure, platforms):
        for own in grouped(cells, lambda cell: cell.application).values():
            yield own, [draws(cell) for cell in own]


def _divergence(frame: pd.DataFrame, texts: Texts | None) -> Callable[[list[Cell]], float]:
    """That of the generated code behind some cells: NaN without two of them, or all their code."""
    digests = frame.code.to_dict()

    @functools.lru_cache(maxsize=1024)
    def lines(digest: str) -> frozenset[str]:
        text = texts(digest) if texts else None
        return frozenset(filter(None, map(str.strip, (text or "").splitlines())))

    @functools.cache
    def of_code(code: tuple[str, ...]) -> float:
        sets = [lines(digest) for digest in code]
        return metrics.code_divergence(sets) if len(sets) > 1 and all(sets) else math.nan

    return lambda cells: of_code(tuple(sorted(digests[c.row] for c in cells if c.efficiency > 0)))


class _Tables:
    def __init__(self) -> None:
        self.cells: list[tuple[Any, ...]] = []
        self.rows: list[tuple[Any, ...]] = []

    def add_problem(self, cells: list[Cell], draws: list[Draws], divergence: float) -> None:
        key = "problem", cells[0].workload, cells[0].problem, cells[0].application
        ends = self._add_row(key, 1, [cell.efficiency for cell in cells], draws, divergence)
        self.cells += [
            (*key, c.platform, c.status, c.efficiency, *end, 1, c.choice, c.winner, c.row)
            for c, end in zip(cells, ends, strict=True)
        ]

    def add_pool(self, key: tuple[str, ...], pool: _Pool) -> None:
        statuses, values, draws = zip(*(each.outcome() for each in pool.sums.values()), strict=True)
        known = [each for each in pool.divergences if not math.isnan(each)]
        divergence = statistics.fmean(known) if known else math.nan
        count = len(pool.divergences)
        ends = self._add_row(key, count, values, draws, divergence, PARTIAL in statuses)
        self.cells += [
            (*key, platform, status, value, *end, each.count, "", "", -1)
            for (platform, each), status, value, end in zip(
                pool.sums.items(), statuses, values, ends, strict=True
            )
        ]

    def _add_row(
        self,
        key: tuple[str, ...],
        workloads: int,
        values: Sequence[float],
        draws: Sequence[Draws],
        divergence: float,
        partial: bool = False,
    ) -> list[list[float]]:
        """Add an application's row, and return the interval of each of its efficiencies."""
        known = [None if math.isnan(value) else value for value in values]
        supported = [own for value, own in zip(known, draws, strict=True) if value]
        means = [_UNKNOWN] * 2
        if supported:
            matrix = np.array(supported)
            means = [1 / (1 / matrix).mean(axis=0), matrix.mean(axis=0)]
        # Sorted first, which is several times quicker than the selection that `quantile` makes.
        ordered = np.sort([*means, *draws], axis=1)
        harmonic, arithmetic, *ends = np.quantile(ordered, _ENDS, axis=1).T.tolist()
        strict = metrics.pp(known + [None] * partial)
        pp, count = metrics.pp_supported(known)
        numbers = (math.nan if n is None else n for n in (strict, pp, metrics.pp_arithmetic(known)))
        strict, pp, mean = numbers
        is_other = key[-1].endswith((applications.IMPORTED, applications.BASELINE))
        source = math.nan if is_other else 0.0
        self.rows.append((
            *key, workloads, strict, pp, *harmonic, count, len(known), mean, *arithmetic,
            metrics.cascade(known), source, divergence,
        ))  # fmt: skip
        return list(ends)
