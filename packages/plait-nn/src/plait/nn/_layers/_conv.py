"""Convolution in one to three dimensions, and its transpose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike

from .._activations._fused import fused_name, identity
from .._errors import shape_error
from .._inputs import as_input, as_parameter
from .._module import Module
from .._ops._conv import conv, conv_transposed
from .._types import Activation, Array, Padding, Seed
from ..init import glorot_uniform
from ._geometry import (
    PaddingSetting,
    PerAxis,
    check_channels,
    check_rank,
    check_window_fits,
    read_padding,
    read_per_axis,
    read_window,
    shortest,
)
from ._parameters import Bias, Init, ParameterMaker
from ._settings import check_layer, check_sizes

_NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class _Convolution(Module):
    """The parameters and settings that a convolution and its transpose share."""

    _IS_TRANSPOSED: ClassVar[bool] = False
    # Only a layer that sets this holds it, so its tree matches those in older checkpoints.
    padding_mode = "zeros"

    def __init__(
        self,
        kernel: Sequence[int],
        in_channels: int,
        out_channels: int,
        activation: Activation = identity,
        *,
        stride: PerAxis = 1,
        padding: PaddingSetting = 0,
        padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = "zeros",
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: Bias = True,
        init: Init = glorot_uniform,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        kernel = read_window(self, "kernel", kernel)
        check_sizes(self, in_channels=in_channels, out_channels=out_channels, groups=groups)
        check_layer(self, "activation", activation)
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{type(self).__name__} cannot share {in_channels} input and {out_channels} output "
                f"channels among {groups} groups. Choose a number of groups that divides both."
            )
        channels = in_channels, out_channels
        rows, columns = reversed(channels) if self._IS_TRANSPOSED else channels
        make = ParameterMaker(self, rng, dtype)
        self.weight = make.weight(init, (*kernel, rows // groups, columns))
        self.bias = make.bias(bias, (out_channels,))
        self.activation = activation
        self.stride = read_per_axis(self, "stride", stride, len(kernel))
        self.dilation = read_per_axis(self, "dilation", dilation, len(kernel))
        self.padding = read_padding(self, padding, kernel, self.dilation)
        self.groups = int(groups)
        if padding_mode not in ("zeros", *_NUMPY_MODES):
            raise ValueError(
                f'The padding_mode of {type(self).__name__} must be "zeros", "reflect", '
                f'"replicate" or "circular", and got {padding_mode!r}.'
            )
        if padding_mode != "zeros":
            self.padding_mode = padding_mode

    def _channels(self) -> tuple[int, int]:
        """The counts of input and output channels."""
        rows, columns = self.weight.shape[-2] * self.groups, self.weight.shape[-1]
        return (columns, rows) if self._IS_TRANSPOSED else (rows, columns)

    def _checked(self, x: Array) -> Array:
        x = as_input(self, x, self.weight)
        check_rank(self, x, len(self.stride))
        check_channels(self, x, self._channels()[0])
        return x

    def _settings(self) -> dict[str, Any]:
        in_channels, out_channels = self._channels()
        return {
            "kernel": self.weight.shape[:-2],
            "in_channels": in_channels,
            "out_channels": out_channels,
            "stride": shortest(self.stride),
            "padding": shortest(self.padding),
            "dilation": shortest(self.dilation),
            "groups": self.groups,
            "bias": self.bias is not None,
        }


class Conv(_Convolution):
    """Cross-correlate ``(batch, *sizes, in)`` with a kernel of one to three sizes.

    ``stride``, ``dilation`` and ``padding`` are one integer, or one for each spatial axis. An
    axis's padding may also be a pair ``(before, after)``. ``padding="same"`` gives
    an output of size ``ceil(size / stride)``. ``groups`` splits the input and output channels into
    that many groups, and connects each output group only to its own input group.

    ``padding_mode`` fills the padding: ``"reflect"`` mirrors the input about its edge,
    ``"replicate"`` repeats the edge, and ``"circular"`` wraps round.

    Attributes:
        weight: ``(*kernel, in // groups, out)``.
        bias: ``(out,)``, or None with ``bias=False``.

    >>> Conv((3, 3), 1, 8, stride=2, padding="same")(np.ones((5, 28, 28, 1), np.float32)).shape
    (5, 14, 14, 8)
    """

    def __call__(self, x: Array) -> Array:
        x = self._checked(x)
        check_window_fits(self, x, self.weight.shape[:-2], self.padding, self.dilation)
        padding: Padding = self.padding
        if self.padding_mode != "zeros":
            x, padding = self._padded(x), ((0, 0),) * len(padding)
        geometry = self.stride, padding, self.dilation, self.groups
        name = fused_name(self.activation)
        y = conv(x, self.weight, as_parameter(self.bias, x), geometry, name or "identity")
        return y if name else self.activation(y)

    def _padded(self, x: Array) -> Array:
        if self.padding_mode == "reflect":
            least = tuple([max(pair) + 1 for pair in self.padding])
            if any(size < needed for size, needed in zip(x.shape[1:-1], least, strict=True)):
                raise shape_error(self, f"spatial sizes of at least {least} to reflect", x)
        return np.pad(x, ((0, 0), *self.padding, (0, 0)), mode=_NUMPY_MODES[self.padding_mode])


class ConvTranspose(_Convolution):
    """Apply the transpose of a `Conv`, which enlarges ``(batch, *sizes, in)`` by the stride.

    A size becomes ``(size - 1) * stride + dilation * (kernel - 1) + 1``, less the padding at both
    ends, plus ``output_padding``, which must be less than the stride. With ``padding="same"`` and
    no ``output_padding`` it becomes ``size * stride``.

    Attributes:
        weight: ``(*kernel, out // groups, in)``: that of the `Conv` from ``out`` to ``in``.
        bias: ``(out,)``, or None with ``bias=False``.

    >>> layer = ConvTranspose((4, 4), 8, 1, stride=2, padding=1)
    >>> layer(np.ones((5, 14, 14, 8), np.float32)).shape
    (5, 28, 28, 1)
    """

    _IS_TRANSPOSED = True

    def __init__(
        self,
        kernel: Sequence[int],
        in_channels: int,
        out_channels: int,
        activation: Activation = identity,
        *,
        stride: PerAxis = 1,
        padding: PaddingSetting = 0,
        output_padding: PerAxis | None = None,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: Bias = True,
        init: Init = glorot_uniform,
        rng: Seed = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(
            kernel,
            in_channels,
            out_channels,
            activation,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            bias=bias,
            init=init,
            rng=rng,
            dtype=dtype,
        )
        if output_padding is None:
            output_padding = [step - 1 for step in self.stride] if padding == "same" else 0
        extras = read_per_axis(self, "output_padding", output_padding, len(kernel), least=0)
        if any(extra >= step for extra, step in zip(extras, self.stride, strict=True)):
            raise ValueError(
                f"The output_padding of ConvTranspose must be less than its stride {self.stride}, "
                f"and got {output_padding!r}."
            )
        self.output_padding = extras

    def __call__(self, x: Array) -> Array:
        x = self._checked(x)
        sizes = [self._output_size(axis, size) for axis, size in enumerate(x.shape[1:-1])]
        if min(*sizes, *x.shape[1:-1]) < 1:
            raise shape_error(self, "spatial sizes that its padding does not reduce to nothing", x)
        geometry = self.stride, self.padding, self.dilation, self.groups
        y = conv_transposed(x, self.weight, (x.shape[0], *sizes, self._channels()[1]), geometry)
        return self.activation(y if self.bias is None else y + as_parameter(self.bias, x))

    def _output_size(self, axis: int, size: int) -> int:
        reach: int = self.dilation[axis] * (self.weight.shape[axis] - 1) + 1
        unpadded = (size - 1) * self.stride[axis] + reach
        return unpadded - sum(self.padding[axis]) + self.output_padding[axis]

    def _settings(self) -> dict[str, Any]:
        return {**super()._settings(), "output_padding": shortest(self.output_padding) or None}
