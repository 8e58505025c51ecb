"""The patterns of a ``match`` statement, as the nested tuples that `Matcher` reads."""

import ast
from collections.abc import Callable, Iterable
from typing import Any

_STRUCTURED = (ast.MatchSequence, ast.MatchMapping, ast.MatchClass)


def looks_inside(pattern: ast.pattern) -> bool:
    """Tell whether a pattern reads its subject's items or attributes."""
    return any(isinstance(node, _STRUCTURED) for node in ast.walk(pattern))


def captured_names(pattern: ast.pattern) -> list[str]:
    """The variables that a pattern binds."""
    names = [
        getattr(node, "name", None) or getattr(node, "rest", None) for node in ast.walk(pattern)
    ]
    return [name for name in dict.fromkeys(names) if name]


def describe_pattern(pattern: Any, rewrite: Callable[[Any], Any]) -> ast.expr:
    """An expression for ``(sort, *details)``."""

    def each(patterns: Iterable[Any]) -> ast.expr:
        return _tuple([describe_pattern(part, rewrite) for part in patterns])

    details: list[Any]
    match pattern:
        case ast.MatchValue(value):
            details = ["value", rewrite(value)]
        case ast.MatchSingleton(value):
            details = ["singleton", value]
        case ast.MatchSequence(patterns):
            details = ["sequence", each(patterns)]
        case ast.MatchMapping(keys, patterns, rest):
            details = ["mapping", _tuple(rewrite(keys)), each(patterns), rest]
        case ast.MatchClass(cls, patterns, names, named):
            details = ["instance", rewrite(cls), tuple(names), each([*patterns, *named])]
        case ast.MatchOr(patterns):
            details = ["either", each(patterns)]
        case ast.MatchStar(name):
            details = ["star", name]
        case _:
            details = ["capture", pattern.name, each([pattern.pattern] if pattern.pattern else [])]
    return _tuple([part if isinstance(part, ast.AST) else ast.Constant(part) for part in details])


def _tuple(parts: list[Any]) -> ast.expr:
    return ast.Tuple(parts, ast.Load())
