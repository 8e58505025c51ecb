"""Whether layers such as Dropout and BatchNorm behave as in training or as in testing."""

import functools
import io
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, ParamSpec, TypeVar

from plait import devices, functors, rules
from plait.rules.engine import inspection

from ._errors import check_tree
from ._module import Module
from ._teachers import is_in_teacher

Model = TypeVar("Model")
P = ParamSpec("P")
R = TypeVar("R")

_blocks: ContextVar[tuple["_Block", ...]] = ContextVar("modes", default=())  # Innermost first.


@inspection
def is_training(layer: Module) -> bool:
    """Tell whether a layer should now behave as in training.

    The layer's own mode decides if it has been set, and then an enclosing `mode` block. Otherwise
    it trains while a gradient is being taken, unless it is in a model that has parameters, is not
    part of what is being differentiated, and was called on constant input.

    >>> from plait import nn
    >>> is_training(nn.Dropout(0.5))
    False
    """
    if not isinstance(layer, Module):
        raise TypeError(
            f"is_training needs a Module, which has a mode, and got a {type(layer).__name__}. Make "
            "its class a subclass of nn.Module."
        )
    if layer._mode is not None:
        return layer._mode == "train"
    # A checkpointed function runs again in the backward pass, after the block may have ended.
    return rules.once(_automatic_layers_train)


def mode_of_block() -> str | None:
    """Give the mode of the innermost open `mode` block, if there is one."""
    for block in _blocks.get():
        if not block.closed:
            return block.name
    return None


def _automatic_layers_train() -> bool:
    if (name := mode_of_block()) is not None:
        return name == "train"
    return rules.within_gradient() and not is_in_teacher()


class _Block(io.IOBase):
    """A mode that holds until it is closed.

    Ctrl-C can stop an ``__exit__`` in Python before its first line, and the mode would then last
    for the rest of the program. The inherited one is compiled, and only sets ``closed``.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:  # type: ignore[override]
        if self.closed:
            raise RuntimeError("This mode block has ended. Call nn.mode again for another.")
        try:
            _blocks.set((self, *[block for block in _blocks.get() if not block.closed]))
        except BaseException:
            self.close()
            raise

    def __call__(self, f: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(f)
        def in_mode(*args: P.args, **kwargs: P.kwargs) -> R:
            with _Block(self.name):
                return f(*args, **kwargs)

        return in_mode


def mode(name: Literal["train", "test"]) -> _Block:
    """Set the mode inside the block, in this thread or task. A layer's own mode overrides it.

    >>> from plait import nn
    >>> with mode("train"):
    ...     is_training(nn.Dropout(0.5))
    True
    """
    if name not in ("train", "test"):
        raise ValueError(f'The mode must be "train" or "test", and got {name!r}.')
    return _Block(name)


def trainmode(model: Model) -> Model:
    """Make every layer of a model train, with or without a gradient, and return the model.

    >>> from plait import nn
    >>> is_training(trainmode(nn.Dropout(0.5)))
    True
    """
    _set_mode(model, "train")
    return model


def testmode(model: Model) -> Model:
    """Make every layer of a model behave as in testing, even in a gradient, and return the model.

    >>> from plait import nn
    >>> with mode("train"):
    ...     is_training(testmode(nn.Dropout(0.5)))
    False
    """
    _set_mode(model, "test")
    return model


testmode.__test__ = False  # type: ignore[attr-defined]  # Or pytest collects it where imported.


def automode(model: Model) -> Model:
    """Undo `trainmode` and `testmode` throughout a model, and return the model.

    >>> from plait import nn
    >>> is_training(automode(trainmode(nn.Dropout(0.5))))
    False
    """
    _set_mode(model, None)
    return model


@inspection
def _set_mode(model: Any, name: str | None) -> None:
    check_tree(model)
    devices.extend.uninterrupted(_assign_mode, functors.fcollect(model), name)


def _assign_mode(parts: list[Any], name: str | None) -> None:
    for part in parts:
        if isinstance(part, Module):
            vars(part)["_mode"] = name  # Not setattr, which a frozen dataclass refuses.
