"""Writing the form that a function takes in machine code, where its rule cannot be compiled.

A solver's rule looks into closures and calls an engine, which machine code cannot do. Its *native
form* is Python in the native subset, which the compiler inlines in place of the call. A form may
use the functions of this module, which only the compiler can run. It may `raise` to stop the run,
which leaves the call to the rule. Forms are for plait's own packages: their globals are taken to
be constants.
"""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

from ._errors import GradientError
from ._registry import rule_for
from ._types import Function

__all__ = [
    "as_now",
    "assumed",
    "by_kernel",
    "decline",
    "form_of",
    "in_place_of_kernel",
    "in_python",
    "is_in_training_model",
    "is_mapped",
    "is_same_function",
    "is_subroutine",
    "method_form_of",
    "native_form",
    "native_method",
    "pull",
    "record",
    "replacing",
    "subroutine",
    "traced",
    "with_pullback",
    "with_slope",
]

F = TypeVar("F", bound=Function)
T = TypeVar("T")

_forms: dict[Any, Function] = {}
_methods: dict[tuple[type, str], tuple[Function, Function]] = {}
_subroutines: set[Any] = set()


def native_form(f: Function) -> Callable[[F], F]:
    """Have the compiler inline the decorated function in place of ``f``, which is plait's own.

    If ``f`` is a library's, it must have one of plait's rules. Any other rule takes its place.
    """

    def register(form: F) -> F:
        _forms[f] = form
        return form

    return register


def form_of(f: Any) -> Function | None:
    """Give the native form of a function, or None.

    >>> form_of(abs) is None
    True
    """
    return _forms.get(f)


def native_method(classes: Iterable[type], name: str, contents: Function) -> Callable[[F], F]:
    """Have the compiler inline the decorated function in place of a method of exactly some classes.

    Args:
        contents: It is run as Python before each call, on an object that was made earlier. It gives
            the tuple that the form takes in place of the object, or None if the form cannot serve.
            Any floats must be in the object's own arrays, or views, since they may need a gradient.
    """

    def register(form: F) -> F:
        _methods.update({(cls, name): (form, contents) for cls in classes})
        return form

    return register


def method_form_of(cls: type, name: str) -> tuple[Function, Function] | None:
    """Give the form of a method and its ``contents``, or None.

    >>> method_form_of(list, "append") is None
    True
    """
    rule_for(None)  # It loads the rules that are due.
    return _methods.get((cls, name))


def subroutine(f: F) -> F:
    """Have a form's helper compiled once for each type of call, where it would be inlined.

    It takes numbers, arrays, `traced` functions, and tuples and partials of those. It gives new
    numbers and arrays, whose sizes it was given. They are constants.
    """
    _subroutines.add(f)
    return f


def is_subroutine(f: Any) -> bool:
    """Tell a function that `subroutine` has marked."""
    return f in _subroutines


def assumed(f: Callable[[], T]) -> T:
    """Call ``f`` now, and have the code serve only the calls before which it gives the same."""
    _only_compiled()


def as_now(value: T) -> T:
    """Make a constant of an integer, a flag or a tuple of those, and serve only calls that agree.

    One that only the run can tell becomes None.
    """
    _only_compiled()


def decline(reason: str) -> NoReturn:
    """Refuse to compile this call, whether or not a run would get here."""
    _only_compiled()


def in_place_of_kernel(work: int) -> None:
    """Say that a tuned kernel is given up, which takes as long as so many multiplications.

    A function that is mostly such kernels is compiled only on request.
    """
    _only_compiled()


def by_kernel(f: Function, args: tuple[Any, ...], *shapes: tuple[int, ...]) -> Any:
    """Call back one of plait's primitives, and its rule, on the program's own memory.

    It must change nothing. It gives an array of each shape, with the dtype of its first argument.
    Several come in a tuple, and its pullback is given None for any that needs no gradient.
    """
    _only_compiled()


def is_mapped() -> bool:
    """Tell whether the call is inside an ``ad.vmap`` that is being compiled."""
    _only_compiled()


def is_same_function(f: Any, known: Function) -> bool:
    """Do ``f is known``, for a function of NumPy or of plait. The form must go on to call ``f``."""
    _only_compiled()


def is_in_training_model(layer: Any) -> bool:
    """Tell whether a layer is being differentiated, as is the nearest running model that trains.

    False means only that the compiler cannot be sure.
    """
    _only_compiled()


def traced(f: Function, *like: Any, lasts: bool = False) -> Function:
    """Compile ``f`` once, as a subroutine of float64 numbers and vectors like those given.

    Its result must be like its last argument, and is a constant. The call is declined if ``f`` has
    a side effect, so the subroutine may be called any number of times. If it ``lasts`` beyond the
    form, any later write to an array that it reads is declined too.
    """
    _only_compiled()


def pull(f: Function, argnums: tuple[int, ...], cotangent: Any, *args: Any) -> tuple[Any, ...]:
    """The cotangents of some arguments of a `traced` function. They are constants."""
    _only_compiled()


def with_slope(value: Any, source: Any, slope: Any) -> Any:
    """Give a value the derivative of ``slope * source``, and no second derivative."""
    _only_compiled()


def with_pullback(
    value: Any, pullback: Function, f: Function, inputs: tuple[Any, ...], *settings: Any
) -> Any:
    """Give an array a derivative in some inputs, and in the leaves of a `traced` function.

    The leaves are the values that ``f`` reads and that need a gradient, as one vector. The backward
    pass calls ``pullback(g, leaves, cotangent, can_stop, *inputs, *settings)``, where ``g`` is
    ``f`` with the leaves as one more argument. It returns the cotangent of the leaves and then that
    of each input, or a function that gives it.

    The result need be right only to a solver's tolerance. The pullback may stop the run. If it is
    too late for that, the forward pass has already tried it on another cotangent, and ``can_stop``
    is False: it should then go on however long it takes.
    """
    _only_compiled()


def in_python(job: Function, f: Function, outputs: tuple[Any, ...], *args: Any) -> None:
    """Run ``job(f, outputs, *args)`` as ordinary Python, in which a `traced` function is callable.

    The job fills the outputs, which are new arrays, and must change nothing else. An error stops
    the run. ``f`` has one argument, or a number and one more. Its result is a vector, which the
    next overwrites.
    """
    _only_compiled()


def record(cls: type, **fields: Any) -> Any:
    """An instance of a subclass of dict whose items are its attributes, as SciPy's results are."""
    _only_compiled()


def replacing(tree: T, old: Any, new: Any) -> T:
    """A copy of a tree, with a new array in each place that held the old one."""
    _only_compiled()


def _only_compiled() -> NoReturn:
    raise GradientError("The functions of plait.rules.native run only inside a native form.")
