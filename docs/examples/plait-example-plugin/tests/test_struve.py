"""These tests never import the rule: plait finds it because it is installed."""

import numpy as np
import pytest
from scipy.special import struve

from plait import rules
from plait.tracker import Tracker

X = np.array([0.3, 1.7, 6.0])


@pytest.mark.parametrize("order", [0, 1, 2.5])
def test_the_rule_is_right_to_second_order(order):
    rules.check_rrule(struve, order, X, vjp=Tracker().vjp)


def test_the_order_has_no_gradient():
    with pytest.raises(rules.NoRuleError, match="argument 0"):
        Tracker().vjp(struve, 1.0, X)
