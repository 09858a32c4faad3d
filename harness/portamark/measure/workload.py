"""What a workload file declares."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from portamark.errors import UsageError, require_known
from portamark.runtime.choices import SOURCE, parse_layout
from portamark.runtime.granularities import GRANULARITIES, REGION
from portamark.runtime.offload import Offloaded

PRECISIONS = ("float64", "float32")
Parameters = Mapping[str, int | float]
Inputs = Callable[..., Sequence[Any]]
Declared = float | Mapping[str, float]  # a relative tolerance, or one for each precision


def _number_or_none(result: Any) -> Any:
    is_number = getattr(result, "ndim", 0) == 0 and hasattr(result, "__float__")
    return result if is_number and not np.iscomplexobj(result) else None


def _in_precision(field: str, declared: Declared | None, precision: str) -> float | None:
    if declared is None:
        return None
    each = declared if isinstance(declared, Mapping) else dict.fromkeys(PRECISIONS, declared)
    for name, value in each.items():
        require_known("precision", name, PRECISIONS)
        if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
            raise UsageError(
                f"`{field}` is a number from 0, or one for each precision, as in "
                '`{"float32": 1e-4, "float64": 1e-13}`'
            )
    return each.get(precision)


@dataclass(frozen=True)
class Workload:
    """An offloaded function with its inputs and sizes. docs/workloads.md explains each field."""

    function: Offloaded[..., Any]
    inputs: Inputs  # (rng, dtype, **parameters) gives the function's arguments
    sizes: Mapping[str, Parameters]
    _: KW_ONLY
    precisions: Sequence[str] = PRECISIONS  # the first is the default
    layouts: Sequence[str] = (SOURCE,)  # those that a run sweeps
    offloads: Sequence[str] = (REGION,)  # the granularities that a run sweeps, or "all"
    other_inputs: Sequence[Inputs] = ()  # verified too, and not timed
    answer: Callable[[Any], Any] = _number_or_none  # the headline value, from what is returned
    expected: Callable[..., float | None] | None = None  # (**parameters) gives the known answer
    tolerance: Declared | None = None  # relative, for arrays
    # Relative, for returned numbers and the answer: the same, or (**parameters) gives it.
    result_tolerance: Declared | Callable[..., Declared] | None = None
    tour: bool = False  # it stands for its group in the quick tour
    operations: Callable[..., int] | None = None  # (**parameters) gives a benchmark's own count
    from_file: Callable[[Path], Parameters] | None = None  # gives the parameters for `--input`
    # With coarrays. (images, **parameters) raises `UsageError` for a count that it cannot take.
    images: Callable[..., object] | None = None
    fields: Callable[..., Sequence[tuple[Any, Any]]] | None = None  # (*arguments): grids and arrays
    grows: str | None = None  # the parameter that weak scaling multiplies by the count of images

    def __post_init__(self) -> None:
        if not isinstance(self.function, Offloaded):
            raise UsageError("a workload's function must be decorated with `portamark.offload`")
        if not isinstance(self.sizes, Mapping) or "test" not in self.sizes:
            raise UsageError(
                'a workload needs a size that CPython can run: `sizes={"test": {...}}`'
            )
        if not self.precisions or isinstance(self.precisions, str):
            raise UsageError('`precisions` lists one or more, as in `("float32",)`')
        for precision in self.precisions:
            require_known("precision", precision, PRECISIONS)
        if not all(map(callable, (self.inputs, *self.other_inputs))):
            raise UsageError("`inputs` must be a function: `inputs(rng, dtype, **parameters)`")
        if not self.layouts or isinstance(self.layouts, str):
            raise UsageError('`layouts` lists one or more, as in `("aos", "soa")`')
        for layout in self.layouts:
            parse_layout(layout)
        if not self.offloads or (isinstance(self.offloads, str) and self.offloads != "all"):
            raise UsageError('`offloads` is "all", or lists some, as in `("region", "fused")`')
        for offload in self.granularities:
            require_known("granularity", offload, GRANULARITIES)
        for name, parameters in self.sizes.items():
            self._check_size(name, parameters)
        self.tolerances(self.sizes["test"], self.precisions[0])
        if self.grows is not None:
            require_known("parameter", self.grows, self.sizes["test"])
        for name in ("images", "fields", "operations", "from_file"):
            if not callable(getattr(self, name) or print):
                raise UsageError(
                    f"`{name}` must be a function; docs/workloads.md gives its arguments"
                )

    def _check_size(self, name: str, parameters: Parameters) -> None:
        if not isinstance(parameters, Mapping) or any(
            type(v) not in (int, float) for v in parameters.values()
        ):
            raise UsageError(f'size `{name}` must map names to numbers, as in `{{"n": 1000}}`')
        for inputs in (self.inputs, *self.other_inputs):
            try:
                inspect.signature(inputs).bind("rng", "dtype", **parameters)
            except TypeError as error:
                raise UsageError(
                    f"`inputs(rng, dtype, ...)` cannot take size `{name}`: {error}"
                ) from None

    def tolerances(self, parameters: Parameters, precision: str) -> tuple[float | None, ...]:
        """Those declared for arrays and for returned numbers. None leaves the default."""
        result = self.result_tolerance
        result = result(**parameters) if callable(result) else result
        return (
            _in_precision("tolerance", self.tolerance, precision),
            _in_precision("result_tolerance", result, precision),
        )

    @property
    def granularities(self) -> list[str]:
        return list(dict.fromkeys(GRANULARITIES if self.offloads == "all" else self.offloads))

    @property
    def default_size(self) -> str:
        return next(name for name in ("large", "small", "test") if name in self.sizes)
