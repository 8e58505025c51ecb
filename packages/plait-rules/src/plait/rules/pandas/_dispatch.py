"""The compiled code of pandas that calls Python code, which engines must see it do."""

from typing import Any

from .._inspection import inspection
from .._internals.pandas import cached_values, columns_of, set_axis
from ._routines import Call, replaces, substitute


def cached_property(descriptor: Any, obj: Any, cls: Any = None) -> Any:
    cache = cached_values(obj)
    if cache is None:
        return descriptor.fget(obj)
    if descriptor.name not in cache:
        cache[descriptor.name] = descriptor.fget(obj)
    return cache[descriptor.name]


class _Listener:
    """Takes the place of a Series, to learn which of its operators pandas would call."""

    def __init__(self, obj: Any) -> None:
        self._obj = obj

    def __getattr__(self, name: str) -> Any:
        getattr(self._obj, name)  # pandas has a fallback for an operator that is missing.
        return lambda *operands: (name, operands)


@inspection
def _operator_for(call: Call) -> Any:
    listener = _Listener(call.self)
    inputs = [listener if x is call.self else x for x in call.inputs]
    found = call.routine(listener, call.ufunc, call.method, *inputs, **call.kwargs)
    if found is NotImplemented:
        return None, ()
    return found[0], [call.self if x is listener else x for x in found[1]]


@replaces("maybe_dispatch_ufunc_to_dunder_op", "self ufunc method inputs kwargs")
def ufunc_as_operator(call: Call) -> Any:
    name, operands = _operator_for(call)
    return NotImplemented if name is None else getattr(call.self, name)(*operands)


@replaces("BlockManager.get_slice", "self slobj axis new_index")
def sliced(call: Call) -> Any:
    part = call.run()
    return part if call.axis else columns_of(call.self, call.slobj, part.axes)


substitute("AxisProperty.__set__", set_axis)
substitute("CachedProperty.__get__", cached_property)
