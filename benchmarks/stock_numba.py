"""A workload's own source under stock Numba, with `prange` on each directive loop."""

from __future__ import annotations

import ast
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba

from portamark.language.host import HostFunction
from portamark.runtime.offload import Offloaded


def stock_numba(function: FunctionType) -> Callable[..., Any]:
    host = HostFunction(function)
    for loop in host.loops:
        if not loop.sequential and isinstance(loop.node.iter, ast.Call):
            loop.node.iter.func = ast.Name("prange", ast.Load())
    tree = host.source.tree
    tree.decorator_list = []
    namespace = {**function.__globals__, "prange": numba.prange}
    for name in function.__code__.co_names:
        if isinstance(helper := namespace.get(name), Offloaded):
            namespace[name] = stock_numba(helper.compiled.host.function)
        elif isinstance(helper, FunctionType):
            namespace[name] = numba.njit(fastmath=True)(helper)
    exec(ast.unparse(tree), namespace)
    compiled: Callable[..., Any] = numba.njit(parallel=True, fastmath=True)(namespace[tree.name])
    return compiled
