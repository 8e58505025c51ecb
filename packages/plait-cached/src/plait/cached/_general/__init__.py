"""The general tier: all of Python, differentiated by rewriting where values are computed.

- ``_derive`` turns a function's source into code that hands each operation to ``_run``.
- ``_run`` does what Python would do for that operation, with any Python code it calls derived.
- ``_stand_ins`` takes the place of the built-ins that compute, or that call back.
- ``_record`` notes the operations on active values, and walks them backward.

Values stay real floats and arrays. Which of them are active is looked up by identity.
"""

from ._derive._code import SourceError, derived_count
from ._gradient import Recording, check_derivable, source_of

__all__ = ["Recording", "SourceError", "check_derivable", "derived_count", "source_of"]
