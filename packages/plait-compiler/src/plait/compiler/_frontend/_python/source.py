"""The syntax tree of a function, as it was when Python compiled it."""

import ast
from types import FunctionType

from plait.rules.engine import name_of
from plait.rules.source import find_definition

from ..._ir.declined import Declined


def definition_of(f: FunctionType) -> ast.FunctionDef | ast.Lambda:
    found = find_definition(f)
    if isinstance(found, ast.FunctionDef | ast.Lambda):
        return found
    raise Declined(
        f"the source of {name_of(f)} cannot be found, or has changed since it was loaded"
    )
