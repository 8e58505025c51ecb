"""Finding the syntax tree of a function's code.

A file may have been edited since it was loaded. So a definition is taken only if it compiles to
the very code that runs. All the rest of this module is guesswork about where such a definition is
and how it was compiled, and a wrong guess costs nothing but time.
"""

import ast
import functools
import linecache
import os
import textwrap
import warnings
import weakref
from collections.abc import Callable, Iterator
from itertools import chain
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from plait.functors.parts import nested_code

from ._bytecode import behaviour_of
from ._compiling import Definition, compile_like
from ._depth import with_room
from ._pyc import recompiled
from ._typed import typed_sources


class _Candidate(NamedTuple):
    """A definition, with the names that its file and its outermost statement import."""

    definition: Definition
    first_line: int
    file_imports: set[str]
    statement_imports: set[str]


_given: dict[int, Definition] = {}  # By the identity of the code.


def set_definition(code: CodeType, definition: Definition) -> None:
    """Give `find_definition` the meaning of some code that an engine has made."""
    _given[id(code)] = definition
    weakref.finalize(code, _given.pop, id(code), None).atexit = False


@with_room
def find_definition(f: FunctionType) -> Definition | None:
    """A definition that compiles to the code of ``f``, if its source still has one."""
    if id(f.__code__) in _given:
        return _given[id(f.__code__)]
    for code in _versions_of_code(f):
        for lines in chain(versions_of_source(f), typed_sources(code)):
            if (found := _find(code, f.__globals__, lines)) is not None:
                return found
    return None


def _versions_of_code(f: FunctionType) -> Iterator[CodeType]:
    yield f.__code__
    if (code := recompiled(f.__code__, f.__globals__)) is not None:
        yield code


def versions_of_source(f: FunctionType) -> Iterator[list[str]]:
    """The lines of a function's file, notebook cell or doctest: as last read, then as they are."""
    filename, module = f.__code__.co_filename, f.__globals__
    if filename.startswith(("<frozen ", "<dynamic-code>")):  # cloudpickle gives the second name.
        filename = module.get("__file__") or filename
    # Given the module, linecache would take its source for that of code which it generated.
    if known := linecache.getlines(filename, None if filename.startswith("<") else module):
        yield known
    # A file's size and time, which linecache goes by, may be the same after a quick edit.
    if os.path.isfile(filename) and (current := linecache.updatecache(filename)) != known:
        yield current


def _find(code: CodeType, module: dict[str, Any], lines: list[str]) -> Definition | None:
    loaded, names = behaviour_of(code), _names_in(code)
    modules = {name for name in names if type(module.get(name)) is ModuleType}
    edit = _assertion_rewriter(module, lines) if "@pytest_ar" in names & module.keys() else None
    for candidate in _candidates(code, lines):
        # A file is compiled whole, and a notebook's cell or a doctest one statement at a time.
        # A module that so much as mentions `super` has it compiled like any other name.
        in_file, in_statement = candidate.file_imports, candidate.statement_imports
        guesses = modules, in_file, in_file | {"super"}, in_statement, set[str]()
        for imported in dict.fromkeys(frozenset(guess & names) for guess in guesses):
            try:
                compiled = compile_like(
                    candidate.definition, code, filter(str.isidentifier, imported), edit
                )
            except SyntaxError:
                break
            if behaviour_of(compiled) == loaded:
                return candidate.definition
    return None


def _names_in(code: CodeType) -> set[str]:
    return {
        name
        for part in nested_code(code)
        for name in (*part.co_names, *part.co_varnames, *part.co_cellvars, *part.co_freevars)
    }


def _assertion_rewriter(module: dict[str, Any], lines: list[str]) -> Callable[[ast.Module], None]:
    """What pytest did to the asserts of a module, in which it left its rewriter as a global."""
    config = getattr(module.get("__loader__"), "config", None)
    source, path = "".join(lines).encode(), module.get("__file__")
    rewrite = module["@pytest_ar"].rewrite_asserts
    return functools.partial(rewrite, source=source, module_path=path, config=config)


def _candidates(code: CodeType, lines: list[str]) -> Iterator[_Candidate]:
    """The definitions of the right name, nearest first: an edit above one will have moved it."""
    name = code.co_name
    if name != "<lambda>":  # One block is much quicker to parse than a long file.
        yield from _definitions(_block(lines, code)).get(name, ())
    in_file = _definitions_in_file("".join(lines))
    line = code.co_firstlineno
    yield from sorted(in_file.get(name, ()), key=lambda found: abs(found.first_line - line))
    outermost = code.co_qualname.partition(".<locals>")[0].rpartition(".")[2]
    for candidate in in_file.get(outermost, ()):
        yield from _definitions(_reprinted(candidate.definition, code)).get(name, ())


def _reprinted(definition: Definition, code: CodeType) -> str:
    """The text that IPython's autoreload compiles. Bytecode depends a little on the layout."""
    text = textwrap.dedent(ast.unparse(definition))
    is_method = "." in code.co_qualname.partition(".<locals>")[0]
    return f"class Owner:\n{textwrap.indent(text, '    ')}" if is_method else text


def _block(lines: list[str], code: CodeType) -> str:
    """The lines that seem to define some code, where they were. Parsing will tell if they do."""
    first = code.co_firstlineno
    end = max(line or 0 for part in nested_code(code) for _, _, line in part.co_lines())
    if max(first, end) > len(lines):
        return ""
    margin = _indentation(lines[first - 1])
    while end < len(lines) and (not lines[end].strip() or _indentation(lines[end]) > margin):
        end += 1
    before = "\n" * (first - 2) + "if 1:\n" if margin else "\n" * (first - 1)
    return before + "".join(lines[first - 1 : end])


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _definitions(text: str) -> dict[str, list[_Candidate]]:
    found: dict[str, list[_Candidate]] = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it loaded the code.
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return found
    file_imports = _imports(tree)
    for statement in tree.body:
        imports = file_imports, _imports(statement)
        for node in ast.walk(statement):
            if isinstance(node, ast.Lambda):
                found.setdefault("<lambda>", []).append(_Candidate(node, node.lineno, *imports))
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                line = min(part.lineno for part in (node, *node.decorator_list))
                found.setdefault(node.name, []).append(_Candidate(node, line, *imports))
    return found


_definitions_in_file = functools.lru_cache(maxsize=16)(_definitions)


def _imports(node: ast.AST) -> set[str]:
    """The globals that a module or one of its statements imports."""
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
        return set()
    return set().union(*map(_imports, ast.iter_child_nodes(node)))
