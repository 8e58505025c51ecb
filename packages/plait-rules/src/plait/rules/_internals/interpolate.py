"""The private parts of `scipy.interpolate`."""


def holds_coefficients(attribute: str) -> bool:
    """Tell whether SciPy's splines keep their coefficients in the attribute of some name.

    >>> holds_coefficients("c"), holds_coefficients("axis")
    (True, False)
    """
    return attribute in ("c", "_c", "_delegate_to")
