"""Reaching the array inside a wrapper, such as a tracked parameter.

A wrapper's class has two methods: ``__plait_unwrap__()`` gives what it holds, and
``__plait_rewrap__(x)`` gives a wrapper of the same sort around ``x``.
"""

from typing import Any


def is_wrapper(x: Any) -> bool:
    return hasattr(x, "__plait_unwrap__") and not issubclass(type(x), type)


def unwrap(x: Any) -> Any:
    """Give the array inside a wrapper, without copying it. Anything else is returned as it is.

    No gradient flows through the result.

    >>> unwrap(1.5)
    1.5
    """
    while hasattr(x, "__plait_unwrap__") and not issubclass(type(x), type):
        x = x.__plait_unwrap__()
    return x


def rewrap(like: Any, x: Any) -> Any:
    """Wrap ``x`` as ``like`` is wrapped, so that a converted parameter is still a parameter.

    >>> rewrap(1.5, 2.5)
    2.5
    """
    return like.__plait_rewrap__(x) if is_wrapper(like) else x
