"""`offload`, and the variants of an offloaded function."""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from portamark.backends.device import Device, Target
from portamark.backends.targets import find_target, offered_target, open_device
from portamark.errors import UsageError, require_known
from portamark.runtime.choices import SOURCE, parse_layout
from portamark.runtime.frames import Array
from portamark.runtime.granularities import AUTO, GRANULARITIES
from portamark.runtime.session import Compiled, Joins, Session
from portamark.runtime.setting import Setting
from portamark.transform.tuning import Tuning

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


Blocks = tuple[tuple[Setting, Session], ...]
_resident: ContextVar[Blocks | None] = ContextVar("resident", default=())


@contextlib.contextmanager
def one_session_only() -> Iterator[None]:
    """Refuse any offloaded call that does not join its caller's session."""
    token = _resident.set(None)
    try:
        yield
    finally:
        _resident.reset(token)


def resident_sessions() -> list[Session]:
    """Those of the `resident` blocks around here, the innermost last."""
    return [session for _, session in _resident.get() or ()]


def is_one_session_only() -> bool:
    return _resident.get() is None


class Resident:
    """What `with variant.resident(...) as block` gives."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def to_host(self, *arrays: Array) -> None:
        """Let plain Python read or change these arrays. The next call takes them back."""
        for array in arrays:
            self.session.to_host(array, writes=True)


class Variant(Generic[Parameters, Result]):
    """An offloaded function with its backend, device, layout and granularity chosen."""

    def __init__(self, function: Offloaded[Parameters, Result], setting: Setting) -> None:
        self.py_func, self.setting = function.py_func, setting
        self._compiled = function.compiled

    def __repr__(self) -> str:
        setting, name = self.setting, self.py_func.__name__
        return f"<{name} on {setting.device.target.name}, {setting.layout}, {setting.offload}>"

    def __call__(self, *args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        blocks, shared = _resident.get(), None
        if blocks is None:
            raise UsageError(
                f"`{self.py_func.__name__}` is called through other code, so its loops would be "
                "neither counted nor run on the target: call it from an offloaded function itself"
            )
        if blocks:
            shared = self._shared_session(blocks)
            token = _resident.set(())  # plain Python that this call runs must see current arrays
        try:
            session = shared or self.setting.open(
                self._compiled, (*args, keywords) if keywords else args
            )
            try:
                result: Result = session.call(self._compiled, *args, **keywords)
                return result
            finally:
                session.end_call() if shared else session.close()
        finally:
            if blocks:
                _resident.reset(token)

    def _shared_session(self, blocks: Blocks) -> Session | None:
        """The innermost block with this setting. Any other hands its arrays back first."""
        fitting = (
            session
            for setting, session in reversed(blocks)
            if setting == self.setting
            and not (session.mode == "direct" and self._compiled.moves_data)
        )
        shared = next(fitting, None)
        for _, session in blocks:
            if session is not shared:
                session.hand_back()
        return shared

    @contextlib.contextmanager
    def resident(self, *arrays: Array) -> Iterator[Resident]:
        """Keep these arrays on the device across calls. The host sees them when the block ends."""
        for position, array in enumerate(arrays, start=1):
            if not isinstance(array, np.ndarray):
                raise UsageError(
                    f"`resident` takes arrays, and argument {position} is a {type(array).__name__}"
                )
        blocks = _resident.get() or ()
        for _, outer in blocks:
            outer.hand_back()
        session = self.setting.open(self._compiled, arrays, is_block=True)
        token = _resident.set((*blocks, (self.setting, session)))
        try:
            session.keep(arrays)
            yield Resident(session)
        finally:
            _resident.reset(token)
            session.close()


class Offloaded(Joins, Generic[Parameters, Result]):
    """A function whose directive loops are compiled. A plain call runs them on the CPU."""

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        self.py_func, self.compiled = function, Compiled(function)
        functools.update_wrapper(self, function)

    def __repr__(self) -> str:
        return f"<offloaded function {self.py_func.__qualname__}>"

    def __reduce__(self) -> str:
        return self.py_func.__qualname__  # pickled by name, as a function is

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    @functools.cached_property
    def _default(self) -> Variant[Parameters, Result]:
        return self.variant()

    def __call__(self, *args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        return self._default(*args, **keywords)

    def variant(
        self,
        backend: str | None = None,
        layout: str | None = None,
        offload: str | None = None,
        device: str | int | None = None,
        device_memory: int | None = None,
        tuning: Mapping[str, int] | None = None,
    ) -> Variant[Parameters, Result]:
        """This function on `cpu`, `opencl`, `cuda` or `auto`. `portamark devices` names devices."""
        parse_layout(layout := layout or SOURCE)
        offload = require_known("granularity", offload or AUTO, GRANULARITIES)
        if device_memory is not None and (type(device_memory) is not int or device_memory < 1):
            raise UsageError(f"`device_memory` is a count of bytes, not {device_memory!r}")
        if backend == AUTO and offload != AUTO:
            raise UsageError(
                f'`backend="auto"` chooses the granularity too, so leave out `{offload}`'
            )
        target = offered_target(device) if backend == AUTO else find_target(backend, device)
        opened = _tuned_device(target, Tuning.of(tuning)) if tuning else open_device(target)
        setting = Setting(opened, layout, offload, device_memory, backend == AUTO)
        return Variant(self, setting)

    def resident(self, *arrays: Array) -> contextlib.AbstractContextManager[Resident]:
        return self._default.resident(*arrays)


@functools.cache
def _tuned_device(target: Target, tuning: Tuning) -> Device:
    return open_device(target).tuned(tuning)


def offload(function: Callable[Parameters, Result]) -> Offloaded[Parameters, Result]:
    """Compile the loops of `function` that have a `# pragma acc` directive. Also a decorator."""
    return function if isinstance(function, Offloaded) else Offloaded(function)
