import copy
import gc
import weakref
from collections import OrderedDict, defaultdict
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait import functors
from plait.functors import KeyPath, flatten, fleaves, fmap, functor, trainables


class Pair(NamedTuple):
    a: object
    b: object


@dataclass(frozen=True, slots=True)
class Frozen:
    a: object
    b: object


@functor
class Marked:
    made = 0

    def __init__(self, a, b):
        Marked.made += 1
        self.a, self.b = a, b


@functor
class Slotted:
    __slots__ = ("a", "b", "unset")

    def __init__(self, a, b):
        self.a, self.b = a, b


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


@functor(train_floats=False)
class Layer(SimpleNamespace):
    pass


NODES = [
    lambda a, b: [a, b],
    lambda a, b: (a, b),
    lambda a, b: {"a": a, "b": b},
    lambda a, b: OrderedDict(a=a, b=b),
    lambda a, b: defaultdict(list, a=a, b=b),
    lambda a, b: Attributes(a=a, b=b),
    lambda a, b: SimpleNamespace(a=a, b=b),
    Pair,
    Frozen,
    Marked,
    Slotted,
]
trees = st.recursive(
    st.integers() | st.none(),
    lambda inner: st.builds(lambda make, a, b: make(a, b), st.sampled_from(NODES), inner, inner),
)


@pytest.mark.parametrize("make", NODES)
def test_a_node_is_rebuilt_as_its_own_type(make):
    node, made = make(1, 2), Marked.made
    new = fmap(lambda x, y: x + 10 * y, node, node)
    assert type(new) is type(node)
    assert (fleaves(new), fleaves(node), Marked.made) == ([11, 22], [1, 2], made)


def test_dict_subclasses_keep_their_behaviour():
    assert fmap(abs, defaultdict(list, a=-1))["missing"] == []
    assert fmap(abs, Attributes(a=-1)).a == 1


@given(trees)
def test_mapping_keeps_order_paths_and_structure(tree):
    labelled = functors.fmap_with_path(lambda path, leaf: f"{path}={leaf}", tree)
    expected = [f"{path}={leaf}" for path, leaf in functors.fleaves_with_path(tree)]
    assert fleaves(labelled) == fleaves(functors.fmapstructure(str, labelled)) == expected
    assert flatten(labelled).structure() == flatten(tree).structure()


def test_a_tied_array_is_seen_once_and_tied_again():
    w, seen = np.ones(2), []
    new = fmap(lambda x: seen.append(x) or x * 2, {"a": w, "b": [w], "c": np.ones(2)})
    assert len(seen) == 2
    assert new["a"] is new["b"][0] is not new["c"]
    assert [list(map(str, paths)) for paths in flatten([w, [w]]).all_paths()] == [["0", "1.0"]]
    assert flatten([w, w]).structure() != flatten([w, w.copy()]).structure()


@pytest.mark.parametrize("number", [1.0, np.float32(1)])
def test_equal_numbers_are_never_tied(number):
    pair = (number, number)
    assert len(trainables([pair, pair, number])) == 5


def test_a_shared_node_stays_shared_and_its_gradient_stands_once():
    shared = {"w": 1.0}
    flat = flatten([shared, shared, shared])
    first, second, _ = flat.with_parameters([2.0])
    assert first is second is not shared
    assert flat.gradient([5.0]) == [{"w": 5.0}, {"w": None}, {"w": None}]


def test_deep_sharing_costs_no_more_than_the_distinct_nodes():
    tree = [1.0]
    for _ in range(60):
        tree = [tree, tree]
    assert fleaves(fmap(lambda a, b: a + b, tree, tree)) == [2.0]
    assert trainables(flatten(tree).gradient([3.0])) == [3.0]


def test_a_cycle_is_named():
    tree = {"layers": [1.0]}
    tree["layers"].append({"parent": tree})
    with pytest.raises(ValueError, match=r"cycle: layers\.1\.parent"):
        fleaves(tree)


def test_is_leaf_stops_the_walk():
    assert fmap(sum, {"a": (1, 2)}, is_leaf=lambda x: isinstance(x, tuple)) == {"a": 3}


def test_other_trees_are_matched_by_key_and_a_mismatch_is_named():
    assert fmap(lambda a, b: (a, b), {"x": 1, "y": [2]}, {"y": None, "x": 3}) == {
        "x": (1, 3),
        "y": [(2, None)],
    }
    with pytest.raises(ValueError, match=r"differ at y: .*\[0\].*\[0, 1\]"):
        fmap(max, {"y": [2]}, {"y": [2, 3]})


def test_only_floats_train():
    leaves = [1.0, 1j, np.float32(1), np.ones(1), 1, True, "a", None, np.arange(2), np.float32]
    assert len(trainables(leaves)) == 4


def test_a_class_narrows_what_trains():
    class Norm(Layer):
        trainable = ("scale", "temperature")

    scale = np.ones(2)
    found = trainables(Norm(scale=scale, mean=np.zeros(2), eps=0.1, temperature=2.0))
    assert [found[0] is scale, *found[1:]] == [True, 2.0]
    with pytest.raises(ValueError, match=r"lists 'temperature', but the one at inner"):
        trainables({"inner": Norm(scale=scale, temprature=2.0)})


def test_python_floats_below_a_layer_are_settings():
    layer = Layer(rate=0.5, betas=(0.9, 0.99), gain=np.float64(3))
    assert trainables([layer, 4.0]) == [3.0, 4.0]


def test_a_number_is_replaced_in_a_mutable_parent_only():
    tree = [Marked(1.0, (2.0,)), Frozen(3.0, None)]
    flat = flatten(tree)
    flat.setter(0)(7.0)
    assert (tree[0].a, flat.setter(1), flat.setter(2)) == (7.0, None, None)


def test_a_path_is_a_value():
    path = KeyPath("layers", 0)
    assert copy.deepcopy(path) == path == ("layers", 0)


def test_classes_that_are_defined_again_and_again_are_not_kept_for_ever():
    def define_and_walk():
        node, leaf = type("Node", (dict,), {}), type("Leaf", (), {})
        fleaves(node(a=leaf()))
        return weakref.ref(node), weakref.ref(leaf)

    first, *_ = [define_and_walk() for _ in range(600)]
    gc.collect()
    assert [watched() for watched in first] == [None, None]


def test_arithmetic_on_parameters_keeps_settings_and_ties():
    tied = np.ones(2)
    model = {"a": tied, "b": tied, "bias": None, "act": abs, "count": np.arange(2)}
    grads = flatten(model).gradient([np.full(2, 3.0)])
    moved = functors.fmap_trainables(lambda w, g: w - g, model, grads)
    assert moved["a"] is moved["b"] and moved["a"].tolist() == [-2, -2]
    assert moved["bias"] is None and moved["act"] is abs and moved["count"] is model["count"]
    decayed = functors.fmap_trainables(lambda g, h, w: g + h + w, grads, grads, model)
    assert decayed["a"].tolist() == [7, 7] and decayed["b"] is None


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ([1.0, 2.0], [1.0, None], "Tree 1 has a parameter at 1, and tree 2 has None"),
        ([1.0, None], [1.0, 2.0], "Tree 2 has a parameter at 1, and tree 1 has None"),
        ([np.ones(1)] * 2, [np.ones(1), np.zeros(1)], "different values, where it is tied"),
    ],
)
def test_parameters_that_do_not_pair_off_are_refused(one, other, message):
    with pytest.raises(ValueError, match=message):
        functors.fmap_trainables(np.add, one, other)


def test_an_untied_tree_has_a_leaf_for_each_place():
    shared = [np.ones(2), "name"]
    flat = flatten({"a": shared, "b": shared}).untied()
    assert flat.trainable == [0, 2]
    assert flat.rebuild([1, 2, 3, 4]) == {"a": [1, 2], "b": [3, 4]}
