"""Compiling one definition as it was compiled among the rest of its module."""

import __future__

import ast
import copy
import warnings
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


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
    definition: Definition,
    original: CodeType,
    imported: Iterable[str] = (),
    edit: Callable[[ast.Module], None] | None = None,
) -> CodeType:
    """Compile a definition with the free variables, class and options that the original had.

    Args:
        imported: Names that the module imports. Python compiles ``name.f()`` in another way then.
        edit: Changes a module's tree in place, as an import hook did before compiling it.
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
        if edit is not None:
            module = copy.deepcopy(module)
            edit(module)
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
