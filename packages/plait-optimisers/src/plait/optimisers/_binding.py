"""Lining up a state, a model and a gradient, and checking that they belong together."""

import functools
import numbers
import operator
from collections.abc import Sequence
from itertools import repeat, zip_longest
from typing import Any

import numpy as np

from plait import devices, functors

from ._arrays import as_array, bare, widen, working_dtype
from ._overlap import check_overlap
from ._reader import Reader
from ._rows import Rows, whole
from ._rule import Array, is_recording
from ._state import State

_FORM = operator.attrgetter("shape", "dtype")
_IS_WRITEABLE = operator.attrgetter("flags.writeable")


class Binding:
    """A model that has been checked against a state.

    Attributes:
        xs: Its parameters, as plain arrays.
        is_plain: Whether rules can work on those as they are.
    """

    def __init__(self, state: State, model: Any) -> None:
        self.model = model
        self.flat = functors.flatten(model)
        self.paths = self.flat.parameter_paths()
        self.xs = [as_array(leaf) for leaf in self.flat.parameters]
        self.is_plain = all(x.dtype == working_dtype(x) for x in self.xs)
        bases = [getattr(x, "base", None) for x in self.xs]
        self._memory = {id(array) for array in [*self.xs, *bases] if array is not None}
        self._check_model(state)
        self._align_memory(state)

    def _check_model(self, state: State) -> None:
        found = [(str(path), x.shape) for path, x in zip(self.paths, self.xs, strict=True)]
        known = [(names[0], shape) for names, shape in zip(state.paths, state.shapes, strict=True)]
        for ours, theirs in zip_longest(found, known):
            if ours != theirs:
                raise ValueError(
                    f"The model has {_describe(ours)} where the optimiser's state has "
                    f"{_describe(theirs)}. Call setup on this model."
                )
        check_overlap(self.flat)
        if len(set(map(type, self.xs))) > 1:  # This names the arrays if their devices differ.
            devices.device_of(dict(zip(self.paths, self.flat.parameters, strict=True)))

    def _align_memory(self, state: State) -> None:
        """Keep each memory in its parameter's working precision, however either was converted."""
        for _, _, slot in state._slots():
            x, memory = self.xs[slot.index], list(slot.memory)
            for at, item in enumerate(memory):
                if functors.is_array(item):
                    self._check_device("optimiser's state", item, slot.index)
                    is_float = item.dtype.kind == "f" or functors.is_bfloat16(item.dtype)
                    if is_float and item.dtype != working_dtype(x):
                        memory[at] = item.astype(working_dtype(x))
            slot.memory = tuple(memory)

    def _check_device(self, what: str, array: Array, index: int) -> None:
        if type(array) is type(self.xs[index]):
            return
        theirs, ours = devices.device_of(array), devices.device_of(self.xs[index])
        if theirs != ours:
            raise devices.DeviceError(
                f"{self.paths[index].describe()} is on the {ours}, and the {what} for it is on "
                f"the {theirs}. Move them to one device with devices.to."
            )

    def gradients(self, grads: Any, sparse: Sequence[bool] = ()) -> list[Array | None]:
        """List the gradient of each parameter in working form, or None where it has none.

        `Rows` are made whole, except for the parameters that ``sparse`` marks.
        """
        if hasattr(grads, "__plait_gradient_tree__"):
            grads = grads.__plait_gradient_tree__(self.model)
        try:
            found = self.flat.gather(grads)
        except ValueError as error:
            is_pair = type(grads) is tuple and len(grads) == 2 and type(self.model) is not tuple
            hint = " If it is (value, gradient), pass only the gradient." if is_pair else ""
            raise ValueError(f"The gradient does not fit the model. {error}{hint}") from None
        for at, (leaf, parts) in enumerate(zip(self.flat.leaves, found, strict=True)):
            if leaf is None and parts:
                raise ValueError(
                    f"The gradient has a value at {self.flat.paths()[at].describe()}, where the "
                    "model has None. Take the gradient of this model."
                )
        dxs = []
        for index, at in enumerate(self.flat.trainable):
            if sparse and sparse[index] and self._are_rows(found[at], index):
                dxs.append(found[at][0])
                continue
            parts = [self._conform(whole(part), index) for part in found[at]]
            dxs.append(functools.reduce(operator.add, parts) if parts else None)
        return dxs

    def _are_rows(self, parts: Sequence[Any], index: int) -> bool:
        """Tell whether a gradient is `Rows` that need no conversion."""
        x = self.xs[index]
        is_plain = type(x) is np.ndarray and x.dtype == working_dtype(x)
        return is_plain and [*map(type, parts)] == [Rows] and _FORM(parts[0]) == _FORM(x)

    def _conform(self, dx: Any, index: int) -> Array:
        x, name = self.xs[index], self.paths[index].describe()
        if not (hasattr(dx, "dtype") or isinstance(dx, numbers.Number)):
            raise ValueError(
                f"The gradient for {name} is a {type(dx).__name__}. It must be an array of shape "
                f"{x.shape}, or None."
            )
        if not is_recording(dx):
            dx = as_array(dx)
        if dx.shape != x.shape:
            raise ValueError(
                f"The gradient for {name} has shape {dx.shape}, and the parameter has shape "
                f"{x.shape}. Take the gradient of this model."
            )
        if not np.can_cast(dx.dtype, x.dtype, "same_kind"):
            raise ValueError(f"The gradient for {name} is {dx.dtype}. It must be {x.dtype}.")
        if functors.is_array(self.flat.parameters[index]):
            self._check_device("gradient", dx, index)
        elif not is_recording(dx):
            dx = devices.cpu(dx)  # A number stays on the host, wherever the arrays are.
        # A kernel reads gradients while it writes parameters, so they must not share memory.
        is_shared = id(dx) in self._memory or id(getattr(dx, "base", None)) in self._memory
        return widen(dx.copy() if is_shared else dx, x)


class RepeatedBinding(Binding):
    """A binding that recognises its model again, and the usual form of its gradient, cheaply."""

    def __init__(self, state: State, model: Any) -> None:
        super().__init__(state, model)
        self._reader = Reader(model)
        self._places = self._reader.read(model) or []
        # The places in which a gradient has a value, and those in which it has None.
        self._filled = [self._reader.leaves[path] for path in self.paths]
        self._empty = list(set(self._reader.leaves.values()).difference(self._filled))
        self._classes, self._forms = [*map(type, self.xs)], [*map(_FORM, self.xs)]
        self._on_host = [x for x in self.xs if type(x) is np.ndarray]
        self._is_usual = self.is_plain and all(
            functors.is_array(bare(leaf)) and not is_recording(leaf)
            for leaf in self.flat.parameters
        )
        self._wrapped = [
            (leaf, x)
            for leaf, x in zip(self.flat.parameters, self.xs, strict=True)
            if leaf is not x
        ]

    def holds(self, model: Any) -> bool:
        """Tell whether the model is made of the very objects that were checked."""
        places = self._reader.read(model)
        if places is None or not all(map(operator.is_, places, self._places)):
            return False
        return not self._wrapped or all(bare(leaf) is x for leaf, x in self._wrapped)

    def usual_gradients(self, grads: Any) -> list[Array] | None:
        """List the gradients if they need no conversion and no further check before a step.

        That is so if each parameter is a writeable array in working form, and has a gradient of
        the same type, shape and dtype.
        """
        places = self._reader.read(grads) if self._is_usual else None
        if places is None:
            return None
        for at in self._empty:
            if places[at] is not None:
                return None
        dxs = [*map(places.__getitem__, self._filled)]
        if [*map(type, dxs)] != self._classes or [*map(_FORM, dxs)] != self._forms:
            return None
        bases = map(getattr, dxs, repeat("base"), repeat(None))
        is_apart = self._memory.isdisjoint(map(id, [*dxs, *bases]))
        return dxs if is_apart and all(map(_IS_WRITEABLE, self._on_host)) else None


def _describe(parameter: tuple[str, tuple[int, ...]] | None) -> str:
    if parameter is None:
        return "no further parameter"
    return f"{parameter[0] or 'a parameter'} of shape {parameter[1]}"
