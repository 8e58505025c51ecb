"""A layer whose activation is the Struve function."""

from typing import Any

import numpy as np
from scipy.special import struve

from plait import nn


class Ripple(nn.Module):
    """Gives ``H0(frequency * x)``, with a frequency for each feature."""

    def __init__(self, features: int) -> None:
        self.frequency = np.ones(features)

    def __call__(self, x: Any) -> Any:
        return struve(0, self.frequency * x)
