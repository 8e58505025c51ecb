"""The list of checks, and the assertions that they share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from plait import ad

Check = Callable[[Any], None]

_groups: dict[str, list[Check]] = {}


def check(f: Check) -> Check:
    """Add a check to the group that its module is named for."""
    _groups.setdefault(f.__module__.rpartition("._")[2], []).append(f)
    return f


def checks(*groups: str) -> list[Check]:
    """List the checks of some groups, or of all.

    >>> checks("core")[0].__name__
    'gives_the_value_and_gradient'
    """
    if unknown := set(groups) - set(_groups):
        raise ValueError(f"There is no group {sorted(unknown)}. Choose from {sorted(_groups)}.")
    return [f for group in groups or _groups for f in _groups[group]]


def check_backend(backend: Any, *groups: str) -> None:
    """Run the checks of some groups, or of all, and raise an AssertionError that lists failures.

    >>> check_backend(ad.FiniteDiff(), "core")
    """
    failures: list[tuple[Check, Exception]] = []
    for f in checks(*groups):
        try:
            f(backend)
        except Exception as error:
            failures.append((f, error))
    if failures:
        lines = [f"{f.__name__}: {type(error).__name__}: {error}" for f, error in failures]
        raise AssertionError("\n".join([f"{backend!r} fails:", *lines])) from failures[0][1]


def assert_close(got: Any, expected: Any, tolerance: float = 1e-7) -> None:
    if got is None or np.shape(got) != np.shape(expected):
        raise AssertionError(f"expected {expected}, and got {got}")
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


def assert_gradient(backend: Any, f: Callable[..., Any], x: Any, expected: Any) -> None:
    """Check the gradient, and also that the value is NumPy's and the argument is left alone."""
    given = np.array(x, float)
    with np.errstate(all="ignore"):
        value, gradient = ad.value_and_grad(f, backend=backend)(given)
        assert_close(value, f(given.copy()))
    assert_close(gradient, expected)
    assert_close(given, x)


def require(condition: Any, claim: str) -> None:
    """Unlike ``assert``, this still checks under ``python -O``."""
    if not condition:
        raise AssertionError(f"expected that {claim}")


@contextmanager
def raises(kind: type[Exception], *words: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        require(all(word in str(error) for word in words), f"{str(error)!r} mentions {words}")
    else:
        raise AssertionError(f"expected a {kind.__name__}")
