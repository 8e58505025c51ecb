"""Tables in which a case is a function, and its parameters' names choose its arguments."""

import inspect
import zlib

import numpy as np
import pytest

from plait import functors, rules

from .checks import ENGINE, check_at

SHAPES = {
    "s": (),  # A NumPy scalar.
    "k": (),
    "u": (5,),
    "v": (5,),
    "row": (4,),
    "column": (3, 1),
    "m": (3, 4),
    "n": (3, 4),
    "square": (3, 3),
    "t": (2, 3, 4),
    "empty": (0, 3),
}

MASK = np.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 1]], bool)  # Two or more in every line.
PICKS = np.array([[0, 3], [2, 2], [-1, 1]])


def sample(name, dtype):
    """Distinct values of both signs, with sizes between 0.1 and 0.9. ``x`` is a Python number."""
    if name == "x":
        return sample("k", dtype).item() / 1.25
    rng, shape = np.random.default_rng(zlib.crc32(name.encode())), SHAPES[name]
    size = np.prod(shape, dtype=int)
    sizes = 0.1 + 0.8 * (rng.permutation(size) + rng.uniform(0.3, 0.7, size)) / max(size, 1)
    values = sizes * rng.permutation((-1) ** np.arange(size))
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.uniform(0.1, 0.9, size) * rng.choice([-1, 1], size)
    return values.reshape(shape).astype(dtype) if shape else dtype(values[0])


def arguments(f, dtype=np.float64):
    return [sample(name, dtype) for name in inspect.signature(f).parameters]


def cases(*functions, real=()):
    """Run a test on each function, in float32 and in complex64. Some take real values only."""
    pairs = [(f, np.float32) for f in (*functions, *real)] + [(f, np.complex64) for f in functions]
    ids = [f"line{f.__code__.co_firstlineno}-{dtype.__name__}" for f, dtype in pairs]
    return pytest.mark.parametrize(("f", "dtype"), pairs, ids=ids)


def mistakes(*functions):
    ids = [f"line{f.__code__.co_firstlineno}" for f in functions]
    return pytest.mark.parametrize("f", functions, ids=ids)


def check(f, dtype):
    """Check the value, the dtype and two derivatives, and that views are where NumPy's are."""
    check_at(f, *arguments(f, dtype))

    def then_change_the_arguments(*args):
        result = f(*args)
        for arg in args:
            if np.ndim(arg):
                arg *= 2
        return result

    found, _ = ENGINE.vjp(then_change_the_arguments, *arguments(f, dtype))
    expected = then_change_the_arguments(*arguments(f, dtype))
    for got, wanted in zip(functors.fleaves(found), functors.fleaves(expected), strict=True):
        assert isinstance(got, np.ndarray) == isinstance(wanted, np.ndarray)
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)


def assert_fails_as_numpy_does(f):
    kinds = (TypeError, ValueError, IndexError, ZeroDivisionError)
    with pytest.raises(kinds) as plain:
        f(*arguments(f))
    with pytest.raises(tuple(kind for kind in kinds if isinstance(plain.value, kind))) as found:
        ENGINE.vjp(f, *arguments(f))
    assert not isinstance(found.value, rules.GradientError)


def after(write, array, *args, **kwargs):
    """Give an array, once a function has written to it."""
    write(array, *args, **kwargs)
    return array
