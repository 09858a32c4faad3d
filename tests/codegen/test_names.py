"""A user's names never meet those of C, OpenCL, CUDA or the generated code."""

import numpy as np

from kernels import agree, define

NAMES = [
    "double",
    "long",
    "kernel",
    "local",
    "global_",
    "half",
    "float4",
    "uint",
    "threadIdx",
    "select",
    "sqrt",
    "sqrtf",
    "fault",
    "worker",
    "workers",
    "load",
    "store",
    "stream",
    "int64",
    "float64x8",
    "inf",
    "nan",
    "NAN",
    "M_PI",
    "M_PIf",
    "class_",
    "if_",
    "_for",
    "not_",
    "None_",
    "x",
    "x_",
    "_x",
    "x_2",
    "_",
    "π",
    "Δt",
    "数",
    "tile",
    "lane",
    "member",
    "inside",
    "min_float64",
    "vload8",
    "get_group_id",
    "size_t",
    "new",
    "this",
    "dot",
    "step",
    "length",
    "f_1",
    "address",
    "isnan",
    "signbit",
    "INFINITY",
    "I",
    "printf",
    "main",
    "image2d_t",
    "as_long8",
    "typeof",
]
F = define(
    "def flip(v):\n"
    "    taken = v\n"
    "    if v > 3:\n"
    "        taken = -v\n"
    "    return taken + v\n"
    "def f(const, restrict, unsigned):\n"
    "    # pragma acc parallel loop\n"
    "    for char in range(len(const)):\n"
    + "".join(f"        {name} = const[char] + {k}\n" for k, name in enumerate(NAMES))
    + f"        restrict[char] = math.sqrt(4) * min(unsigned, flip(x)) + {' + '.join(NAMES)}\n"
)


def test_awkward_names(target):
    agree(F, target, np.arange(-40.0, 9), np.zeros(49), 7.0)
