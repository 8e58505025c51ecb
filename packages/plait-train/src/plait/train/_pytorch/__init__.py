"""Loading weights that PyTorch saved."""

from ._load import load_pytorch

__all__ = ["load_pytorch"]
