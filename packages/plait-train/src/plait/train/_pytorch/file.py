"""Reading the tensors of a safetensors file that PyTorch wrote."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors

_DTYPES = {"BOOL": "?", "C64": "<c8", "F16": "<f2", "F32": "<f4", "F64": "<f8"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)
}


def read_tensors(path: Path) -> dict[str, Any]:
    """Decode the raw tensors, because NumPy, and so the library's own loader, has no bfloat16."""
    try:
        entries = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{path} is not a whole safetensors file: {error}. Download it again, or if it came "
            "from torch.save, write the state_dict with safetensors.torch.save_file."
        ) from None
    if metadata.get("format") == "plait":
        raise ValueError(
            f"{path} is a checkpoint of plait's own, whose arrays are not in PyTorch's layouts. "
            "Load it with train.load."
        )
    arrays = {}
    for key, entry in entries:
        if entry["dtype"] == "BF16":  # The upper half of a float32.
            array = (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        elif entry["dtype"] in _DTYPES:
            array = np.frombuffer(entry["data"], _DTYPES[entry["dtype"]])
        else:
            raise ValueError(
                f"{path} holds {key} as {entry['dtype']}, which NumPy does not have. Save it in "
                "bfloat16 or a wider type."
            )
        arrays[key] = array.reshape(entry["shape"])
    return arrays
