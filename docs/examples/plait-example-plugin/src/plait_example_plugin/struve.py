"""The derivative of the Struve function. plait imports this module through its entry point."""

import math
from typing import Any

from scipy.special import rgamma, struve

from plait import rules


def slope(order: Any, x: Any, value: Any) -> Any:
    """Every function here has a rule of its own, so higher derivatives follow."""
    power = (x / 2) ** order * rgamma(order + 1.5) / math.sqrt(math.pi)
    return (struve(order - 1, x) - struve(order + 1, x) + power) / 2


# None makes a gradient for the order an error, where 0 would make it silently wrong.
rules.scalar_rule(struve, None, slope)
