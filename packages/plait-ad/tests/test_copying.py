"""Copying and pickling the functions that `plait.ad` gives."""

import copy
import functools
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest

from plait import ad
from plait.tracker import Tracker

X = np.array([1.0, 2.0])


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def cubes(scale, x):
    return scale * np.sum(x**3), "aux"


class Model:
    def __init__(self, scale):
        self.scale, self.gradient = scale, ad.grad(self.loss)

    def loss(self, x):
        return self.scale * x * x

    slope = ad.grad(loss, 1)


@ad.checkpoint
def block(x, power=2, *, scale=3.0):
    return scale * x**power


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, pickled])
@pytest.mark.parametrize("backend", [None, "tracker", Tracker(), ad.FiniteDiff()], ids=str)
def test_a_copy_has_the_same_settings(clone, backend):
    def run(transform):
        return clone(transform(cubes, 1, has_aux=True, backend=backend))(2.0, X)

    assert run(ad.value_and_grad) == ((18.0, "aux"), pytest.approx([6.0, 24.0]))
    assert run(ad.grad) == (pytest.approx([6.0, 24.0]), "aux")
    assert run(ad.jacobian) == (pytest.approx([6.0, 24.0]), "aux")
    assert run(ad.hessian) == (pytest.approx(np.diag([12.0, 24.0]), abs=1e-3), "aux")


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, pickled])
def test_functions_that_are_nested_or_decorated(clone):
    assert clone(ad.grad(ad.grad(ad.checkpoint(np.sin))))(1.0) == -np.sin(1.0)
    assert clone(ad.grad(block))(2.0) == 12.0


@pytest.mark.parametrize("clone", [copy.deepcopy, pickled])
def test_the_gradient_of_a_method_goes_with_its_object(clone):
    original = Model(2.0)
    twin = clone(original)
    twin.scale = 5.0
    assert (original.gradient(1.0), twin.gradient(1.0)) == (4.0, 10.0)
    assert clone(original.gradient)(1.0) == 4.0


def test_the_engine_is_chosen_when_a_copy_is_called():
    with ad.using(ad.FiniteDiff()):
        gradient = pickled(ad.grad(np.exp))
    assert gradient(1.0) == np.exp(1.0)


def test_they_are_used_as_functions_are():
    assert Model(2.0).slope(3.0) == 12.0
    assert str(inspect.signature(ad.grad(np.sin))).startswith("(*args")
    renamed = functools.wraps(ad.grad(np.cos))(ad.grad(np.sin))
    assert renamed.__name__ == "gradient"
    assert pickled(renamed)(0.0) == 1.0


SCRIPT = """
import multiprocessing
from plait import ad

def cube(x):
    return x**3

@ad.grad
def decorated(x):
    return x**2

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(ad.grad(cube), [1.0, 2.0]), pool.map(decorated, [4.0]))
"""


def test_a_script_sends_them_to_another_process(tmp_path):
    (tmp_path / "main.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "main.py"]
    assert subprocess.check_output(command, text=True, timeout=120) == "[3.0, 12.0] [8.0]\n"
