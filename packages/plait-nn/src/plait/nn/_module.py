"""The base class of layers."""

from typing import Any, NoReturn, Self

from plait.functors import functor

from . import _printing


@functor(train_floats=False)
class Module:
    """A layer or a model: a tree whose children are its attributes.

    Float arrays and NumPy scalars among them train, at any depth. A Python float is a setting.
    A subclass need not call ``super().__init__()``.

    >>> from plait import nn
    >>> class Residual(nn.Module):
    ...     def __init__(self, width, *, rng):
    ...         self.inner = nn.Dense(width, width, nn.gelu, rng=rng)
    ...     def __call__(self, x):
    ...         return x + self.inner(x)
    >>> Residual(4, rng=0)
    Residual(
      inner=Dense(4, 4, gelu),  # 20 parameters
    )  # 20 parameters
    """

    _mode: str | None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if (args or kwargs) and cls.__init__ is object.__init__:
            raise TypeError(f"{cls.__name__}() takes no arguments.")
        module = super().__new__(cls)
        # There from the start, so that setting a mode does not change the shape of the tree.
        vars(module)["_mode"] = None
        return module

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if hasattr(cls, "forward") and not any("__call__" in vars(base) for base in cls.__mro__):
            cls.__call__ = _refuse_call  # type: ignore[method-assign]

    def _settings(self) -> dict[str, Any] | None:
        """For a layer that prints as one line, the constructor's arguments by name.

        It may leave out ``bias``, and any that the layer keeps in an attribute of the same name.
        """
        return None

    def __repr__(self) -> str:
        return _printing.call_of(self) or _printing.tree_of(self)

    def __str__(self) -> str:
        return _printing.tree_of(self)


def _refuse_call(module: Module, *args: Any, **kwargs: Any) -> NoReturn:
    raise TypeError(
        f"{type(module).__name__} has a forward method, which plait does not call. Name it "
        "__call__."
    )
