"""The rules for NumPy, one module for each family. Importing a module registers its rules."""

from . import (  # noqa: F401
    _algebra,
    _complex,
    _constants,
    _conversion,
    _cumulative,
    _elementwise,
    _joining,
    _methods,
    _padding,
    _reductions,
    _selection,
    _ufunc_methods,
    _views,
)
