"""Whether layers such as Dropout and BatchNorm behave as in training or as in testing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, TypeVar

from plait import functors, rules
from plait.rules.engine import inspection

from ._errors import check_tree
from ._module import Module

Model = TypeVar("Model")

_block_mode: ContextVar[str | None] = ContextVar("mode", default=None)


@inspection
def is_training(layer: Module) -> bool:
    """Tell whether a layer should now behave as in training.

    The layer's own mode decides if it has been set, then an enclosing `mode` block, and otherwise
    it trains exactly while a gradient is being taken.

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


def _automatic_layers_train() -> bool:
    name = _block_mode.get()
    return rules.within_gradient() if name is None else name == "train"


@contextmanager
def mode(name: Literal["train", "test"]) -> Iterator[None]:
    """Set the mode of all automatic layers inside the block, in this thread or task.

    >>> from plait import nn
    >>> with mode("train"):
    ...     is_training(nn.Dropout(0.5))
    True
    """
    if name not in ("train", "test"):
        raise ValueError(f'The mode must be "train" or "test", and got {name!r}.')
    token = _block_mode.set(name)
    try:
        yield
    finally:
        _block_mode.reset(token)


def trainmode(model: Model) -> Model:
    """Make every layer of a model train, with or without a gradient, and return the model.

    >>> from plait import nn
    >>> is_training(trainmode(nn.Dropout(0.5)))
    True
    """
    return _set_mode(model, "train")


def testmode(model: Model) -> Model:
    """Make every layer of a model behave as in testing, even in a gradient, and return the model.

    >>> from plait import nn
    >>> with mode("train"):
    ...     is_training(testmode(nn.Dropout(0.5)))
    False
    """
    return _set_mode(model, "test")


testmode.__test__ = False  # type: ignore[attr-defined]  # Or pytest collects it where imported.


def automode(model: Model) -> Model:
    """Undo `trainmode` and `testmode` throughout a model, and return the model.

    >>> from plait import nn
    >>> is_training(automode(trainmode(nn.Dropout(0.5))))
    False
    """
    return _set_mode(model, None)


def _set_mode(model: Model, name: str | None) -> Model:
    check_tree(model)
    part: Any
    for part in functors.fcollect(model):
        if isinstance(part, Module):
            vars(part)["_mode"] = name  # Not setattr, which a frozen dataclass refuses.
    return model
