"""Rules for the compiled routines of pandas, which are loaded once a program has imported it.

The rest of pandas is Python, which Cached follows as it stands. Nothing here is for calling.
"""

from .._inspection import declare_passive
from .._internals.pandas import passive_routines
from . import (  # noqa: F401
    _accelerators,
    _columns,
    _dispatch,
    _exponential,
    _groups,
    _integers,
    _moving,
    _objects,
    _windows,
)

__all__: list[str] = []

declare_passive(passive_routines())
