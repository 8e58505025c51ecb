"""Deriving a function with hooks: to time its statements, or to enter its parts."""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from .._general import HOOKS, Rewriter, located
from ._names import blocks_of, only_attributes, own_statements
from ._scopes import Scope
from ._sites import Site

_INDEXED = ("enumerate", "zip", "reversed")

Runtime = Callable[[], ast.expr]


class Timing(Rewriter):
    """Tells the profile of each call of some functions, and of each of their statements."""

    def __init__(self, runtime: Runtime, owner: str | None, *, scopes: Collection[Scope]) -> None:
        super().__init__(runtime, owner)
        self._functions = {id(scope.node.body): scope.position_of(scope.node) for scope in scopes}
        self._scopes = {x: scope for scope in scopes for x in scope.statements}

    def rewrite(self, node: Any) -> Any:
        if not (isinstance(node, list) and node and node[0] in self._scopes):
            return super().rewrite(node)
        block: list[ast.stmt] = []
        for statement in node:
            position = self._scopes[statement].position_of(statement)
            note = ast.Expr(_hook("reach", _constant(position)))
            block += [located(note, statement), super().rewrite(statement)]
        if id(node) not in self._functions:
            return block
        clock = _hook("calling", _constant(self._functions[id(node)]))
        timed = ast.With([ast.withitem(located(clock, node[0]))], block)
        docstring = node[:1] if isinstance(getattr(node[0], "value", None), ast.Constant) else []
        return [*[x for x in docstring if isinstance(x, ast.Expr)], located(timed, node[0])]

    def _source(self, loop: ast.For | ast.comprehension) -> Any:
        if not isinstance(loop, ast.For) or (scope := self._scopes.get(loop)) is None:
            return super()._source(loop)
        source = _source_of(loop, scope, self.rewrite)
        return _hook("looping", _constant(scope.position_of(loop)), source)


class Entering(Rewriter):
    """Puts each span under a hook, which may run it in machine code."""

    def __init__(self, runtime: Runtime, owner: str | None, *, sites: Collection[Site]) -> None:
        super().__init__(runtime, owner)
        self._sites: Mapping[Any, Site] = {site.span.statements[0]: site for site in sites}
        self._returns: Mapping[ast.stmt, Site] = {
            statement: site
            for site in sites
            for statement in own_statements(site.span.statements)
            if isinstance(statement, ast.Return) and not site.span.is_stepwise
        }

    def rewrite(self, node: Any) -> Any:
        if not (isinstance(node, list) and node and isinstance(node[0], ast.stmt)):
            return super().rewrite(node)
        block, at = [], 0
        while at < len(node):
            if (site := self._sites.get(node[at])) is None:
                block.append(self._statement(node[at]))
            else:
                write = self._stepwise if site.span.is_stepwise else self._whole
                block.append(located(write(site), node[at]))
            at += 1 if site is None else len(site.span.statements)
        return block

    def _statement(self, node: ast.stmt) -> Any:
        rewritten = super().rewrite(node)
        if (site := self._returns.get(node)) is not None:
            value = _leave(site, rewritten.value or ast.Constant(None))
            return located(ast.Return(value), node)
        return rewritten

    def _whole(self, site: Site) -> ast.stmt:
        """``if found := enter(n): found, a, b = found``, and ``else`` the span itself."""
        span, name = site.span, _variable(site)
        entered = ast.NamedExpr(ast.Name(name, ast.Store()), _hook("enter", _constant(site.number)))
        native = [_taking(site), *([ast.Return(_load(name))] if span.returns else [])]
        general = [*map(self._statement, span.statements), ast.Expr(_leave(site))]
        return ast.If(entered, native, general)

    def _stepwise(self, site: Site) -> ast.stmt:
        """A loop over the items that are left to the general tier, and the results of the rest."""
        loop: Any = site.span.statements[0]
        name = _variable(site)
        head: ast.stmt
        if isinstance(loop, ast.For):
            source = _source_of(loop, site.span.scope, self.rewrite)
            head = self.rewrite(located(ast.Assign([loop.target], _load(name)), loop))
        else:
            source = _hook("endless")
            head = ast.If(self._test(loop.test), [ast.Pass()], [ast.Break()])
        cls = ast.Attribute(_load(name), "__class__", ast.Load())
        has_run = ast.Compare(cls, [ast.Is()], [_hook("Ran").func])
        body = [
            ast.If(has_run, [_taking(site), ast.Continue()], []),
            head,
            *self.rewrite(loop.body),
        ]
        items = _hook("steps", _constant(site.number), source)
        return ast.For(ast.Name(name, ast.Store()), items, body, self.rewrite(loop.orelse))


def can_step(loop: ast.stmt) -> bool:
    """Tell a loop that `Entering` can run in stretches."""
    return isinstance(loop, ast.For) or (isinstance(loop, ast.While) and len(blocks_of(loop)) == 1)


def _source_of(loop: ast.For, scope: Scope, rewrite: Callable[[Any], Any]) -> ast.expr:
    """What a loop goes through, with the calls put off that would hide its columns."""

    def deferred(node: ast.expr) -> Any:
        match node:
            case ast.Call(ast.Name(name), args, keywords) if name in _INDEXED:
                parts = [node.func, *map(deferred, args)]
                return located(ast.Call(_hook("deferred").func, parts, rewrite(keywords)), node)
        return rewrite(node)

    match loop:
        case ast.For(ast.Name(row), ast.Call(ast.Attribute(_, "itertuples") as f, [], keywords)):
            parts = [_constant(only_attributes(row, scope.node)), rewrite(f)]
            return ast.Call(_hook("rows").func, parts, rewrite(keywords))
    return deferred(loop.iter)  # type: ignore[no-any-return]


def _variable(site: Site) -> str:
    return f"<part {site.number}>"


def _taking(site: Site) -> ast.stmt:
    names: Sequence[str] = [_variable(site), *site.span.outputs]
    targets = ast.Tuple([ast.Name(name, ast.Store()) for name in names], ast.Store())
    return ast.Assign([targets], _load(names[0]))


def _leave(site: Site, *value: ast.expr) -> ast.expr:
    return _hook("leave", _constant(site.number), _load(_variable(site)), *value)


def _hook(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Constant(HOOKS), name, ast.Load()), [*args], [])


def _load(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _constant(value: Any) -> ast.expr:
    return ast.Constant(value)
