"""Rewriting the places where values are computed, and nothing else.

``a * f(b.c)`` becomes ``ops.mul(a, ops.callee(f)(ops.attribute(b, 'c')))``. Each new node keeps
the position of the one that it replaces, so tracebacks show the user's own lines. Python still
makes every call itself, so ``super()``, ``locals()`` and the depth of recursion are as they were.
"""

import ast
from collections.abc import Callable
from typing import Any

from ._patterns import captured_names, describe_pattern, looks_inside

_BINARY = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
}
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}
_COMPARISONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.In: "is_in",
    ast.NotIn: "is_not_in",
}
_ANNOTATIONS = ("annotation", "returns", "type_params")


class Rewriter:
    """Makes a rewritten copy of a tree.

    Args:
        runtime: Makes the expression by which derived code reaches the operations.
        owner: The name of the class that the tree is in, for mangling private names.
    """

    def __init__(self, runtime: Callable[[], ast.expr], owner: str | None) -> None:
        self._runtime, self._owner = runtime, owner

    def rewrite(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.rewrite(item) for item in node]
        if not isinstance(node, ast.AST):
            return node
        new = getattr(self, f"_{type(node).__name__}", self._copy)(node)
        return located(new, node)

    def _copy(self, node: Any, **replaced: Any) -> Any:
        for name, value in ast.iter_fields(node):
            if name not in replaced:
                replaced[name] = value if name in _ANNOTATIONS else self.rewrite(value)
        return type(node)(**replaced)

    def _op(self, name: str) -> ast.expr:
        return ast.Attribute(self._runtime(), name, ast.Load())

    def _apply(self, name: str, *args: ast.expr) -> ast.expr:
        return ast.Call(self._op(name), list(args), [])

    def _through(self, name: str, node: ast.expr, *more: ast.expr) -> Any:
        return located(self._apply(name, self.rewrite(node), *more), node)

    def _name(self, name: str) -> ast.Constant:
        owner = (self._owner or "").lstrip("_")
        is_private = owner and name.startswith("__") and not name.endswith("__")
        return ast.Constant(f"_{owner}{name}" if is_private else name)

    # Operators

    def _BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.rewrite(node.left), self.rewrite(node.right)
        if _is_literal(left) and _is_literal(right):
            return self._copy(node, left=left, right=right)
        return self._apply(_BINARY[type(node.op)], left, right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return self._copy(node, operand=self._test(node.operand))
        operand = self.rewrite(node.operand)
        if _is_literal(operand):
            return self._copy(node, operand=operand)
        return located(self._apply(_UNARY[type(node.op)], operand), node.operand)

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        *first, last = node.values
        values = [*[self._through("tested", value) for value in first], self.rewrite(last)]
        return self._apply("chosen", self._copy(node, values=values))

    def _Compare(self, node: ast.Compare) -> Any:
        names = [_COMPARISONS.get(type(op), "is") for op in node.ops]
        operands = [node.left, *node.comparators]
        if len(names) == 1 and names != ["is"]:
            return self._apply(names[0], *self.rewrite(operands))
        if any(name.startswith("is") for name in names):
            return self._copy(node)
        left, *others = [self._through("comparable", operand) for operand in operands]
        return self._copy(node, left=left, comparators=others)

    def _AugAssign(self, node: ast.AugAssign) -> Any:
        name, target = "i" + _BINARY[type(node.op)].rstrip("_"), node.target
        value = self.rewrite(node.value)
        if isinstance(target, ast.Name):
            return ast.Assign([target], self._apply(name, ast.Name(target.id, ast.Load()), value))
        # The old value is read before the right side is evaluated, and the target only once.
        place = self._apply("read_place", *self._place(target))
        return ast.Expr(self._apply("update", place, self._op(name), value))

    def _test(self, node: ast.expr) -> Any:
        if isinstance(node, ast.BoolOp):
            return located(self._copy(node, values=[*map(self._test, node.values)]), node)
        if isinstance(node, ast.Compare | ast.UnaryOp | ast.Constant):
            return self.rewrite(node)
        return self._through("truth", node)

    def _If(self, node: ast.If | ast.While | ast.IfExp | ast.Assert) -> Any:
        return self._copy(node, test=self._test(node.test))

    _While = _IfExp = _Assert = _If

    # Calls and definitions

    def _Call(self, node: ast.Call) -> Any:
        if isinstance(node.func, ast.Attribute):
            method = self._through("method", node.func.value, self._name(node.func.attr))
            return self._copy(node, func=method)
        return self._copy(node, func=self._through("callee", node.func))

    def _keyword(self, node: ast.keyword) -> Any:
        if node.arg is None:
            return self._copy(node, value=self._through("mapping", node.value))
        return self._copy(node)

    def _FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef, **replaced: Any) -> Any:
        decorators = [self._through("callee", part) for part in node.decorator_list]
        return self._copy(node, decorator_list=decorators, **replaced)

    _AsyncFunctionDef = _FunctionDef

    def _ClassDef(self, node: Any) -> Any:
        body = Rewriter(self._runtime, node.name).rewrite(node.body)
        maker = ast.Call(self._op("class_maker"), [], self.rewrite(node.keywords))
        metaclass = located(ast.keyword("metaclass", maker), node)
        return self._FunctionDef(node, body=body, keywords=[metaclass])

    def _TypeAlias(self, node: ast.AST) -> Any:
        return node

    def _Raise(self, node: ast.Raise) -> Any:
        if node.exc is None or isinstance(node.exc, ast.Call):
            return self._copy(node)
        return self._copy(node, exc=self._through("exception", node.exc))

    def _withitem(self, node: ast.withitem) -> Any:
        manager = self._through("context", node.context_expr, *_layout(node.optional_vars))
        return self._copy(node, context_expr=manager)

    def _AsyncWith(self, node: ast.AsyncWith) -> Any:
        """Nothing active gets into a coroutine, so its managers are left to Python."""
        return self._copy(node, items=[*map(self._copy, node.items)])

    def _JoinedStr(self, node: ast.JoinedStr) -> Any:
        return self._apply("joined", *self.rewrite(node.values))

    def _FormattedValue(self, node: ast.FormattedValue) -> Any:
        conversion = ast.Constant("" if node.conversion < 0 else chr(node.conversion))
        specification = self.rewrite(node.format_spec) or ast.Constant("")
        return self._through("formatted", node.value, conversion, specification)

    # Attributes and items

    def _place(self, node: Any) -> tuple[ast.expr, ast.expr]:
        """A stand-in for the container, and the key at which it holds an attribute or an item."""
        if isinstance(node, ast.Attribute):
            return self._through("attributes", node.value), self._name(node.attr)
        return self._through("items", node.value), self.rewrite(node.slice)

    def _Attribute(self, node: ast.Attribute) -> Any:
        if isinstance(node.ctx, ast.Load):
            return self._through("attribute", node.value, self._name(node.attr))
        return ast.Subscript(*self._place(node), node.ctx)

    def _Subscript(self, node: ast.Subscript) -> Any:
        if isinstance(node.ctx, ast.Load):
            return self._through("getitem", node.value, self.rewrite(node.slice))
        return ast.Subscript(*self._place(node), node.ctx)

    def _Slice(self, node: ast.Slice) -> Any:
        parts = self.rewrite([node.lower, node.upper, node.step])
        return self._apply("slice", *[part or ast.Constant(None) for part in parts])

    # Iteration and unpacking

    def _For(self, node: ast.For | ast.comprehension, **replaced: Any) -> Any:
        source = self._apply("iterate", self._source(node), *_layout(node.target))
        return self._copy(node, iter=located(source, node.iter), **replaced)

    def _source(self, loop: ast.For | ast.comprehension) -> Any:
        return self.rewrite(loop.iter)

    def _comprehension(self, node: ast.comprehension) -> Any:
        if node.is_async:
            return self._copy(node)
        return self._For(node, ifs=[*map(self._test, node.ifs)])

    def _YieldFrom(self, node: ast.YieldFrom | ast.Starred) -> Any:
        return self._copy(node, value=self._through("iterate", node.value))

    def _Starred(self, node: ast.Starred) -> Any:
        return self._YieldFrom(node) if isinstance(node.ctx, ast.Load) else self._copy(node)

    def _Assign(self, node: ast.Assign) -> Any:
        shapes = tuple(map(_shape, node.targets))
        is_display = isinstance(node.value, ast.Tuple | ast.List)
        if all(shape is None or (is_display and not any(shape)) for shape in shapes):
            return self._copy(node)
        if len(shapes) == 1:
            return self._copy(node, value=self._through("unpack", node.value, _constant(shapes[0])))
        targets = ast.Tuple(self.rewrite(node.targets), ast.Store())
        return ast.Assign([targets], self._through("unpack_each", node.value, _constant(shapes)))

    # Containers that hash what they hold

    def _key(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Starred):
            return located(ast.Starred(self._through("keys", node.value), ast.Load()), node)
        key = self.rewrite(node)
        return key if _is_literal(key) else located(self._apply("key", key), node)

    def _Dict(self, node: ast.Dict) -> Any:
        pairs = zip(node.keys, node.values, strict=True)
        values = [self.rewrite(v) if key else self._through("mapping", v) for key, v in pairs]
        return ast.Dict([key and self._key(key) for key in node.keys], values)

    def _DictComp(self, node: ast.DictComp) -> Any:
        return self._copy(node, key=self._key(node.key))

    def _Set(self, node: ast.Set) -> Any:
        return ast.Set([*map(self._key, node.elts)])

    def _SetComp(self, node: ast.SetComp) -> Any:
        return self._copy(node, elt=self._key(node.elt))

    # Patterns

    def _Match(self, node: ast.Match) -> Any:
        """Python would read properties and items underived, so guards do the matching instead."""
        if not any(looks_inside(case.pattern) for case in node.cases):
            return self._copy(node)
        matcher = f"_match_{node.lineno}"
        cases = []
        for case in node.cases:
            steps = [_method(matcher, "fits", describe_pattern(case.pattern, self.rewrite))]
            for name in captured_names(case.pattern):
                value = _method(matcher, "captured", ast.Constant(name))
                steps.append(
                    ast.Tuple([ast.NamedExpr(ast.Name(name, ast.Store()), value)], ast.Load())
                )
            steps += [self._test(case.guard)] if case.guard else []
            guard = ast.BoolOp(ast.And(), steps) if len(steps) > 1 else steps[0]
            pattern = located(ast.MatchAs(name=matcher), case.pattern)
            body = self.rewrite(case.body)
            cases.append(ast.match_case(pattern, located(guard, case.pattern), body))
        return ast.Match(self._through("Matcher", node.subject), cases)

    def _match_case(self, node: ast.match_case) -> Any:
        return self._copy(node, pattern=node.pattern)


def _method(variable: str, name: str, argument: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name(variable, ast.Load()), name, ast.Load()), [argument], [])


def located(new: Any, old: Any) -> Any:
    """Give a new node, and the new nodes below it, the position of the one that it replaces."""
    if hasattr(old, "lineno") and not hasattr(new, "lineno"):
        ast.copy_location(new, old)
        for child in ast.iter_child_nodes(new):
            if child._attributes:
                located(child, old)
    return new


def _is_literal(rewritten: ast.expr) -> bool:
    """Arithmetic is left as it was only where all its operands are constants."""
    if isinstance(rewritten, ast.UnaryOp):
        return not isinstance(rewritten.op, ast.Not)
    return isinstance(rewritten, ast.Constant | ast.BinOp)


def _shape(target: ast.expr | None) -> Any:
    """How a target unpacks: None for not at all, "*" for a star, or the shapes of its parts."""
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(map(_shape, target.elts))
    return "*" if isinstance(target, ast.Starred) else None


def _layout(target: ast.expr | None) -> list[ast.expr]:
    shape = _shape(target)
    return [] if shape is None else [_constant(shape)]


def _constant(value: Any) -> ast.expr:
    return ast.Constant(value)
