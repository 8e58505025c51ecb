"""Print the card and the libraries, or say why there is no card and exit with 1."""

import platform
import sys
from importlib import metadata

from plait import devices


def describe_card() -> str:
    devices.gpu(())  # Its error says what is missing.
    import cupy

    runtime = cupy.cuda.runtime
    card = runtime.getDeviceProperties(runtime.getDevice())
    return (
        f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB, compute capability "
        f"{card['major']}.{card['minor']}, driver for CUDA {_dotted(runtime.driverGetVersion())}"
    )


def describe_libraries() -> str:
    found = {(package.name or "").lower(): package.version for package in metadata.distributions()}
    names = [name for name in found if name in ("numpy", "scipy", "torch") or "cupy" in name]
    listed = [f"{name} {found[name]}" for name in sorted(names)]
    return ", ".join([f"Python {platform.python_version()}", *listed])


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


if __name__ == "__main__":
    print(f"Libraries: {describe_libraries()}", flush=True)
    try:
        print(f"Card: {describe_card()}")
    except devices.DeviceError as error:
        print(f"Card: none. {error}")
        sys.exit(1)
