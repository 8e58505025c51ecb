"""Linear layers that read flattened images, which PyTorch orders channels first."""

from collections.abc import Iterator
from typing import Any

from plait import functors, nn


def channels_last(channels: int, weight: Any) -> Any:
    return weight.reshape(len(weight), channels, -1).swapaxes(1, 2).reshape(weight.shape)


def channels_first(channels: int, weight: Any) -> Any:
    return weight.reshape(len(weight), -1, channels).swapaxes(1, 2).reshape(weight.shape)


def readers_of_images(model: Any) -> Iterator[tuple[str, int]]:
    """Find each weight that follows a convolution and then `nn.flatten`, and guess its channels.

    It has the right shape in either order, so nothing else would show that it is wrong.
    """
    channels, is_flat = 1, False
    steps = nn.Conv | nn.ConvTranspose | nn.Dense
    for path, step in functors.fleaves_with_path(model, is_leaf=lambda n: isinstance(n, steps)):
        if isinstance(step, nn.Conv):
            channels, is_flat = step.weight.shape[-1], False
        elif isinstance(step, nn.ConvTranspose):
            channels, is_flat = step.weight.shape[-2] * step.groups, False
        elif step is nn.flatten:
            is_flat = True
        elif isinstance(step, nn.Dense) and is_flat:
            if channels not in (1, len(step.weight)):
                yield f"{path}.weight", channels
            channels = 1
