"""Integer expressions that the host can work out, as Python text."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from portamark import ir
from portamark.ir.walk import walk


def is_computable(value: ir.Expr, known: Collection[str]) -> bool:
    """Whether `value` is integer arithmetic on these names alone."""
    for node in walk(value):
        match node:
            case ir.Load() | ir.Check("power"):
                return False
            case ir.Var(name) if name not in known:
                return False
            case ir.Call(name) if name not in ("min", "max", "abs"):
                return False
            case ir.Const(type=kind) | ir.Var(type=kind) | ir.Cast(type=kind) if kind.is_float:
                return False
    return True


def formula(value: ir.Expr, names: Mapping[str, str]) -> str:
    """Text that runs on integers with `ON_INTEGERS`, and on arrays of them with `ON_ARRAYS`."""

    def text(node: ir.Expr) -> str:
        match node:
            case ir.Const(number):
                return f"({number})"
            case ir.Var(name):
                return names[name]
            case ir.Check("index", (index, extent)):
                return f"wrap_index({text(index)}, {text(extent)})"
            case ir.Check():
                return text(node.unchecked)
            case ir.Unary("not", operand):
                return f"({text(operand)} == 0)"
            case ir.Select(condition, then, otherwise):
                return f"where({text(condition)}, {text(then)}, {text(otherwise)})"
            case ir.Cast(inner, kind) if kind.is_bool:
                return f"({text(inner)} != 0)"
        return _wrapped(exact(node), node.type)

    def exact(node: ir.Expr) -> str:
        match node:
            case ir.Cast(inner):
                return f"({text(inner)} + 0)"
            case ir.Unary(op, operand):
                return f"({op}{text(operand)})"
            case ir.Binary("//" | "%" as op, left, right) if not node.type.weak:
                return f"{'quotient' if op == '//' else 'remainder'}({text(left)}, {text(right)})"
            case ir.Binary(op, left, right):
                return f"({text(left)} {({'and': '&', 'or': '|'}).get(op, op)} {text(right)})"
            case ir.Call(name, args):
                return f"{name}({', '.join(map(text, args))})"
        raise AssertionError(node)

    return text(value)


def _wrapped(text: str, kind: ir.Type) -> str:
    return text if kind.weak or kind.is_bool else f"wrap({text}, {kind.limits[0]}, {kind.size * 8})"


def _wrap_array(value: Any, least: int, bits: int) -> Any:
    return value if bits == 64 else (value - least) % 2**bits + least


ON_INTEGERS: dict[str, Any] = {
    "wrap": lambda value, least, bits: (value - least) % 2**bits + least,
    "wrap_index": lambda index, extent: index + extent if index < 0 else index,
    "where": lambda condition, then, otherwise: then if condition else otherwise,
    "quotient": lambda left, right: left // right if right else 0,
    "remainder": lambda left, right: left % right if right else 0,
}
ON_ARRAYS: dict[str, Any] = {
    "wrap": _wrap_array,
    "wrap_index": lambda index, extent: np.where(index < 0, index + extent, index),
    "where": np.where,
    "quotient": np.floor_divide,
    "remainder": np.remainder,
    "min": np.minimum,
    "max": np.maximum,
}
