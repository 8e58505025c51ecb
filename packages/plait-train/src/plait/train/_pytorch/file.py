"""Reading the tensors of a safetensors file that PyTorch wrote."""

from pathlib import Path
from typing import Any

import safetensors

from .._tensors import TensorFile


def read_tensors(path: Path) -> dict[str, Any]:
    try:
        file = TensorFile(path)
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{path} is not a whole safetensors file: {error}. Download it again, or if it came "
            "from torch.save, write the state_dict with safetensors.torch.save_file."
        ) from None
    if file.metadata.get("format") == "plait":
        raise ValueError(
            f"{path} is a checkpoint of plait's own, whose arrays are not in PyTorch's layouts. "
            "Load it with train.load."
        )
    try:
        return file.arrays(may_widen=True)
    except TypeError as error:
        raise ValueError(str(error)) from None
