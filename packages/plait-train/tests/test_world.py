"""A world of one rank. Several real ranks are in tests-integration/distributed."""

import pytest

from plait import tracker
from plait.train import World


def test_each_mean_goes_back_to_its_own_path_when_the_tree_changes():
    world = World()
    for tree in ({"b": 1.0, "a": 2.0}, {"a": 3.0, "b": 4.0}, {"c": 5.0, "a": None, "b": 6.0}):
        assert list(world.average(tree).items()) == list(tree.items())


def test_a_gradient_that_is_not_a_tree_is_refused_rather_than_left_unaveraged():
    weight = tracker.param(1.0)
    grads = tracker.gradient(lambda: weight * weight, tracker.Params(weight))
    with pytest.raises(TypeError, match=r"in a Grads\. Pass the tree that ad\.grad gives"):
        World().average(grads)
