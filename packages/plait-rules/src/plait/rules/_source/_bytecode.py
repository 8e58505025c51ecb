"""Reading and comparing code objects."""

import dis
import inspect
import marshal
from collections.abc import Hashable
from types import CodeType
from typing import Any

# These say where code was defined, and not what it does.
_PLACE = {"branches", "filename", "firstlineno", "lines", "linetable", "lnotab", "positions"}
_FLAGS_OF_PLACE = inspect.CO_NESTED | getattr(inspect, "CO_METHOD", 0)
# Every other field is compared, whatever fields this version of Python has.
_FIELDS = [name for name in dir(CodeType) if name.startswith("co_") and name[3:] not in _PLACE]

_PASSING = (
    "RESUME",
    "LOAD_FAST",
    "LOAD_CONST",
    "LOAD_SMALL_INT",
    "BUILD_TUPLE",
    "RETURN_VALUE",
    "RETURN_CONST",
)


def behaviour_of(code: CodeType) -> Hashable:
    """A value that is equal for two code objects only if they do the same in every case."""
    plain = code.replace(co_flags=code.co_flags & ~_FLAGS_OF_PLACE)
    return tuple(_exactly(getattr(plain, name)) for name in _FIELDS)


def _exactly(value: Any) -> tuple[type, Hashable]:
    """Python's own equality takes 1 for 1.0 and 0.0 for -0.0, and no NaN for another."""
    contents: Hashable
    match value:
        case CodeType():
            contents = behaviour_of(value)
        case tuple():
            contents = tuple(map(_exactly, value))
        case frozenset():
            contents = frozenset(map(_exactly, value))
        case slice():
            contents = _exactly((value.start, value.stop, value.step))
        case float() | complex():
            contents = marshal.dumps(value, 2)  # The bits, with no mark for a shared object.
        case _:
            contents = value
    return type(value), contents


def only_passes_values(code: CodeType) -> bool:
    """Tell whether some code does no more than return its arguments, and so needs no source."""
    return all(op.opname.startswith(_PASSING) for op in dis.get_instructions(code))
