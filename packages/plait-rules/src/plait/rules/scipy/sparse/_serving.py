"""Registering one rule for the methods of some name, in every class of sparse matrix."""

from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

from scipy import sparse

from ..._define import composite, without_rule
from ..._inspection import inspection
from ..._types import Function

FORMATS = ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")

_unruled: dict[Function, Function] = {}


def methods(*names: str, formats: Iterable[str] = FORMATS) -> list[Function]:
    """The functions behind some methods. Classes share them, so a rule must take any format."""
    classes = [
        getattr(sparse, f"{name}_{kind}") for name in formats for kind in ("array", "matrix")
    ]
    found = [getattr(cls, name, None) for cls in classes for name in names]
    return [f for f in dict.fromkeys(found) if type(f) is FunctionType]


def serves(*functions: Function) -> Callable[[Function], Function]:
    """Make a function the rule of each of these. It gets the one called, then its arguments."""

    def define(body: Function) -> Function:
        for f in functions:
            _serve(f, body)
        return body

    return define


def _serve(f: Any, body: Function) -> None:
    _unruled[f] = without_rule(f)

    @composite(f)
    def rule(*args: Any, **kwargs: Any) -> Any:
        return body(f, *args, **kwargs)


@inspection
def followed(f: Function) -> Function:
    """A twin of a function that is served here. It has no rule, so an engine follows its code."""
    return _unruled[f]
