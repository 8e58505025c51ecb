"""The activations that kernels fuse, as expressions that each device compiles for itself."""

from typing import NamedTuple


class Activation(NamedTuple):
    """An activation and its pullback, each as an expression that is valid in Python and in C++.

    They use arithmetic, comparisons and these functions, which a device supplies: ``real`` (to
    make a constant), ``where``, ``maximum``, ``minimum``, ``exp``, ``tanh``, ``logistic`` and
    ``normal_cdf``. A NaN in the first argument of ``maximum`` or ``minimum`` must stay.

    Attributes:
        value: The result ``y``, from ``x``.
        from_input: The cotangent of ``x``, from ``dy`` and ``x``. None if ``y`` tells as much.
        from_output: The same, from ``dy`` and ``y``. None if ``y`` does not determine it.

    >>> Activation("x * x", "real(2.0) * x * dy", None).keeps_input(is_double=False)
    True
    """

    value: str
    from_input: str | None
    from_output: str | None

    def keeps_input(self, is_double: bool) -> bool:
        """Tell whether a gradient kernel is given ``x``, and not ``y``.

        The output of tanh rounds to 1 while the slope is still above zero. Training in single
        precision never notices, so only float64 pays to keep such tails.
        """
        return self.from_output is None or (is_double and self.from_input is not None)


activations = {"identity": Activation("x", None, "dy")}
"""By the names that kernels are given. `plait.nn` adds its own when it is imported."""
