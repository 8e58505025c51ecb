"""Taking a step: in place, or on copies."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from plait import devices, functors
from plait.devices.extend import uninterrupted

from ._arrays import as_leaf, bare, narrow, quietly
from ._binding import Binding, RepeatedBinding
from ._pipeline import Pass, descend_at_once
from ._queue import Queue, can_queue
from ._rule import Array, is_recording
from ._state import State, queues

# Kept beside the states, which stay plain data that can be copied, converted and pickled.
_bindings: WeakKeyDictionary[State, RepeatedBinding] = WeakKeyDictionary()


def step(state: State, model: Any, grads: Any) -> None:
    """Change a model and its state in place, by one step along a gradient.

    A parameter whose gradient is None stays as it is. Everything is checked before anything
    changes, and the gradient is never written to. Ctrl-C never leaves a step half taken.

    >>> from plait.optimisers import Descent, setup
    >>> model = {"weight": np.ones(2), "offset": 1.0}
    >>> step(setup(Descent(0.5), model), model, {"weight": np.array([1.0, 2.0]), "offset": 1.0})
    >>> model
    {'weight': array([0.5, 0. ]), 'offset': 0.5}
    """
    _check_state(state)
    state.settle()
    binding = _bound(state, model)
    usual = binding.usual_gradients(grads)
    if usual is None:
        _checked_step(state, binding, _unfrozen(state, binding.gradients(grads, state.sparse)))
    elif not descend_at_once(state, binding.xs, usual):
        work = _in_place(state, binding, _unfrozen(state, usual))
        uninterrupted(_descend, work, binding.xs)


def queue_step(state: State, model: Any, grads: Any, allowed: Array) -> None:
    """Queue a `step` on a GPU, to be taken only if a boolean there is true. Do not wait for it.

    `SkipNonFinite` and `Accumulate` also decide on the device, so the step counts stay there until
    `State.settle`. Schedules are called a few steps ahead. The call does wait if an optimiser is
    not one of this package's, or a parameter is a number.

    >>> from plait.optimisers import Descent, setup
    >>> state = setup(Descent(0.5), x := np.ones(2))
    >>> for allowed in (True, False):
    ...     queue_step(state, x, np.ones(2), np.array(allowed))
    >>> x, state.record()["steps"]
    (array([0.5, 0.5]), [1])
    """
    _check_state(state)
    binding = _bound(state, model)
    _check_boolean(allowed, binding)
    dxs: list[Array] | None = binding.usual_gradients(grads)
    if dxs is None:
        dxs = _unfrozen(state, binding.gradients(grads))
        for at, dx in enumerate(dxs):
            if dx is not None:
                _check_writable(binding, at, dx)
    dxs = _unfrozen(state, dxs)
    if (queue := _queue_for(state, binding, dxs)) is not None:
        uninterrupted(queue.step, binding.xs, dxs, allowed)
    elif allowed:
        step(state, model, grads)


def update(state: State, model: Any, grads: Any) -> tuple[State, Any]:
    """Give a new state and a new model, one step along a gradient, and change nothing.

    The new model has its own copy of every float array. The step can be differentiated.

    >>> from plait.optimisers import Descent, setup
    >>> model = (np.ones(2), 1.0)
    >>> update(setup(Descent(0.5), model), model, (np.array([1.0, 2.0]), 1.0))[1]
    (array([0.5, 0. ]), 0.5)
    """
    _check_state(state)
    state.settle()
    state = state._copy()
    binding = Binding(state, model)
    dxs = _unfrozen(state, binding.gradients(grads))
    flat = binding.flat

    if is_differentiated := _is_differentiated(state, flat.parameters, dxs):
        pairs = zip(flat.parameters, binding.xs, strict=True)
        xs = [leaf if is_recording(leaf) else x for leaf, x in pairs]
    else:
        xs = [np.copy(x) for x in binding.xs]
    work = Pass(state, xs, dxs, binding.is_plain, fuse=not is_differentiated)
    if is_differentiated or work.is_learnt:
        work.commit()
        xs = [_minus(x, change) for x, change in zip(xs, work.changes, strict=True)]
    else:
        _descend(work, xs)

    new = dict(zip(flat.trainable, map(as_leaf, flat.parameters, xs), strict=True))
    leaves = [new[at] if at in new else _detached(leaf) for at, leaf in enumerate(flat.leaves)]
    return state, flat.rebuild(leaves)


def _bound(state: State, model: Any) -> RepeatedBinding:
    binding = _bindings.get(state)
    if binding is None or not binding.holds(model):
        binding = _bindings[state] = RepeatedBinding(state, model)
    return binding


def _queue_for(state: State, binding: Binding, dxs: list[Array | None]) -> Queue | None:
    """Give the queue that takes this step, or None if the host must take it."""
    stages, xs = state._stages, binding.xs
    if state in queues and queues[state].takes(stages, xs, dxs):
        return queues[state]
    state.settle()
    if can_queue(stages) and all(map(functors.is_array, binding.flat.parameters)):
        queue = Queue(stages, xs, dxs)
        if queue.takes(stages, xs, dxs):  # It does not if a schedule has no rate for this step.
            return queues.setdefault(state, queue)
    return None


def _in_place(state: State, binding: Binding, dxs: list[Array | None]) -> Pass:
    work = Pass(state, binding.xs, dxs, binding.is_plain, fuse=True)
    if work.is_learnt:
        raise TypeError(
            "step works in place, and a setting of the optimiser is being differentiated. Use "
            "update, which gives a new model."
        )
    return work


def _checked_step(state: State, binding: Binding, dxs: list[Array | None]) -> None:
    setters = {at: _check_writable(binding, at, dx) for at, dx in enumerate(dxs) if dx is not None}
    work = _in_place(state, binding, dxs)

    def write() -> None:
        _descend(work, binding.xs)
        for at, setter in setters.items():
            if setter is not None:
                setter(as_leaf(binding.flat.parameters[at], binding.xs[at]))

    uninterrupted(write)


@quietly
def _descend(work: Pass, xs: list[Array]) -> None:
    work.commit()
    for index, (x, change) in enumerate(zip(xs, work.changes, strict=True)):
        if change is not None and index in work.rows:
            x[work.rows[index]] -= change
        elif change is not None:
            x -= narrow(change, x)


def _minus(x: Array, change: Array | None) -> Array:
    return np.copy(x) if change is None else (x - narrow(change, x)).astype(x.dtype)


def _detached(leaf: Any) -> Any:
    """Training the new model writes to its running statistics, and must spare the old one's."""
    is_float_array = functors.is_array(leaf) and (
        leaf.dtype.kind in "fc" or functors.is_bfloat16(leaf.dtype)
    )
    return np.copy(leaf) if is_float_array and bare(leaf) is leaf else leaf


def _is_differentiated(state: State, leaves: list[Any], dxs: list[Array | None]) -> bool:
    memories = [item for _, _, slot in state._slots() for item in slot.memory]
    return any(map(is_recording, [*leaves, *dxs, *memories]))


def _unfrozen(state: State, dxs: list[Array | None]) -> list[Array | None]:
    if True not in state.frozen:
        return dxs
    return [None if frozen else dx for dx, frozen in zip(dxs, state.frozen, strict=True)]


def _check_state(state: Any) -> None:
    if not isinstance(state, State):
        raise TypeError(
            f"The first argument is an optimiser's state, and got a {type(state).__name__}. Make "
            "one with setup(optimiser, model)."
        )


def _check_boolean(allowed: Any, binding: Binding) -> None:
    if not (functors.is_array(allowed) and allowed.shape == () and allowed.dtype == bool):
        raise TypeError(f"allowed must be a boolean array of no dimensions, and got {allowed!r}.")
    if type(allowed) is not type(binding.xs[0]):  # This names the arrays if their devices differ.
        devices.device_of({"model": binding.model, "allowed": allowed})


def _check_writable(binding: Binding, index: int, dx: Array) -> Any:
    """Raise if a parameter cannot change in place. For a number, give what replaces it."""
    leaf, x = binding.flat.parameters[index], binding.xs[index]
    if is_recording(leaf) or is_recording(dx):
        fault = "is being differentiated"
    elif bare(leaf) is not x:
        if setter := binding.flat.setter(binding.flat.trainable[index]):
            return setter
        fault = "is a number with no mutable parent"
    elif isinstance(x, np.ndarray) and not x.flags.writeable:
        fault = "is a read-only array"
    else:
        return None
    raise TypeError(
        f"step works in place, and the parameter at {binding.paths[index].describe()} {fault}. "
        "Use update, which gives a new model."
    )
