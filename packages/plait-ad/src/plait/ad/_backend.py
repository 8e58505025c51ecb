"""The interface that an AD engine implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait import devices, functors
from plait.devices.extend import checked_float, deferred_checks
from plait.rules.arrays import conform
from plait.rules.engine import isolated

from ._arguments import Argnums, Arguments, check_argnums
from ._limits import settled
from ._results import check_labels, check_plain, check_scalar, expecting_constants, split_aux
from ._running import running
from ._transformed import Transformed
from ._transposing import check_linear, irregular_like
from ._values import describe, ones_like

Function = Callable[..., Any]
Pullback = Callable[[Any], tuple[Any, ...]]
Leaves = list[Any]


class Backend(ABC):
    """An AD engine. Only `vjp` must be written: override the others to do better than they do.

    Any object with a ``vjp`` method may be passed as a backend. `plait.ad` calls that method with
    arrays and numbers only, and takes care of trees of arguments itself.

    >>> from plait import ad
    >>> class Announcing(Backend):
    ...     def vjp(self, f, *args):
    ...         print("differentiating at", args)
    ...         return ad.FiniteDiff().vjp(f, *args)
    >>> round(ad.grad(lambda p: p["x"] ** 2, backend=Announcing())({"x": 3.0})["x"], 6)
    differentiating at (3.0,)
    6.0

    Attributes:
        can_nest: It differentiates its own pullbacks, cheaply enough that `plait.ad.jacobian` may.
    """

    can_nest = False

    @abstractmethod
    def vjp(self, f: Function, *args: Any) -> tuple[Any, Pullback]:
        """Give ``f(*args)`` and its pullback.

        The pullback takes a cotangent of the result, in which None stands for zero, and gives a
        tuple with a gradient for each argument. It may be called many times.
        """

    @isolated
    def partial_vjp(
        self,
        f: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Sequence[int],
        *,
        once: bool = False,
    ) -> tuple[Any, Pullback]:
        """Like `vjp`, in only some arguments. ``once`` promises a single, prompt pullback."""
        arguments = Arguments(args, argnums)
        with running(self):
            value, pullback = self.vjp(
                lambda *leaves: f(*arguments.rebuild(leaves), **kwargs), *arguments.leaves
            )

        @isolated
        def tree_pullback(cotangent: Any) -> tuple[Any, ...]:
            with running(self):
                return arguments.gradients(_checked(pullback(cotangent), arguments.leaves))

        return value, tree_pullback

    def value_and_grad(self, f: Function, argnums: Argnums, has_aux: bool) -> Function:
        """Give the function that `plait.ad.value_and_grad` calls."""

        def find(inputs: Any) -> tuple[Any, Any]:
            args, kwargs = inputs
            result, pullback = self.partial_vjp(
                f, args, kwargs, check_argnums(argnums, args), once=True
            )
            value = split_aux(f, result)[0] if has_aux else result
            check_scalar(f, value)
            one = ones_like(value) if functors.is_array(value) else 1.0
            gradients = pullback((one, None) if has_aux else one)
            return result, gradients[0] if isinstance(argnums, int) else gradients

        def evaluate(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
            return settled(find, (args, kwargs), has_aux)

        return evaluate

    def compiled(self, plain: Function, meaning: Transformed) -> Function:
        """Give a function that does what ``plain`` does, perhaps faster.

        ``meaning`` says what that is, such as the Jacobian of a function. The result is called only
        outside every gradient call.
        """
        return plain

    def backed_by(self, name: str) -> "Backend":
        """Give an engine that hands what it cannot follow to the installed engine of that name."""
        return self

    def steady(self) -> "Backend":
        """Give an engine whose rounding does not depend on earlier calls, so that runs repeat."""
        return self

    def steady_for_run(self, steps: Callable[[], int], notes: dict[str, Any]) -> "Backend":
        """Like `steady`, but its rounding may depend on ``steps()``: how far a run has come.

        It may also depend on what the engine puts in ``notes``, which a checkpoint keeps as JSON.
        """
        return self.steady()

    def jvp(self, f: Function, args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
        """Give ``f(*args)`` and its derivative along the tangents, one for each argument."""
        direction = [x for a, t in zip(args, tangents, strict=True) for x in leaves_along(a, t)]
        value, (found,) = self.pushforward(f, args, {}, range(len(args)), [direction])
        check_plain([value, *functors.fleaves(value)])
        return value, in_every_place(functors.flatten(value), found)

    @isolated
    def pushforward(
        self,
        f: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Sequence[int],
        directions: Sequence[Leaves],
        *,
        has_aux: bool = False,
    ) -> tuple[Any, list[Leaves]]:
        """Run ``f`` once, and give its result and its derivative along each of some directions.

        A direction has a tangent, or None, for each trainable leaf of the differentiated
        arguments. A derivative has one for each float of the result. This default gets them by
        differentiating the pullback, which is linear.
        """
        linear = Linearised(self, f, args, kwargs, argnums, has_aux)
        return linear.result, linear.push(directions)


class Linearised:
    """One run of a function, with its derivative as a map between lists of leaves."""

    def __init__(
        self,
        engine: Backend,
        f: Function,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: Sequence[int],
        has_aux: bool,
    ) -> None:
        self._engine, self._has_aux = engine, has_aux
        self._inputs = [functors.flatten(args[at]) for at in argnums]
        self.result, self._pullback = engine.partial_vjp(f, args, kwargs, argnums)
        self._outputs = functors.flatten(split_aux(f, self.result)[0] if has_aux else self.result)

    @isolated
    def pull(self, seeds: Leaves) -> Leaves:
        """From a cotangent, or None, for each float of the result, to one for each input."""
        cotangent = self._outputs.gradient(seeds)
        with expecting_constants():
            trees = self._pullback((cotangent, None) if self._has_aux else cotangent)
        pairs = zip(self._inputs, trees, strict=True)
        return [leaf for flat, tree in pairs for leaf in _parameters_in(tree, flat)]

    @isolated
    def push(self, directions: Sequence[Leaves]) -> list[Leaves]:
        """The transpose of `pull`, for each direction."""
        if not self._outputs.parameters:
            return [[] for _ in directions]
        seeds = [irregular_like(leaf) for leaf in self._outputs.parameters]
        once = len(directions) == 1
        with expecting_constants():
            pulled, transposed = self._engine.partial_vjp(self.pull, [seeds], {}, [0], once=once)
            found = [transposed(direction)[0] for direction in directions]
        with deferred_checks():
            for direction, pushed in zip(directions, found, strict=True):
                check_linear(seeds, pulled, direction, pushed)
            checked_float(0.0)  # Now, since a Jacobian turns to reverse mode if a check fails.
        return found


class Adapted(Backend):
    """An engine that is not a subclass of `Backend`."""

    def __init__(self, engine: Any) -> None:
        self.engine = engine

    def vjp(self, f: Function, *args: Any) -> tuple[Any, Pullback]:
        value, pullback = self.engine.vjp(f, *args)
        return value, pullback


def _parameters_in(other: Any, flat: functors.Flattened) -> Leaves:
    found = flat.gather(other)
    return [found[at][0] if found[at] else None for at in flat.trainable]


def leaves_along(tree: Any, tangent: Any) -> Leaves:
    """Check a tangent, and list its part, or None, for each trainable leaf of a tree."""
    check_plain([tree])
    flat = functors.flatten(tree)
    leaves = _parameters_in(tangent, flat)
    for at, (leaf, part) in enumerate(zip(flat.parameters, leaves, strict=True)):
        check_labels(leaf, part)
        if part is not None and np.shape(part) != np.shape(leaf):
            raise ValueError(
                f"The tangent for {flat.parameter_paths()[at].describe()} has shape "
                f"{np.shape(part)}. Give it the argument's shape, {np.shape(leaf)}."
            )
        if np.iscomplexobj(devices.unwrap(part)) and not np.iscomplexobj(devices.unwrap(leaf)):
            raise TypeError(
                f"The tangent for {flat.parameter_paths()[at].describe()} is complex, and the "
                "argument is real. Make the argument complex, or take the tangent's parts in turn."
            )
    return leaves


def in_every_place(outputs: functors.Flattened, derivatives: Sequence[Any]) -> Any:
    """Lay out a derivative for each float of a result. Unlike a gradient, it keeps their ties."""
    by_index = dict(zip(outputs.trainable, derivatives, strict=True))
    return outputs.rebuild([by_index.get(at) for at in range(len(outputs.leaves))])


def _checked(cotangents: Any, leaves: list[Any]) -> list[Any]:
    """Check what an engine's own pullback gave, and copy each part in the dtype of its leaf."""
    if not isinstance(cotangents, tuple | list) or len(cotangents) != len(leaves):
        raise TypeError(
            f"The engine's pullback must give a tuple with an entry for each of its {len(leaves)} "
            f"arguments, and gave {describe(cotangents)}."
        )
    parts = []
    for at, (part, leaf) in enumerate(zip(cotangents, map(devices.unwrap, leaves), strict=True)):
        if part is not None:
            if np.shape(part) != np.shape(leaf):
                raise ValueError(
                    f"The engine's pullback gave shape {np.shape(part)} for its argument {at}, "
                    f"which has shape {np.shape(leaf)}. The shapes must be the same."
                )
            part = conform(part, np.shape(leaf), np.result_type(leaf))
        parts.append(np.copy(part) if functors.is_array(part) else part)
    return parts
