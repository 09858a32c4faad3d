"""`streamed`: a loop runs in chunks, whose copies overlap the kernels of their neighbours."""

from __future__ import annotations

from collections.abc import Sequence

from portamark.runtime import boxes
from portamark.runtime.launch import Launch
from portamark.runtime.memory import NoRoomError
from portamark.runtime.mirrored import MirroredExecutor
from portamark.runtime.mirrors import Mirror
from portamark.runtime.streaming import cuts
from portamark.runtime.streaming.pipeline import Chunk, Pipeline
from portamark.runtime.streaming.windows import run_windowed

NAME = "streamed"
_CHUNK_BYTES = 2**25  # of copies: a millisecond on a fast link, well above a chunk's cost in Python
_WORTH_HIDING = 2**22  # smaller copies, of a small share of the data, are not worth more launches
_SMALL_SHARE = 8


def streamed(
    executor: MirroredExecutor, launches: Sequence[Launch], chunks: int | None = None
) -> None:
    """There are more than `chunks` where memory is short, and one where nothing is copied."""
    for position, launch in enumerate(launches):
        applied, how = _run(executor, launch, launches[position + 1 :], chunks)
        executor.ledger.decide(launch.name, NAME, applied, how)


def _run(
    executor: MirroredExecutor, launch: Launch, later: Sequence[Launch], count: int | None
) -> tuple[bool, str]:
    if (mirrors := _mirrors(executor, launch)) is None:
        return True, _run_too_large(executor, launch, count)
    missing = executor.missing_bytes(launch)
    eager = _eager(executor, launch, mirrors, later, missing)
    moved = missing + sum(eager.values())
    reason = cuts.why_not(launch)
    is_slight = not moved or (
        not count and moved < min(_WORTH_HIDING, _used_bytes(launch) // _SMALL_SHARE)
    )
    if reason or is_slight:
        executor.run(launch)
        return False, reason or "there is little or nothing to copy"
    axis = cuts.cuts_of(launch)[0].axis
    size = executor.device.traits.tuning.choose("chunk", _CHUNK_BYTES >> 20) << 20
    chunks = [*map(Chunk, cuts.chunks(launch, axis, count or max(2, moved // size)))]
    launch.results = Pipeline(executor, launch, mirrors, eager).run(axis, chunks)
    back = ", and results go back at once" * bool(eager)
    return True, f"{_cut(launch, axis, len(chunks))}; the arrays stay on the device{back}"


def _mirrors(executor: MirroredExecutor, launch: Launch) -> list[Mirror | None] | None:
    """None if its arrays do not fit, even with the device to themselves."""
    if not executor.fits([launch]):
        if not executor.fits([launch], alone=True):
            return None
        executor.make_room(launch)
    try:
        return executor.mirrors_of(launch)
    except NoRoomError:  # not all of the device's memory is free
        return None


def _run_too_large(executor: MirroredExecutor, launch: Launch, count: int | None) -> str:
    windows = run_windowed(executor, launch, count or 2) if cuts.cuts_of(launch) else None
    if windows is None:
        reason = cuts.why_not(launch) or "even the smallest chunk uses too much"
        raise NoRoomError(executor.refusal(launch), f"It cannot be streamed: {reason}")
    how = f"{_cut(launch, windows.axis, len(windows.chunks))}, through {windows.slots} "
    how += f"buffer{'s' * (windows.slots > 1)} of {windows.slot_bytes:,} bytes"
    if windows.on_host:
        how += f"; the host runs the {len(windows.on_host)} of its trips that reach too far for one"
    return how


def _cut(launch: Launch, axis: int, count: int) -> str:
    counter = launch.binding.kernel.kernel.loops[axis].var.name.partition("#")[0]
    return f"{count} chunks along `{counter}`"


def _used_bytes(launch: Launch) -> int:
    uses = zip(launch.binding.geometries, launch.regions, strict=True)
    return sum(g.itemsize * boxes.volume(r.written or r.read or ((0, 0),)) for g, r in uses)


def _eager(
    executor: MirroredExecutor,
    launch: Launch,
    mirrors: Sequence[Mirror | None],
    later: Sequence[Launch],
    missing: int,
) -> dict[Mirror, int]:
    """The mirrors whose results the host will probably want next, and the bytes written to each.

    That is so if it wanted the last results. For the first, it is so in a loop's first launch, or
    one over new data. So a wrong guess costs one hidden copy, and never one for each time step.
    """
    eager: dict[Mirror, int] = {}
    for mirror, geometry, region in zip(
        mirrors, launch.binding.geometries, launch.regions, strict=True
    ):
        if not mirror or not region.written or mirror.asked == 0:
            continue
        size = boxes.volume(region.written) * geometry.itemsize
        if mirror.asked is None:
            build = launch.binding.kernel.build(executor.device, executor.mapper, launch.evidence)
            is_wanted = 4 * missing >= size or build not in executor.ledger.builds
        else:
            is_wanted = 2 * mirror.asked >= size
        staying = (*executor.kept, *(g for each in later for g in each.binding.geometries))
        if is_wanted and not any(mirror in executor.mirrors.overlapping(g) for g in staying):
            eager[mirror] = eager.get(mirror, 0) + size
    return eager
