"""Running a function so that an interrupt cannot leave its settings in force."""

import functools
from collections.abc import Callable
from contextvars import Context, copy_context
from typing import ParamSpec, TypeVar

from ._inspection import inspection

P = ParamSpec("P")
T = TypeVar("T")

_UNSET = object()


def isolated(f: Callable[P, T]) -> Callable[P, T]:
    """Make a function run in a copy of the context, whose changes are kept only if it returns.

    Ctrl-C can arrive while a ``with`` block is starting or ending, and then the block never resets
    its context variable. In a function that has this decorator, that spoils only the copy.

    >>> from plait.rules import within_gradient
    >>> from plait.rules.context import differentiating
    >>> @isolated
    ... def interrupted():
    ...     differentiating().__enter__()
    ...     raise KeyboardInterrupt
    >>> try:
    ...     interrupted()
    ... except KeyboardInterrupt:
    ...     within_gradient()
    False
    """

    @functools.wraps(f)
    def in_a_copy(*args: P.args, **kwargs: P.kwargs) -> T:
        context = copy_context()
        result = context.run(f, *args, **kwargs)
        if context:
            _adopt(context)
        return result

    return in_a_copy


@inspection
def _adopt(context: Context) -> None:
    """Keep what the user's code has set on purpose, as ``np.seterr`` does."""
    for variable, value in context.items():
        if variable.get(_UNSET) is not value:
            variable.set(value)
