"""The implicit style: parameters that are tracked wherever a function finds them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Set, ValuesView
from typing import Any

import numpy as np

from plait import functors, rules
from plait.ad.engine import Arguments, check_scalar
from plait.rules.engine import follow, inspection, is_active

from ._engine import Recording, Tracker
from ._values import Parameter, Tracked, plain, resolve


def param(x: Any) -> Any:
    """Make a parameter from a copy of an array or number. Integers become float64.

    Outside `gradient` and `forward` it acts as a plain array, and nothing is recorded.

    >>> param([1, 2]) * 2
    array([2., 4.])
    """
    if isinstance(resolve(x), Tracked):
        raise rules.GradientError(
            "param got a value that needs a gradient, and would cut it off from its source. Use "
            "the value itself, or param(data(x)) to start afresh."
        )
    array = np.copy(plain(x))
    if functors.is_bfloat16(array.dtype):
        array = array.astype(np.float32)
    if array.dtype.kind not in "fciub":
        raise TypeError(
            f"param takes an array or number, and got a {type(x).__name__}. For a tree, use track."
        )
    return Parameter(array if array.dtype.kind in "fc" else array.astype(np.float64))


def track(tree: Any) -> Any:
    """Copy a tree with a `param` in place of each trainable leaf, keeping ties.

    >>> track({"weight": np.ones(2), "bias": None})
    {'weight': param(array([1., 1.])), 'bias': None}
    """
    flat = functors.flatten(tree)
    functors.check_rebuildable(flat)
    functors.check_trainable(flat)
    leaves = [np.copy(leaf) if functors.is_array(leaf) else leaf for leaf in flat.leaves]
    for at in flat.trainable:
        leaves[at] = param(flat.leaves[at])
    return flat.rebuild(leaves)


@inspection
def data(tree: Any) -> Any:
    """Give the plain contents of a tracked value, or of each in a tree, as constants.

    It does the same under any engine. Outside a gradient call, that of a parameter is its own array
    and not a copy.

    >>> data(param([1.0, 2.0]))
    array([1., 2.])
    """

    def untrack(leaf: Any) -> Any:
        leaf = resolve(leaf)
        return rules.stop_gradient(leaf) if is_active(leaf) else leaf

    return functors.fmap(untrack, tree)


class Params(Collection[Any]):
    """The parameters in a tree, each once.

    >>> w = param(1.0)
    >>> len(Params([w, {"again": w, "setting": 3}]))
    1
    """

    def __init__(self, tree: Any) -> None:
        tree = list(tree) if isinstance(tree, Params | Iterator | Set | ValuesView) else tree
        leaves = functors.fleaves(tree)
        found = [Params(leaf) if isinstance(leaf, Params) else [leaf] for leaf in leaves]
        self._by_id = {id(p): p for part in found for p in part if isinstance(p, Parameter)}
        if not self._by_id:
            raise TypeError(
                f"Params found no parameter in the {type(tree).__name__}. Make them with param(x), "
                "or with model = track(model)."
            )

    def __len__(self) -> int:
        return len(self._by_id)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._by_id.values())

    def __contains__(self, p: object) -> bool:
        return id(p) in self._by_id

    def __repr__(self) -> str:
        return f"Params({', '.join(str(p.shape) for p in self)})"


class Grads(Mapping[Any, Any]):
    """The gradient of each parameter, as ``grads[p]``. Optimisers accept it in place of a tree."""

    def __init__(self, params: Params, gradients: list[Any]) -> None:
        self._params = params
        self._by_id = dict(zip(map(id, params), gradients, strict=True))

    def __len__(self) -> int:
        return len(self._params)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._params)

    def __getitem__(self, p: Any) -> Any:
        if id(p) not in self._by_id:
            what = f"parameter of shape {p.shape}" if isinstance(p, Parameter) else type(p).__name__
            raise KeyError(f"This {what} is not among the Params that the gradient was taken in.")
        return self._by_id[id(p)]

    def __repr__(self) -> str:
        return f"Grads for {self._params!r}"

    def __plait_gradient_tree__(self, model: Any) -> Any:
        flat = functors.flatten(model)
        if not any(leaf in self._params for leaf in flat.parameters):
            raise ValueError(
                "These Grads hold none of the model's parameters. After optimisers.update, which "
                "makes new parameters, make Params again from the new model."
            )
        return flat.gradient([self._by_id.get(id(leaf)) for leaf in flat.parameters])


def forward(thunk: Callable[[], Any], params: Any) -> tuple[Any, Callable[..., Grads]]:
    """Give ``thunk()`` and a function from a cotangent of that value, 1 by default, to `Grads`.

    >>> w = param([1.0, 2.0])
    >>> value, back = forward(lambda: w * w, Params(w))
    >>> back(np.array([1.0, 0.0]))[w]
    array([2., 0.])
    """
    return _record(thunk, Params(params), once=False)


def gradient(thunk: Callable[[], Any], params: Any) -> Grads:
    """Give the gradient of ``thunk()``, a real scalar, in each of the parameters.

    >>> w = param([1.0, 2.0])
    >>> gradient(lambda: np.sum(w * w), Params(w))[w]
    array([2., 4.])
    """
    value, back = _record(thunk, Params(params), once=True)
    check_scalar(thunk, value)
    return back()


def _record(
    thunk: Callable[[], Any], params: Params, once: bool
) -> tuple[Any, Callable[..., Grads]]:
    leaves = list(params)
    arguments = Arguments([leaves], [0])

    def call(inputs: list[Tracked]) -> Any:
        tape = inputs[0]._tape
        for p, x in zip(leaves, inputs, strict=True):
            p._bindings[tape] = x
        try:
            result = follow(thunk, (), {})
            return functors.fmap(resolve, result)  # It may return a parameter itself.
        finally:
            for p in leaves:
                del p._bindings[tape]

    recording = Recording(Tracker(), thunk, once)
    value = recording.run(leaves, call)

    def back(seed: Any = 1.0) -> Grads:
        return Grads(params, arguments.gradients(recording.pull(seed))[0])

    return value, back
