"""`fused`: loops merge where they can, and are then tiled across on a CPU, or replayed on a GPU."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from portamark.runtime.executor import Executor
from portamark.runtime.fusion.groups import MAX_LAUNCHES, tiling_of
from portamark.runtime.fusion.merging import merged
from portamark.runtime.fusion.passes import pass_bytes
from portamark.runtime.fusion.temporaries import only_queued
from portamark.runtime.fusion.tiles import Tiling
from portamark.runtime.launch import Launch
from portamark.runtime.ledger import Decision
from portamark.runtime.policies.plain import whole_region
from portamark.runtime.sites import remember

NAME = "fused"
WAITING = 2 * MAX_LAUNCHES - 1
_TILED = "tiled across launches, for the cache"
_APART = "no later loop depends on its near results alone"
_NO_ROOM = "their arrays do not fit on the device together"

_Group = tuple[Tiling | None, Decision]
_groups: dict[object, list[_Group]] = {}


def fused(executor: Executor, launches: Sequence[Launch]) -> None:
    ledger, is_gpu = executor.ledger, executor.device.traits.is_gpu
    if len(launches) == 1:
        ledger.decide(
            launches[0].name, NAME, False, "no other loop runs before the host needs its results"
        )
        executor.run(launches[0])
        return
    dying, position, fewer = only_queued(launches), 0, []
    while position < len(launches):
        launch, count, dropped = merged(launches[position:], dying, guards=is_gpu)
        if count > 1 and not executor.fits([launch]):
            launch, count = launches[position], 1
        if count > 1:
            parts = launches[position : position + count]
            kept = "".join(f"; `{name}` stays in registers" for name in dropped)
            ledger.decide(_names(parts), NAME, True, f"merged into one loop{kept}")
            _spare(executor, parts, [launch])
        fewer.append(launch)
        position += count
    (_replay if is_gpu else _tile)(executor, fewer)
    launches[-1].results = fewer[-1].results


def _names(launches: Sequence[Launch]) -> str:
    return ", ".join(dict.fromkeys(launch.name for launch in launches))


def _spare(executor: Executor, before: Sequence[Launch], after: Sequence[Launch]) -> None:
    if traffic := executor.ledger.traffic:
        traffic.spared += sum(pass_bytes([each]) for each in before) - pass_bytes(after)


def _tile(executor: Executor, launches: Sequence[Launch]) -> None:
    room, first = executor.room_for_tiles(), 0
    key = (
        executor.device,
        executor.mapper,
        room,
        *[(each.binding, each.ranges, each.scalars) for each in launches],
    )
    if (groups := _groups.get(key)) is None:
        remember(_groups, key, groups := [*_grouped(executor, launches)], most=256)
    for tiling, decision in groups:
        group = launches[first : (first := first + (len(tiling.loops) if tiling else 1))]
        if tiling and executor.fits(group):
            _spare(executor, group, group)
            executor.run_tiled(group, tiling)
        else:
            decision = decision._replace(applied=False, how=_NO_ROOM) if tiling else decision
            whole_region(executor, group)
        executor.ledger.decisions[decision] = None


def _grouped(executor: Executor, launches: Sequence[Launch]) -> Iterator[_Group]:
    most = min(executor.device.traits.tuning.choose("time_tile", MAX_LAUNCHES), MAX_LAUNCHES)
    while launches:
        ready = [*itertools.takewhile(executor.can_tile, launches[:most])]
        tiling = tiling_of(ready, *executor.room_for_tiles()) if len(ready) > 1 else None
        count = len(tiling.loops) if tiling else 1
        yield (
            tiling,
            Decision(_names(launches[:count]), NAME, bool(tiling), _TILED if tiling else _APART),
        )
        launches = launches[count:]


def _replay(executor: Executor, launches: Sequence[Launch]) -> None:
    plain = [launch for launch in launches if not launch.starts]
    if len(plain) > 1 and executor.replay(plain):
        executor.ledger.decide(_names(plain), NAME, True, "replayed as one graph")
    else:
        plain = []
    for launch in launches[len(plain) :]:
        executor.ledger.decide(
            launch.name, NAME, False, "no later loop depends on the same iterations alone"
        )
        executor.run(launch)
