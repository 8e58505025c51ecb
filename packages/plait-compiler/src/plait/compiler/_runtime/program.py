"""A compiled function, before it is machine code."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from plait.rules.source import with_room

from .._frontend._python.inputs import Inputs
from .._ir import Atom, DType
from .._ir import statements as ir
from .._ir.listing import listing


@dataclass
class Program:
    """A function and its adjoint, with the Python that connects them to a call.

    Attributes:
        seeds: With a pullback, the inputs that follow the others: whether to run the backward
            pass, and a cotangent for each float of the result.
        written: For each input that is written to, Python for any final value the caller sees.
        result: Python for the function's result.
        gradients: Python for a tuple of gradient trees. Those of arrays are named ``d0``, ``d1``...
        filled: The arrays of gradients that the backward pass fills, and which need not be zeros.
    """

    inputs: Inputs
    seeds: list[ir.Input]
    forward: ir.Block
    backward: ir.Block
    layout: str
    written: dict[int, str | None]
    result: str
    gradients: str
    is_constant: bool
    filled: list[Atom]

    @property
    def parameters(self) -> list[ir.Input]:
        return [fetched.input for fetched in self.inputs.fetched] + self.seeds

    @property
    def dtypes(self) -> set[DType]:
        """Those of the numbers that the forward pass uses."""
        return {atom.dtype for statement in ir.walk(self.forward) for atom in statement.uses()}

    @property
    def is_approximate(self) -> bool:
        """Tell whether the gradient is right only to a solver's tolerance."""
        return any(procedure.is_approximate for procedure in ir.procedures_in(self.backward))

    def printer(self) -> Callable[[], str]:
        """A function that lists both passes. It keeps none of the caller's values alive."""
        return functools.partial(with_room(listing), self.parameters, self.forward, self.backward)
