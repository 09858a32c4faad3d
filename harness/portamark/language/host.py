"""Splits a function into its directive loops and the host code that launches them."""

from __future__ import annotations

import ast
import builtins
import copy
import inspect
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any, Literal

from portamark.errors import Location, SourceError, UsageError, suggest
from portamark.language.barriers import SESSION, Barriers, Calls, through
from portamark.language.directives import (
    CONTROL_CLAUSES,
    DATA_CLAUSES,
    UPDATE_CLAUSES,
    Clause,
    Directive,
)
from portamark.language.liveness import Liveness, free_reads
from portamark.language.loops import Loop
from portamark.language.source import Source, names, own_nodes
from portamark.language.transforms import Step, Transform, parse_transform

Mode = Literal["direct", "barriers", "interpreted"]
_SITES = "_portamark_sites"
_OFF = "_portamark_off"  # with a directive's line: whether its `if` was false
_NAMED_QUEUES = {"acc_async_noval", "acc_async_sync", "acc_async_default"}


class HostFunction:
    """`sites` holds the function's loops and directives; host code refers to them by number."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not isinstance(function, FunctionType):
            raise UsageError(f"`offload` takes a Python function, not a {type(function).__name__}")
        self.function = function
        self.source = source = Source(function.__code__)
        if hasattr(function, "__wrapped__"):
            problem = f"`{function.__name__}` is already wrapped by another decorator"
            raise source.error(source.tree, problem, "put `offload` directly above the `def`")
        if inspect.isgeneratorfunction(function):
            raise source.error(source.tree, "a generator cannot be offloaded", "return the values")
        self._liveness = Liveness(source.tree)
        self.sites: list[Loop | Clause | Transform] = []
        self.transforms: dict[Directive, Transform] = {}
        self._controls: list[Clause] = []
        self._find_sites(source.tree.body)
        self._check_controls()
        self._check_sections()

    @property
    def loops(self) -> list[Loop]:
        return [site for site in self.sites if isinstance(site, Loop)]

    @property
    def has_host_loops(self) -> bool:
        in_kernels = {node for loop in self.loops for node in ast.walk(loop.node)}
        on_host = (node for node in ast.walk(self.source.tree) if node not in in_kernels)
        return any(isinstance(node, ast.For | ast.While | ast.comprehension) for node in on_host)

    def _find_sites(self, statements: list[ast.stmt]) -> None:
        source = self.source
        for statement in statements:
            for directive in (*source.before.get(statement, ()), *source.after.get(statement, ())):
                self._add_clauses(directive)
            directive = source.directive(statement, "parallel loop", "loop")
            if (
                directive
                and isinstance(statement, ast.For)
                and self._is_kernel(statement, directive)
            ):
                name = f"{source.tree.name}_{len(self.loops) + 1}"
                live = self._liveness.after[statement]
                self.sites.append(
                    Loop(source, statement, directive, name, live, self._shared(statement))
                )
            elif isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                self._refuse_hidden_loops(statement)
            else:
                self._find_sites(_inner_statements(statement))

    def _add_clauses(self, directive: Directive) -> None:
        if directive.name in ("atomic", "cache"):
            problem = f"`{directive.name}` stands outside any parallel loop"
            raise SourceError(directive.where, problem, "add `parallel loop` to the loop around it")
        if directive.name == "transform":
            self.transforms[directive] = transform = parse_transform(directive)
            for step in transform.steps:
                self._require_defined(_values_of(step), step.where)
            self.sites.append(transform)
        for clause in directive.all(*DATA_CLAUSES, *UPDATE_CLAUSES):
            self._require_defined(clause.items(), clause.where)
            self.sites.append(clause)
        self._controls += directive.all(*CONTROL_CLAUSES)

    def _check_controls(self) -> None:
        """`if`, `async` and `wait` are host code, which has no iteration's variables."""
        inner = {name for loop in self.loops for name in names(loop.node, ast.Store)}
        on_host = {name.id for name in names(self.source.tree, ast.Store) if name not in inner}
        private = {name.id for name in inner} - on_host - self.source.parameters
        private -= {name for loop in self.loops for name in loop.results}
        for clause in self._controls:
            operands = clause.operands()
            self._require_defined(operands, clause.where, queues=clause.name != "if")
            for name in (name for item in operands for name in free_reads(item) if name in private):
                problem = f"`{clause.name}` is host code, and only iterations have `{name}`"
                raise SourceError(clause.where, problem, "use a value that the host has")

    def _check_sections(self) -> None:
        """Those of `reduction` and `cache` are never evaluated, so a misspelling would not show."""
        for directives in (*self.source.before.values(), *self.source.after.values()):
            for clause in (c for each in directives for c in each.all("reduction", "cache")):
                sections = [item for item in clause.items() if isinstance(item, ast.Subscript)]
                self._require_defined([*sections], clause.where)

    def _require_defined(
        self, items: list[ast.expr], where: Location, queues: bool = False
    ) -> None:
        known = self.source.local_names | self.function.__globals__.keys() | vars(builtins).keys()
        known |= _NAMED_QUEUES if queues else set()
        for name in (name for item in items for name in free_reads(item).keys() - known):
            mend = suggest(name, sorted(self.source.local_names))
            raise SourceError(where, f"`{name}` is not defined", mend)

    def _is_kernel(self, loop: ast.For, directive: Directive) -> bool:
        """A `seq` loop around other directive loops stays on the host, and launches them."""
        inner = (node for node in own_nodes(loop) if isinstance(node, ast.For) and node is not loop)
        found = (self.source.directive(node, "parallel loop", "loop") for node in inner)
        return not directive.is_sequential or all(each.is_sequential for each in found if each)

    def _shared(self, loop: ast.For) -> set[str]:
        """The names that the caller, or host code, could look into."""
        tree = self.source.tree
        in_loops = {
            node
            for each in own_nodes(tree)
            if isinstance(each, ast.For)
            and (d := self.source.directive(each, "parallel loop", "loop"))
            for node in ast.walk(each)
            if isinstance(node, ast.Name) and (each is loop or node.id in d.private)
        }
        used = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        read = {node.id for node in used if isinstance(node.ctx, ast.Load) and node not in in_loops}
        made_here = {node.id for node in used if isinstance(node.ctx, ast.Store)}
        return read | self.source.parameters | ({node.id for node in used} - made_here)

    def _refuse_hidden_loops(self, definition: ast.stmt) -> None:
        for node in ast.walk(definition):
            if getattr(definition, "decorator_list", None) or not isinstance(node, ast.For):
                continue
            if directive := self.source.directive(node, "parallel loop"):
                problem = "this loop is in a nested function, which is not offloaded"
                raise SourceError(directive.where, problem, "decorate that function with `offload`")

    def compile(self, mode: Mode, sites: list[Any]) -> Callable[..., Any]:
        """The host code. It takes its session by keyword, and hands it `sites[k]` for site k."""
        copies: dict[int, Any] = {}
        tree = copy.deepcopy(self.source.tree, copies)
        originals = {copies[id(node)]: node for node in ast.walk(self.source.tree)}
        _Launches(self, originals, mode).generic_visit(tree)
        rewriter = Barriers() if mode == "barriers" else Calls()
        tree.body = rewriter.statements(tree.body)
        return _function_like(self.function, tree, sites)


def _inner_statements(node: ast.AST) -> list[ast.stmt]:
    return [
        each
        for child in ast.iter_child_nodes(node)
        if not isinstance(child, ast.expr)
        for each in ([child] if isinstance(child, ast.stmt) else _inner_statements(child))
    ]


class _Launches(ast.NodeTransformer):
    def __init__(self, host: HostFunction, originals: dict[Any, Any], mode: Mode) -> None:
        self._host, self._originals, self._mode = host, originals, mode
        self._conditional: list[Directive] = []  # the `parallel loop`s with `if` around here

    def _site(self, site: Loop | Clause | Transform) -> ast.expr:
        number = next(k for k, each in enumerate(self._host.sites) if each is site)
        return ast.Name(f"{_SITES}{number}", ast.Load())

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.stmt) or isinstance(node, ast.FunctionDef | ast.ClassDef):
            return node if isinstance(node, ast.expr | ast.stmt) else self.generic_visit(node)
        source, original = self._host.source, self._originals[node]
        loop = next((each for each in self._host.loops if each.node is original), None)
        around, own = self._conditional, source.directive(original, "parallel loop")
        self._conditional = [*around, own] if own and own.condition else around
        block: list[Any] = self._launch(loop, node) if loop else [self.generic_visit(node)]
        self._conditional = around
        for directive in reversed(source.before.get(original, ())):
            for clause in reversed(directive.all(*DATA_CLAUSES)):
                region = through("data", self._site(clause), *_claimed(directive, clause))
                block = [ast.With([ast.withitem(region)], block)]
            block = [*self._opening(directive), *block]
        for directive in source.after.get(original, ()):
            block += self._opening(directive)
        for part in (part for statement in block for part in ast.walk(statement)):
            if not hasattr(part, "lineno"):
                ast.copy_location(part, original.iter if loop else original)
        return block

    def _opening(self, directive: Directive) -> list[ast.stmt]:
        """What runs where the directive stands. Its condition is evaluated there, once."""
        statements = self._standalone(directive)
        if (condition := directive.condition) is None:
            return statements
        test = ast.UnaryOp(ast.Not(), _unplaced(condition))
        guarded = [ast.If(_off(directive), [ast.Pass()], statements)] if statements else []
        return [ast.Assign([_off(directive, ast.Store())], test), *guarded]

    def _standalone(self, directive: Directive) -> list[ast.stmt]:
        if transform := self._host.transforms.get(directive):
            values = (ast.Tuple(_values_of(step), ast.Load()) for step in transform.steps)
            return [ast.Expr(through("transform", self._site(transform), *values))]
        if directive.name == "wait" and not directive.all("async"):
            return [ast.Expr(through("finish"))]
        clauses = directive.all(*UPDATE_CLAUSES)
        return [ast.Expr(through("update", self._site(c), *_sections(c))) for c in clauses]

    def _launch(self, loop: Loop, node: Any) -> list[ast.stmt]:
        def variables(names: Any, context: ast.expr_context) -> ast.Tuple:
            return ast.Tuple([ast.Name(name, context) for name in names], context)

        def assign(call: ast.expr) -> ast.stmt:
            if not loop.results:
                return ast.Expr(call)
            return ast.Assign([variables(loop.results, ast.Store())], call)

        if self._mode == "interpreted":
            results = variables(loop.results, ast.Load())
            widen, narrow = (
                assign(through(m, self._site(loop), results)) for m in ("widen", "narrow")
            )
            return [widen, node, narrow]
        values = variables(loop.captures.roots, ast.Load())
        on_host: list[ast.expr] = [_off(directive) for directive in self._conditional]
        on_host = [ast.BoolOp(ast.Or(), on_host)] if len(on_host) > 1 else on_host
        return [assign(through("launch", self._site(loop), node.iter, values, *on_host))]


def _off(directive: Directive, context: ast.expr_context | None = None) -> ast.expr:
    return ast.Name(f"{_OFF}{directive.where.line}", context or ast.Load())


def _claimed(directive: Directive, clause: Clause) -> list[ast.expr]:
    """Under a false `if`, a data clause names no array, and its sections are not evaluated."""
    sections = _sections(clause)
    if directive.condition is None:
        return sections
    sides = (ast.Tuple(items, ast.Load()) for items in ([], sections))
    return [ast.Starred(ast.IfExp(_off(directive), *sides), ast.Load())]


def _sections(clause: Clause) -> list[ast.expr]:
    """The clause's arrays. OpenACC's `a[start:length][start:length]` becomes a NumPy slice."""
    sections = []
    for item in clause.items():
        cuts: list[ast.expr] = []
        while isinstance(item, ast.Subscript) and _is_section(item.slice):
            cuts[:0] = map(_as_slice, getattr(item.slice, "elts", [item.slice]))
            item = item.value
        section = ast.Subscript(item, ast.Tuple(cuts, ast.Load()), ast.Load()) if cuts else item
        sections.append(_unplaced(section))
    return sections


def _values_of(step: Step) -> list[ast.expr]:
    return [ast.Name(step.target[0], ast.Load()), *map(_unplaced, step.arguments)]


def _unplaced(node: ast.expr) -> ast.expr:
    """A copy of an expression from a comment, to be given its statement's line."""
    node = copy.deepcopy(node)
    for part in ast.walk(node):
        vars(part).pop("lineno", None)
    return node


def _is_section(key: ast.expr) -> bool:
    return all(isinstance(part, ast.Slice) for part in getattr(key, "elts", [key]))


def _as_slice(cut: ast.Slice) -> ast.Slice:
    if cut.lower and cut.upper:
        return ast.Slice(cut.lower, ast.BinOp(copy.deepcopy(cut.lower), ast.Add(), cut.upper), None)
    return cut


def _function_like(original: FunctionType, tree: ast.FunctionDef, sites: list[Any]) -> FunctionType:
    """Compile `tree` with the globals, closure and defaults of `original`."""
    code = original.__code__
    cells = dict(zip(code.co_freevars, original.__closure__ or (), strict=True))
    cells |= {f"{_SITES}{k}": CellType(site) for k, site in enumerate(sites)}
    tree.name, tree.decorator_list, tree.returns = "_portamark_host", [], None
    tree.args.kwonlyargs.append(ast.arg(SESSION))
    tree.args.defaults, tree.args.kw_defaults = [], [None] * len(tree.args.kwonlyargs)
    for arg in ast.walk(tree.args):
        if isinstance(arg, ast.arg):
            arg.annotation = None
    # A class of the same name, bar leading underscores, mangles private attributes alike.
    owner = code.co_qualname.rpartition(".")[0].rpartition(".")[2]
    owner = "_" + (owner if owner.isidentifier() else "")
    module: Any = ast.parse(f"def enclosing({', '.join(cells)}):\n class {owner}: pass")
    module.body[0].body[0].body = [tree]
    compiled = compile(
        ast.fix_missing_locations(module), code.co_filename, "exec", dont_inherit=True
    )
    while compiled.co_name != tree.name:
        compiled = next(each for each in compiled.co_consts if isinstance(each, CodeType))
    compiled = compiled.replace(co_name=code.co_name, co_qualname=code.co_qualname)
    closure = tuple(cells[name] for name in compiled.co_freevars)
    function = FunctionType(compiled, original.__globals__, None, original.__defaults__, closure)
    function.__kwdefaults__ = original.__kwdefaults__
    return function
