"""One baseline on one problem: verified, and timed on both clocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from portamark.measure.baselines.places import Place
from portamark.measure.comparison import identical
from portamark.measure.problem import Problem
from portamark.measure.storage import assign, working_copy
from portamark.measure.timer import Budget, sample, timed
from portamark.measure.usage import POISON
from portamark.runtime.frames import Array
from portamark.runtime.nested import map_arrays


class Application:
    """Its arrays are the harness's, less the padding of rows, which keeps Numba's loops scalar."""

    def __init__(self, problem: Problem, place: Place, function: Callable[..., Any]) -> None:
        self.problem, self.place, self._function = problem.with_serial_sums(), place, function
        self._arrays = list(problem.arrays.values())
        self._plain = {
            id(array): array
            if array.flags.c_contiguous or not (place.has_copies or array is whole)
            else working_copy(array, padded=False)
            for array, whole in zip(self._arrays, problem.resident_arrays, strict=True)
        }
        self._twins = {key: place.twin(plain) for key, plain in self._plain.items()}
        self.sent: list[Array] = []  # what a caller would copy in and out
        self.fetched: list[Array] = []

    def _arguments(self) -> Any:
        return map_arrays(self.problem.arguments(), lambda array: self._twins[id(array)])

    def _stage(self, arrays: Iterable[Array]) -> None:
        for array in arrays:
            if (plain := self._plain[id(array)]) is not array:
                assign(plain, array)

    def _send(self, arrays: Iterable[Array]) -> None:
        for key in map(id, arrays):
            self.place.write(self._twins[key], self._plain[key])

    def _fetch(self, arrays: Iterable[Array]) -> None:
        for key in map(id, arrays):
            self.place.read(self._twins[key], self._plain[key])

    def verified(self) -> tuple[float, float | None]:
        """One call on poisoned inputs: its seconds with the data resident, and its answer."""
        self.problem.restore()
        self._stage(self._arrays)
        self._send(self._arrays)
        arguments, writable = self._arguments(), [a for a in self._arrays if a.flags.writeable]
        seconds, result = timed(
            lambda: self.place.call(self._function, arguments), self.place.finish
        )
        if self.place.has_copies:
            before = {id(array): array.copy() for array in writable}
            self.sent = [array for array in self._arrays if not _is_all_poison(array)]
            self._fetch(writable)
            self.fetched = [a for a in writable if not identical(self._plain[id(a)], before[id(a)])]
        for array in writable:
            if (plain := self._plain[id(array)]) is not array:
                assign(array, plain)
        return seconds, self.problem.verify(self._as_given(result))

    def _as_given(self, result: Any) -> Any:
        given = {id(self._twins[id(array)]): array for array in self._arrays}
        for kind in {type(twin) for twin in self._twins.values()}:
            result = map_arrays(result, lambda twin: given.get(id(twin), twin), kind)
        return self.place.on_host(result)

    def samples(self, budget: Budget, with_copies: bool = False) -> list[float]:
        """After `verified`."""
        arguments: list[Any] = []

        def prepare() -> None:
            self._stage(changed := self.problem.rewind())
            self._send(() if with_copies else changed)
            arguments[:] = self._arguments()

        def call() -> None:
            self._send(self.sent if with_copies else ())
            self.place.call(self._function, arguments)
            self._fetch(self.fetched if with_copies else ())

        return sample(call, budget, self.place.finish, prepare)


def _is_all_poison(array: Array) -> bool:
    return bool((np.ascontiguousarray(array).reshape(-1).view(np.uint8) == POISON).all())
