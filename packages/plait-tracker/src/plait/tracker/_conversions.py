"""Turning a tracked value into a plain one, which is an error while its call is recording."""

import contextlib
import dis
import inspect
import pkgutil
import sys
from types import FrameType
from typing import Any

from plait.functors.origins import is_array_code, module_of, package_of
from plait.rules import GradientError, rule_for
from plait.rules.engine import is_solver, name_of, solver_error, user_line

_UNNAMED = "A SciPy function"
_PERCENT = next(
    bytes((step.opcode, step.arg or 0))
    for step in dis.get_instructions(lambda text, values: text % values)
    if step.argrepr == "%"
)
_WAYS_OUT = (
    "Use NumPy's functions on it (np.sin for math.sin, np.stack for np.array), make buffers with "
    "np.zeros_like(tracked), take a constant with tracker.data(x), or use backend=Cached(), which "
    "differentiates such code as it stands."
)


def conversion_error(into: str) -> GradientError:
    """The error for a conversion. It names the function of SciPy's that asked for it, if any."""
    function = _scipy_caller()
    if (solver := _solver_named(function)) is not None:
        return solver_error(solver)
    if function is not None and _may_have_stand_in(function):
        message = (
            f"{function}, called at {user_line()}, converts its arguments to plain arrays, which "
            "would lose the gradient. Use the function of that name in plait.rules.scipy, which "
            "has the same modules as SciPy, or use backend=Cached()."
        )
    elif function is not None:
        message = (
            f"{function}, called at {user_line()}, converts its arguments to plain arrays, which "
            "would lose the gradient, and it has no derivative rule. Call it inside a "
            "@plait.rules.primitive that has an rrule, take a constant with tracker.data(x), or "
            "try backend=Cached(), which follows those parts of SciPy that are written in Python."
        )
    else:
        message = (
            f"{user_line()} turns a value that needs a gradient into {into}, or writes it into a "
            f"plain array, which would lose the gradient. {_WAYS_OUT}"
        )
    return GradientError(message)


def check_not_in_solver() -> None:
    """Raise if a solver is looking at a tracked value, as one must to know when to stop.

    A solver that is written in Python may never convert one, and its steps would be recorded.
    """
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith(("plait.tracker.", "numpy.")):
            if is_solver(module, frame.f_code.co_qualname):
                raise conversion_error("a decision of a solver")
            return
        frame = frame.f_back


def _solver_named(name: str | None) -> Any:
    with contextlib.suppress(AttributeError, ValueError):
        f = pkgutil.resolve_name(name or "")
        return f if is_solver(f.__module__, f.__qualname__) else None
    return None


def is_formatting(frame: FrameType | None) -> bool:
    """Tell whether the frame that asks for a float is running ``"%f" % x``, as `logging` does.

    Only text converts the right side of that operator. Numbers and arrays leave it to ``x``.
    """
    return frame is not None and frame.f_code.co_code.startswith(_PERCENT, frame.f_lasti)


def _scipy_caller() -> str | None:
    frame: FrameType | None = sys._getframe()
    name = None
    while frame is not None and is_array_code(module_of(frame)):
        if package_of(module_of(frame)) == "scipy":
            name = _public_name(frame) or name or _UNNAMED
        frame = frame.f_back
    return name


def _public_name(frame: FrameType) -> str | None:
    """Name the function of a frame in SciPy, or the one that a decorator's frame wraps."""
    module, code = frame.f_globals["__name__"], frame.f_code
    if "<locals>" in code.co_qualname:
        wrapped = [f for f in map(frame.f_locals.get, code.co_freevars) if inspect.isfunction(f)]
        return next((name_of(f) for f in wrapped if "<" not in f.__qualname__), None)
    if "._lib" in module or code.co_name == "__ua_function__":
        return None
    home = module.partition("._")[0]
    if (owner := frame.f_locals.get("self")) is not None:
        family = type(getattr(owner, "dist", owner)).__name__  # Such as norm_gen, for stats.norm.
        home += "." + family.removesuffix("_gen").removesuffix("_frozen")
    return f"{home}.{code.co_name}"


def _may_have_stand_in(name: str) -> bool:
    """A rule is not enough: most distributions have rules that only Cached can reach."""
    try:
        return name == _UNNAMED or rule_for(pkgutil.resolve_name(f"plait.rules.{name}")) is not None
    except AttributeError:
        return False
