"""All that is used of the insides of numba, beyond `numba.extending`."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.core import cgutils as cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global

from plait import jit

HIDDEN = 2
"""The parameters that numba puts first in a compiled function: for its result and its exception."""


def define(function: Any, resolve: Callable[[Any], Any]) -> None:
    """Tell numba the signature of a call, or None, from the types of its arguments."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return resolve(arguments)

    infer_global(function, types.Function(Template))


def compiled_type(parameters: Any) -> Any:
    """Give the LLVM type of a compiled function that returns nothing."""
    kind = cpu_target.target_context.call_conv.get_function_type(types.none, parameters)
    if len(kind.args) != HIDDEN + len(parameters):
        raise jit.UnsupportedError(
            f"plait.cpu cannot call the functions that numba {numba.__version__} compiles. Install "
            "an earlier numba, or set NUMBA_DISABLE_JIT=1 to use the portable kernels."
        )
    return kind


def compiled_name(dispatcher: Any, parameters: Any) -> str:
    """Give the name that a compiled function has in its LLVM module."""
    return str(dispatcher.overloads[parameters].fndesc.mangled_name)
