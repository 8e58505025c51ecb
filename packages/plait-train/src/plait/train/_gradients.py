"""Gradients for the parameters that are not frozen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import ad, devices, functors, optimisers
from plait.rules import within_gradient


def value_and_grad(
    loss: Callable[..., Any],
    state: optimisers.State,
    *,
    has_aux: bool = False,
    backend: Any = None,
) -> Callable[..., Any]:
    """Make a function like ``ad.value_and_grad(loss)`` that passes over what a state has frozen.

    The model is its first argument. A frozen parameter is a constant, which costs no backward
    work, and its gradient is None. Each call sees what is frozen at that time.

    >>> model = {"body": 2.0, "head": 3.0}
    >>> state = optimisers.freeze(optimisers.setup(optimisers.Adam(), model), "body")
    >>> value_and_grad(lambda model: model["body"] * model["head"], state)(model)
    (6.0, {'body': None, 'head': 2.0})
    """
    if not isinstance(state, optimisers.State):
        raise TypeError(f"state must come from optimisers.setup, and is a {type(state).__name__}.")
    whole = ad.value_and_grad(loss, has_aux=has_aux, backend=backend)

    def evaluate(model: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if True not in state.frozen:
            return whole(model, *arguments, **keywords)
        flat = functors.flatten(model)
        functors.check_rebuildable(flat)
        check_fits(state, flat)
        parameters = flat.parameters
        places = [at for at, is_frozen in enumerate(state.frozen) if not is_frozen]

        # Frozen parameters are left out of the argument, so the engine takes them as constants.
        def partial_loss(thawed: list[Any], /, *arguments: Any, **keywords: Any) -> Any:
            model = flat.with_parameters(_placed(parameters, places, thawed))
            return _Whole(model).measure(loss, arguments, keywords)

        if not within_gradient():  # Or an enclosing call would lose its own gradient.
            parameters = [devices.unwrap(leaf) for leaf in parameters]
        differentiate = ad.value_and_grad(partial_loss, has_aux=has_aux, backend=backend)
        result, parts = differentiate([parameters[at] for at in places], *arguments, **keywords)
        return result, flat.gradient(_placed([None] * len(parameters), places, parts))

    return evaluate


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
