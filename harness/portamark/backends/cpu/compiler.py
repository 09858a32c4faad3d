"""Generated Python to object code, through Numba."""

from __future__ import annotations

from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, compiler, lowering, registry, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager, register_pass
from numba.extending import intrinsic

from portamark import ir
from portamark.backends.cpu.team import HEADER_SLOTS
from portamark.backends.cpu.vectors import LONG, WORD
from portamark.backends.cpu.vocabulary import NAMESPACE, numba_type
from portamark.codegen.printer import identifier

_WIDEST_VECTOR = 64  # bytes
_ENTRY = llvm.FunctionType(llvm.VoidType(), [LONG.as_pointer(), LONG, LONG])


class _AlignedLower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        """Else spilt vectors straddle lines, and by chance a page, at a quarter of the speed."""
        super().pre_lower()
        self.function.attributes.add("nounwind")  # llvmlite prints none if this set is empty
        self.function.attributes.alignstack = _WIDEST_VECTOR


@register_pass(mutates_CFG=True, analysis_only=False)
class _AlignedLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "portamark_lowering"
    lowering_class = _AlignedLower


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    """Most passes have no work: the text has no closures or arrays, and a name has one type."""

    def define_pipelines(self) -> list[Any]:
        manager = PassManager("portamark")
        for each in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            typed_passes.NopythonTypeInference,
            typed_passes.AnnotateTypes,
            _AlignedLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(each)
        manager.finalize()
        return [manager]


@intrinsic  # type: ignore[untyped-decorator]
def take(typing: Any, counter: Any) -> Any:
    """The next number, for one thread only."""
    return types.int64(counter), lambda c, b, s, args: b.atomic_rmw(
        "add", *args, LONG(1), "monotonic"
    )


@intrinsic  # type: ignore[untyped-decorator]
def enter(typing: Any, entry: Any, blocks: Any, offset: Any) -> Any:
    """Run another kernel's launch on this thread."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        function = builder.inttoptr(args[0], _ENTRY.as_pointer())
        builder.call(function, [builder.gep(args[1], [args[2]]), LONG(0), LONG(1)])

    return types.none(types.int64, blocks, types.int64), emit


def compile_library(program: ir.Program, text: str, symbol: str) -> Any:
    """Numba's library, with the two entry points that `Team` calls."""
    namespace = {**NAMESPACE, "take": take, "enter": enter, "__name__": __name__}
    exec(compile(text, f"<{program.name}>", "exec"), namespace)
    arguments = (
        *(types.CPointer(numba_type(array.type.name)) for array in program.pointers),
        *(numba_type(var.type.name) for var in program.scalars),
        *(types.int64, types.int64),
    )
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.noalias = "numpy", not program.aliased
    flags.fastmath = False if program.exact else {"contract"}
    target = registry.cpu_target
    with global_compiler_lock:
        context = target.target_context
        library = context.codegen().create_library(symbol)
        library.enable_object_caching()
        function = namespace[identifier(program.name)]
        kernel = compiler.compile_extra(
            target.typing_context,
            context,
            function,
            arguments,
            types.none,
            flags,
            {},
            library,
            pipeline_class=_Pipeline,
        )
        module = library.create_ir_module(symbol)
        _add_team_entry(module, symbol, _add_entry(module, symbol, context, kernel.fndesc))
        library.add_ir_module(module)
        library.finalize()
    return library


def _slot(builder: Any, block: Any, position: int, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(block, [LONG(position)]), kind.as_pointer()))


def _add_entry(module: Any, symbol: str, context: Any, kernel: Any) -> Any:
    """`symbol(block, first, step)` runs workers `first`, `first + step`, ... of a launch."""
    entry = llvm.Function(module, _ENTRY, symbol)
    entry.attributes.add("noinline")
    builder, (block, first, step) = llvm.IRBuilder(entry.append_basic_block()), entry.args
    callee = context.declare_function(module, kernel)
    workers = _slot(builder, block, HEADER_SLOTS - 1, LONG)
    arguments = [
        _slot(builder, block, position, context.get_value_type(kind))
        for position, kind in enumerate(kernel.argtypes[:-2], start=HEADER_SLOTS)
    ]
    with cgutils.for_range_slice(builder, first, workers, step) as (worker, _):
        context.call_conv.call_function(
            builder,
            callee,
            types.none,
            kernel.argtypes,
            [*arguments, worker, workers],
            attrs=("noinline",),
        )
    builder.ret_void()
    return entry


def _add_team_entry(module: Any, symbol: str, entry: Any) -> None:
    """`symbol_team(block)` asks OpenMP, through the block's first two slots, which thread it is."""
    team = llvm.Function(
        module, llvm.FunctionType(llvm.VoidType(), [LONG.as_pointer()]), f"{symbol}_team"
    )
    builder, block = llvm.IRBuilder(team.append_basic_block()), team.args[0]
    query = llvm.FunctionType(WORD, []).as_pointer()
    answers = [
        builder.sext(builder.call(_slot(builder, block, k, query), []), LONG) for k in (0, 1)
    ]
    builder.call(entry, [block, *answers])
    builder.ret_void()
