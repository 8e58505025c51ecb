"""The parts of `scipy.sparse` that have stand-ins: import them from ``linalg``."""

__all__: list[str] = []
