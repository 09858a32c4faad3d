"""The clauses of a `transform` directive: `clause(array: arguments)`."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from functools import cached_property

from portamark.errors import Location, SourceError
from portamark.ir.fields import Path
from portamark.language.directives import Clause, Directive

LAYOUT_KINDS = ("aos", "soa", "aosoa")

# An example of each clause, and the least and the most arguments that it takes.
_FORMS: dict[str, tuple[str, int, int | None]] = {
    "aos": ("aos(p)", 0, 0),
    "soa": ("soa(p)", 0, 0),
    "aosoa": ("aosoa(p: 16)", 0, 1),
    "split": ("split(p: position, velocity)", 1, None),
    "fields": ("fields(a: 0)", 1, 1),
    "expand": ("expand(p)", 0, 0),
    "transpose": ("transpose(a: 2, 0, 1)", 1, None),
    "redim": ("redim(a: n, 3)", 1, None),
}


@dataclass(frozen=True)
class Step:
    """One clause on one array. `target` is a variable, attributes up to an array, then fields."""

    kind: str
    target: Path
    arguments: tuple[ast.expr, ...]  # numbers, worked out each time the directive is reached
    fields: tuple[Path, ...]  # of `split`
    device_types: tuple[str, ...]  # none for the default, and `*` for any that is not named
    where: Location


@dataclass
class Transform:
    steps: tuple[Step, ...]
    checked: set[object] = field(default_factory=set)  # what the runtime has found it to fit

    @cached_property
    def moves_data(self) -> bool:
        """`fields` alone only says what a variant's layout should apply to."""
        return any(step.kind != "fields" for step in self.steps)


def parse_transform(directive: Directive) -> Transform:
    steps: list[Step] = []
    device_types: tuple[str, ...] = ()
    for clause in directive.clauses:
        if clause.name == "device_type":
            device_types = clause.device_types()
        else:
            steps += _steps(clause, device_types)
    if not steps:
        raise SourceError(directive.where, "the directive names no array", "add one: `soa(p)`")
    return Transform(tuple(steps))


def _steps(clause: Clause, device_types: tuple[str, ...]) -> list[Step]:
    example, least, most = _FORMS[clause.name]
    unreadable = SourceError(
        clause.where, f"cannot read this `{clause.name}`", f"write `{example}`"
    )
    before, _, after = (clause.argument or "").partition(":")
    try:
        targets, arguments = (_expressions(text) for text in (before, after))
        paths = [_path(target) for target in targets]
        fields = tuple(map(_path, arguments)) if clause.name == "split" else ()
    except SyntaxError:
        raise unreadable from None
    too_many = most is not None and len(arguments) > most
    if not paths or len(arguments) < least or too_many:
        raise unreadable
    numbers = () if fields else tuple(arguments)
    return [Step(clause.name, path, numbers, fields, device_types, clause.where) for path in paths]


def _expressions(text: str) -> list[ast.expr]:
    parsed = ast.parse(f"[{text}]", mode="eval").body
    if not isinstance(parsed, ast.List):
        raise SyntaxError(text)
    return parsed.elts


def _path(node: ast.expr) -> Path:
    """`p.body.x`, which may also be spelt `p["body"]["x"]`."""
    match node:
        case ast.Name(name) | ast.Constant(str(name)):
            return (name,)
        case ast.Attribute(owner, name) | ast.Subscript(owner, ast.Constant(str(name))):
            return (*_path(owner), name)
    raise SyntaxError(ast.unparse(node))
