"""Variables and attributes."""

import ast
import collections
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from plait.functors import is_sparse
from plait.functors.origins import is_library, is_users
from plait.rules.engine import note_data_access

from ... import _ir as code
from ..._ir import builder
from ..._ir.declined import Declined, NotConstant
from .._numpy import memory
from .._numpy.elementwise import builtin_rule
from .._numpy.ints_as_floats import require_floats
from .._numpy.values import Number, Numeric, ScalarType, describe, number
from . import control
from .bits import Bits
from .heap import MISSING, Mutable
from .inputs import Inputs
from .objects import Bound, Container, Frame, Maybe, Outside, is_instance, is_list, storable
from .plain_data import has_fallback, is_computed_by, owns
from .source import refuse_pandas

_FIELD = type(vars(collections.namedtuple("Sample", "field"))["field"])
_ARRAY_ATTRIBUTES = {
    "shape": np.shape,
    "ndim": np.ndim,
    "size": np.size,
    "T": np.transpose,
    "mT": np.matrix_transpose,
    "real": np.real,
}


class Names(ABC):
    """The base of the interpreter. The method for each node is named after its class in `ast`."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.frames: list[Frame] = []

    @abstractmethod
    def call(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any: ...

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @contextmanager
    def entering(self, frame: Frame) -> Iterator[None]:
        control.proceed(frame)
        self.frames.append(frame)
        try:
            yield
        finally:
            self.frames.pop()

    def line_of(self, node: ast.expr | ast.stmt) -> str:
        return f"{Path(self.frame.filename).name}:{node.lineno}"

    def visit(self, node: ast.expr | ast.stmt) -> Any:
        state = builder()
        frame = self.frame
        outer = state.line, frame.line
        state.line, frame.line = self.line_of(node), node.lineno
        try:
            method = getattr(self, f"visit_{type(node).__name__}", None)
            if method is None:
                text = ast.unparse(node).partition("\n")[0]
                raise Declined(f"`{text}` is outside the native subset")
            return method(node)
        except Declined as declined:
            if not self._is_called_in_library():
                declined.line = declined.line or state.line
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # These values do not fit this operation. Python will say so better, if it gets there.
            raise Declined(f"this line cannot be compiled ({error!r})", state.line) from error
        finally:
            state.line, frame.line = outer

    def _is_called_in_library(self) -> bool:
        """Tell whether the blame belongs to a caller, since the user cannot change this code."""
        scope = self.scope_of("")
        f = scope.example if isinstance(scope, Outside) else None
        is_called = self.frame is not self.frames[0]
        return is_called and isinstance(f, FunctionType) and is_library(f.__module__)

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def scope_of(self, name: str) -> Frame | Outside:
        scope: Frame | Outside = self.frame
        while isinstance(scope, Frame) and name not in scope.names:
            scope = scope.parent
        return scope

    def visit_Name(self, node: ast.Name) -> Any:
        scope = self.scope_of(node.id)
        if isinstance(scope, Outside):
            return self.inputs.variable(scope, node.id)
        return self.read(scope.variables, node.id)

    def read(self, entries: dict[str, Any], name: str) -> Any:
        """Read a variable or an attribute."""
        value = control.known(entries.get(name, MISSING), f"`{name}`")
        if value is MISSING:  # A loop may assign it in a first step that does not come here.
            raise NotConstant(
                f"`{name}` is read before it is assigned, on the first path that reads it"
            )
        if isinstance(value, Maybe):
            code.check(value.is_bound)
            return value.value
        return memory.stored(value)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        return self.attribute(self.visit(node.value), node.attr)

    def attribute(self, value: Any, name: str) -> Any:
        match value:
            case Numeric() if not (
                isinstance(value, Number) and value.scalar_type is ScalarType.PYTHON
            ):
                if name in _ARRAY_ATTRIBUTES:
                    return self.call(_ARRAY_ATTRIBUTES[name], [value], {})
                if name == "dtype":
                    require_floats(value)
                    return value.dtype
                if callable(method := getattr(np.ndarray, name, None)):
                    builtin_rule(getattr(np, name, None))
                    return Bound(method, (value,))
            case np.generic():
                return self.attribute(number(value), name)
            case Enum() if name in ("name", "value") or owns(value, name):
                return self.inputs.member(self.inputs.fixed(value), name)
            case ModuleType() if is_users(value.__name__):
                if owns(value, name):
                    return self._own(self.inputs.fixed(value), name)
            case ModuleType() | np.ufunc() if hasattr(value, name):
                return self.inputs.member(self.inputs.fixed(value), name)
            case type() if is_computed_by(value, name):
                pass
            case type() if isinstance(inspect.getattr_static(value, name, None), classmethod):
                return Bound(self.inherited(value, name).function, (value,))
            case type() if not hasattr(type(value), name) and hasattr(value, name):
                return self.inputs.member(self.inputs.fixed(value), name)
            case tuple() if type(inspect.getattr_static(value, name, None)) is _FIELD:
                return value[value._fields.index(name)]  # type: ignore[attr-defined]
            case Container(cls, items) if cls not in (list, dict) and name in items:
                if isinstance(items[name], Maybe) and _has_default(cls, name):
                    raise NotConstant(f"`{name}` is the object's own on only some paths")
                return self.read(items, name)
            case Bits():
                return Bound(f"Generator.{name}", (value,))
            case Mutable() if is_list(value):
                return Bound(name, (value,))
            case Outside(example) if owns(example, name):
                if name == "data" and is_sparse(example):
                    # This guard never refuses. It is there to record the access at each call.
                    self.inputs.refuse_if(f"{self.inputs.constant(note_data_access)}({value.name})")
                return self._own(value, name)
            case Outside() | Container() | tuple() | Enum():
                return self.class_attribute(value, name)
        raise Declined(f"the attribute `{name}` of {describe(value)} is outside the native subset")

    def _own(self, owner: Outside, name: str) -> Any:
        """Code that ran as the inputs are fetched would be neither in order nor differentiated."""
        if has_fallback(owner.example, name):
            self.inputs.refuse_if(f"{self.inputs.constant(name)} not in vars({owner.name})")
        return self.inputs.member(owner, name)

    def inherited(self, cls: type, name: str) -> Any:
        return self.inputs.member(self.inputs.fixed(cls), name)

    def _is_generated(self, cls: type, name: str) -> bool:
        """Tell a method that `collections.namedtuple` made."""
        method = self.inherited(cls, name)
        if not (isinstance(method, Outside) and isinstance(method.example, FunctionType)):
            return False
        self.inputs.refuse_if(f"{method.name} is not {self.inputs.constant(method.example)}")
        return method.example.__globals__ is vars(collections)

    def class_attribute(self, value: Any, name: str) -> Any:
        cls = (
            type(value.example)
            if isinstance(value, Outside)
            else getattr(value, "cls", type(value))
        )
        refuse_pandas(cls.__module__)
        found = inspect.getattr_static(cls, name, MISSING)
        is_plain = not isinstance(cls.__getattribute__, FunctionType)
        if found is MISSING or isinstance(found, MemberDescriptorType) or not is_plain:
            raise Declined(f"the attribute `{name}` of {describe(value)} cannot be found")
        if isinstance(value, Outside) and hasattr(value.example, "__dict__"):
            self.inputs.refuse_if(f"{self.inputs.constant(name)} in vars({value.name})")
        if cls is dict or (name == "_replace" and self._is_generated(cls, name)):
            return Bound(name, (value,))
        if type(found) is property:
            return self.call(self.inputs.member(self.inherited(cls, name), "fget"), [value], {})
        if type(found) is functools.cached_property and is_instance(value) and cls.__dictoffset__:
            result = self.call(self.inputs.member(self.inherited(cls, name), "func"), [value], {})
            value.prepare_change()
            value.items[found.attrname] = result = storable(result)
            return result
        if isinstance(found, FunctionType):
            return Bound(self.inherited(cls, name), (value,))
        is_descriptor = hasattr(found, "__get__") and type(found) not in (staticmethod, classmethod)
        if is_descriptor or is_computed_by(cls, name):
            raise Declined(
                f"the attribute `{name}` of {describe(value)} is outside the native subset"
            )
        return self.inherited(cls, name)


def _has_default(cls: type, name: str) -> bool:
    """Tell whether an object that lacks an attribute may be given one by its class."""
    found = inspect.getattr_static(cls, name, MISSING)
    return found is not MISSING and not isinstance(found, MemberDescriptorType)
