"""Parsing one `# pragma acc ...` comment."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, replace

from portamark import ir
from portamark.errors import Location, SourceError, suggest
from portamark.ir.functions import REDUCTION_OPERATORS

STANDALONE = ("update", "wait", "transform", "cache")
DATA_CLAUSES = ("copy", "copyin", "copyout", "create", "present")
UPDATE_CLAUSES = ("host", "self", "device")
CONTROL_CLAUSES = ("if", "async", "wait")
_LOOP_CLAUSES = (
    *("collapse", "reduction", "private", "seq", "independent"),
    *("gang", "worker", "vector", "tile", "device_type"),
)
DEVICE_TYPES = ("cpu", "gpu", "opencl", "cuda")
_DEVICE_SPELLINGS = {"host": "cpu", "multicore": "cpu", "nvidia": "cuda"}
_ORDERS = ("seq", "independent", "gang", "worker", "vector")
_PER_DEVICE = (*_ORDERS, "collapse", "tile", "vector_length", "async", "wait", "device_type")
_CLAUSES = {
    "parallel loop": (
        *(*_LOOP_CLAUSES, "firstprivate", "vector_length"),
        *(*DATA_CLAUSES, *CONTROL_CLAUSES),
    ),
    "loop": _LOOP_CLAUSES,
    "data": (*DATA_CLAUSES, *CONTROL_CLAUSES),
    "update": (*UPDATE_CLAUSES, *CONTROL_CLAUSES),
    "wait": CONTROL_CLAUSES,  # its own list of queues is kept as a `wait` clause
    "atomic": ("update", "read", "write", "capture"),
    "cache": ("cache",),  # its own list is kept as a clause
    "routine": ("seq",),
    "transform": (
        *("aos", "soa", "aosoa", "split", "fields", "expand", "transpose", "redim", "device_type"),
    ),
}
_BARE = {"seq", "independent", "update", "read", "write", "capture"}
_HINTS = {"gang", "worker", "vector"}
_CONTROL_FORMS = {
    "if": ("one condition", "write it in Python, as in `if(n > 1000 and not small)`"),
    "async": ("one queue, which is a whole number", "write `async` or `async(1)`"),
    "wait": ("queues, which are whole numbers", "write `wait` or `wait(1, 2)`"),
}
_QUEUE_FORMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp, ast.UnaryOp, ast.IfExp)
_EFFECTS = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await, ast.Starred)
_LAUNCH_SIZES = {"num_gangs", "num_workers"}
ARRAY_MENDS = {
    "reduction": "name a scalar, an array or a section, as in `reduction(+:total, h[0:n])`",
    "firstprivate": "remove the array from the clause; for a copy, fill a local one in the loop",
    "cache": "name an array or a section, as in `cache(a[i - 1 : 3])`",
    "private": "name the whole array, or make a local array inside the loop",
}
_C_OPERATORS = {"&&": "and", "||": "or"}

# `# pragma: no cover` and its kind belong to other tools. A near miss of ours must not pass
# for a comment, or its loop would run in the interpreter without a word.
_DIRECTIVE = re.compile(r"#+\s*pragma\s+acc\b")
_NEAR_MISS = re.compile(
    r"#+\s*(?:pragma(?:\s+\w|\s*:?\s*acc)|\$acc\b"
    r"|(?:p[a-z]{3,6}\s*:?\s+)?acc\s+"
    r"(?:parallel|kernels|loop|data|update|wait|atomic|routine|transform)\b|acc\s+cache\s*\()",
    re.IGNORECASE,
)
_WORD = re.compile(r"[\s,]*(\w+)\s*")


@dataclass(frozen=True)
class Clause:
    name: str
    argument: str | None
    where: Location

    def items(self) -> list[ast.expr]:
        """The comma-separated expressions, after a reduction's operator."""
        text = self.argument or ""
        text = text.partition(":")[2] if self.name == "reduction" else text
        text = re.sub(r"^\s*readonly\s*:", "", text) if self.name == "cache" else text
        try:
            parsed = ast.parse(f"({text.strip()},)", mode="eval").body
        except SyntaxError:
            parsed = None
        if not isinstance(parsed, ast.Tuple):
            example = "+:total" if self.name == "reduction" else "a, b"
            raise SourceError(
                self.where,
                f"cannot read the list in `{self.name}`",
                f"write `{self.name}({example})`",
            )
        return parsed.elts

    def operands(self) -> list[ast.expr]:
        """The condition of `if`, or the queues of `async` or `wait`."""
        if self.argument is None and self.name != "if":
            return []
        try:
            items = self.items()
        except SourceError:
            items = []
        fits = len(items) == 1 or (self.name == "wait" and bool(items))
        if self.name != "if":
            fits = fits and all(map(_may_be_queue, items))
        if not fits or any(isinstance(part, _EFFECTS) for i in items for part in ast.walk(i)):
            wanted, mend = _CONTROL_FORMS[self.name]
            raise SourceError(self.where, f"`{self.name}` takes {wanted}", mend)
        return items

    def names(self) -> list[str]:
        names = []
        for item in self.items():
            named = root_of(item) if self.name in ("reduction", "cache") else item
            if not isinstance(named, ast.Name):
                problem = (
                    f"`{self.name}` takes variable names, and `{ast.unparse(item)}` is not one"
                )
                raise SourceError(self.where, problem, ARRAY_MENDS[self.name])
            names.append(named.id)
        return names

    @property
    def has_sections(self) -> bool:
        return any(isinstance(item, ast.Subscript) for item in self.items())

    def device_types(self) -> tuple[str, ...]:
        names = [name.strip() for name in (self.argument or "").split(",")]
        for name in names:
            if name not in (*DEVICE_TYPES, *_DEVICE_SPELLINGS, "*"):
                problem = f"unknown device type `{name}`"
                raise SourceError(self.where, problem, suggest(name, DEVICE_TYPES))
        return tuple(_DEVICE_SPELLINGS.get(name, name) for name in names)

    def tile_sizes(self) -> list[int | None]:
        """Outermost first, which is not the clause's order. None leaves a size open."""
        sizes = [size.strip() for size in (self.argument or "").split(",")]
        if not all(size == "*" or (size.isdecimal() and int(size)) for size in sizes):
            problem = "`tile` takes a positive whole number or `*` for each loop"
            raise SourceError(self.where, problem, "write them out, innermost first: `tile(32, 8)`")
        return [None if size == "*" else int(size) for size in reversed(sizes)]

    def count(self) -> int:
        text = (self.argument or "").strip()
        if not text.isdecimal() or int(text) < 1:
            problem = f"`{self.name}` takes a positive whole number"
            raise SourceError(self.where, problem, f"write it out, as in `{self.name}(2)`")
        return int(text)

    def operator(self) -> str:
        op, colon, _ = (part.strip() for part in (self.argument or "").partition(":"))
        op = _C_OPERATORS.get(op, op)
        if not colon or op not in REDUCTION_OPERATORS:
            problem = f"unknown reduction operator `{op}`" if colon else "the operator is missing"
            mend = f"write `reduction(+:total)`, with one of {' '.join(REDUCTION_OPERATORS)}"
            raise SourceError(self.where, problem, mend)
        return op


def root_of(item: ast.expr, fields: bool = False) -> ast.expr:
    """What is subscripted in `a[0:n][j]`. With `fields`, also the `p` of `p[i].x`."""
    while isinstance(item, ast.Subscript) or (fields and isinstance(item, ast.Attribute)):
        item = item.value
    return item


def _may_be_queue(item: ast.expr) -> bool:
    literal = item.operand if isinstance(item, ast.UnaryOp) else item
    if isinstance(literal, ast.Constant):
        return type(literal.value) is int
    return isinstance(item, _QUEUE_FORMS)


@dataclass(frozen=True)
class Directive:
    name: str
    clauses: tuple[Clause, ...]
    where: Location

    def all(self, *names: str) -> list[Clause]:
        return [clause for clause in self.clauses if clause.name in names]

    @property
    def by_device(self) -> dict[str, list[Clause]]:
        """The clauses after each `device_type`. Those before the first have the empty name."""
        sections: dict[str, list[Clause]] = {"": []}
        devices: tuple[str, ...] = ("",)
        for clause in self.clauses:
            if clause.name == "device_type":
                devices = tuple(dict.fromkeys(clause.device_types()))
            for device in devices:
                sections.setdefault(device, []).extend([clause] * (clause.name != "device_type"))
        return sections

    def hints(self, depth: int) -> tuple[ir.Hint, ...]:
        """For the loop `depth` levels below it. A device's clauses replace those of their kind."""
        sections, hints = self.by_device, []
        for device, own in sections.items():
            tiles, orders = (
                [c for c in own if c.name in kind] or [c for c in sections[""] if c.name in kind]
                for kind in (("tile",), _ORDERS)
            )
            sizes = tiles[0].tile_sizes()[depth:] if tiles else []
            is_seq = any(clause.name == "seq" for clause in orders)
            hints.append(ir.Hint(device, sizes[0] if sizes else None, is_seq))
        return tuple(hints)

    @property
    def is_sequential(self) -> bool:
        """On every type of device. Otherwise its iterations are independent, wherever they run."""
        hints = {hint.device_type: hint.sequential for hint in self.hints(0)}
        return all(is_seq for device, is_seq in hints.items() if device or "*" not in hints)

    @property
    def nest(self) -> tuple[int, Clause | None]:
        """How many loops it covers, and the clause that says so."""
        depths = [(clause.count(), clause) for clause in self.all("collapse")]
        depths += [(len(clause.tile_sizes()), clause) for clause in self.all("tile")]
        return max(depths, key=lambda each: each[0]) if depths else (1, None)

    @property
    def condition(self) -> ast.expr | None:
        return next((clause.operands()[0] for clause in self.all("if")), None)

    @property
    def private(self) -> list[str]:
        return [name for clause in self.all("private") for name in clause.names()]

    @property
    def reductions(self) -> dict[str, Clause]:
        return {name: clause for clause in self.all("reduction") for name in clause.names()}


def parse_directive(comments: list[Location]) -> Directive | None:
    """The directive in a comment and its continuation lines, or None for any other comment."""
    first = comments[0]
    opening = _DIRECTIVE.match(first.snippet)
    if not opening:
        if _NEAR_MISS.match(first.snippet):
            raise SourceError(first, "this is almost a directive", "start it with `# pragma acc`")
        return None
    words = _words(replace(first, start=first.start + opening.end()))
    for comment in comments[1:]:
        prefix = _DIRECTIVE.match(comment.snippet)
        words += _words(replace(comment, start=comment.start + (prefix.end() if prefix else 1)))
    name, clauses = _split_name(words, first)
    directive = Directive(name, tuple(clauses), first)
    for clause in clauses:
        _check_clause(name, clause)
    _check_together(directive)
    return directive


def _words(where: Location) -> list[Clause]:
    """Each `word` or `word(argument)`, up to a further `#`."""
    text = where.text[: where.end].rstrip().removesuffix("\\")
    words, position = [], where.start
    while (rest := text[position:].strip(" \t,")) and not rest.startswith("#"):
        word = _WORD.match(text, position)
        if not word:
            stray = replace(where, start=text.index(rest, position), end=len(text))
            raise SourceError(stray, "cannot read this part of the directive", "remove it")
        end, argument = word.end(1), None
        if text[word.end() :].startswith("("):
            end = _after_closing(text, word.end(), replace(where, start=word.start(1)))
            argument = text[word.end() + 1 : end - 1]
        words.append(Clause(word[1], argument, replace(where, start=word.start(1), end=end)))
        position = end
    return words


def _after_closing(text: str, opening: int, where: Location) -> int:
    depth = 0
    for position in range(opening, len(text)):
        depth += {"(": 1, ")": -1}.get(text[position], 0)
        if depth == 0:
            return position + 1
    raise SourceError(where, "this parenthesis is never closed", "add `)` on the same line")


def _split_name(words: list[Clause], where: Location) -> tuple[str, list[Clause]]:
    if words and words[0].name in ("wait", "cache"):
        return words[0].name, words
    for length in (2, 1):
        name = " ".join(word.name for word in words[:length])
        if name in _CLAUSES and all(word.argument is None for word in words[:length]):
            return name, words[length:]
    if not words:
        raise SourceError(where, "the directive has no name", suggest("", _CLAUSES))
    _refuse_unimplemented(words[0])
    named = words[:2] if len(words) > 1 and words[1].argument is None else words[:1]
    name = " ".join(word.name for word in named)
    mend = suggest(name.replace("kernels", "parallel"), _CLAUSES)
    span = replace(words[0].where, end=named[-1].where.end)
    raise SourceError(span, f"unknown directive `{name}`", mend)


def _refuse_unimplemented(word: Clause) -> None:
    if word.name in _LAUNCH_SIZES:
        mend = "remove it: the size of a launch is chosen for each device"
        raise SourceError(word.where, f"`{word.name}` is not supported", mend)


def _check_clause(directive: str, clause: Clause) -> None:
    if clause.name not in _CLAUSES[directive]:
        _refuse_unimplemented(clause)
        problem = f"`{directive}` has no clause `{clause.name}`"
        if directive == "loop" and clause.name in CONTROL_CLAUSES:
            raise SourceError(clause.where, problem, "put it on the outermost `parallel loop`")
        raise SourceError(clause.where, problem, suggest(clause.name, _CLAUSES[directive]))
    if directive == "transform":
        return  # `parse_transform` reads these
    if clause.name in _BARE:
        if clause.argument is not None:
            raise SourceError(clause.where, f"`{clause.name}` takes no argument", "remove it")
    elif clause.name in ("collapse", "vector_length"):
        clause.count()
    elif clause.name == "tile":
        clause.tile_sizes()
    elif clause.name == "device_type":
        clause.device_types()
    elif clause.name in CONTROL_CLAUSES:
        clause.operands()
    elif clause.name in _HINTS:
        if clause.argument is not None:
            clause.count()
    elif clause.name in ("reduction", "private", "firstprivate", "cache"):
        if clause.name == "reduction":
            clause.operator()
        clause.names()
    else:
        clause.items()


def _check_section(directive: Directive) -> None:
    """The clauses for one type of device."""
    if directive.all("seq") and (parallel := directive.all("independent", *_HINTS)):
        problem = f"`{parallel[0].name}` contradicts `seq`"
        raise SourceError(parallel[0].where, problem, "keep one of them")
    singles = [directive.all(name) for name in ("collapse", "tile", "if", "async")]
    for once in [list(directive.clauses)] if directive.name == "atomic" else singles:
        if len(once) > 1:
            problem = f"`{once[0].name}` is already given"
            raise SourceError(once[1].where, problem, "keep one of them")


def _check_together(directive: Directive) -> None:
    for device, clauses in directive.by_device.items() if directive.name != "transform" else ():
        _check_section(replace(directive, clauses=tuple(clauses)))
        for clause in (each for each in clauses if device and each.name not in _PER_DEVICE):
            problem = f"`{clause.name}` holds on every device, so it cannot follow `device_type`"
            raise SourceError(clause.where, problem, "move it before the first `device_type`")
    if directive.name in ("data", "update") and not directive.all(*DATA_CLAUSES, *UPDATE_CLAUSES):
        example = f"{_CLAUSES[directive.name][0]}(a)"
        raise SourceError(directive.where, "the directive names no array", f"add one: `{example}`")
    seen: set[str] = set()
    for clause in directive.all("reduction", "private", "firstprivate"):
        for name in dict.fromkeys(clause.names()) if clause.has_sections else clause.names():
            if name in seen:
                raise SourceError(clause.where, f"`{name}` is listed twice", "keep one of them")
            seen.add(name)
