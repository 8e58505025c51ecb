"""Gradients, and products with the Jacobian and the Hessian, on any engine."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

from plait import functors
from plait.rules.engine import isolated

from ._arguments import Argnums
from ._backend import Function, Pullback, leaves_along
from ._choice import for_each_engine, resolve_backend, sped_up
from ._limits import settled, settled_vjp
from ._results import expecting_constants
from ._transformed import transformed

P = ParamSpec("P")


def value_and_grad(
    f: Callable[P, Any], argnums: Argnums = 0, *, has_aux: bool = False, backend: Any = None
) -> Callable[P, Any]:
    """Make a function that gives the value of ``f``, a real scalar, and its gradient.

    The gradient is a tree of the argument's own types, with None for what does not train. A
    sequence of ``argnums`` gives a tuple of gradients. With ``has_aux``, ``f`` returns
    ``(value, aux)``, and the result is ``((value, aux), gradient)``. ``backend`` is an engine or
    the name of one; without it, the enclosing gradient call or `using` decides, and failing those
    it is Cached.

    >>> value_and_grad(lambda p: p["a"] * p["b"])({"a": 2.0, "b": 3.0})
    (6.0, {'a': 3.0, 'b': 2.0})
    """
    return transformed(_value_and_grad, f, argnums, has_aux, backend)


def _value_and_grad(f: Function, argnums: Argnums, has_aux: bool, backend: Any) -> Function:
    if not callable(f):
        raise TypeError(f"A gradient is taken of a function, and got a {type(f).__name__}.")
    if backend is not None:
        return resolve_backend(backend).value_and_grad(f, argnums, has_aux)

    return for_each_engine(lambda engine: engine.value_and_grad(f, argnums, has_aux), None)


def grad(
    f: Callable[P, Any], argnums: Argnums = 0, *, has_aux: bool = False, backend: Any = None
) -> Callable[P, Any]:
    """Make a function that gives the gradient of ``f``, or ``(gradient, aux)``.

    The arguments are those of `value_and_grad`.

    >>> import numpy as np
    >>> grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    return transformed(_grad, f, argnums, has_aux, backend)


def _grad(f: Function, argnums: Argnums, has_aux: bool, backend: Any) -> Function:
    evaluate = _value_and_grad(f, argnums, has_aux, backend)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        result, gradients = evaluate(*args, **kwargs)
        return (gradients, result[1]) if has_aux else gradients

    return gradient


def vjp(f: Function, *args: Any, backend: Any = None) -> tuple[Any, Pullback]:
    """Give ``f(*args)`` and a pullback, from a cotangent of the value to a tuple of gradients.

    >>> import numpy as np
    >>> value, pullback = vjp(lambda x: x * x, np.array([1.0, 2.0]))
    >>> pullback(np.array([1.0, 0.0]))
    (array([2., 0.]),)
    """
    engine = resolve_backend(backend)
    return settled_vjp(lambda args: engine.partial_vjp(f, args, {}, range(len(args))), args)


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
    engine = resolve_backend(backend)

    def plain(args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return settled(lambda args: engine.jvp(f, args, tangents), args)

    pair: tuple[Any, Any] = sped_up(engine, plain, transformed(_jvp, f))(args, tangents)
    return pair


def _jvp(f: Function) -> Function:
    return functools.partial(jvp, f)


@isolated
def hvp(f: Function, x: Any, v: Any, *, backend: Any = None) -> Any:
    """Give the product of the Hessian of ``f`` at ``x`` with ``v``, without forming the Hessian.

    >>> import numpy as np
    >>> hvp(lambda x: np.sum(x**3), np.array([1.0, 2.0]), np.array([1.0, 1.0]))
    array([ 6., 12.])
    """
    engine = resolve_backend(backend)
    slope = grad(f, backend=engine)

    def plain(x: Any, v: Any) -> Any:
        direction = functors.flatten(x).gradient(leaves_along(x, v))

        def find(x: Any) -> tuple[Any, Any]:
            gradient, pullback = engine.partial_vjp(slope, [x], {}, [0], once=True)
            return gradient, pullback(direction)[0]  # The Hessian is symmetric.

        with expecting_constants():
            return settled(find, x)[1]

    return sped_up(engine, plain, transformed(_hvp, f))(x, v)


def _hvp(f: Function) -> Function:
    return functools.partial(hvp, f)
