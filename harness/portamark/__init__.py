"""One directive-annotated Python source, run on CUDA, OpenCL and the CPU."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from portamark.errors import (
    PortamarkError,
    SourceError,
    UnavailableError,
    UnsupportedError,
    UsageError,
)

if TYPE_CHECKING:
    from portamark.measure.baselines.declared import baseline
    from portamark.measure.given import keep_arrays, kept_arrays
    from portamark.measure.workload import Workload
    from portamark.report.frame import load_results
    from portamark.runtime.offload import offload

__all__ = [
    "PortamarkError",
    "SourceError",
    "UnavailableError",
    "UnsupportedError",
    "UsageError",
    "Workload",
    "baseline",
    "keep_arrays",
    "kept_arrays",
    "load_results",
    "offload",
]

# Imported on first use, so that the command line starts without NumPy.
_MODULES = {
    "keep_arrays": "measure.given",
    "kept_arrays": "measure.given",
    "baseline": "measure.baselines.declared",
    "load_results": "report.frame",
    "offload": "runtime.offload",
    "Workload": "measure.workload",
}


def __getattr__(name: str) -> Any:
    if name == "coarray":
        return importlib.import_module("portamark.coarray")
    if name not in _MODULES:
        raise AttributeError(f"module 'portamark' has no attribute {name!r}")
    return getattr(importlib.import_module(f"portamark.{_MODULES[name]}"), name)
