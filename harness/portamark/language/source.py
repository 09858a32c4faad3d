"""A function's syntax tree, with each directive attached to the statement below it."""

from __future__ import annotations

import ast
import inspect
import io
import tokenize
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType

from portamark.errors import Location, SourceError, UsageError
from portamark.language.directives import STANDALONE, Directive, parse_directive

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_TARGETS: dict[str, tuple[tuple[type[ast.stmt], ...], str]] = {
    "parallel loop": ((ast.For,), "a `for` loop"),
    "loop": ((ast.For,), "a `for` loop"),
    "atomic": ((ast.Assign, ast.AugAssign, ast.If), "an assignment to an array element"),
    "data": ((ast.stmt,), "the statement that it covers"),
    "routine": ((ast.stmt,), "a function"),
}


class Source:
    """The parsed text of one function. Lines and columns are those of its file."""

    def __init__(self, code: CodeType) -> None:
        self.file = code.co_filename
        try:
            file_lines, start = inspect.findsource(code)
        except OSError:
            raise UsageError(
                f"cannot read the source of `{code.co_name}`: directives are comments, so the "
                "function must be defined in a file or a notebook cell"
            ) from None
        self._lines = [line.rstrip("\r\n") for line in file_lines]
        self.tree = self._parse(file_lines, start, code)
        self.parameters = {arg.arg for arg in ast.walk(self.tree.args) if isinstance(arg, ast.arg)}
        self.local_names = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        self.before: dict[ast.stmt, list[Directive]] = defaultdict(list)
        self.after: dict[ast.stmt, list[Directive]] = defaultdict(list)
        for directive in self._directives():
            self._attach(directive)

    def _parse(self, lines: list[str], start: int, code: CodeType) -> ast.FunctionDef:
        block = inspect.getblock(lines[start:])
        # Indented text parses under an `if`, with its columns and strings as they are.
        indented = block[0][:1].isspace()
        self.text = "\n" * (start - indented) + "if 1:\n" * indented + "".join(block)
        try:
            tree = ast.parse(self.text).body[0]
        except SyntaxError:
            tree = ast.Pass()
        tree = tree.body[0] if isinstance(tree, ast.If) else tree
        if not isinstance(tree, ast.FunctionDef) or tree.name != code.co_name:
            where = Location(self.file, start + 1, self._lines[start], 0, len(self._lines[start]))
            raise SourceError(where, "this is not a plain function", "define it with `def`")
        return tree

    def locate(self, node: ast.expr | ast.stmt) -> Location:
        text = self._lines[node.lineno - 1]

        def column(offset: int | None) -> int:
            return len(text.encode()[:offset].decode())

        end = column(node.end_col_offset if node.end_lineno == node.lineno else None)
        return Location(self.file, node.lineno, text, column(node.col_offset), end)

    def error(self, node: ast.expr | ast.stmt, problem: str, mend: str) -> SourceError:
        return SourceError(self.locate(node), problem, mend)

    def directive(self, statement: ast.stmt, *names: str) -> Directive | None:
        return next((each for each in self.before.get(statement, ()) if each.name in names), None)

    def _directives(self) -> Iterator[Directive]:
        comments: list[Location] = []
        for token in tokenize.generate_tokens(io.StringIO(self.text).readline):
            if token.type != tokenize.COMMENT:
                continue
            (line, start), (_, end) = token.start, token.end
            comment = Location(self.file, line, self._lines[line - 1], start, end)
            continues = comments and comments[-1].snippet.rstrip().endswith("\\")
            if not (
                continues and comments[-1].line == line - 1 and "pragma" in comments[0].snippet
            ):
                yield from self._parsed(comments)
                comments = []
            comments.append(comment)
        yield from self._parsed(comments)

    def _parsed(self, comments: list[Location]) -> Iterator[Directive]:
        if comments and (directive := parse_directive(comments)):
            where = directive.where
            if where.text[: where.start].strip():
                raise SourceError(where, "a directive needs a line of its own", "move it up a line")
            yield directive

    def _attach(self, directive: Directive) -> None:
        where = directive.where
        statements = [node for node in ast.walk(self.tree) if isinstance(node, ast.stmt)]
        below = [node for node in statements if node.lineno > where.line]
        following = min(below, key=lambda node: (node.lineno, node.col_offset), default=None)
        if directive.name in STANDALONE:
            self._attach_standalone(directive, statements, following)
            return
        kinds, wanted = _TARGETS[directive.name]
        if following is None or not isinstance(following, kinds):
            problem = f"`{directive.name}` must stand directly above {wanted}"
            raise SourceError(where, problem, "move the directive, or remove it")
        if directive.name != "data" and self.directive(following, *_TARGETS.keys() - {"data"}):
            problem = "the statement below already has a directive"
            raise SourceError(where, problem, "merge the two, ending a continued line with `\\`")
        self.before[following].append(directive)

    def _attach_standalone(
        self, directive: Directive, statements: list[ast.stmt], following: ast.stmt | None
    ) -> None:
        """Its indentation says which block it is in."""
        where = directive.where
        above = [
            node
            for node in statements
            if (node.end_lineno or 0) < where.line and node.col_offset <= where.start
        ]
        if following is not None and (following.col_offset >= where.start or not above):
            self.before[following].append(directive)
        else:
            last = max(above, key=lambda node: (node.end_lineno, node.col_offset))
            self.after[last].append(directive)


def own_nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """`tree` and what is under it, without the insides of nested functions and classes."""
    yield tree
    for child in ast.iter_child_nodes(tree):
        if isinstance(child, _SCOPES):
            yield child
        else:
            yield from own_nodes(child)


def names(tree: ast.AST, context: type[ast.expr_context]) -> list[ast.Name]:
    """The names that `tree` loads or stores, in source order."""
    found = [n for n in own_nodes(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, context)]
    return sorted(found, key=lambda node: (node.lineno, node.col_offset))
