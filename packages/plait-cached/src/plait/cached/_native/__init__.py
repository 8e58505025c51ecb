"""The native tier: rules that `plait.compiler` makes. It is imported when one is first wanted."""

import functools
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
    memory: float | None = None,
    weighing: str | None = None,
) -> NativeRule:
    """Compile a function for arguments of these types, or raise `Declined`.

    With a ``weighing``, "by sizes" or "by counts", it is declined if its kernels are as fast.
    """
    _require_compiler()
    with loading_lock:
        from ._rule import NativeRule

    return NativeRule(f, args, kwargs, argnums, has_aux, memory, weighing)


def check_subset(
    f: Callable[..., Any], args: Sequence[Any], argnums: tuple[int, ...], has_aux: bool
) -> None:
    """Raise `Declined` if `compile_rule` would, without making any machine code."""
    _require_compiler()
    with loading_lock:
        from ._rule import examine

    examine(f, args, argnums, has_aux)


@functools.cache
def has_compiler() -> bool:
    return all(map(find_spec, ("plait.compiler", "plait.jit", "scipy")))


def _require_compiler() -> None:
    if not has_compiler():
        raise ImportError(
            "The native tier needs the extra named `native`. Install plait-cached[native], or use "
            "Cached(native=False)."
        )


__all__ = ["Declined", "NativeRule", "check_subset", "compile_rule", "has_compiler"]
