"""Gradients, Jacobians and their products, on any engine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from plait import functors
from plait.rules.engine import detecting_nans, name_of

from ._backend import Argnums, Function, Pullback, check_argnums, untied
from ._boundary import expecting_constants, split_aux, zeros_like
from ._choice import resolve_backend


def value_and_grad(
    f: Function, argnums: Argnums = 0, *, has_aux: bool = False, backend: Any = None
) -> Function:
    """Make a function that gives the value of ``f``, a real scalar, and its gradient.

    The gradient is a tree of the argument's own types, with None for what does not train. A
    sequence of ``argnums`` gives a tuple of gradients. With ``has_aux``, ``f`` returns
    ``(value, aux)``, and the result is ``((value, aux), gradient)``. ``backend`` is an engine or
    the name of one; without it, the enclosing gradient call or `using` decides.

    >>> value_and_grad(lambda p: p["a"] * p["b"])({"a": 2.0, "b": 3.0})
    (6.0, {'a': 3.0, 'b': 2.0})
    """
    if not callable(f):
        raise TypeError(f"A gradient is taken of a function, and got a {type(f).__name__}.")
    if backend is not None:
        return resolve_backend(backend).value_and_grad(f, argnums, has_aux)

    def evaluate(*args: Any, **kwargs: Any) -> Any:
        return resolve_backend(None).value_and_grad(f, argnums, has_aux)(*args, **kwargs)

    return evaluate


def grad(
    f: Function, argnums: Argnums = 0, *, has_aux: bool = False, backend: Any = None
) -> Function:
    """Make a function that gives the gradient of ``f``, or ``(gradient, aux)``.

    The arguments are those of `value_and_grad`.

    >>> grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    evaluate = value_and_grad(f, argnums, has_aux=has_aux, backend=backend)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        result, gradients = evaluate(*args, **kwargs)
        return (gradients, result[1]) if has_aux else gradients

    return gradient


def vjp(f: Function, *args: Any, backend: Any = None) -> tuple[Any, Pullback]:
    """Give ``f(*args)`` and a pullback, from a cotangent of the value to a tuple of gradients.

    >>> value, pullback = vjp(lambda x: x * x, np.array([1.0, 2.0]))
    >>> pullback(np.array([1.0, 0.0]))
    (array([2., 0.]),)
    """
    return resolve_backend(backend).partial_vjp(f, args, {}, range(len(args)))


def jvp(
    f: Function, args: Sequence[Any], tangents: Sequence[Any], *, backend: Any = None
) -> tuple[Any, Any]:
    """Give ``f(*args)`` and its derivative along ``tangents``, one for each argument.

    >>> jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    (6.0, 3.0)
    """
    sequences = isinstance(args, tuple | list) and isinstance(tangents, tuple | list)
    if not sequences or len(args) != len(tangents):
        raise TypeError("jvp takes a tuple of arguments and as many tangents: jvp(f, (x,), (v,)).")
    return resolve_backend(backend).jvp(f, args, tangents)


def hvp(f: Function, x: Any, v: Any, *, backend: Any = None) -> Any:
    """Give the product of the Hessian of ``f`` at ``x`` with ``v``, without forming the Hessian.

    >>> hvp(lambda x: np.sum(x**3), np.array([1.0, 2.0]), np.array([1.0, 1.0]))
    array([ 6., 12.])
    """
    engine, direction = resolve_backend(backend), untied(x, v)
    with expecting_constants():
        _, pullback = engine.partial_vjp(grad(f, backend=engine), [x], {}, [0], once=True)
        return pullback(direction)[0]  # The Hessian is symmetric.


def jacobian(
    f: Function, argnums: Argnums = 0, *, has_aux: bool = False, backend: Any = None
) -> Function:
    """Make a function that gives the Jacobian of ``f``, whose leaves have shape ``(*out, *in)``.

    For a tree of results, it is that tree with a tree like the argument in place of each leaf.

    >>> jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """

    def evaluate(*args: Any, **kwargs: Any) -> Any:
        wanted = check_argnums(argnums, args)
        result, pullback = resolve_backend(backend).partial_vjp(f, args, kwargs, wanted)
        value, aux = split_aux(f, result) if has_aux else (result, None)
        outputs = functors.flatten(value)
        inputs = [functors.flatten(args[at]) for at in wanted]
        blocks: list[Any] = [None] * len(outputs.leaves)
        for number, index in enumerate(outputs.trainable):

            def row(seed: Any, number: int = number) -> list[list[Any]]:
                seeds = [seed if at == number else None for at in range(len(outputs.trainable))]
                cotangent = outputs.gradient(seeds)
                with expecting_constants():
                    trees = pullback((cotangent, None) if has_aux else cotangent)
                return [
                    _parameters_in(tree, flat) for tree, flat in zip(trees, inputs, strict=True)
                ]

            trees = _block(f, outputs.leaves[index], inputs, row)
            blocks[index] = trees[0] if isinstance(argnums, int) else trees
        return (outputs.rebuild(blocks), aux) if has_aux else outputs.rebuild(blocks)

    return evaluate


def _parameters_in(gradient: Any, flat: functors.Flattened) -> list[Any]:
    found = flat.gather(gradient)
    return [found[index][0] for index in flat.trainable]


def _block(f: Function, output: Any, inputs: list[functors.Flattened], row: Function) -> Any:
    """The derivatives of one leaf of the result: a tree for each argument."""
    zero, shape = zeros_like(output), np.shape(output)
    is_complex = np.iscomplexobj(zero)
    if is_complex and any(np.iscomplexobj(leaf) for flat in inputs for leaf in flat.parameters):
        raise TypeError(
            f"{name_of(f)} has complex arguments and results, so one matrix may not hold its "
            "derivative. Differentiate the real and imaginary parts apart, or use ad.jvp."
        )

    def rows(unit: complex) -> list[Any]:
        found = []
        for at in np.ndindex(shape):
            seed = np.zeros_like(zero)
            seed[at] = unit
            found.append(row(seed))
        return found

    def stacked(found: list[Any], argument: int, number: int, leaf: Any) -> Any:
        if not found:
            return np.zeros_like(zeros_like(leaf), shape=(*shape, *np.shape(leaf)))
        parts = [entry[argument][number] for entry in found]
        return np.reshape(np.stack(parts), (*shape, *np.shape(leaf))) if shape else parts[0]

    real, imaginary = rows(1), rows(1j) if is_complex else None
    trees = []
    for argument, flat in enumerate(inputs):
        leaves = []
        for number, leaf in enumerate(flat.parameters):
            block = stacked(real, argument, number, leaf)
            if imaginary is not None:
                block = block + 1j * stacked(imaginary, argument, number, leaf)
            leaves.append(block)
        trees.append(flat.gradient(leaves))
    return tuple(trees)


def hessian(
    f: Function, argnums: Argnums = 0, *, has_aux: bool = False, backend: Any = None
) -> Function:
    """Make a function that gives the Hessian of ``f``: the `jacobian` of its gradient.

    >>> hessian(lambda x: x[0] * x[1] ** 2)(np.array([1.0, 3.0]))
    array([[0., 6.],
           [6., 2.]])
    """
    gradient = grad(f, argnums, has_aux=has_aux, backend=backend)
    return jacobian(gradient, argnums, has_aux=has_aux, backend=backend)


@contextmanager
def detect_nans() -> Iterator[None]:
    """Raise FloatingPointError at the first differentiated operation that makes a NaN.

    The error names the operation and the user's line, whether the NaN arose forward or backward.

    >>> with detect_nans(), np.errstate(invalid="ignore"):
    ...     grad(lambda x: np.log(x))(-1.0)
    Traceback (most recent call last):
    FloatingPointError: numpy.log at ... made a NaN in the forward pass...
    """
    token = detecting_nans.set(True)
    try:
        yield
    finally:
        detecting_nans.reset(token)
