"""What a function does and what it reads, apart from where its source stands."""

import ast
import bisect
import dis
import inspect
import sys
import textwrap
import tokenize
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

# These depend on the layout of the source, or on whether it is in a file or in a notebook.
_INCIDENTAL = frozenset({"NOP", "RESUME", "EXTENDED_ARG", "PUSH_NULL", "PRECALL"})
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR"}


def describe_code(code: CodeType) -> str:
    version = "{}.{}".format(*sys.version_info)
    return f"code {_checksum(code):08x} of Python {version}"


def words_in(code: CodeType) -> frozenset[str]:
    """The names, attributes and strings through which a value can reach what the code computes."""
    return _words(code) - _bystanders(code)


def captured_by(function: FunctionType) -> dict[str, Any]:
    """Give the globals, enclosed variables and defaults that bear on a function's result."""
    code = function.__code__
    found = {k: function.__globals__[k] for k in _globals(code) if k in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            found[name] = cell.cell_contents
    last_arguments = reversed(code.co_varnames[: code.co_argcount])
    found |= zip(last_arguments, reversed(function.__defaults__ or ()), strict=False)
    found |= function.__kwdefaults__ or {}
    return {name: found[name] for name in sorted(found.keys() - _bystanders(code))}


@lru_cache(maxsize=256)
def _checksum(code: CodeType) -> int:
    kept = [op for op in dis.get_instructions(code) if op.opname not in _INCIDENTAL]
    offsets = [op.offset for op in kept]
    steps = []
    for op in kept:
        argument = bisect.bisect_left(offsets, op.argval) if op.opcode in dis.hasjrel else op.argval
        if op.opname == "KW_NAMES":  # `dis` leaves its constant unresolved.
            argument = code.co_consts[op.arg or 0]
        steps.append((_SYNONYMS.get(op.opname, op.opname), _stable(argument)))
    return zlib.crc32(repr(steps).encode())


def _stable(argument: Any) -> Any:
    if isinstance(argument, CodeType):
        return _checksum(argument)
    if isinstance(argument, frozenset):  # Its order changes with the process.
        return sorted(map(repr, argument))
    return argument.__name__ if callable(argument) else argument


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@lru_cache(maxsize=256)
def _globals(code: CodeType) -> frozenset[str]:
    instructions = (op for part in _nested(code) for op in dis.get_instructions(part))
    return frozenset(op.argval for op in instructions if op.opname == "LOAD_GLOBAL")


def _words(code: CodeType) -> frozenset[str]:
    words = (word for part in _nested(code) for word in (*part.co_names, *part.co_consts))
    return frozenset(word for word in words if isinstance(word, str))


@lru_cache(maxsize=256)
def _bystanders(code: CodeType) -> frozenset[str]:
    """The words that a function uses only to log, to count or to raise. None, with no source."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError, tokenize.TokenError):
        return frozenset()
    if code.co_name == "<lambda>":  # Its source is the whole statement that it stands in.
        return frozenset()
    own = {name for part in _nested(code) for name in (*part.co_varnames, *part.co_cellvars)}
    return frozenset(_mentioned(tree, None)) - frozenset(_mentioned(tree, own))


def _mentioned(node: ast.AST, own: set[str] | None) -> Iterator[str]:
    """Yield the words below a node. Given a function's own variables, leave out its asides."""
    if own is not None and _is_aside(node, own):
        return
    match node:
        case ast.Name(id=word) | ast.Attribute(attr=word) | ast.Constant(value=str() as word):
            yield word
    for child in ast.iter_child_nodes(node):
        yield from _mentioned(child, own)


def _is_aside(node: ast.AST, own: set[str]) -> bool:
    """Tell whether a statement plainly leaves the function's own values as they are."""
    match node:
        case ast.Raise() | ast.Assert() | ast.Pass():
            return True
        case ast.If(body=body, orelse=orelse):
            return all(_is_aside(statement, own) for statement in body + orelse)
        case ast.Expr(ast.Call(func=ast.Name(id="print"))):
            return True
        case ast.Expr(ast.Call(func=ast.Attribute(value=log, attr="append"))):
            return own.isdisjoint(_mentioned(log, None))
        case ast.Expr(ast.Call()) | ast.AugAssign():
            return own.isdisjoint(_mentioned(node, None))
    return False
