"""Taking data from PyTorch, which is never imported here."""

import sys
from typing import Any

from plait import functors


def is_generator(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Generator", ()))


def draws_by_default(source: Any) -> bool:
    """Tell whether it is one of PyTorch's loaders or samplers, which use its global generator."""
    data = sys.modules.get("torch.utils.data")
    return data is not None and isinstance(source, data.DataLoader | data.Sampler)


def default_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def state_of(generator: Any) -> str:
    return bytes(generator.get_state().numpy()).hex()


def set_state(generator: Any, state: str) -> None:
    torch = sys.modules["torch"]
    generator.set_state(torch.frombuffer(bytearray.fromhex(state), dtype=torch.uint8))


def without_tensors(batch: Any) -> Any:
    """Give a batch with NumPy's arrays in the place of PyTorch's tensors."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    if tensor is None or not any(isinstance(leaf, tensor) for leaf in functors.fleaves(batch)):
        return batch
    return functors.fmap(lambda leaf: _array(leaf) if isinstance(leaf, tensor) else leaf, batch)


def _array(tensor: Any) -> Any:
    is_bfloat16 = tensor.dtype == sys.modules["torch"].bfloat16
    return (tensor.float() if is_bfloat16 else tensor).numpy(force=True)
