"""Derived code, made once for each code object."""

import ast
import weakref
from collections import Counter
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from plait.devices.extend import loading_lock
from plait.functors.parts import nested_code
from plait.rules import GradientError
from plait.rules.engine import name_of, user_line
from plait.rules.source import (
    bare,
    compile_like,
    enclosing_class,
    find_definition,
    set_definition,
    versions_of_source,
    with_room,
)

from ._rewrite import Rewriter

# Derived code reaches its operations as a constant, so the user's module gains no name.
_PLACEHOLDER = "\0operations"
HOOKS = "\0hooks"  # Likewise for a module that a subclass of `Rewriter` calls.
_ITSELF = object()  # For code that is already derived.
_UNSEEN = object()

# The derived code, or None if there is no source. It goes by the identity of the original, since
# equal code objects may come from different files.
_derived: dict[int, Any] = {}
_count = 0
_operations: ModuleType


class SourceError(GradientError):
    """A function must be derived, and its source is missing or is not what was loaded.

    >>> from plait.cached import SourceError, build_rrule
    >>> try:
    ...     build_rrule(eval("lambda x: x * x"), 1.0)
    ... except SourceError as error:
    ...     print(error)
    Cached cannot derive ... because its source is missing: ...
    """


def link_to(operations: ModuleType) -> None:
    """Name the module whose functions derived code calls. They in turn derive what they call."""
    global _operations
    _operations = operations


def derived_count() -> int:
    """How many functions have been derived in this process."""
    return _count


def is_derived(code: CodeType) -> bool:
    """Tell whether some code is the result of deriving."""
    return _derived.get(id(code)) is _ITSELF


def derived_function(f: FunctionType) -> Any:
    """A function like ``f``, with its cells and globals, that runs derived code.

    Gives None if the source cannot be had: `source_error` says why.
    """
    code = _derived.get(id(f.__code__), _UNSEEN)
    if code is _UNSEEN:
        try:
            code = _derive(f)
        except RecursionError:
            raise _too_deep(name_of(f)) from None
    if code is None:
        return None
    if code is _ITSELF:
        return f
    return with_code(f, code)


def with_code(f: FunctionType, code: CodeType) -> FunctionType:
    derived = FunctionType(code, f.__globals__, None, f.__defaults__, f.__closure__)
    if f.__kwdefaults__:
        derived.__kwdefaults__ = f.__kwdefaults__
    return derived


@with_room
def _derive(f: FunctionType) -> Any:
    global _count
    original = f.__code__
    with loading_lock:
        if id(original) not in _derived:
            code = _rewritten(f)
            _count += code is not None
            _remember(original, code)
        return _derived[id(original)]


def _rewritten(f: FunctionType) -> CodeType | None:
    if (definition := find_definition(f)) is None:
        return None
    return derived_code(f, definition)


def derived_code(
    f: FunctionType,
    definition: Any,
    make_rewriter: Callable[..., Rewriter] = Rewriter,
    hooks: ModuleType | None = None,
) -> CodeType:
    """Derive a function afresh from its definition."""
    rewriter = make_rewriter(lambda: ast.Constant(_PLACEHOLDER), enclosing_class(f.__code__))
    code = _registered(compile_like(rewriter.rewrite(bare(definition)), f.__code__), hooks)
    _define_closures(code, definition)
    return code


def _define_closures(code: CodeType, definition: Any) -> None:
    """Let the compiler read a closure that derived code makes, if its line and name tell which."""
    closures = [part for part in nested_code(code) if part is not code]
    counts = Counter((part.co_name, part.co_firstlineno) for part in closures)
    nodes: dict[tuple[str, int], list[Any]] = {}
    for node in ast.walk(definition) if closures else ():
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            line = min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
            nodes.setdefault((getattr(node, "name", "<lambda>"), line), []).append(node)
    for part in closures:
        if len(nodes.get(key := (part.co_name, part.co_firstlineno), ())) == counts[key] == 1:
            set_definition(part, nodes[key][0])


def _registered(compiled: CodeType, hooks: ModuleType | None = None) -> CodeType:
    code = _linked(compiled, {_PLACEHOLDER: _operations, HOOKS: hooks})
    for part in nested_code(code):
        _remember(part, _ITSELF)
    return code


def _remember(code: CodeType, result: Any) -> None:
    _derived[id(code)] = result
    weakref.finalize(code, _derived.pop, id(code), None).atexit = False


def _linked(code: CodeType, modules: dict[str, Any]) -> CodeType:
    def link(const: Any) -> Any:
        if isinstance(const, CodeType):
            return _linked(const, modules)
        return modules.get(const) or const if isinstance(const, str) else const

    return code.replace(co_consts=tuple(map(link, code.co_consts)))


def source_error(f: FunctionType) -> SourceError:
    """The error for a function that cannot be derived."""
    code = f.__code__
    if any(versions_of_source(f)):
        cause = (
            f"its source at {code.co_filename}:{code.co_firstlineno} no longer matches the code "
            "that was loaded. Reload the module or restart Python (delete its __pycache__ folder "
            "if that is not enough)"
        )
    else:
        cause = f"its source is missing: it was made in {code.co_filename}. Define it in a file"
    return SourceError(
        f"Cached cannot derive {name_of(f)}, called at {user_line()}, because {cause}, or use "
        "backend=Tracker(), which needs no source."
    )


def _too_deep(name: str) -> SourceError:
    return SourceError(
        f"Cached cannot derive {name}, called at {user_line()}, because it has a chain of "
        "operators, calls or elif clauses that is too long for this version of Python to compile "
        "again. Split that into several statements, or use backend=Tracker()."
    )


@with_room
def derived_source(f: FunctionType) -> str:
    """The derived code of a function, as Python that a person can read."""
    definition = find_definition(f)
    if definition is None:
        raise source_error(f)
    rewriter = Rewriter(lambda: ast.Name("ops", ast.Load()), enclosing_class(f.__code__))
    return ast.unparse(rewriter.rewrite(bare(definition)))


@with_room
def derived_snippet(source: str | bytes, mode: str) -> CodeType:
    """The derived code for some text that is given to ``eval`` or ``exec``."""
    tree = ast.parse(source.lstrip() if mode == "eval" else source, "<string>", mode)
    tree = Rewriter(lambda: ast.Constant(_PLACEHOLDER), None).rewrite(tree)
    return _registered(compile(tree, "<string>", mode, dont_inherit=True))
