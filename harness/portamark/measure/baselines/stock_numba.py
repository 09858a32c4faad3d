"""An offloaded function's own source under stock Numba.

Numba gets the whole function where it can compile it. Otherwise the host code stays Python, and
each directive loop is a compiled function of its own.
"""

from __future__ import annotations

import ast
import contextlib
import copy
import hashlib
import sys
import textwrap
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from portamark.backends import host as machine
from portamark.backends.cpu.device import CpuDevice
from portamark.backends.targets import find_target, open_device
from portamark.cache import cache_folder
from portamark.errors import UnsupportedError
from portamark.files import write_atomically
from portamark.language.captures import global_of
from portamark.language.host import HostFunction
from portamark.language.loops import Loop
from portamark.language.source import Source, names
from portamark.measure.baselines.pranges import as_prange
from portamark.runtime.cooperation import Cooperative
from portamark.runtime.offload import Offloaded

_OPTIONS = {"fastmath": True, "error_model": "numpy"}
_LIBRARIES = ("numpy", "numba", "portamark")
_registered: set[types.FunctionType] = set()


class StockNumba(Cooperative):
    """`definition` names all that the code depends on, and lets Numba cache it on disk."""

    def __init__(
        self,
        function: Offloaded[..., Any],
        definition: str | None = None,
        family: dict[object, StockNumba] | None = None,
    ) -> None:
        self._family = {} if family is None else family
        self._family[function] = self
        self._host, self._definition = function.compiled.host, definition
        self._by_types: dict[object, Callable[..., Any]] = {}
        self._used: dict[str, None] = {}
        self._known = _values_named_by(self._host.function)
        for named in self._known.values():
            if isinstance(named, Offloaded) and named not in self._family:
                StockNumba(named, definition, self._family)
        self._atomic = _register_helpers(self._known)
        self._whole: Any = None
        self._outlined: Any = None

    @property
    def text(self) -> str:
        """The code that has run, of this function and those that it calls."""
        return "\n\n".join(text for each in self._family.values() for text in each._used)

    def run(self, *args: Any, **keywords: Any) -> Any:
        kinds = (*map(type, args), *keywords)
        if (chosen := self._by_types.get(kinds)) is not None:
            return chosen(*args, **keywords)
        from numba.core.errors import NumbaError, NumbaWarning

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NumbaWarning)  # that a function has no parallel loop
            chosen = self._by_types[kinds] = self._chosen(args, keywords)
            try:
                return chosen(*args, **keywords)
            except NumbaError as error:
                raise UnsupportedError(f"stock Numba cannot compile it: {_gist(error)}") from None

    def _chosen(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        import numba

        with contextlib.suppress(Exception):  # nothing has run, and Numba raises many kinds
            whole = self._jitted()
            if not keywords and list not in map(type, args):  # Numba would copy it in and out
                whole.compile(tuple(map(numba.typeof, args)))
                self._note_whole()
                return whole
        text = self._outlined_text()
        self._used[text] = None
        self._outlined = self._outlined or self._loaded(text, lambda callee: callee.run)
        return self._outlined

    def _note_whole(self) -> None:
        if (text := self._whole_text()) not in self._used:
            self._used[text] = None
            for named in self._known.values():
                if isinstance(named, Offloaded):
                    self._family[named]._note_whole()

    def _jitted(self) -> Any:
        self._whole = self._whole or self._loaded(self._whole_text(), StockNumba._jitted)
        return self._whole

    def _whole_text(self) -> str:
        return "@_jit\n" + _with_loops(self._host, self._pranged)

    def _pranged(self, loop: Loop) -> list[ast.stmt]:
        return as_prange(loop, any(use.id in self._atomic for use in names(loop.node, ast.Load)))

    def _outlined_text(self) -> str:
        kernels, local = [], self._host.source.local_names - set(self._known)

        def called(loop: Loop) -> list[ast.stmt]:
            bounds = {use.id for use in names(loop.node.iter, ast.Load)}
            taken = ", ".join(sorted(local & {*loop.captures.roots, *bounds}))
            given = "".join(f"{name}, " for name in loop.results)
            body = "\n".join([*map(ast.unparse, self._pranged(loop)), f"return {given}"])
            kernels.append(f"@_jit\ndef _{loop.name}({taken}):\n{textwrap.indent(body, '    ')}")
            return ast.parse(f"{given}{'= ' * bool(given)}_{loop.name}({taken})").body

        host_code = _with_loops(self._host, called)
        return "\n\n".join([*kernels, host_code])

    def _loaded(self, text: str, callee: Callable[[StockNumba], Any]) -> Any:
        numba = _numba_on_our_threads()
        threads, home = len(machine.usable_cores()), self._host.function.__module__
        key = text, self._definition, threads, _OPTIONS, home  # a cached helper imports its module
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
        module = types.ModuleType(f"stock_numba_{digest}")
        path, caches = cache_folder() / "numba" / f"{module.__name__}.py", False
        if self._definition:
            with contextlib.suppress(OSError):  # Numba's cache needs a file, and its module
                if not path.exists():
                    write_atomically(path, text.encode())
                sys.modules[module.__name__], caches = module, True
        space = vars(module)
        for name, value in self._known.items():
            space[name] = callee(self._family[value]) if isinstance(value, Offloaded) else value
        space |= {"_np": np, "prange": numba.prange, "_threads": threads}
        space["_jit"] = numba.njit(parallel=True, cache=caches, **_OPTIONS)
        exec(compile(text, path, "exec", dont_inherit=True), space)
        return space[self._host.source.tree.name]


def _numba_on_our_threads() -> Any:
    """Its OpenMP layer is its quickest, and runs on the CPU backend's own bound threads."""
    device = open_device(find_target("cpu"))  # it counts the cores before any binding
    import numba

    if isinstance(device, CpuDevice) and device.team.runtime == "OpenMP":
        numba.config.THREADING_LAYER = "omp"
    numba.set_num_threads(min(len(machine.usable_cores()), numba.config.NUMBA_NUM_THREADS))
    return numba


def _gist(error: Exception) -> str:
    lines = (line.strip() for line in str(error).splitlines())
    return next((line for line in lines if line and not line.startswith("Failed in")), "")[:200]


def _values_named_by(function: types.FunctionType) -> dict[str, Any]:
    tree, known = Source(function.__code__).tree, {}
    local = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
    for name in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - local:
        with contextlib.suppress(AttributeError, ValueError):
            known[name] = global_of(function, name)
    return dict(sorted(known.items()))


def _register_helpers(known: dict[str, Any], seen: tuple[object, ...] = ()) -> set[str]:
    """Let Numba compile the plain functions among these. Give those that hold an `atomic`."""
    from numba.extending import register_jitable

    atomic = set()
    for name, helper in known.items():
        if not isinstance(helper, types.FunctionType) or helper in seen:
            continue
        if helper.__module__.partition(".")[0] in (*_LIBRARIES, *sys.stdlib_module_names):
            continue
        if helper not in _registered:
            _registered.add(register_jitable(**_OPTIONS)(helper))
        directives = (each for group in Source(helper.__code__).before.values() for each in group)
        inner = _register_helpers(_values_named_by(helper), (*seen, helper))
        if inner or any(directive.name == "atomic" for directive in directives):
            atomic.add(name)
    return atomic


def _with_loops(host: HostFunction, replaced: Callable[[Loop], list[ast.stmt]]) -> str:
    """The function's text, with no decorators and annotations, and each directive loop replaced."""
    copies: dict[int, Any] = {}
    tree = copy.deepcopy(host.source.tree, copies)
    loops = {copies[id(loop.node)]: loop for loop in host.loops}

    class Replacing(ast.NodeTransformer):
        def visit_For(self, node: ast.For) -> Any:
            return replaced(loops[node]) if node in loops else self.generic_visit(node)

        def visit_arg(self, node: ast.arg) -> Any:
            return ast.arg(node.arg)

    tree.decorator_list, tree.returns = [], None
    return ast.unparse(Replacing().visit(tree))
