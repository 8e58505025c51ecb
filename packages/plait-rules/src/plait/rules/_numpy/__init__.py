"""The rules for NumPy, one module for each family. Importing a module registers its rules."""

from . import _algebra

__all__ = ["_algebra"]
