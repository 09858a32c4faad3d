"""One text of a hand-written kernel for both precisions, and for both CUDA and OpenCL."""

from __future__ import annotations

from functools import cache
from string import Template

from portamark.codegen.dialects import CUDA, OPENCL
from portamark.errors import UsageError

_ON_GPUS = """
typedef $real real;
typedef struct __attribute__((aligned(16))) { real at[$W]; } pack;
"""
_ON_CPUS = """
typedef $real real;
typedef $real$W vec;
typedef $real$W loose __attribute__((aligned(sizeof(real))));
#define PREFETCH(place) __builtin_prefetch((const void *)(ulong)(place))
#define FENCE() __sync_synchronize()
"""


@cache
def spelt(
    text: str, backend: str, is_gpu: bool, dtype: str, lanes: int, **constants: int | str
) -> str:
    """`text` with its `$names` filled in, after the definitions of its types."""
    dialect = CUDA if backend == "cuda" else OPENCL
    words: dict[str, int | str] = {
        "kernel": dialect.kernel.format(threads=constants.get("THREADS", 256)),
        "helper": dialect.helper,
        "global": dialect.memory,
        "restrict": dialect.restrict,
        "shared": dialect.shared,
        "barrier": dialect.barrier,
        "W": lanes,
        "long": dialect.types["int64"],
        "real": dialect.types[dtype],
        "f": dialect.float32_suffix if dtype == "float32" else "",
    }
    for place, spelling in dialect.places.items():
        words |= {f"{place}_{x}": f"(int){spelling.format(n=n, x=x)}" for n, x in enumerate("xyz")}
    opening = dialect.extensions.get(str(words["real"]), "") + (_ON_GPUS if is_gpu else _ON_CPUS)
    try:
        return Template(opening + text).substitute(words | constants)
    except KeyError as missing:
        raise UsageError(f"the kernel's `${missing.args[0]}` is given no value") from None
