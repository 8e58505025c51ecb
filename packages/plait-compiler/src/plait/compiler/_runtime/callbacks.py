"""Serving the callbacks of one run."""

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait.rules import GradientError
from plait.rules.context import Doubts, Journal, differentiating, has_doubts
from plait.rules.engine import isolated

from .._ir import DType
from .._ir import statements as ir
from .workspace import Workspace

Function = Callable[..., Any]
Vjp = Callable[..., tuple[Any, Function]]

_has_effects = ContextVar("has_effects", default=True)
_answers = ContextVar[dict[Any, Any] | None]("answers", default=None)


@contextmanager
def without_effects() -> Iterator[None]:
    """Drop what runs print, log and warn of, because the same call is made another time too."""
    token = _has_effects.set(False)
    try:
        yield
    finally:
        _has_effects.reset(token)


@contextmanager
def remembering(answers: dict[Any, Any]) -> Iterator[None]:
    """Keep what the user's own rules give, and give the same to a later run on the same inputs.

    Such a rule may read state that has changed by the time that a pullback repeats the run.
    """
    token = _answers.set(answers)
    try:
        yield
    finally:
        _answers.reset(token)


class Run:
    """What machine code calls. It leaves the callback's number and arguments in the workspace.

    A run may be made again, or given up for the general tier, so a callback must change nothing. It
    is an error if it has an effect by `plait.rules.once`, or if its rule has doubts.

    Args:
        callbacks: Those of the program, by number.
        start: The word of the workspace at which the arguments and the results go.
        vjp: An engine's way to differentiate a function in its first argument. It is told whether
            the pullback is called only ``once``.
        can_settle: The caller of the backward pass deals with any doubts that arise in it.

    Attributes:
        effects: The side effects that callbacks have put off until the run has finished.
        line: The user's line that the last callback served.
    """

    def __init__(
        self,
        callbacks: Sequence[ir.Callback],
        start: int,
        vjp: Vjp,
        can_settle: bool,
        space: Workspace,
    ) -> None:
        self._callbacks, self._vjp, self._can_settle = callbacks, vjp, can_settle
        self._space, self._words = space, space.memory.cast("q")[start:]
        self.kept: list[Any] = []
        self.lent: Sequence[NDArray[Any]] = ()
        self.effects: list[Callable[[], object]] = []
        self.line, self._is_serving = "", False
        self._answers, self._counts = _answers.get(), Counter[Hashable]()

    def __call__(self) -> None:
        callback = self._callbacks[self._words[0]]
        self.line, args = callback.line, self._words[1 : 1 + callback.given].tolist()
        self._is_serving = True
        for at, word in enumerate(callback.function(self, *args)):
            self._words[at] = word
        self._is_serving = False

    def line_of(self, error: Exception) -> str:
        """The line whose callback raised an error. One from a signal's handler is raised again."""
        if not self._is_serving:
            raise error
        return self.line

    def finish(self) -> None:
        """Perform the side effects, now that nothing can stop the run."""
        effects, self.effects = self.effects, []
        for effect in effects if _has_effects.get() else ():
            effect()

    def array(self, address: int, shape: Sequence[int], dtype: DType) -> NDArray[Any]:
        return np.ndarray(shape, dtype, self._space.memory, address - self._space.address)

    def remembered(self, site: Hashable, find: Callable[[], Any]) -> Any:
        if self._answers is None:
            return find()
        self._counts[site] += 1
        if (key := (site, self._counts[site])) not in self._answers:
            self._answers[key] = find()
        return self._answers[key]

    def call(self, f: Function, *args: Any) -> Any:
        return _purely(_in_a_gradient, f, *args)

    def vjp(
        self, f: Function, *args: Any, is_ready: bool = False, once: bool = True
    ) -> tuple[Any, Function]:
        engine = _in_a_gradient if is_ready else functools.partial(self._vjp, once=once)
        value, pullback = _purely(engine, f, *args)
        if is_ready:
            pullback = functools.partial(_in_a_gradient, pullback)
        return value, pullback if self._can_settle else lambda seeds: _purely(pullback, seeds)


def _in_a_gradient(f: Function, *args: Any) -> Any:
    with differentiating():
        return f(*args)


@isolated
def _purely(f: Function, *args: Any) -> Any:
    if has_doubts():
        raise GradientError("Only the general tier takes a derivative beside a doubtful point.")
    doubts = Doubts()
    with Journal().replaying():
        result = doubts.run(f, *args)
    if doubts.found is not None:
        raise GradientError(doubts.found.message)
    return result
