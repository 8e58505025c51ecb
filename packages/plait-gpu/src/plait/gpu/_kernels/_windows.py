"""The geometry of a sliding window, as the kernels of windows.cu take it."""

from typing import Any, TypeAlias

import numpy as np

from .._launch import Array, launch, over_elements, structure
from ._operands import packed

Sizes: TypeAlias = tuple[int, ...]
Padding: TypeAlias = tuple[tuple[int, int], ...]

MOST_ELEMENTS = 2**31 - 1  # The kernels count in 32 bits.


class Windows:
    """The places of a window over an input of shape ``(batch, *sizes, channels)``.

    Attributes:
        places: Their number along each spatial axis.
        geometry: The structure ``Geometry``.
    """

    def __init__(
        self, shape: Sizes, window: Sizes, stride: Sizes, padding: Padding, dilation: Sizes
    ) -> None:
        sizes = shape[1:-1]
        self.places = tuple(
            (size + sum(pad) - gap * (taps - 1) - 1) // step + 1
            for size, taps, step, pad, gap in zip(
                sizes, window, stride, padding, dilation, strict=True
            )
        )
        missing = 3 - len(sizes)
        ones, before = (1,) * missing, (0,) * missing + tuple(pad[0] for pad in padding)
        fields = [*ones, *sizes, *ones, *self.places, *ones, *window, *ones, *stride]
        fields += [*before, *ones, *dilation, shape[-1]]
        self.geometry = structure(np.array(fields, np.int32))

    def fill(self, result: Array, name: str, *others: Any) -> Any:
        """Run a kernel that has a thread for each element of ``result``, and give that."""
        laid_out = (x if isinstance(x, int | np.integer) else packed(x) for x in others)
        arguments = result, result.size, self.geometry, *laid_out
        launch(f"windows.{name}", result.dtype, over_elements(result.size), *arguments)
        return result
