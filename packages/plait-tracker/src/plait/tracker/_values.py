"""Tracked values: what they hold. `_interface` and `_operators` give them their behaviour."""

import numbers
import sys
from types import FrameType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import float64, ndarray

from plait import devices, functors, rules
from plait.functors.origins import is_array_code, module_of
from plait.rules.context import differentiating
from plait.rules.engine import Slot, user_line

from ._tape import Tape, open_tapes

_NEVER_OPEN = Tape(differentiating(), level=0)
_new = object.__new__


def _evaluates_series(frame: FrameType) -> bool:
    """Whether this is `polyval`, `chebval` or the like, which take any other type for a number."""
    if not frame.f_code.co_name.endswith(("val", "valfromroots")):
        return False
    return module_of(frame).startswith("numpy.polynomial.")


class Tracked:
    """A value of one gradient call.

    Attributes:
        _value: A plain value, or one of an enclosing call. Pullbacks keep it, so it is never
            written to. After a write to this array or an alias, only its layout is still right.
        _view: The `_memory.View` of an array that shares memory or has been written; else None.
    """

    __slots__ = ("__weakref__", "_slot", "_tape", "_value", "_view")

    # Every operation makes one, and a call of __init__ would double the cost: see `tracked`.
    _value: Any
    _tape: Tape
    _slot: Slot
    _view: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self._slot.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._slot.dtype

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    else:

        @property
        def __class__(self) -> type:
            """What a user's ``isinstance(x, np.ndarray)`` sees, so that it takes its usual branch.

            The array libraries, which go on to treat an ndarray as memory, are told the truth.
            """
            frame = sys._getframe().f_back
            if frame is not None and frame.f_globals.get("__name__") == "abc":
                frame = frame.f_back
            if frame is not None and _evaluates_series(frame):
                return ndarray if issubclass(type(self), TrackedArray) else type(self)
            if frame is None or is_array_code(frame.f_globals.get("__name__")):
                return type(self)
            is_idle = type(self) is Parameter and not isinstance(resolve(self), Tracked)
            if is_idle or devices.device_of(self) != "cpu":  # CuPy's @ would believe the claim.
                return type(self)
            return type(stale(self))


class TrackedNumber(Tracked):
    """A Python or NumPy float or complex number that needs a gradient."""

    __slots__ = ()


class TrackedArray(Tracked):
    """An array that needs a gradient."""

    __slots__ = ()


numbers.Number.register(TrackedNumber)


class Parameter(TrackedArray):
    """An array that outlives gradient calls. Each call that asks for its gradient binds it."""

    __slots__ = ("_bindings",)

    def __init__(self, value: Any) -> None:
        self._value, self._tape, self._slot, self._view = value, _NEVER_OPEN, Slot(value), None
        self._bindings: dict[Tape, Tracked] = {}

    def _resolve(self) -> Any:
        bindings = self._bindings.copy()  # Another thread may bind it meanwhile.
        if not bindings:
            return self._value
        for tape in reversed(open_tapes.get()):
            if tape in bindings:
                return bindings[tape]
        values = [x for tape, x in bindings.items() if tape.level]  # Ctrl-C may leave one behind.
        if not values or rules.within_gradient():
            return self._value
        # A pool thread does not inherit the context of the call that it works for.
        if len(values) > 1:
            raise rules.GradientError(
                f"{user_line()} uses a parameter in a thread of no gradient call, while several "
                "calls ask for its gradient. Run the work with contextvars.copy_context().run, or "
                "use tracker.data."
            )
        return values[0]


def tracked(value: Any, tape: Tape) -> Tracked:
    """Wrap a float or complex value, giving it a slot of its own."""
    cls = type(value)
    if cls is ndarray or cls is float64:
        x = TrackedArray() if cls is ndarray else TrackedNumber()
        x._slot = slot = _new(Slot)
        slot.shape = value.shape
        slot.dtype = value.dtype
    else:
        x = TrackedArray() if functors.is_array(value) else TrackedNumber()
        x._slot = Slot(value)
    x._value = value
    x._tape = tape
    x._view = None
    return x


def resolve(x: Any) -> Any:
    """Give what ``x`` stands for now: a plain value, or a value of a call that is recording."""
    while isinstance(x, Tracked) and not x._tape.level:
        if isinstance(x, Parameter):
            x = x._resolve()
            continue
        if x._tape is not _NEVER_OPEN and isinstance(x, TrackedArray):
            # From here on the user may write to it directly, and a pullback may yet be called.
            x._value = np.copy(x._value if x._view is None else x._view.peek(x))
            x._tape, x._view = _NEVER_OPEN, None
        x = x._value
    return x


def current(x: Any) -> Any:
    """Like `resolve`, but the ``_value`` and ``_slot`` of the result reflect every write so far."""
    if isinstance(x, Tracked):
        if not x._tape.level:
            x = resolve(x)
            if not isinstance(x, Tracked):
                return x
        if x._view is not None and x._view.memory.version:
            return x._view.read_all(x)
    return x


def plain(x: Any) -> Any:
    """The current contents of ``x``, outside every gradient call. They must not be written to."""
    while isinstance(x, Tracked):
        if not x._tape.level:
            x = resolve(x)
        elif x._view is None:
            x = x._value
        else:
            x = x._view.peek(x)
    return x


def plain_copy(x: Any) -> Any:
    """`plain`, for code outside plait, which might write to what a pullback keeps."""
    x = plain(x)
    return x.copy(order="K") if functors.is_array(x) else x


def stale(x: Any) -> Any:
    """A plain array with the layout of ``x``, whose contents may predate a write."""
    while isinstance(x, Tracked):
        x = x._value
    return x
