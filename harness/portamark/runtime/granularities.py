"""Offload granularities: each is a policy for draining the launch queue, on any device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from portamark.runtime.executor import Executor, Launch


@dataclass(frozen=True)
class Granularity:
    drain: Callable[[Executor, Sequence[Launch]], None]
    waiting: int  # launches that may wait in the queue while nothing needs their results
    needs_device_memory: bool = False


def _each_loop(executor: Executor, launches: Sequence[Launch]) -> None:
    """Copy in, launch and copy out, as a directive compiler does with no data region."""
    for launch in launches:
        executor.run(launch)
        executor.release()


def _whole_region(executor: Executor, launches: Sequence[Launch]) -> None:
    """Data stays where it is until the other side needs it."""
    for launch in launches:
        executor.run(launch)


GRANULARITIES = {
    "loop": Granularity(_each_loop, waiting=0, needs_device_memory=True),
    "region": Granularity(_whole_region, waiting=3),
}
DEFAULT_GRANULARITY = "region"
