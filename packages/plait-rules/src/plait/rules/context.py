"""The state of the gradient call in progress, which `plait.ad` keeps and rules and layers read.

It lies here because rules and layers do not depend on `plait.ad`. An engine needs it only to serve
`plait.ad.detect_nans`, or to give its wrappers a ``__plait_call__``.
"""

from ._context import differentiating, in_machine_code, mapping, tentatively
from ._doubts import Doubt, Doubts, Nudge, Risk, has_doubts
from ._effects import Journal
from ._following import followed_call
from ._nans import detecting_nans, watch_for_nans

__all__ = [
    "Doubt",
    "Doubts",
    "Journal",
    "Nudge",
    "Risk",
    "detecting_nans",
    "differentiating",
    "followed_call",
    "has_doubts",
    "in_machine_code",
    "mapping",
    "tentatively",
    "watch_for_nans",
]
