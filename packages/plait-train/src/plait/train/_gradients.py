"""Gradients for the parameters that are not frozen, and for the rows of tables that are read."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from plait import ad, devices, functors, optimisers
from plait.ad.engine import lending
from plait.rules import within_gradient

from ._generators import generators_in, set_states, states_of
from ._tables import Reads, Table


def value_and_grad(
    loss: Callable[..., Any],
    state: optimisers.State,
    *,
    has_aux: bool = False,
    backend: Any = None,
) -> Callable[..., Any]:
    """Make a function like ``ad.value_and_grad(loss)`` that skips a state's frozen parameters.

    The model is its first argument. A frozen parameter is a constant, which costs no backward
    work, and its gradient is None. Each call sees what is frozen at that time.

    If a parameter has a sparse optimiser, and is used only as ``table[ids]``, only the rows that
    are read are differentiated. Its gradient is then an `optimisers.Rows`.

    >>> model = {"body": 2.0, "head": 3.0}
    >>> state = optimisers.freeze(optimisers.setup(optimisers.Adam(), model), "body")
    >>> value_and_grad(lambda model: model["body"] * model["head"], state)(model)
    (6.0, {'body': None, 'head': 2.0})
    """
    if not isinstance(state, optimisers.State):
        raise TypeError(f"state must come from optimisers.setup, and is a {type(state).__name__}.")
    return _Gradient(loss, state, has_aux, backend).evaluate


class _Gradient:
    """Differentiates a list of what is not frozen, with a small array in place of each table."""

    def __init__(
        self, loss: Callable[..., Any], state: optimisers.State, has_aux: bool, backend: Any
    ) -> None:
        self._loss, self._state = loss, state
        self._differentiate = partial(ad.value_and_grad, has_aux=has_aux, backend=backend)
        self._whole = self._differentiate(loss)
        self._sparse = [at for at, is_sparse in enumerate(state.sparse) if is_sparse]
        self._rooms: dict[int, int] = {}

    def evaluate(self, model: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if True not in self._state.frozen and not self._sparse:
            return self._whole(model, *arguments, **keywords)
        flat = functors.flatten(model)
        functors.check_rebuildable(flat)
        check_fits(self._state, flat)
        if within_gradient():  # An enclosing call needs the gradient of every leaf as it is.
            return self._run(model, flat, flat.parameters, {}, arguments, keywords)
        parameters = [devices.unwrap(leaf) for leaf in flat.parameters]
        leaves = zip(self._state.paths, parameters, self._state.frozen, strict=True)
        with lending({names[0]: leaf for names, leaf, is_frozen in leaves if is_frozen}):
            return self._run_until_read(model, flat, parameters, arguments, keywords)

    def _run_until_read(
        self,
        model: Any,
        flat: functors.Flattened,
        parameters: list[Any],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> Any:
        """Run again for as long as some table turns out to need more than its rows."""
        tables = [at for at in self._sparse if _is_table(parameters[at])]
        tables = [at for at in tables if not self._state.frozen[at]]
        undo = _undoing(flat, (model, arguments, keywords)) if tables else lambda: None
        while True:
            reads = {at: Reads(parameters[at], self._rooms.get(at, sys.maxsize)) for at in tables}
            try:
                found = self._run(model, flat, parameters, reads, arguments, keywords)
            except Exception:
                if not tables:
                    raise
                # An engine may refuse a stand-in unseen. A fault in the loss will come again.
                found, whole = None, [at for at in tables if reads[at].needs_whole] or tables
            else:
                whole = [at for at in tables if reads[at].needs_whole]
                for at in tables:
                    self._rooms[at] = max(self._rooms.get(at, 0), reads[at].ample_room())
            if found is not None:
                self._sparse = [at for at in self._sparse if at in reads or self._state.frozen[at]]
                return found
            tables = [at for at in tables if at not in whole]
            undo()

    def _run(
        self,
        model: Any,
        flat: functors.Flattened,
        parameters: list[Any],
        reads: dict[int, Reads],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> Any:
        """Give the result and the gradient, or None if the reads of some table were not enough."""
        if not reads and True not in self._state.frozen:
            return self._whole(model, *arguments, **keywords)
        loss = self._loss
        places = [at for at, is_frozen in enumerate(self._state.frozen) if not is_frozen]

        # Frozen parameters are left out of the argument, so the engine takes them as constants.
        def partial_loss(thawed: list[Any], /, *arguments: Any, **keywords: Any) -> Any:
            leaves = _placed(parameters, places, thawed)
            for at, read in reads.items():
                leaves[at] = Table(read, leaves[at])
            return _Whole(flat.with_parameters(leaves)).measure(loss, arguments, keywords)

        thawed = [reads[at].zeros() if at in reads else parameters[at] for at in places]
        result, parts = self._differentiate(partial_loss)(thawed, *arguments, **keywords)
        if any(read.needs_whole or read.count > read.room for read in reads.values()):
            return None
        parts = _placed([None] * len(parameters), places, parts)
        for at, read in reads.items():
            parts[at] = read.gradient(parts[at])
        return result, flat.gradient(parts)


def _is_table(leaf: Any) -> bool:
    is_array = type(leaf) is np.ndarray and leaf.ndim > 0 and leaf.size > 0
    return is_array and leaf.dtype in (np.float32, np.float64)


def _undoing(flat: functors.Flattened, holders: Any) -> Callable[[], None]:
    """Make a function that puts back the running statistics and the generators of a model."""
    buffers = [(buffer, buffer.copy()) for buffer in buffers_in(flat)]
    generators = generators_in(holders)
    draws = states_of(generators)

    def undo() -> None:
        for buffer, earlier in buffers:
            buffer[...] = earlier
        set_states(generators, draws)

    return undo


def buffers_in(flat: functors.Flattened) -> list[Any]:
    """The arrays of a model that calling it may change."""
    trainable = set(flat.trainable)
    others = [leaf for at, leaf in enumerate(flat.leaves) if at not in trainable]
    arrays = [devices.unwrap(leaf) for leaf in others if functors.is_array(leaf)]
    return [array for array in arrays if getattr(array.flags, "writeable", True)]


def zero_gradient(state: optimisers.State, model: Any) -> Any:
    flat = functors.flatten(model)
    pairs = zip(flat.parameters, state.frozen, strict=True)
    return flat.gradient([None if f else np.zeros_like(devices.unwrap(x)) for x, f in pairs])


def check_fits(state: optimisers.State, flat: functors.Flattened) -> None:
    if list(map(str, flat.parameter_paths())) != [names[0] for names in state.paths]:
        raise ValueError("The optimiser's state is for another model. Call setup on this one.")
    if all(state.frozen):
        raise ValueError("Every parameter is frozen, so there is nothing to fit. Thaw some.")


@dataclass
class _Whole:
    """Shows layers that a frozen part is in the model that trains, and so is no teacher.

    They look for it in the differentiated argument, and in the objects whose methods are running.
    """

    model: Any

    def measure(
        self, loss: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        return loss(self.model, *arguments, **keywords)


def _placed(items: list[Any], places: list[int], values: list[Any]) -> list[Any]:
    items = items.copy()
    for at, value in zip(places, values, strict=True):
        items[at] = value
    return items
