"""Rewrites host code so that each use of a value passes through the session first.

Which values are arrays is known only at run time, so the rewriting is by syntax alone, and
`portamark.runtime.barriers` decides what has to move.
"""

from __future__ import annotations

import ast

SESSION = "_portamark_session"

_OPERATOR_NAMES: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Mod: "mod"},
    **{ast.FloorDiv: "floordiv", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitXor: "xor"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}


def through(method: str, *args: ast.expr | str | int) -> ast.expr:
    """`session.method(*args)`."""
    nodes = [arg if isinstance(arg, ast.expr) else ast.Constant(arg) for arg in args]
    return ast.Call(ast.Attribute(ast.Name(SESSION, ast.Load()), method, ast.Load()), nodes, [])


def _depth(target: ast.expr | None) -> int:
    """How many levels of a value an assignment to `target` takes apart."""
    if isinstance(target, ast.Tuple | ast.List):
        return 1 + max(map(_depth, target.elts), default=0)
    return _depth(target.value) if isinstance(target, ast.Starred) else 0


class Calls(ast.NodeTransformer):
    """All that a session on the host's own memory needs: offloaded callees join it."""

    def visit(self, node: ast.AST) -> ast.AST:
        # Code that runs later is started by something opaque, which synchronises everything.
        if isinstance(node, ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            return node
        if isinstance(node, ast.GeneratorExp):
            node.generators[0].iter = self.deferred(node.generators[0].iter)
            return node
        result: ast.AST = super().visit(node)
        return ast.copy_location(result, node) if hasattr(node, "lineno") else result

    def deferred(self, node: ast.expr) -> ast.expr:
        return self.expression(node)

    def expression(self, node: ast.expr) -> ast.expr:
        result = self.visit(node)
        assert isinstance(result, ast.expr)
        return result

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node.func:
            case ast.Attribute(ast.Name(owner)) if owner == SESSION:
                node.args = [self.expression(arg) for arg in node.args]
            case _:
                self.generic_visit(node)
                node.func = ast.copy_location(through("callee", node.func), node.func)
        return node


class Barriers(Calls):
    def exposed(self, node: ast.expr) -> ast.expr:
        return through("exposed", self.expression(node))

    def deferred(self, node: ast.expr) -> ast.expr:
        return self.exposed(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        method = "inspected" if isinstance(node.ctx, ast.Load) else "altered"
        node.value = through(method, self.expression(node.value), node.attr)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        node.value, node.slice = (
            through("items", self.expression(node.value)),
            self.expression(node.slice),
        )
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        operands = self.expression(node.left), self.expression(node.right)
        return through("applied", f"__{_OPERATOR_NAMES[type(node.op)]}__", *operands)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if all(isinstance(op, ast.Is | ast.IsNot) for op in node.ops):
            return self.generic_visit(node)
        if len(node.ops) == 1 and (name := _OPERATOR_NAMES.get(type(node.ops[0]))):
            operands = self.expression(node.left), self.expression(node.comparators[0])
            return through("applied", f"__{name}__", *operands)
        node.left, *node.comparators = map(self.exposed, [node.left, *node.comparators])
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        node.operand = self.exposed(node.operand)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        node.values = [*map(self.exposed, node.values[:-1]), self.expression(node.values[-1])]
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        node.value = through("exposed", node.value)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = through("unpacked", node.value, 1)
        return node

    def _tested(self, node: ast.If | ast.While | ast.IfExp | ast.Assert) -> ast.AST:
        self.generic_visit(node)
        node.test = through("exposed", node.test)
        return node

    visit_If = visit_While = visit_IfExp = visit_Assert = _tested

    def _iterated(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = through("iterated", node.iter, _depth(node.target))
        if isinstance(node, ast.comprehension):
            node.ifs = [through("exposed", test) for test in node.ifs]
        return node

    visit_For = visit_comprehension = _iterated

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if depth := max(map(_depth, node.targets)):
            node.value = through("unpacked", node.value, depth)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.target = self.expression(node.target)  # type: ignore[assignment]
        node.value = node.value and self.expression(node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        target, name = node.target, f"__i{_OPERATOR_NAMES[type(node.op)]}__"
        if isinstance(target, ast.Subscript):
            target.value = through("updated_items", self.expression(target.value))
            target.slice = self.expression(target.slice)
        elif isinstance(target, ast.Name) or isinstance(target.value, ast.Name):
            old = self.expression(ast.parse(ast.unparse(target), mode="eval").body)
            new = through("applied_in_place", name, old, self.expression(node.value))
            for part in ast.walk(old):
                ast.copy_location(part, node)
            return ast.Assign([self.expression(target)], new)
        else:
            target.value = through("opaque", self.expression(target.value))
        node.value = self.exposed(node.value)
        return node

    def visit_withitem(self, node: ast.withitem) -> ast.AST:
        self.generic_visit(node)
        node.context_expr = through("managed", node.context_expr)
        return node

    def visit_Match(self, node: ast.Match) -> ast.AST:
        node.subject = through("opaque", self.expression(node.subject))
        for case in node.cases:
            case.guard = case.guard and self.exposed(case.guard)
            case.body = [self.visit(statement) for statement in case.body]  # type: ignore[misc]
        return node
