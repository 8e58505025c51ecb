"""The native tier: the numeric subset of Python, differentiated and compiled to machine code.

- ``_ir`` is the small typed form that the stages share.
- ``_lowering`` runs a function's syntax tree on types, and so writes that form.
- ``_numpy`` says what each function of NumPy is in that form, with slopes from `plait.rules`.
- ``_vectorising`` rewrites loops whose steps are independent, so that they run on vectors.
- ``_adjoint`` finds what is active, writes the backward pass, and decides what to save for it.
- ``_machine`` turns the result into vector loops for LLVM, which `plait.jit` compiles and keeps.
"""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from plait.devices.extend import loading_lock

from ._declined import Declined

if TYPE_CHECKING:
    from ._rule import NativeRule
else:
    NativeRule = Any  # The real class brings the whole compiler with it.


def compile_rule(
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    argnums: tuple[int, ...],
    has_aux: bool,
) -> NativeRule:
    """Compile a function for arguments of these types, or raise `Declined`."""
    if not all(map(find_spec, ("plait.jit", "scipy"))):
        raise ImportError(
            "The native tier needs the extra named `native`. Install plait-cached[native], or use "
            "Cached(native=False)."
        )
    with loading_lock:
        from ._rule import NativeRule

    return NativeRule(f, args, kwargs, argnums, has_aux)


def check_subset(
    f: Callable[..., Any], args: Sequence[Any], argnums: tuple[int, ...], has_aux: bool
) -> None:
    """Raise `Declined` if `compile_rule` would, without making any machine code."""
    with loading_lock:
        from ._compiler import NoScalarResult, build_program

    try:
        build_program(f, args, {}, argnums, has_aux=has_aux)
    except NoScalarResult:
        build_program(f, args, {}, argnums, has_pullback=True)


__all__ = ["Declined", "NativeRule", "check_subset", "compile_rule"]
