"""Reading the sizes, strides and padding of sliding windows, and checking an input against them."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from plait.rules.engine import inspection

from .._errors import shape_error
from .._types import Array, Padding, Sizes
from ._settings import is_integer

PerAxis: TypeAlias = int | Sequence[int]
PaddingSetting: TypeAlias = int | Literal["same", "valid"] | Sequence[int | Sequence[int]]

_AXES = {1: "length", 2: "height, width", 3: "depth, height, width"}


def read_window(layer: object, name: str, sizes: Any) -> Sizes:
    """Read the tuple whose length sets a layer's number of spatial axes."""
    if not isinstance(sizes, tuple | list) or len(sizes) not in _AXES:
        raise (ValueError if isinstance(sizes, tuple | list) else TypeError)(
            f"The {name} of {type(layer).__name__} must be a tuple of 1 to 3 sizes, such as (3, 3) "
            f"for images, and got {sizes!r}."
        )
    return read_per_axis(layer, name, sizes, len(sizes))


def read_per_axis(layer: object, name: str, value: Any, rank: int, least: int = 1) -> Sizes:
    """Read one integer for each spatial axis, or one for all of them."""
    values = value if isinstance(value, tuple | list) else (value,) * rank
    if len(values) != rank or not all(is_integer(n) and n >= least for n in values):
        raise ValueError(
            f"The {name} of {type(layer).__name__} must be an integer of at least {least}, or a "
            f"tuple of {rank} of them, and got {value!r}."
        )
    return tuple([int(n) for n in values])


def read_padding(layer: object, padding: Any, window: Sizes, dilation: Sizes) -> Padding:
    """Read padding as a pair ``(before, after)`` for each spatial axis."""
    if padding == "same":
        totals = [gap * (k - 1) for k, gap in zip(window, dilation, strict=True)]
        return tuple([(total // 2, total - total // 2) for total in totals])
    if padding == "valid":
        return ((0, 0),) * len(window)
    axes = padding if isinstance(padding, tuple | list) else (padding,) * len(window)
    if isinstance(padding, str) or len(axes) != len(window):
        raise ValueError(
            f'The padding of {type(layer).__name__} must be "same", "valid", an integer, or a '
            f"tuple of {len(window)} integers or (before, after) pairs, and got {padding!r}."
        )
    pairs = [read_per_axis(layer, "padding", axis, 2, least=0) for axis in axes]
    return tuple([(before, after) for before, after in pairs])


def shortest(setting: Any) -> Any:
    """Write a setting as briefly as a constructor would take it: ``((1, 1), (1, 1))`` as 1."""
    if not isinstance(setting, tuple):
        return setting
    parts = tuple(map(shortest, setting))
    return parts[0] if len(set(parts)) == 1 and not isinstance(parts[0], tuple) else parts


@inspection
def check_rank(layer: object, x: Array, rank: int) -> None:
    """Raise unless ``x`` has a batch axis, ``rank`` spatial axes and a channel axis."""
    if x.ndim != rank + 2:
        raise shape_error(layer, f"{rank + 2} axes, (batch, {_AXES[rank]}, channels)", x)


@inspection
def check_channels(layer: object, x: Array, channels: int) -> None:
    if x.shape[-1:] != (channels,):
        raise shape_error(layer, f"{channels} channels on the last axis", x)


@inspection
def check_window_fits(
    layer: object, x: Array, window: Sizes, padding: Padding, dilation: Sizes
) -> None:
    """Raise unless the window has at least one place in the padded input."""
    axes = zip(window, padding, dilation, strict=True)
    least = tuple([max(1, gap * (k - 1) + 1 - sum(pad)) for k, pad, gap in axes])
    for size, needed in zip(x.shape[1:-1], least, strict=True):
        if size < needed:
            raise shape_error(layer, f"spatial sizes of at least {least}", x)
