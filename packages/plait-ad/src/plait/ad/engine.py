"""What an engine may use so that its calls mean the same as every other engine's."""

from ._backend import positions
from ._boundary import Arguments, Result, check_scalar, split_aux
from ._choice import resolve, running

__all__ = ["Arguments", "Result", "check_scalar", "positions", "resolve", "running", "split_aux"]
