"""Expressions in C, with the helper functions that they need. Vectors are OpenCL's."""

from __future__ import annotations

import keyword
import math
import re

from portamark import ir
from portamark.codegen import c_helpers
from portamark.codegen.dialects import Dialect
from portamark.codegen.printer import Printer, as_mask, indented, same_storage
from portamark.ir.functions import EXACT_MATH, FAULT, LIBRARY_MATH
from portamark.ir.types import INT, INT32, UINT32, UINT64

_KEYWORDS = """
    alignas alignof asm auto bitand bitor bool case catch char compl complex concept const
    constant consteval constexpr constinit decltype default delete do double enum errno explicit
    export extern fabs false float friend generic global goto half imaginary inline int kernel
    linux local long mutable namespace new noexcept nullptr operator pipe private protected public
    quad register requires restrict select short signed sizeof static stderr stdin stdout struct
    switch template this throw true typedef typeid typename typeof uchar uint ulong uniform union
    unix unsigned ushort using virtual void volatile xor any barrier dim3 threadIdx blockIdx
    blockDim gridDim warpSize read_only write_only read_write mem_fence vec_step
    math_errhandling
"""
_MATH = {name + suffix for name in (*EXACT_MATH, *LIBRARY_MATH, "fabs") for suffix in ("", "f")}
_RESERVED = re.compile(
    r"[A-Z][A-Z\d_]+[A-Z\d]"  # may be a macro
    r"|(bool|u?char|u?short|u?int|u?long|half|float|double|quad|vload|vstore)\d+(x\d+)?"
    r"|(u?int|float)\d+x\d+|\w+_(t|eq|cast|assert|local|await|return|yield|u?int\d+|float\d+)(x\d+)?"
    r"|(get|convert|atom|atomic|as|cl|cles|M|CLK)_\w+|atomic[A-Z]\w+"
)
_SYMBOLS = {"and": "&&", "or": "||"}


class CExpressions(Printer):
    def __init__(self, dialect: Dialect) -> None:
        super().__init__()
        self.dialect = dialect
        self.helpers: dict[str, str] = {}

    def is_reserved(self, name: str) -> bool:
        listed = name in _KEYWORDS.split() or name in _MATH or keyword.iskeyword(name)
        return listed or bool(_RESERVED.fullmatch(name))

    def type_name(self, kind: ir.Type) -> str:
        """A vector of booleans is one of ints, each 0 or -1."""
        if kind.lanes == 1:
            return self.dialect.types[kind.name]
        element = self.dialect.types["int32" if kind.is_bool else kind.name]
        if self.dialect.has_vectors:
            return f"{element}{kind.lanes}"
        name = f"{kind.name}x{kind.lanes}"
        fields = ", ".join(f"s{lane}" for lane in range(kind.lanes))
        self.helpers[name] = (
            f"struct alignas({kind.size * kind.lanes}) {name} {{ {element} {fields}; }};"
        )
        return name

    def whole(self, array: ir.Array, offset: ir.Expr, kind: ir.Type, qualifier: str = "") -> str:
        """An aligned vector in memory."""
        spelt = f"{self.dialect.memory}{qualifier}{self.type_name(kind)}"
        return f"*({spelt} *)({self.pointer(array, offset)})"

    def word(self, kind: ir.Type) -> str:
        return self.type_name(UINT64 if kind.size == 8 else UINT32)

    def define(self, name: str, kind: ir.Type, result: str, parameters: str, body: str) -> str:
        name = f"{name}_{kind.name}" + (f"x{kind.lanes}" if kind.lanes > 1 else "")
        head = f"{self.dialect.helper} {result} {name}({parameters}) {{"
        self.helpers.setdefault(name, "\n".join([head, *indented(body.splitlines()), "}"]))
        return name

    def function(self, name: str, kind: ir.Type) -> str:
        suffix = self.dialect.float32_suffix * (kind.name != "float64")
        if name in c_helpers.NEEDS:
            self.function(c_helpers.NEEDS[name], kind)
        if name == "abs" and not kind.is_float and kind.lanes > 1:
            spelt = self.type_name(
                kind
            )  # PoCL's own `abs` assumes that the least value never comes
            body = f"return a < ({spelt})0 ? as_{spelt}(-as_u{spelt}(a)) : a;"
            return self.define(name, kind, spelt, f"{spelt} a", body)
        if name == "pow" and kind.name == "float64" and kind.lanes > 1:
            return self.lane_by_lane("power", kind)
        found = c_helpers.template(name, kind)
        if found is None:
            return name.replace("abs", "fabs") + suffix
        words = {"T": self.type_name(kind), "W": self.word(kind), "F": suffix}
        return self.define(name, kind, words["T"], *(part.substitute(words) for part in found))

    def lane_by_lane(self, name: str, kind: ir.Type) -> str:
        """A vector operation that OpenCL has no function for."""
        result, parameters, step, frame = c_helpers.LANE_BY_LANE[name]
        words = {
            "T": self.type_name(kind),
            "E": self.type_name(kind.with_lanes(1)),
            "N": kind.lanes,
        }
        steps = "\n".join(step.format(k=lane) for lane in range(kind.lanes))
        return self.define(
            name,
            kind,
            result.format(**words),
            parameters.format(**words),
            frame.format(steps, **words),
        )

    def pointer(self, array: ir.Array, offset: ir.Expr) -> str:
        return f"{self.name(array)} + {self.operand(offset)}"

    def expression(self, node: ir.Expr) -> str:
        match node:
            case ir.Const():
                return self._constant(node)
            case ir.Var():
                return self.name(node)
            case ir.Load(array, (offset,), 1):
                return f"{self.name(array)}[{self.expression(offset)}]"
            case ir.Load(array, (offset,), aligned=True):
                return self.whole(array, offset, node.type, "const ")
            case ir.Load(array, (offset,)) if offset.type.lanes > 1:
                return self.call(self.lane_by_lane("pick", node.type), self.name(array), offset)
            case ir.Load(array, (offset,), _, _, step) if step:
                return self.call(
                    self.lane_by_lane("gather", node.type), self.pointer(array, offset), step
                )
            case ir.Load(array, (offset,), lanes):
                return self.call(f"vload{lanes}", "0", self.pointer(array, offset))
            case ir.Address(array, (offset,)):
                return f"({self.type_name(INT)})(size_t)({self.pointer(array, offset)})"
            case ir.Select(condition, then, otherwise) if condition.type.lanes == 1:
                return (
                    f"{self.operand(condition)} ? {self.operand(then)} : {self.operand(otherwise)}"
                )
            case ir.Select(condition, then, otherwise):
                bits = 32 if node.type.is_bool else node.type.size * 8
                chooser = self.call(
                    f"convert_{self.type_name(ir.Type(f'int{bits}', lanes=node.type.lanes))}",
                    condition,
                )
                return self.call("select", otherwise, then, chooser)
            case ir.Cast():
                return self._cast(node)
            case ir.Call():
                return self._call(node)
            case ir.Unary("not", operand):
                return ("!" if operand.type.lanes == 1 else "~") + self.operand(operand)
            case ir.Unary(op, operand):
                return self._narrowed(op + self.operand(operand), node.type)
            case ir.Binary():
                return self._binary(node)
        raise AssertionError(node)

    def _constant(self, node: ir.Const) -> str:
        value, kind = node.value, node.type
        if kind.is_bool:
            return str(value).lower()
        if kind.is_float:
            if math.isfinite(value):
                return f"{kind.dtype.type(value)!s}{'f' * (kind.size == 4)}"
            spelt = self.dialect.nan if math.isnan(value) else self.dialect.infinity
            return f"{'-' * (value < 0)}({self.type_name(kind)}){spelt}"
        suffix = "U" * (not kind.is_signed and kind.size >= 4) + self.dialect.long_suffix * (
            kind.size == 8
        )
        if kind.is_signed and value == kind.limits[0]:
            return f"{value + 1}{suffix} - 1"
        return f"{value}{suffix if kind != INT or abs(value) > INT32.limits[1] else ''}"

    def _narrowed(self, text: str, kind: ir.Type) -> str:
        """C computes on small integers as `int`."""
        promoted = kind.is_integer and kind.size < 4 and kind.lanes == 1
        return f"({self.type_name(kind)})({text})" if promoted else text

    def _binary(self, node: ir.Binary) -> str:
        op, left, right = node.op, node.left, node.right
        if op in ("//", "%"):
            divisor = (
                int(right.value) if isinstance(right, ir.Const) and node.type.is_integer else 0
            )
            if divisor > 0 and divisor.bit_count() == 1:
                operand = divisor.bit_length() - 1 if op == "//" else divisor - 1
                return self.expression(
                    ir.Binary(">>" if op == "//" else "&", left, ir.Const(operand, right.type))
                )
            return self.call(
                self.function("quotient" if op == "//" else "remainder", node.type), left, right
            )
        if node.type.name == "int64" and (_is_int(left) and (_is_int(right) or op in ("<<", ">>"))):
            return f"({self.type_name(node.type)}){self.operand(left)} {op} {self.operand(right)}"
        text = self.infix(node, _SYMBOLS.get(op, op))
        if op in ir.COMPARISONS and node.type.lanes > 1:
            return f"convert_{self.type_name(node.type)}({text})"
        return text

    def _cast(self, node: ir.Cast) -> str:
        value, kind = node.value, node.type
        spelt = self.type_name(kind)
        if same_storage(value.type, kind):
            return self.expression(value)
        if kind.lanes == 1:
            return f"({spelt}){self.operand(value)}"
        if kind.is_bool and value.type.lanes > 1:
            return self.operand(as_mask(value))
        if value.type.lanes > 1:
            return self.call(f"convert_{spelt}", value)
        scalar = self.type_name(INT32 if kind.is_bool else value.type)
        text = self.operand(value)
        return (
            f"({spelt})({'-' * kind.is_bool}({scalar}){text})"
            if not kind.is_float
            else f"({spelt})({text})"
        )

    def _call(self, node: ir.Call) -> str:
        name, args, dialect = node.name, node.args, self.dialect
        match name, args:
            case "thread" | "threads" | "group" | "groups", (ir.Const(axis),):
                spelt = dialect.places[name].format(n=axis, x="xyz"[int(axis)])
                return f"({self.type_name(INT)}){spelt}"
            case "barrier", _:
                return dialect.barrier
            case "fence", _:
                return "mem_fence(CLK_GLOBAL_MEM_FENCE)"
            case "prefetch", _:
                helper = self.define("prefetch", INT, "void", "long address", c_helpers.PREFETCH)
                return self.call(helper, *args)
            case "shuffle_down", _:
                return self.call("__shfl_down_sync", "0xffffffffU", *args)
            case "lane", (vector, ir.Const(lane)):
                return f"{self.operand(vector)}.s{lane}"
            case "packed", _:
                parts, spelt = ", ".join(map(self.expression, args)), self.type_name(node.type)
                return f"({spelt})({parts})" if dialect.has_vectors else f"{spelt}{{{parts}}}"
            case "any", _:
                return self.call("any", *args)
            case "slide", (one, other, ir.Const(2), ir.Const(1), ir.Const(offset)):
                halves = (f"{self.operand(v)}.{'odd' if offset else 'even'}" for v in (one, other))
                return self.call(f"({self.type_name(node.type)})", *halves)
            case "ramp", (first,):
                steps = ", ".join(map(str, range(node.type.lanes)))
                return f"(({self.type_name(node.type)})({steps}) + {self.operand(first)})"
        fault = [self.name(FAULT)] * name.startswith("checked_")
        return self.call(self.function(name, node.type), *args, *fault)


def _is_int(node: ir.Expr) -> bool:
    """Whether C gives a 64-bit value only 32 bits, because its literals are printed plain."""
    match node:
        case ir.Select(_, then, otherwise):
            return _is_int(then) and _is_int(otherwise)
        case ir.Unary(_, inner):
            return _is_int(inner)
        case ir.Cast(inner):
            return same_storage(inner.type, node.type) and _is_int(inner)
    return isinstance(node, ir.Const)
