"""How CUDA and OpenCL spell the same C. Neither text needs a header."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from portamark.ir.functions import OPERATOR_NAMES


@dataclass(frozen=True)
class Dialect:
    kernel: str
    helper: str
    memory: str  # qualifies a pointer to device memory
    restrict: str
    shared: str
    shared_memory: str  # qualifies a pointer to that
    types: Mapping[str, str]
    before_flag_loops: tuple[str, ...]  # above a loop in which a branch decides a boolean
    before_rolled_loops: tuple[str, ...]
    has_vectors: bool  # otherwise a wide load is of a struct
    long_suffix: str
    float32_suffix: str  # of mathematical functions
    infinity: str
    nan: str
    places: Mapping[str, str]  # {n} is the axis's number and {x} its letter
    barrier: str
    reads_whole: bool  # a volatile load is atomic. In OpenCL it would be a race
    compare_and_swap: Mapping[int, str]  # by size
    atomics: Mapping[tuple[str, str], str]  # by operator and type
    extensions: Mapping[str, str]  # a word in the text, and the line that it needs


_SMALL_TYPES = {
    "bool": "bool",
    "int16": "short",
    "int32": "int",
    "float32": "float",
    "float64": "double",
}
_ATOMIC_NAMES = {op: name for op, name in OPERATOR_NAMES.items() if op != "*"}

CUDA = Dialect(
    kernel='extern "C" __global__ void __launch_bounds__({threads})',
    helper="static __device__ inline",
    memory="",
    restrict="__restrict__",
    shared="__shared__",
    shared_memory="",
    types=_SMALL_TYPES
    | {"int8": "signed char", "uint8": "unsigned char", "uint16": "unsigned short"}
    | {"uint32": "unsigned", "int64": "long long", "uint64": "unsigned long long"},
    before_flag_loops=(),
    before_rolled_loops=("#pragma unroll 1",),
    has_vectors=False,
    long_suffix="LL",
    float32_suffix="f",
    infinity="__int_as_float(0x7f800000)",
    nan="__int_as_float(0x7fc00000)",
    places={
        "thread": "threadIdx.{x}",
        "threads": "blockDim.{x}",
        "group": "blockIdx.{x}",
        "groups": "gridDim.{x}",
    },
    barrier="__syncthreads()",
    reads_whole=True,
    compare_and_swap={4: "atomicCAS", 8: "atomicCAS"},
    atomics={
        (op, kind): f"atomic{name.title()}"
        for op, name in _ATOMIC_NAMES.items()
        for kind in ("int32", "uint32", "uint64", "int64")
    }
    | {("+", "float32"): "atomicAdd", ("+", "float64"): "atomicAdd"}
    | {("=", kind): "atomicExch" for kind in ("int32", "uint32", "uint64", "int64", "float32")},
    extensions={},
)

OPENCL = Dialect(
    kernel="__kernel void",
    helper="static inline",
    memory="__global ",
    restrict="restrict",
    shared="__local",
    shared_memory="__local ",
    types=_SMALL_TYPES
    | {"int8": "char", "uint8": "uchar", "uint16": "ushort"}
    | {"uint32": "uint", "int64": "long", "uint64": "ulong"},
    # Intel's loop vectoriser crashes on some of them, even if the booleans are declared `int`.
    before_flag_loops=("#pragma clang loop vectorize(disable)",),
    before_rolled_loops=(),
    has_vectors=True,
    long_suffix="L",
    float32_suffix="",
    infinity="INFINITY",
    nan="NAN",
    places={
        "thread": "get_local_id({n})",
        "threads": "get_local_size({n})",
        "group": "get_group_id({n})",
        "groups": "get_num_groups({n})",
    },
    barrier="barrier(CLK_LOCAL_MEM_FENCE)",
    reads_whole=False,
    compare_and_swap={4: "atomic_cmpxchg", 8: "atom_cmpxchg"},
    atomics={
        (op, kind): f"atomic_{name}"
        for op, name in _ATOMIC_NAMES.items()
        for kind in ("int32", "uint32")
    }
    | {("+", "int64"): "atom_add", ("+", "uint64"): "atom_add"}
    | {("=", kind): "atomic_xchg" for kind in ("int32", "uint32", "float32")}
    | {("=", kind): "atom_xchg" for kind in ("int64", "uint64")}
    | {("read", kind): "atomic_or" for kind in ("int32", "uint32")}
    | {("read", kind): "atom_add" for kind in ("int64", "uint64")},
    extensions={
        "double": "#pragma OPENCL EXTENSION cl_khr_fp64 : enable",
        "atom_": "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable",
    },
)
