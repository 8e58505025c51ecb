"""Where CuPy has a function, its rule gives on the GPU what it gives on the host.

The cases are those of plait-rules. One whose own NumPy code does not run on the GPU is skipped.
"""

import copy
import types

import numpy as np
import pytest

from plait import ad, devices, functors

from ..twins import assert_same, each_engine
from .siblings import module_of, modules_of

notation, tables = module_of("rules", "cases"), module_of("rules", "tables")


def rows_of(names):
    for module in modules_of("rules", "for_numpy"):
        for test in vars(module).values():
            for mark in getattr(test, "pytestmark", ()):
                if mark.name == "parametrize" and mark.args[0] == names:
                    yield from (
                        (module.__name__.rpartition("test_")[2], row) for row in mark.args[1]
                    )


def algebra_cases():
    for family, row in rows_of(("f", "args", "kwargs", "dtype")):
        f, args, kwargs, dtype = row.values
        if dtype == "float64":
            yield pytest.param(f, *drawn((args, kwargs)), id=f"{family}-{row.id}")


def drawn(tree):
    rng = np.random.default_rng(0)
    return functors.fmap(lambda x: x.draw(rng, "f8") if isinstance(x, notation.R) else x, tree)


def numpy_cases():
    for family, (f, dtype) in rows_of(("f", "dtype")):
        if dtype is np.float32:
            name = f"{family}-line{f.__code__.co_firstlineno}"
            yield pytest.param(f, tuple(tables.arguments(f)), {}, id=name)


def moved(f):
    """The same case, reading the GPU's copies of any constant arrays of its module."""
    if not isinstance(f, types.FunctionType) or f.__name__ != "<lambda>":
        return f
    arrays = {name: x for name, x in f.__globals__.items() if isinstance(x, np.ndarray)}
    scope = f.__globals__ | devices.gpu(arrays)
    return types.FunctionType(f.__code__, scope, f.__name__, f.__defaults__, f.__closure__)


def gradient(f, args, kwargs, engine):
    flat = functors.flatten(args)
    places = [at for at, leaf in enumerate(flat.leaves) if is_float_array(leaf)]

    def total(arrays):
        leaves = dict(enumerate(flat.leaves)) | dict(zip(places, arrays, strict=True))
        results = functors.trainables(f(*flat.rebuild(list(leaves.values())), **kwargs))
        return sum([np.sum(np.cos(abs(y) + 0.5)) for y in results])

    return ad.grad(total, backend=engine)([flat.leaves[at] for at in places])


def is_float_array(x):
    return functors.is_array(x) and x.dtype.kind in "fc"


@each_engine
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("f", "args", "kwargs"), [*numpy_cases(), *algebra_cases()])
def test_a_rule_has_the_same_gradient(f, args, kwargs, engine):
    args = functors.fmap(lambda x: np.array(x) if isinstance(x, np.inexact) else x, args)
    on_gpu = moved(f), *devices.gpu((args, kwargs))
    if not any(map(is_float_array, functors.fleaves(args))):
        pytest.skip("The case has no array to move.")
    try:
        on_gpu[0](*copy.deepcopy(on_gpu[1]), **on_gpu[2])
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        pytest.skip(f"CuPy does not run the case: {error}")
    assert_same(gradient(*on_gpu, engine), gradient(f, args, kwargs, engine), tolerance=1e-7)
