"""One workload at one size: its inputs, and what any variant must make of them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from portamark.cache import cached
from portamark.errors import PortamarkError, UsageError
from portamark.measure.catalogue import Entry
from portamark.measure.comparison import Tolerance, identical, mismatch
from portamark.measure.interpreted import Interpreted
from portamark.measure.reference import Reference
from portamark.measure.sensitivity import TRIALS, Disturbed, allowances
from portamark.measure.storage import assign, can_move, named_arrays, working_copy
from portamark.measure.usage import Usage
from portamark.measure.workload import Inputs, Parameters, Workload
from portamark.runtime.frames import Array, base_of
from portamark.runtime.nested import map_arrays
from portamark.runtime.offload import one_session_only
from portamark.transform.schedule import is_float_sum

SEED = 2027


class WrongResultError(PortamarkError):
    """A variant did not compute what the source does."""


class Problem:
    """Making one runs the sequential build. `against_cpython` then makes CPython the oracle."""

    def __init__(
        self,
        workload: Workload,
        parameters: Parameters,
        precision: str,
        inputs: Inputs,
        padded: bool,
    ) -> None:
        self.workload, self._parameters = workload, parameters
        self._is_main = inputs is workload.inputs
        self._given = inputs(np.random.default_rng(SEED), np.dtype(precision).type, **parameters)
        given = named_arrays(workload.function.py_func, self._given)
        moved = {name for name, array in given.items() if can_move(array, list(given.values()))}
        self.arrays = {n: working_copy(a, padded) if n in moved else a for n, a in given.items()}
        self._moved = moved
        self._first = {n: a if n in moved else a.copy() for n, a in given.items()}
        self._working = {id(given[name]): array for name, array in self.arrays.items()}
        self.data_bytes = sum(array.nbytes for array in given.values())
        self.usage = Usage(list(self.arrays.values()))
        self.reference = Reference(self.usage)
        with one_session_only():
            result = self.reference.call(workload.function.compiled, *self.arguments())
        self._learn(result)
        counts, (arrays, numbers) = (
            self.reference.counts,
            workload.tolerances(parameters, precision),
        )
        self._tolerance = Tolerance(precision, arrays, numbers, counts.summed_flops)
        self._built = {name: self._wanted[name] for name in self._changed}, self._outcome(result)
        self._trials = TRIALS if counts.launches > 1 and None in (arrays, numbers) else 0
        if not self.reference.ledger.launches:
            raise UsageError(
                "the function launches no loop at this size, so there is nothing to measure"
            )
        if not self._changed and self._result is None:
            raise UsageError(
                "the function changes no argument and returns nothing, so it cannot be verified"
            )

    @property
    def work(self) -> tuple[int, int]:
        """The bytes and flops of one call, of the whole problem."""
        return self.reference.counts.bytes, self.reference.counts.flops

    def with_serial_sums(self) -> Problem:
        """For a baseline. A library adds a reduction's terms in long runs, which round more."""
        terms = [
            work.iterations / work.launches
            for each, work in self.reference.counts.loops.items()
            if any(map(is_float_sum, each.kernel.reductions))
        ]
        summed_flops = self._tolerance.summed_flops + max(terms, default=0)
        problem = copy.copy(self)
        problem._tolerance = replace(self._tolerance, summed_flops=summed_flops)
        return problem

    def _learn(self, result: Any) -> None:
        """Take the arrays as they are now, and `result`, as right."""
        self._changed = [
            n for n, array in self.arrays.items() if not identical(array, self._first[n])
        ]
        self._wanted = {
            n: working_copy(a, padded=False) if n in self._changed else self._first[n]
            for n, a in self.arrays.items()
        }
        self._result = map_arrays(self.by_name(result), np.copy)

    def _outcome(self, result: Any) -> dict[str, Any]:
        """What is verified besides the arrays, as it is now."""
        answer = self.workload.answer(result) if self._is_main and self.workload.expected else None
        return {
            "the result": map_arrays(self.by_name(result), np.copy),
            "the answer": None if answer is None else float(answer),
        }

    def by_name(self, result: Any) -> Any:
        """A returned argument is verified as an argument; what matters here is which it is."""
        names = {id(array): f"the array `{name}`" for name, array in self.arrays.items()}
        return map_arrays(result, lambda array: names.get(id(array), array))

    def against_cpython(self) -> None:
        """Hold the sequential build against CPython, whose values are the oracle from now on."""
        built = self._wanted, self._result
        self.restore(poison=False)
        self._learn(Interpreted().call(self.workload.function.compiled, *self.arguments()))
        if wrong := self._mismatch(*built):
            raise WrongResultError(f"the sequential build differs from CPython: {wrong}")

    @property
    def resident_arrays(self) -> list[Array]:
        """An array with gaps stays on a device only with the base that holds them."""
        return [a if n in self._moved else base_of(a) for n, a in self.arrays.items()]

    def arguments(self) -> Any:
        return map_arrays(self._given, lambda array: self._working[id(array)])

    def restore(
        self, poison: bool = True, before_writing: Callable[[Array], None] = lambda array: None
    ) -> None:
        """Put back every first value, and spoil the elements that a run must overwrite."""
        names = [
            name
            for name, array in self.arrays.items()
            if array.flags.writeable and (name in self._changed or self.usage.overwrites(array))
        ]
        for name in names:
            before_writing(self.arrays[name])
            assign(self.arrays[name], self._first[name])
        for name in names if poison else ():
            self.usage.poison(self.arrays[name])

    def rewind(self, before_writing: Callable[[Array], None] = lambda array: None) -> list[Array]:
        """Put back only what a run both reads and changes, and give those arrays."""
        names = [
            name
            for name in self._changed
            if self.arrays[name].flags.writeable
            and self.usage.reads_what_it_changes(self.arrays[name])
        ]
        for name in names:
            before_writing(self.arrays[name])
            assign(self.arrays[name], self._first[name])
        return [self.arrays[name] for name in names]

    def _mismatch(self, arrays: dict[str, Array], result: Any) -> str | None:
        pairs = [(name, array, self._wanted[name]) for name, array in arrays.items()]
        found = (self._judged(*each) for each in (("the result", result, self._result), *pairs))
        return next(filter(None, found), None)

    def _judged(self, name: str, got: Any, wanted: Any, drift: int = 0) -> str | None:
        """Before a value is called wrong, find out how far rounding moves it."""
        while (
            wrong := mismatch(name, got, wanted, replace(self._tolerance, drift=drift))
        ) and self._trials:
            self._trials -= 1
            measured = dict(self._tolerance.measured)
            for each, allowed in self._disturbed_run(self._trials):
                measured[each] = max(allowed, measured.get(each, 0.0))
            self._tolerance = replace(self._tolerance, measured=measured)
        return wrong

    def _disturbed_run(self, seed: int) -> list[tuple[str, float]]:
        """The tolerances that it justifies. The arrays are left as they were."""
        arrays, outcome = self._built
        ours = {name: self.arrays[name] for name in arrays}
        # An array that ends as it began may still be written, and disturbed.
        kept = {name: a.copy() for name, a in self.arrays.items() if a.flags.writeable}
        session = Disturbed(self.reference.counts, ours, seed)
        try:
            for name in kept:
                assign(self.arrays[name], self._first[name])
            with one_session_only():
                moved = session.call(self.workload.function.compiled, *self.arguments())
            disturbed = ours | self._outcome(moved)
            eps = float(np.finfo(self._tolerance.precision).eps)
            return list(allowances(disturbed, arrays | outcome, session.peaks, eps))
        except Exception:  # host code may raise anything; such a run justifies nothing
            return []
        finally:
            for name, values in kept.items():
                assign(self.arrays[name], values)

    def take_as_right(self) -> None:
        """Give the arrays the values that a right run leaves."""
        for name in self._changed:
            assign(self.arrays[name], self._wanted[name])

    def verify_result(self, result: Any) -> None:
        if wrong := self._judged("the result", result, self._result):
            raise WrongResultError(wrong)

    def verify(self, result: Any) -> float | None:
        """Raise `WrongResultError` unless a run that gave `result` was right. Give its answer."""
        if wrong := self._mismatch(self.arrays, self.by_name(result)):
            self._changed = list(self.arrays)  # a wrong run may have spoilt any of them
            raise WrongResultError(wrong)
        answer = self.workload.answer(result) if self._is_main else None
        if answer is None:
            return None
        known = self.workload.expected(**self._parameters) if self.workload.expected else None
        # A known answer has exact constants, and a run's are rounded the same way in every launch.
        drift = self.reference.counts.launches - 1
        if known is not None and (
            wrong := self._judged("the answer", float(answer), float(known), drift)
        ):
            raise WrongResultError(wrong)
        return float(answer) if np.isfinite(float(answer)) else None


def problems(entry: Entry, parameters: Parameters, precision: str) -> Iterator[Problem]:
    """One for each set of inputs, the timed one last. Each oracle has been held against CPython."""
    workload = entry.workload
    test = workload.sizes["test"]
    for number, inputs in enumerate((*workload.other_inputs, workload.inputs)):
        small = Problem(workload, test, precision, inputs, padded=False)
        if parameters == test:
            small.against_cpython()
            yield small
            continue
        _hold_against_cpython(small, (entry.definition, precision, number))
        yield Problem(workload, parameters, precision, inputs, padded=not small.usage.sees_storage)


def _hold_against_cpython(problem: Problem, key: object) -> None:
    def passed() -> bytes:
        problem.against_cpython()
        return b""

    cached("oracles", (key, problem.reference.texts), passed)
