"""``lru_cache``, which would confuse equal values, and keep active ones beyond their tape.

So each gradient call has a cache of its own in front, which knows an active value by its identity.
"""

import functools
from typing import Any

from .._record import _calls
from .._record._reach import involves_active, reaches_active
from .._record._tape import IDLE, state

Memoised = type(functools.cache(len))


def call_memoised(wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that has a cache. Only a call that meets no active value reaches that."""
    tape, f = state.tape, wrapper.__wrapped__
    if tape is IDLE:  # A lazy map may outlive the gradient call.
        return wrapper(*args, **kwargs)
    memos = tape.memos.setdefault(wrapper, {})
    key = _identified((args, tuple(kwargs.items())))
    if key not in memos:
        # A recursive function leads to its own cache, which would be searched at every call.
        is_needed = reaches_active(tape, (f, *args, *kwargs.values()), skipping=wrapper)
        memos[key] = (_calls.callee(f) if is_needed else wrapper)(*args, **kwargs)
    return memos[key]


def _identified(value: Any) -> Any:
    cls: Any = type(value)
    if isinstance(value, tuple):
        return cls, *map(_identified, value)
    hash(value)  # An array gets the error that it always does.
    if cls.__hash__ is object.__hash__ or not involves_active((value,)):
        return cls, value
    state.tape.memos[id(value)] = value  # So that nothing else takes its identity.
    return id(value)


def clear_cache(wrapper: Any) -> None:
    """Clear a function's own cache, and that of each gradient call."""
    wrapper.cache_clear()
    tape = state.tape
    while tape is not IDLE:
        tape.memos.pop(wrapper, None)
        tape = tape.outer
