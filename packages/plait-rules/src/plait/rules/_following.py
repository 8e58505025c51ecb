"""The running code that an engine follows, in which a value that is not active is a constant."""

import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

from ._rule import Rule
from ._types import Function


def follow(f: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call the function to be differentiated, for an engine whose values `is_active` knows.

    All that it adds to the call is a frame, which `followed_call` looks for.

    >>> follow(lambda x: followed_call()[0], [1.0], {})
    [1.0]
    """
    return f(*args, **kwargs)


def followed_call() -> tuple[Sequence[Any], list[FrameType]] | None:
    """Give the arguments of the function being differentiated, and its frames, innermost first.

    It is None wherever a plain value may yet need a gradient: inside a rule, in a backward pass,
    and under an engine that does not call `follow`.

    >>> print(followed_call())
    None
    """
    frames: list[FrameType] = []
    # The caller is left out: a frame that held itself would keep the whole tape until a collection.
    frame: FrameType | None = sys._getframe(1).f_back
    while frame is not None and frame.f_code is not Rule.call_as.__code__:
        if frame.f_code is follow.__code__:
            return frame.f_locals["args"], frames
        frames.append(frame)
        frame = frame.f_back
    return None
