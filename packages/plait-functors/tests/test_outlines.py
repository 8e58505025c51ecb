import gc
import weakref
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.functors import Flattened, check_rebuildable, flatten, functor


@functor(train_floats=False)
class Layer:
    trainable = ("a",)

    def __init__(self, a, b):
        self.a, self.b = a, b


@dataclass
class Record:
    a: object
    b: object


def familiar(tree):
    """Flatten a tree as a training loop would, until its structure is known."""
    for _ in range(40):
        flat = flatten(tree)
    return flat


def described(flat):
    numbers = list(range(len(flat.parameters)))
    trees = (
        flat.rebuild(range(len(flat.leaves))),
        flat.with_parameters(numbers),
        flat.gradient(numbers),
    )
    rebuilt = [(each.structure(), [*map(id, each.leaves)]) for each in map(Flattened, trees)]
    identities = [*map(id, flat.leaves)], [*map(id, flat.parameters)]
    return identities, flat.trainable, flat.structure(), flat.paths(), rebuilt


ARRAYS = st.sampled_from(["f4", "f8", "i8"]).map(lambda dtype: np.ones(2, dtype))
TREES = st.recursive(
    ARRAYS | st.sampled_from([None, 1.5, 2, "text", np.float32(1), np.tanh]),
    lambda trees: (
        st.lists(trees, max_size=3)
        | st.tuples(trees, trees)
        | st.dictionaries(st.sampled_from(["a", "b", 0]), trees)
        | st.builds(Layer, trees, trees)
        | st.builds(Record, trees, trees)
    ),
    max_leaves=8,
)


@given(TREES, TREES)
def test_a_familiar_tree_and_the_next_are_flattened_as_a_walk_would(first, second):
    first, second = {"model": first}, {"model": second}
    assert described(familiar(first)) == described(Flattened(first))
    assert described(flatten(second)) == described(Flattened(second))


@pytest.mark.parametrize(
    "change",
    [
        lambda tree: setattr(tree.layers[1], "a", tree.layers[0].a),
        lambda tree: tree.layers.__setitem__(1, tree.layers[0]),
        lambda tree: setattr(tree.layers[0], "a", np.ones(2, int)),
        lambda tree: setattr(tree.layers[0], "b", [np.ones(2)]),
        lambda tree: setattr(tree.layers[0], "c", 1.0),
        lambda tree: tree.layers.append(np.ones(2)),
    ],
    ids=["tied array", "tied layer", "dtype", "leaf to node", "attribute", "item"],
)
def test_a_change_to_a_familiar_tree_is_seen(change):
    tree = SimpleNamespace(layers=[Layer(np.ones(2), None), Layer(np.ones(2), None)])
    assert type(familiar(tree)) is not Flattened
    change(tree)
    assert described(flatten(tree)) == described(Flattened(tree))


def test_a_familiar_tree_keeps_its_own_keys():
    familiar({1: 2.0})
    (key,) = flatten({True: 2.0}).gradient([1.0])
    assert key is True


def test_a_familiar_tree_is_still_searched_for_stranded_parameters():
    weight = np.ones(2)
    check_rebuildable(familiar({"weight": weight, "decode": lambda x: x}))
    with pytest.raises(ValueError, match="decode is a function that reaches"):
        check_rebuildable(flatten({"weight": weight, "decode": lambda x: x @ weight}))


def test_a_familiar_tree_is_not_kept_alive():
    tree = Layer(np.ones(2), None)
    familiar(tree)
    watched = weakref.ref(tree.a)
    del tree
    gc.collect()
    assert watched() is None
