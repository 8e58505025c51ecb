import functools
from dataclasses import dataclass

import numpy as np
import pytest

from plait.functors import check_rebuildable, flatten, functor


@functor
class Dense:
    def __init__(self):
        self.weight = np.ones((2, 2))

    def apply(self, x):
        return x @ self.weight


class Unmarked:
    def __init__(self, content):
        self.content = content


SHARED = Dense()


def closure_over(value):
    return lambda x: value


STRANDING = {
    "closure": closure_over,
    "renamed closure": lambda layer: functools.wraps(np.isscalar)(closure_over(layer)),
    "closure over the array": lambda layer: closure_over(layer.weight),
    "closure over a view": lambda layer: closure_over(layer.weight.T),
    "nested closure": lambda layer: closure_over(closure_over([layer])),
    "default": lambda layer: lambda x, layer=layer: layer,
    "bound method": lambda layer: layer.apply,
    "partial": lambda layer: functools.partial(np.matmul, layer.weight),
    "global": lambda layer: lambda x: x @ SHARED.weight.T,
    "object": lambda layer: Unmarked({"w": layer.weight}),
}


@pytest.mark.parametrize("make", STRANDING.values(), ids=STRANDING)
def test_a_way_round_the_tree_to_its_own_parameter_is_named(make):
    with pytest.raises(ValueError, match=r"tail\.0 is .* own parameter head\.weight"):
        check_rebuildable(flatten({"head": SHARED, "tail": [make(SHARED)]}))


def test_a_closure_over_the_parent_of_a_number_is_named():
    tree = {"rate": 0.5}
    tree["decay"] = lambda x: x * tree["rate"]
    with pytest.raises(ValueError, match=r"decay is a function .* parameter rate"):
        check_rebuildable(flatten(tree))


def test_an_unmarked_holder_of_layers_is_named():
    with pytest.raises(ValueError, match=r"block is a Unmarked that holds a Dense.*@functor"):
        check_rebuildable(flatten({"w": 1.0, "block": Unmarked([Dense()])}))


def test_a_dataclass_attribute_that_is_no_field_is_named():
    @dataclass
    class Spring:
        stiffness: float

        def __post_init__(self):
            self.label, self.doubled = "spring", 2 * self.stiffness

    with pytest.raises(ValueError, match=r"0\.doubled holds floats but is not a field of Spring"):
        check_rebuildable(flatten([Spring(1.0)]))


def test_constants_from_outside_the_tree_are_allowed():
    others = [closure_over(Dense()), Unmarked(np.ones(2)), np.tanh, np.random.default_rng(0)]
    assert check_rebuildable(flatten([Dense(), *others])) is None


def test_what_a_cached_property_has_stored_is_not_taken_for_a_parameter():
    @functor
    class Spring:
        def __init__(self, stiffness):
            self.stiffness = stiffness

        @functools.cached_property
        def doubled(self):
            return 2 * self.stiffness

    spring = Spring(1.5)
    check_rebuildable(flatten([spring]))
    assert spring.doubled == 3.0
    with pytest.raises(ValueError, match=r"0\.doubled is a cached property"):
        check_rebuildable(flatten([spring]))
