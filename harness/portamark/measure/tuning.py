"""A search of tuning parameters, from the defaults outwards, that does not mistake noise for gain.

A machine's speed drifts, so a candidate is only ever compared with the best so far, in turns. The
last winner must then beat the defaults again in samples that had no part in choosing it.
"""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from portamark.transform.tuning import PARAMETERS

Values = dict[str, int]
Timer = Callable[[], float]  # the seconds of a call

LEAST_GAIN = 1.03
_SCREENING_TURNS = 3
# With no real difference, 11 or more of 12 turns go one way in 3 searches of 1,000.
_CONFIRMING_TURNS, _MOST_LOST = 12, 1
_FURTHEST = 2  # doublings from the default, or from a value that won


class RejectedError(Exception):
    """A candidate does not build, or is wrong."""


@dataclass
class Search:
    """What became of it."""

    best: Values = field(default_factory=dict)  # empty where the defaults stand
    gain: float = 1.0  # of the last winner over the defaults, even if it is not kept
    tried: int = 0
    untried: int = 0  # for want of time
    rejected: list[tuple[Values, str]] = field(default_factory=list)


def search(
    default: Timer,
    timer_for: Callable[[Values], Timer],
    defaults: Mapping[str, set[int]],
    seconds: float,
    earlier: Values | None = None,
) -> Search:
    """`timer_for` verifies a candidate first. `defaults` has the parameters that matter."""
    deadline, found = time.perf_counter() + seconds, Search()
    best, leader, turn_s = Values(), default, 0.0
    moves = _moves(defaults)
    waiting: list[Values] = [earlier, *moves] if earlier else moves
    seen: list[Values] = []
    while waiting:
        move = waiting.pop(0)
        if (values := best | move) in seen or values == best:
            continue
        reserve = turn_s * (_SCREENING_TURNS + _CONFIRMING_TURNS * bool(best))
        if found.tried and time.perf_counter() + reserve > deadline:
            found.untried = 1 + len(waiting)
            break
        seen.append(values)
        found.tried += 1
        try:
            timer = timer_for(values)
        except RejectedError as error:
            found.rejected.append((values, str(error)))
            continue
        started = time.perf_counter()
        gains = _duel(leader, timer, _SCREENING_TURNS, most_lost=0)
        turn_s = (time.perf_counter() - started) / len(gains)
        if min(gains) > 1 and statistics.median(gains) >= LEAST_GAIN:
            best, leader = values, timer
            onwards = _moves({name: {value} for name, value in move.items()})
            waiting += [m for m in onwards if m not in waiting and _is_new(m, defaults)]
    if best:
        gains = _duel(default, leader, _CONFIRMING_TURNS, _MOST_LOST)
        found.gain = statistics.median(gains)
        if sum(gain <= 1 for gain in gains) <= _MOST_LOST and found.gain >= LEAST_GAIN:
            found.best = best
    return found


def _moves(starts: Mapping[str, set[int]]) -> list[Values]:
    """Changes of one parameter, the nearest first, so that a short search meets every parameter."""
    ranked = [
        (min(abs(math.log2(value / start)) for start in starts[name]), order, value, name)
        for order, name in enumerate(PARAMETERS)
        if name in starts
        for value in PARAMETERS[name].values
    ]
    moves = ({name: value} for distance, _, value, name in sorted(ranked) if distance <= _FURTHEST)
    return [move for move in moves if _is_new(move, starts)]


def _is_new(move: Values, defaults: Mapping[str, set[int]]) -> bool:
    ((name, value),) = move.items()
    is_too_wide = name == "vector" and value > max(defaults[name])
    return defaults[name] != {value} and not is_too_wide


def _duel(holder: Timer, challenger: Timer, turns: int, most_lost: int) -> list[float]:
    """The challenger's gain in each turn. Each goes first in every other one."""
    gains: list[float] = []
    while len(gains) < turns and sum(gain <= 1 for gain in gains) <= most_lost:
        if len(gains) % 2:
            own = challenger()
            gains.append(holder() / own)
        else:
            gains.append(holder() / challenger())
    return gains
