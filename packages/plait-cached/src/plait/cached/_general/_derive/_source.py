"""Finding the syntax tree of a code object, and compiling a tree as that code was compiled."""

import __future__

import ast
import copy
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

# Instructions that do not depend on how the surrounding module was compiled, by a part of the name.
_TELLING = ("CONST", "GLOBAL", "FAST", "DEREF", "NAME", "ATTR", "_OP", "UNARY", "SUBSCR", "BUILD")
_PASSING = ("RESUME", "LOAD_FAST", "LOAD_CONST", "BUILD_TUPLE", "RETURN_VALUE", "RETURN_CONST")


def read_lines(code: CodeType, module: dict[str, Any], *, afresh: bool) -> list[str]:
    """The lines of the file, notebook cell or doctest that a code object came from."""
    filename = code.co_filename
    if filename.startswith("<frozen "):
        filename = module.get("__file__") or filename
    if afresh:
        linecache.checkcache(filename)
    # Given the module, linecache would take its source for that of code which it generated.
    return linecache.getlines(filename, None if filename.startswith("<") else module)


def find_definition(
    code: CodeType, lines: list[str], imported: Sequence[str] = ()
) -> Definition | None:
    """The definition in these lines that compiles to this very code, if there is one."""
    for candidate in _candidates(code, lines):
        try:
            compiled = compile_like(candidate, code, imported)
        except SyntaxError:
            continue
        if _is_same(compiled, code, _rewritten_lines(candidate, code)):
            return candidate
    return None


def _is_same(compiled: CodeType, loaded: CodeType, ignored: set[int]) -> bool:
    if compiled.replace(co_flags=loaded.co_flags, co_firstlineno=loaded.co_firstlineno) == loaded:
        return True
    same_cells = compiled.co_freevars == loaded.co_freevars
    return same_cells and _fingerprint(compiled, ignored) == _fingerprint(loaded, ignored)


def _candidates(code: CodeType, lines: list[str]) -> Iterator[Definition]:
    first = code.co_firstlineno
    if code.co_name != "<lambda>":  # One block is much quicker to parse than a long file.
        yield from _definitions(_block(lines, code)).get((code.co_name, first), ())
    yield from _definitions_in_file("".join(lines)).get((code.co_name, first), ())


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


def _definitions(text: str) -> dict[tuple[str, int], list[Definition]]:
    found: dict[tuple[str, int], list[Definition]] = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them when it loaded the code.
            tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return found
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            line = min(part.lineno for part in (node, *node.decorator_list))
            found.setdefault((node.name, line), []).append(node)
    return found


_definitions_in_file = functools.lru_cache(maxsize=16)(_definitions)


def enclosing_class(code: CodeType) -> str | None:
    """The name of the innermost class around some code, which Python uses to mangle names."""
    *outer, _ = code.co_qualname.split(".")
    while outer and not outer[-1].isidentifier():
        del outer[-2 if outer[-1] == "<locals>" else -1 :]
    return outer[-1] if outer else None


def bare(definition: Definition) -> Definition:
    """A definition without the parts that Python evaluates outside the function."""
    result, given = copy.copy(definition), definition.args

    def plain(parameter: Any) -> Any:
        return parameter and ast.copy_location(ast.arg(parameter.arg), parameter)

    result.args = ast.arguments(
        posonlyargs=[*map(plain, given.posonlyargs)],
        args=[*map(plain, given.args)],
        vararg=plain(given.vararg),
        kwonlyargs=[*map(plain, given.kwonlyargs)],
        kw_defaults=[None] * len(given.kwonlyargs),
        kwarg=plain(given.kwarg),
        defaults=[],
    )
    if not isinstance(result, ast.Lambda):
        vars(result).update(decorator_list=[], returns=None, type_params=[])
    return result


def compile_like(
    definition: Definition, original: CodeType, imported: Sequence[str] = ()
) -> CodeType:
    """Compile a definition with the free variables, class and options that the original had.

    Python compiles the calls of an imported name's attributes in a way of their own.
    """
    template = f"def _scope({', '.join(original.co_freevars)}): pass"
    if owner := enclosing_class(original):
        template = f"class {owner}:\n {template}"
    module = ast.parse("".join(f"import {name}\n" for name in imported) + template)
    scope: Any = next(node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))
    inner = bare(definition)
    if isinstance(inner, ast.Lambda):
        scope.body = [ast.copy_location(ast.Expr(inner), inner)]
    else:
        inner.name = "<derived>"  # Under its own name it would hide the global that it may call.
        scope.body = [inner]
    flags = original.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        code: CodeType = compile(module, original.co_filename, "exec", flags, dont_inherit=True)
    for _ in range(3 if owner else 2):
        code = next(const for const in code.co_consts if isinstance(const, CodeType))
    renamed = _requalified(code, code.co_qualname, original.co_qualname)
    return renamed.replace(co_name=original.co_name)


def _requalified(code: CodeType, old: str, new: str) -> CodeType:
    def fixed(const: Any) -> Any:
        if isinstance(const, CodeType):
            return _requalified(const, old, new)
        is_a_class_name = isinstance(const, str) and const.startswith(f"{old}.<locals>.")
        return const.replace(old, new, 1) if is_a_class_name else const

    return code.replace(
        co_qualname=code.co_qualname.replace(old, new, 1),
        co_consts=tuple(map(fixed, code.co_consts)),
    )


def _rewritten_lines(definition: Definition, code: CodeType) -> set[int]:
    """The lines that pytest compiled from something other than their source."""
    if not any("@pytest_ar" in part.co_names for part in nested_code(code)):
        return set()
    asserts = [node for node in ast.walk(definition) if isinstance(node, ast.Assert)]
    return {line for node in asserts for line in range(node.lineno, (node.end_lineno or 0) + 1)}


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """A code object, and those of all the functions and classes inside it."""
    yield code
    for const in code.co_consts:
        if isinstance(const, CodeType):
            yield from nested_code(const)


def only_passes_values(code: CodeType) -> bool:
    """Tell whether some code does no more than return its arguments, and so needs no source."""
    return all(op.opname.startswith(_PASSING) for op in dis.get_instructions(code))


def _fingerprint(code: CodeType, ignored: set[int]) -> set[Any]:
    """What the code does at each place in its source.

    Bytecode itself cannot be compared: it changes with the imports of the module around it.
    """
    found: set[Any] = {code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]}
    for part in nested_code(code):
        for op in dis.get_instructions(part):
            name = op.opname.replace("METHOD", "ATTR")
            sort = next((word for word in _TELLING if word in name), None)
            line, _, column, _ = op.positions or (None,) * 4
            is_implicit = sort == "CONST" and (op.argval is None or isinstance(op.argval, CodeType))
            if sort and line is not None and line not in ignored and not is_implicit:
                is_set = isinstance(op.argval, frozenset)
                found.add((line, column, sort, op.argval if is_set else repr(op.argval)))
    return found
