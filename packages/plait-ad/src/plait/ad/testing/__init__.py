"""The suite that an AD engine must pass. It needs no test runner, and suits any.

Each check is a function of the engine, and belongs to a group:

- ``core``: values, gradients, trees, ties, dtypes, constants and errors;
- ``conventions``: kinks, infinite derivatives, rules and ``stop_gradient``;
- ``mutation``: writes and views, with random programs;
- ``nesting``: second derivatives, ``jvp`` and ``hvp``;
- ``effects``: ``checkpoint``, ``detect_nans``, threads and exceptions.

With pytest, parametrise one test over `checks`. Otherwise call `check_backend`.
"""

from . import _conventions, _core, _effects, _mutation, _nesting  # noqa: F401  (they register)
from ._random import random_program
from ._suite import check_backend, checks

__all__ = ["check_backend", "checks", "random_program"]
