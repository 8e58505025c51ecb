"""Adds each transform to the builtins."""

from collections.abc import Callable
from typing import Any

from plait import ad, functors

from ...._ir.declined import Declined
from .. import builtins
from ..objects import Bound
from ..statements import Statements
from .arithmetic import fmap_trainables, trainables
from .gradients import grad, hvp, jvp, value_and_grad
from .jacobians import hessian, jacobian
from .mapping import vmap


def _of_a_gradient(kind: str) -> Callable[..., Bound]:
    def make(
        run: Statements, f: Any, argnums: Any = 0, *, has_aux: Any = False, backend: Any = None
    ) -> Bound:
        return Bound(f"ad.{kind}", (f, argnums, has_aux, backend))

    return make


def _make_jacobian(
    run: Statements,
    f: Any,
    argnums: Any = 0,
    *,
    has_aux: Any = False,
    mode: Any = "auto",
    backend: Any = None,
) -> Bound:
    if mode not in ("auto", "forward", "reverse"):
        raise Declined("a Jacobian has an unknown mode")
    return Bound("ad.jacobian", (f, argnums, has_aux, mode, backend))


def _make_vmap(run: Statements, f: Any, in_axes: Any = 0, out_axes: Any = 0) -> Bound:
    return Bound("ad.vmap", (f, in_axes, out_axes))


# A string stands for a function that one of these has made. It is given its settings first.
builtins.BUILTINS.update(
    {
        ad.grad: _of_a_gradient("grad"),
        ad.value_and_grad: _of_a_gradient("value_and_grad"),
        ad.hessian: _of_a_gradient("hessian"),
        ad.jacobian: _make_jacobian,
        ad.vmap: _make_vmap,
        ad.jvp: jvp,
        ad.hvp: hvp,
        functors.fmap_trainables: fmap_trainables,
        functors.trainables: trainables,
        "ad.grad": grad,
        "ad.value_and_grad": value_and_grad,
        "ad.hessian": hessian,
        "ad.jacobian": jacobian,
        "ad.vmap": vmap,
        "ad.jvp": jvp,
        "ad.hvp": hvp,
    }
)
