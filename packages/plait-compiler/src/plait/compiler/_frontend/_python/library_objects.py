"""Methods of a library's objects, such as a spline's call, which have a native form."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from plait.rules.native import method_form_of

from ..._ir.declined import Declined
from .._numpy.elementwise import builtin_rule
from .._numpy.values import Numeric, describe
from . import builtins
from .complexes import Complexes
from .composites import Composites
from .objects import Bound, Outside

_OPERATORS = {operator.matmul: "__matmul__", operator.mul: "__mul__"}


class LibraryObjects(Complexes):
    """Takes the methods that have a form, and leaves the rest to its bases."""

    def class_attribute(self, value: Any, name: str) -> Any:
        if (found := _method_form(value, name)) is None:
            return super().class_attribute(value, name)
        (form, contents), cls, constant = found, type(value.example), self.inputs.constant
        if value.path is not None or (example := contents(value.example)) is None:
            raise Declined(f"{describe(value)} is not compiled with these options or values")
        builtin_rule(method := getattr(cls, name))
        self.inputs.refuse_if(f"{constant(cls)}.{name} is not {constant(method)}")
        self.inputs.refuse_if(f"{constant(name)} in vars({value.name})")
        held = self.inputs.load(f"{constant(contents)}({value.name})", example)
        return Bound(_by_form, (form, held))

    def operate(self, f: Callable[..., Any], *args: Any) -> Any:
        name = _OPERATORS.get(f)
        if name and _method_form(args[0], name) and isinstance(args[1], Numeric):
            return self.call(self.class_attribute(args[0], name), args[1:], {})
        return super().operate(f, *args)


def _method_form(value: Any, name: str) -> Any:
    return method_form_of(type(value.example), name) if isinstance(value, Outside) else None


def _by_form(run: Composites, form: Any, /, *args: Any, **kwargs: Any) -> Any:
    return run.call_plaits(form, args, kwargs)


def _vectorize(run: Composites, pyfunc: Any, otypes: Any = None) -> Bound:
    found: Any = method_form_of(np.vectorize, "__call__")
    builtin_rule(np.vectorize.__call__)
    return Bound(_by_form, (found[0], (pyfunc, otypes)))


builtins.BUILTINS.update({_by_form: _by_form, np.vectorize: _vectorize})
