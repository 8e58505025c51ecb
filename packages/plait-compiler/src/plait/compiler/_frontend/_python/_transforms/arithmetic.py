"""Arithmetic on whole models and gradients, such as an inner step of meta-learning."""

from typing import Any

from ...._ir.declined import Declined
from ..._numpy.values import Numeric
from .. import trees
from ..objects import new_list, storable
from ..statements import Statements
from .traced import check_untied


def fmap_trainables(run: Statements, f: Any, tree: Any, *others: Any) -> Any:
    given = [*map(storable, (tree, *others))]
    for each in given:
        check_untied(run.inputs, each)
        if _outline(each) != _outline(given[0]):
            raise Declined("two trees that must have the same parameters do not")
    rows = zip(*map(trees.floats_in, given), strict=True)
    results = [storable(run.call(f, row, {})) for row in rows]
    return trees.with_floats(given[0], results, keeps_rest=True)


def trainables(run: Statements, tree: Any) -> Any:
    check_untied(run.inputs, tree := storable(tree), inputs_may_overlap=True)
    return new_list(trees.floats_in(tree))


def _outline(tree: Any) -> Any:
    """The keys of every node, and which of the leaves train."""

    def outlined(node: Any) -> Any:
        if (children := trees.children_of(node)) is None:
            return isinstance(node, Numeric)
        return [(key, outlined(child)) for key, child in children.items()]

    return outlined(trees.with_floats(tree, trees.floats_in(tree)))
