"""The launches of the CUDA kernels. Each stands in for the portable kernel of its name.

They serve float64, float32, float16 and bfloat16, and decline whatever else they do not handle.
"""

from . import (  # noqa: F401  (they register)
    _activation,
    _attention,
    _conv,
    _cross_entropy,
    _dense,
    _dropout,
    _normalisation,
    _optimisers,
    _pooling,
    _recurrent,
)
