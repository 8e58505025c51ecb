"""Compiling the hot parts of a function that cannot be compiled whole.

One call is timed by statement. From that, spans of statements are chosen, and the function is
derived again with a hook at each. There machine code runs the span, as one step on the tape.
"""

from typing import TYPE_CHECKING, Any

from plait.devices.extend import loading_lock

from .._native import has_compiler

if TYPE_CHECKING:
    from ._parts import Parts
else:
    Parts = Any  # The real class brings the whole compiler with it.


def new_parts(memory: float | None) -> Parts | None:
    """Give the parts of one rule, with none chosen yet, or None without the native extra."""
    if not has_compiler():
        return None
    with loading_lock:
        from ._parts import Parts

    return Parts(memory)


__all__ = ["Parts", "new_parts"]
