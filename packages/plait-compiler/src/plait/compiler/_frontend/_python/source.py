"""The syntax tree of a function, as it was when Python compiled it."""

import ast
from types import FunctionType

from plait.rules.engine import name_of
from plait.rules.source import find_definition

from ..._ir.declined import Declined


def refuse_pandas(module: object) -> None:
    """None of pandas compiles, and a reason from deep inside it would tell the user nothing."""
    if str(module).partition(".")[0] == "pandas":
        raise Declined("pandas is outside the native subset")


def definition_of(f: FunctionType) -> ast.FunctionDef | ast.Lambda:
    found = find_definition(f)
    if isinstance(found, ast.FunctionDef | ast.Lambda):
        return found
    raise Declined(
        f"the source of {name_of(f)} cannot be found, or has changed since it was loaded"
    )


def is_generated(f: object) -> bool:
    """Tell a method that `dataclasses` or `collections.namedtuple` wrote."""
    if not isinstance(f, FunctionType) or f.__code__.co_filename != "<string>":
        return False
    is_of_a_tuple = str(f.__globals__.get("__name__")).startswith("namedtuple_")
    return is_of_a_tuple or f.__code__.co_qualname.startswith("__create_fn__.")
