"""What a function does and what it reads, apart from where its source stands."""

import ast
import bisect
import dis
import linecache
import re
import sys
import warnings
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from plait.functors.parts import global_names, nested_code, words_of

# These depend on the layout of the source, or on whether it is in a file or in a notebook.
_INCIDENTAL = frozenset({"NOP", "RESUME", "EXTENDED_ARG", "PUSH_NULL", "PRECALL"})
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR"}

_SOURCE = re.compile(r" from source [0-9a-f]{8}")
_CODE = re.compile(rf"code \w+ of Python (?P<version>[\d.]+)(?P<source>{_SOURCE.pattern})")


def describe_code(code: CodeType) -> str:
    version = "{}.{}".format(*sys.version_info)
    words = f"code {_checksum(code):08x} of Python {version}"
    if definitions := _definitions(code):
        words += f" from source {zlib.crc32(repr(_syntax(definitions)).encode()):08x}"
    return words


def is_same_code(one: str, other: str) -> bool:
    """Tell whether two descriptions are of one function, as two versions of Python compile it.

    The source stands in only then, since a file may have been edited after its code was loaded.
    """
    first, second = _CODE.fullmatch(one), _CODE.fullmatch(other)
    if first is None or second is None:
        return False
    if first["version"] == second["version"]:
        return without_sources(one) == without_sources(other)
    return first["source"] == second["source"]


def without_sources(text: str) -> str:
    return _SOURCE.sub("", text)


def words_in(code: CodeType) -> frozenset[str]:
    """The names, attributes and strings through which a value can reach what the code computes."""
    return frozenset(words_of(code)) - _bystanders(code)


def captured_by(function: FunctionType) -> dict[str, Any]:
    """Give the globals, enclosed variables and defaults that bear on a function's result."""
    code = function.__code__
    found = {k: function.__globals__[k] for k in global_names(code) if k in function.__globals__}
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


def _definitions(code: CodeType) -> list[ast.AST]:
    """Find the function in its file. A lambda comes with any others that start on its line."""
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename))
    return [
        node
        for node in _functions_in(source)
        if _start(node) == (code.co_name, code.co_firstlineno)
    ]


@lru_cache(maxsize=8)
def _functions_in(source: str) -> list[ast.AST]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it loaded the file.
            return [node for node in ast.walk(ast.parse(source)) if _start(node)]
    except SyntaxError:
        return []


def _start(node: ast.AST) -> tuple[str, int] | None:
    """The name and the first line that the code of a function has."""
    match node:
        case ast.FunctionDef():
            return node.name, min([node.lineno, *(part.lineno for part in node.decorator_list)])
        case ast.Lambda():
            return "<lambda>", node.lineno
        case ast.GeneratorExp():
            return "<genexpr>", node.lineno
    return None


def _syntax(node: Any) -> Any:
    """Like `ast.dump`, whose text differs between versions of Python in the empty fields."""
    if isinstance(node, ast.AST):
        fields = [(name, _syntax(part)) for name, part in ast.iter_fields(node) if part != []]
        return type(node).__name__, [field for field in fields if field[1] is not None]
    return [*map(_syntax, node)] if isinstance(node, list) else node


@lru_cache(maxsize=256)
def _bystanders(code: CodeType) -> frozenset[str]:
    """The words that a function uses only to log, to count or to raise. None, with no source."""
    definitions = _definitions(code)
    if len(definitions) != 1:
        return frozenset()
    (tree,) = definitions
    own = {name for part in nested_code(code) for name in (*part.co_varnames, *part.co_cellvars)}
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
