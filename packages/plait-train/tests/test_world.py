"""A world of one rank. Several real ranks are in tests-integration/distributed."""

import pytest

from plait import tracker
from plait.train import World


def test_a_gradient_that_is_not_a_tree_is_refused_rather_than_left_unaveraged():
    weight = tracker.param(1.0)
    grads = tracker.gradient(lambda: weight * weight, tracker.Params(weight))
    with pytest.raises(TypeError, match=r"in a Grads\. Pass the tree that ad\.grad gives"):
        World().average(grads)
