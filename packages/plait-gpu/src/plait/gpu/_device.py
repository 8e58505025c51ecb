"""CuPy's arrays as the device "gpu"."""

import sys
from typing import Any

from plait.devices import DeviceError

_INSUFFICIENT_DRIVER = 35  # CUDA's cudaErrorInsufficientDriver, which no driver at all gives too.
_NO_CARD = "CUDA finds no card"
_CARD_ADVICE = "Check that nvidia-smi lists one, and that CUDA_VISIBLE_DEVICES does not hide it."


class CuPyDevice:
    """The current CUDA card, as CuPy sees it."""

    def owns(self, x: Any) -> bool:
        # No array can be CuPy's before CuPy has been imported.
        return isinstance(x, getattr(sys.modules.get("cupy"), "ndarray", ()))

    def check(self) -> None:
        try:
            import cupy
        except ImportError as error:
            raise DeviceError(
                f"The GPU needs CuPy, which cannot be imported ({error}). Install plait again, "
                "with the extra cuda12 or cuda13 to match the CUDA version that nvidia-smi shows."
            ) from error
        runtime = cupy.cuda.runtime
        try:
            count = runtime.getDeviceCount()
        except runtime.CUDARuntimeError as error:
            if error.status == _INSUFFICIENT_DRIVER:
                raise DeviceError(_driver_problem(runtime.driverGetVersion())) from error
            raise DeviceError(f"{_NO_CARD} ({error}). {_CARD_ADVICE}") from error
        if not count:
            raise DeviceError(f"{_NO_CARD}. {_CARD_ADVICE}")

    def from_host(self, x: Any) -> Any:
        import cupy

        return cupy.array(x, order="C")  # The layout that the kernels take without a copy.

    def to_host(self, x: Any) -> Any:
        return x.get()


def _driver_problem(version: int) -> str:
    if not version:
        return (
            "CuPy is installed, but there is no NVIDIA driver. Install one, or in a container "
            "pass the host's through, as with docker run --gpus all."
        )
    return (
        f"The NVIDIA driver serves CUDA {version // 1000}.{version % 1000 // 10}, which is too old "
        "for this build of CuPy. Update the driver, or install plait with the extra that "
        "matches it: cuda12 or cuda13."
    )
