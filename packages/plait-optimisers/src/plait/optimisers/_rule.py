"""The interface that an optimiser implements."""

import math
import numbers
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from plait import devices, functors

Array: TypeAlias = Any
Arrays: TypeAlias = list[Array]
Memory: TypeAlias = tuple[Any, ...]
Rate: TypeAlias = float | Any  # Users may give a schedule, but a rule's methods see a number.

_NON_NEGATIVE = ("lr", "eps", "momentum", "weight_decay", "max_norm", "limit", "strength")
_FRACTIONS = ("betas", "rho", "decay")


class Rule(ABC):
    """The base class of optimisers. A subclass defines `init` and `apply`, for one parameter.

    A subclass is a frozen dataclass, whose fields are the settings that `adjust` can change. Its
    methods see real arrays of at least single precision, and an ``lr`` that is a number.

    >>> from dataclasses import dataclass
    >>> import numpy as np
    >>> from plait import optimisers
    >>> @dataclass(frozen=True)
    ... class SignDescent(Rule):
    ...     lr: float = 0.5
    ...     def apply(self, memory, x, dx, t):
    ...         return memory, self.lr * np.sign(dx)
    >>> optimisers.update(optimisers.setup(SignDescent(), 3.0), 3.0, 100.0)[1]
    2.5
    """

    comes_last: ClassVar[bool] = False
    """Whether this needs the final change, and so must come at the end of a `chain`."""

    _widens: ClassVar[bool] = True
    """Whether ``x`` is given in the working precision, and not as the model stores it."""

    _takes_rows: ClassVar[bool] = False
    """Whether rows with no gradient neither change nor matter, and so may be left out."""

    def init(self, x: Array) -> Memory:
        """Give the initial memory: the arrays and numbers to keep for the parameter ``x``."""
        return ()

    @abstractmethod
    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array | None]:
        """Give the new memory and the change to subtract from ``x``, without writing to any array.

        ``dx`` is the gradient, or the change that the previous optimiser of a `chain` gave. ``t``
        counts the calls for this parameter, from 1. A change of None skips the rest of the chain,
        and leaves the parameter as it is.
        """

    def given(self, dxs: Sequence[Array]) -> "Rule":
        """Take the gradients of all parameters, and give the optimiser to apply in this step."""
        return self

    def __post_init__(self) -> None:
        for name, value in list(vars(self).items()):
            vars(self)[name] = value = _as_python(value)
            if name in _NON_NEGATIVE and not (name == "lr" and callable(value)):
                self._require(name, [value], math.inf, "a number that is not negative")
            elif name in _FRACTIONS:
                values = value if isinstance(value, tuple) else [value]
                self._require(name, values, math.nextafter(1, 0), "at least 0 and less than 1")
            if name == "betas" and not (isinstance(value, tuple) and len(value) == 2):
                raise ValueError(f"{type(self).__name__} needs two betas, and got {value!r}.")

    def _require(self, name: str, values: Sequence[Any], most: float, wanted: str) -> None:
        values = [_as_python(devices.unwrap(x)) if is_recording(x) else x for x in values]
        if not all(isinstance(value, int | float) and 0 <= value <= most for value in values):
            value = getattr(self, name)
            is_model = any(map(functors.is_array, functors.fleaves(value)))
            raise ValueError(
                f"{type(self).__name__} got {name}={reprlib.repr(value)}. It must be {wanted}."
                + (" The model goes to setup(optimiser, model)." if is_model else "")
            )

    def _is_learnt(self) -> bool:
        """Tell whether a setting is a wrapper that carries a gradient."""
        for value in vars(self).values():
            if type(value) is tuple:
                if any(type(x) is not float and is_recording(x) for x in value):
                    return True
            elif type(value) is not float and is_recording(value):
                return True
        return False

    def _with(self, **settings: Any) -> Self:
        """Copy the rule with other settings, which are checked."""
        rule = self._unchecked(**settings)
        rule.__post_init__()
        return rule

    def _unchecked(self, **settings: Any) -> Self:
        rule = object.__new__(type(self))
        vars(rule).update(vars(self), **settings)
        return rule


class Fused(Rule):
    """A rule with a kernel, which stands in for `apply` where nothing follows the rule."""

    _has_kernel: ClassVar[bool] = False
    _fuses_rows: ClassVar[bool] = False  # Its kernel serves only rows that have a gradient.

    @abstractmethod
    def _descend(
        self, memories: list[Memory], xs: Arrays, dxs: Arrays, t: int, allowed: Array = None
    ) -> None:
        """Change many parameters, and their memories, in place. A queued step has ``allowed``."""

    def _descend_rows(self, memory: Memory, x: Array, ids: Array, dx: Array, t: int) -> None:
        """Run the kernel on a copy of the rows that have a gradient, and write them back."""
        if not (is_read := np.any(dx != 0, axis=tuple(range(1, dx.ndim)))).all():
            ids, dx = ids[is_read], dx[is_read]
        rows, *parts = [item.take(ids, axis=0) for item in (x, *memory)]
        self._descend([tuple(parts)], [rows], [dx], t)
        for item, part in zip((x, *memory), (rows, *parts), strict=True):
            item[ids] = part

    def __init_subclass__(cls) -> None:
        # A subclass with mathematics of its own must not inherit its parent's kernel.
        is_unchanged = vars(cls).keys().isdisjoint({"init", "apply", "given"})
        inherits = (cls._has_kernel or cls._fuses_rows) and is_unchanged
        is_right = "_descend" in vars(cls) or inherits
        cls._has_kernel = is_right and not cls._takes_rows
        cls._fuses_rows = is_right and cls._takes_rows


class Gate(Rule):
    """A rule that may hold a gradient back.

    In a queued step the host cannot know whether it does. So `given` is not called, `apply` gives
    a change regardless, and the rules that follow write nothing unless `_opens` is true.
    """

    @abstractmethod
    def _opens(self, memory: Memory, dxs: Sequence[Array]) -> Array:
        """Tell on the device whether this step's gradients pass, given one parameter's memory."""


class Sparse(Rule):
    """A mixin that makes an elementwise optimiser skip the rows whose gradient is all zeros.

    List it first among the base classes. A skipped row keeps its values and its memory.

    >>> from plait.optimisers import Momentum, setup, update
    >>> class SparseMomentum(Sparse, Momentum): ...
    >>> state, x = setup(SparseMomentum(1.0), np.zeros(2)), np.zeros(2)
    >>> for gradient in np.eye(2):
    ...     state, x = update(state, x, gradient)
    >>> x
    array([-1., -1.])
    """

    _takes_rows = True

    def apply(self, memory: Memory, x: Array, dx: Array, t: int) -> tuple[Memory, Array | None]:
        new, change = super().apply(memory, x, dx, t)  # type: ignore[safe-super]
        is_read = np.any(dx != 0, axis=tuple(range(1, dx.ndim)), keepdims=True)
        if type(is_read) is np.ndarray and is_read.all():
            return new, change
        kept = [
            np.where(is_read, after, before) if hasattr(before, "shape") else after
            for before, after in zip(memory, new, strict=True)
        ]
        return tuple(kept), None if change is None else np.where(is_read, change, 0)


def choose(condition: Any, chosen: Array, other: Array) -> Array:
    """Choose by a condition on ``t``, which in a queued step only the device can answer."""
    if isinstance(condition, bool | np.bool_):
        return chosen if condition else other
    return np.where(condition, chosen, other)


def is_recording(leaf: Any) -> bool:
    """Tell whether a wrapper carries a gradient, which unwrapping it would lose."""
    return hasattr(type(leaf), "__plait_level__") and bool(leaf.__plait_level__)


def _as_python(value: Any) -> Any:
    """A NumPy float64 among the settings would promote float32 arrays."""
    if isinstance(value, tuple | list):
        return tuple(map(_as_python, value))
    if is_recording(value):
        return value
    is_number = isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()
    return value.item() if is_number and hasattr(value, "item") else value


def scheduled(rule: Rule, step: int) -> Rule:
    """Give a rule with the rate that its schedule has for a step."""
    lr = getattr(rule, "lr", None)
    if not callable(lr):
        return rule
    value = lr(step)
    if not is_recording(value):
        value = float(value)
    if not value >= 0:
        raise ValueError(f"The schedule gave lr={value} for step {step}. It must not be negative.")
    return rule._unchecked(lr=value)
