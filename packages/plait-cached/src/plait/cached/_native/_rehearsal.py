"""A run of machine code that changes nothing, to be compared with the general tier's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait import functors
from plait.ad.engine import Result, expecting_constants
from plait.compiler import Program, without_effects

from ._agreement import Answer, difference, nudge

Function = Callable[..., Any]


class Roles:
    """What a rehearsal must know of a program. An input is known by its place.

    Attributes:
        written: The arrays that are written to where the caller sees it.
        constant: The arrays that do not train.
        inexact: The floats that may be nudged. A constant number may be a loop's exact bound.
        precision: The spacing, near 1, of the narrowest floats in the program.
        is_approximate: The gradient is right only to a solver's tolerance.
    """

    def __init__(self, program: Program) -> None:
        inputs = list(enumerate(fetched.input for fetched in program.inputs.fetched))
        self.written = [at for at, final in program.written.items() if final is not None]
        self.constant = [at for at, x in inputs if x.shape and not x.is_trainable]
        self.inexact = {
            at for at, x in inputs if x.atom.dtype.kind == "f" and (x.shape or x.is_trainable)
        }
        narrowest = np.float32 if np.dtype(np.float32) in program.dtypes else np.float64
        self.precision = float(np.finfo(narrowest).eps)
        self.is_approximate = program.is_approximate


class Rehearsal:
    """A call that machine code makes on copies of what it writes, before the general tier makes it.

    Its other side effects are dropped, so those of the function still happen once.

    Args:
        roles: Those of the program.
        inputs: What was fetched for it.
        run: From inputs to the result and its gradients or its pullback, or to why it stopped.

    Attributes:
        found: What ``run`` gave.
    """

    def __init__(self, roles: Roles, inputs: Sequence[Any], run: Function) -> None:
        self._roles, self._run = roles, without_effects()(run)
        self._originals = [inputs[at] for at in roles.written]
        self._before = self._with_copies(inputs)
        self._after = self._with_copies(inputs)
        self.found = self._run(self._after)

    @staticmethod
    def is_faithful(roles: Roles, inputs: Sequence[Any]) -> bool:
        """Tell whether a write to a copy is as good as one to the array, which no other may see."""
        pairs = [(a, b) for a in roles.written for b in roles.constant if a != b]
        return not any(np.may_share_memory(inputs[a], inputs[b]) for a, b in pairs)

    def difference(self, value: Any, derivative: Any) -> str | None:
        """Say how the general tier's value, and its gradients or pullback, differ, if they do."""
        random = np.random.default_rng(0)
        cotangent = _cotangent_for(value, random) if callable(derivative) else None

        def answer(value: Any, derivative: Any, written: list[Any]) -> Answer:
            gradients = derivative(cotangent) if callable(derivative) else derivative
            return {"the value": value, "the gradient": gradients, "what is written": written}

        def native(found: Any, inputs: list[Any]) -> Answer:
            return answer(found[0], found[1], [inputs[at] for at in self._roles.written])

        def nudged(fraction: float) -> Answer | None:
            inputs = self._with_copies(self._before)
            for at in self._roles.inexact:
                inputs[at] = nudge(inputs[at], fraction, random)
            found = self._run(inputs)
            return native(found, inputs) if type(found) is tuple else None

        with np.errstate(all="ignore"), expecting_constants():
            general = answer(value, derivative, self._originals)
            ours = native(self.found, self._after)
            roles = self._roles
            return difference(general, ours, nudged, roles.precision, roles.is_approximate)

    def adopt(self) -> Any:
        """Give what the machine code gave, and put its writes in place of the general tier's."""
        for original, at in zip(self._originals, self._roles.written, strict=True):
            original[...] = self._after[at]
        return self.found

    def _with_copies(self, inputs: Sequence[Any]) -> list[Any]:
        return [x.copy() if at in self._roles.written else x for at, x in enumerate(inputs)]


def _cotangent_for(value: Any, random: np.random.Generator) -> Any:
    """Not ones, for which the pullback of anything that sums to a constant is zero."""
    result = Result(value)
    return result.rebuild(
        [
            random.uniform(0.5, 1.5, np.shape(leaf)) if functors.trainables(leaf) else None
            for leaf in result.leaves
        ]
    )
