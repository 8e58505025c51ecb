"""When each callback is called."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

from ._early_stopping import EarlyStopping
from ._history import History

Callback = Callable[[Any, History], object]


@dataclass(frozen=True)
class Every:
    """A callback that `fit` calls after every so many steps, and not after each epoch.

    Steps are counted over the whole run, including those from before it was resumed.

    >>> from plait import optimisers, train
    >>> report = Every(2, lambda model, history: print(history.steps))
    >>> run = lambda m, x: m["w"] * x, {"w": 1.0}, [1.0] * 5, optimisers.Adam()
    >>> history = train.fit(*run, callbacks=[report], progress=False)
    2
    4
    """

    steps: int
    callback: Callback

    def __post_init__(self) -> None:
        check_interval("Every's steps", self.steps)
        if not callable(self.callback):
            raise TypeError(f"Every needs a function of (model, history), not {self.callback!r}.")

    def __call__(self, model: Any, history: History) -> None:
        self.callback(model, history)


def check_interval(name: str, steps: Any) -> None:
    if not hasattr(steps, "__index__") or isinstance(steps, bool) or steps < 1:
        raise ValueError(f"{name} must be a positive integer, and got {steps!r}.")


def check_callbacks(callbacks: Any) -> None:
    """Raise now, rather than when the first epoch has been spent."""
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise TypeError(
            f"callbacks must be a list of functions of (model, history), and got {callbacks!r}."
        )


def wants_best(callback: Callback) -> bool:
    if isinstance(callback, Every):
        return wants_best(callback.callback)
    return isinstance(callback, EarlyStopping) and callback.restore_best


def is_due_at_step(callback: Callback, step: int, measured: Container[str]) -> bool:
    """``measured`` names the curves that this step has added to."""
    if isinstance(callback, Every):
        return step % callback.steps == 0
    return isinstance(callback, EarlyStopping) and callback.monitor in measured


def is_due_at_epoch(callback: Callback, by_steps: Callable[[str], bool]) -> bool:
    """``by_steps`` tells whether a curve is one that grows every so many steps."""
    if isinstance(callback, EarlyStopping):
        return not by_steps(callback.monitor)
    return not isinstance(callback, Every)
