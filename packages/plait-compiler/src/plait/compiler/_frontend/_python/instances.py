"""The user's own classes: making objects, setting their attributes, and their special methods."""

import ast
import dataclasses
import inspect
from abc import abstractmethod
from collections.abc import Callable, Sequence
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

from plait import rules

from ... import _ir as code
from ..._ir import Atom
from ..._ir.declined import Declined, NotConstant
from .._numpy import memory
from .._numpy.values import Number, Numeric, ScalarType, describe, lowering_for
from .heap import MISSING, Conflict, Mutable, made_here
from .library import Library, checked
from .objects import (
    Bound,
    Container,
    Frame,
    Maybe,
    Outside,
    Table,
    is_functor,
    is_instance,
    new_tuple,
    storable,
)
from .source import is_generated

_REFLECTED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_SPECIAL: dict[Any, str] = {len: "__len__", abs: "__abs__"}
_OF_AN_ARRAY = ("__len__", "__getitem__", "__array__", "__array_ufunc__", "__array_priority__")


@dataclasses.dataclass(eq=False)
class _Super:
    """What ``super()`` gives: an object, and the classes that are left to look in."""

    value: Any
    classes: tuple[type, ...]
    description = "super()"


class Instances(Library):
    """Follows Python's rules for objects, as far as they run only code that has source."""

    @abstractmethod
    def defaults_of(self, found: Outside) -> Callable[[str], Any]:
        """Tie the rule to a function's code, and give a way to fetch the default of an argument."""

    def can_make(self, cls: Any) -> bool:
        if rules.rule_for(cls) is not None or lowering_for(cls) is not None:
            return False
        is_ordinary = cls is not object and cls.__new__ is object.__new__
        return is_ordinary or cls is SimpleNamespace or hasattr(cls, "_fields")

    def make(self, cls: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        self.inputs.watch(cls)
        self.inputs.watch(type(cls))
        if cls is SimpleNamespace and not args:
            return Container(cls, {k: storable(v) for k, v in kwargs.items()}, made_here())
        is_tuple = issubclass(cls, tuple)
        if type(cls).__call__ is not type.__call__ or not _can_follow(cls):
            raise Declined(f"{cls.__name__} has a hook that the native tier does not follow")
        if is_tuple:
            given = self._arguments(self.inherited(cls, "__new__"), [cls, *args], kwargs)
            return new_tuple(cls, [given[name] for name in cls._fields])
        made = Container(cls, {}, made_here())
        if cls.__init__ is object.__init__ and not args and not kwargs:
            return made
        if self.call(self.inherited(cls, "__init__"), [made, *args], kwargs) is not None:
            raise Declined(f"the constructor of {cls.__name__} returns a value")
        return made

    def _arguments(self, f: Outside, args: Sequence[Any], kwargs: Any) -> dict[str, Any]:
        """Those of a function that Python generated, and which so has no source."""
        signature, default = inspect.signature(f.example), self.defaults_of(f)
        given = checked(f.example, signature.bind, args, kwargs).arguments
        return {n: storable(given[n]) if n in given else default(n) for n in signature.parameters}

    def set_fields(self, init: Outside, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        """Do as the generated constructor of a dataclass does."""
        record, given = args[0], self._arguments(init, args, kwargs)
        cls: Any = next(c for c in record.cls.__mro__ if vars(c).get("__init__") is init.example)
        store = self._store if cls.__dataclass_params__.frozen else self.set_attribute
        for field in dataclasses.fields(cls):
            value = given.pop(field.name, MISSING)
            is_unset = not field.init or _is_placeholder(value)
            if is_unset and field.default_factory is not dataclasses.MISSING:
                factory = self.inputs.member(self.inputs.fixed(field), "default_factory")
                value = storable(self.call(factory, [], {}))
            elif not field.init and field.name in init.example.__code__.co_names:
                value = self.inputs.member(self.inputs.fixed(field), "default")
            if value is not MISSING:
                store(record, field.name, value)
        if "__post_init__" in init.example.__code__.co_names:
            more = [given[name] for name in cls.__dataclass_fields__ if name in given]
            self.call(self.attribute(record, "__post_init__"), more, {})

    def set_attribute(self, owner: Any, name: str, value: Any) -> None:
        if not is_instance(owner):
            super().set_attribute(owner, name, value)
        elif isinstance(owner.cls.__setattr__, FunctionType):
            self.call(self.inherited(owner.cls, "__setattr__"), [owner, name, value], {})
        else:
            self._store(owner, name, value)

    def _store(self, owner: Any, name: str, value: Any, /) -> None:
        """Do as `object.__setattr__` does."""
        if not (is_instance(owner) and isinstance(name, str)):
            raise Declined(f"an attribute of {describe(owner)} is assigned")
        found = inspect.getattr_static(owner.cls, name, None)
        if type(found) is property:
            setter = self.inputs.member(self.inherited(owner.cls, name), "fset")
            self.call(setter, [owner, value], {})
            return
        has_room = owner.cls.__dictoffset__ and not hasattr(found, "__set__")
        if not (has_room or isinstance(found, MemberDescriptorType)) or _is_private(name):
            raise Declined(f"the attribute `{name}` of {describe(owner)} cannot be assigned")
        owner.prepare_change()
        owner.items[name] = storable(value)

    def attribute(self, value: Any, name: str) -> Any:
        if value is object and name == "__setattr__":
            return object.__setattr__
        if name == "__class__" and is_instance(value):
            return value.cls
        if isinstance(value, type) and name == "__init__":
            return self.inherited(value, name)
        if not isinstance(value, _Super):
            return super().attribute(value, name)
        owner = next(cls for cls in (*value.classes, object) if name in vars(cls) or cls is object)
        if owner is object and name in ("__init__", "__setattr__"):
            return Bound(getattr(object, name), (value.value,))
        if type(vars(owner).get(name)) is property:
            getter = self.inputs.member(self.inherited(owner, name), "fget")
            return self.call(getter, [value.value], {})
        if isinstance(vars(owner).get(name), FunctionType):
            return Bound(self.inherited(owner, name), (value.value,))
        raise Declined(f"the attribute `{name}` of super() is outside the native subset")

    def call_on_object(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call a builtin that works through an object's class, or give `MISSING`."""
        if kwargs:
            return MISSING
        if f is super:
            return self._super(*args)
        if not args or (cls := _class_of(args[0])) is None:
            return MISSING
        if f is object.__setattr__:
            return self._store(*args)
        if is_instance(args[0]) and (f is hasattr or (f is getattr and len(args) == 3)):
            is_there = _has_attribute(*args[:2])
            if f is hasattr:
                return is_there
            return self.attribute(*args[:2]) if is_there else args[2]
        if f is setattr:
            return self.set_attribute(*args)
        if len(args) == 1 and (f is type or f is object.__init__):
            return cls if f is type else None
        return self._special(args[0], _SPECIAL[f]) if len(args) == 1 and f in _SPECIAL else MISSING

    def _super(self, *args: Any) -> _Super:
        frame = self.frame
        if not args and isinstance(frame.node, ast.FunctionDef):
            first = [*frame.node.args.posonlyargs, *frame.node.args.args][0]
            if not isinstance(frame.parent, Frame):
                owner = self.inputs.variable(frame.parent, "__class__")
                args = owner, self.read(frame.variables, first.arg)
        if len(args) != 2 or (cls := _class_of(args[1])) is None:
            raise Declined("this use of super() is outside the native subset")
        return _Super(args[1], cls.__mro__[cls.__mro__.index(args[0]) + 1 :])

    def _special(self, value: Any, name: str, *args: Any) -> Any:
        """Call a special method, which Python looks for in the class. Give `MISSING` if none is."""
        cls = _class_of(value)
        if cls is None or not isinstance(inspect.getattr_static(cls, name, None), FunctionType):
            return MISSING
        result = self.call(self.inherited(cls, name), [value, *args], {})
        return MISSING if result is NotImplemented else result

    def operate(self, f: Callable[..., Any], *args: Any) -> Any:
        classes, name = [_class_of(arg) for arg in args], f.__name__.rstrip("_")
        if not any(classes):
            return super().operate(f, *args)
        left, *rest = map(storable, args)
        first, last = classes[0], classes[-1]
        result = MISSING
        if not (first and last and first is not last and issubclass(last, first)):
            result = self._special(left, f"__{name}__", *rest)
            if result is MISSING and rest and last and (first is not last or name in _REFLECTED):
                reflected = f"__{_REFLECTED.get(name, 'r' + name)}__"
                result = self._special(rest[0], reflected, _handed_over(left, last, name))
        if result is MISSING:
            kinds = " and ".join(map(describe, args))
            raise Declined(f"the operator `{name}` of {kinds} is outside the native subset")
        return result

    def in_place(self, f: Callable[..., Any], old: Any, operand: Any) -> Any:
        if _class_of(old) is None:
            if _class_of(operand) and isinstance(old, Numeric) and old.ndim:
                raise Declined(f"an array is changed in place by {describe(operand)}")
            return super().in_place(f, old, operand)
        result = self._special(old, f"__i{f.__name__.rstrip('_')}__", operand)
        return self.operate(f, old, operand) if result is MISSING else result

    def compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        are_known = isinstance(left, Mutable) and isinstance(right, Mutable)
        is_settled = are_known and (left is right or not left.origins & right.origins)
        if isinstance(op, ast.Is | ast.IsNot) and is_settled:
            return (left is right) == isinstance(op, ast.Is)
        if isinstance(op, ast.In | ast.NotIn) and _class_of(left):  # Python first tries `is`.
            raise Declined(f"`in` is outside the native subset for {describe(left)}")
        return super().compare(op, left, right)

    def subscript(self, value: Any, index: Any) -> Any:
        found = MISSING if _is_library(value) else self._special(value, "__getitem__", index)
        return super().subscript(value, index) if found is MISSING else found

    def iterable(self, value: Any) -> Any:
        found = self._special(value, "__iter__")
        return value if found is MISSING else found

    def set_item(self, owner: Any, index: Any, value: Any) -> None:
        if self._special(owner, "__setitem__", index, value) is MISSING:
            super().set_item(owner, index, value)

    def truth(self, value: Any) -> Atom:
        if isinstance(value, Table):
            return value.length > 0
        if (cls := _class_of(value)) is None:
            return super().truth(value)
        name = next((name for name in ("__bool__", "__len__") if hasattr(cls, name)), None)
        return code.TRUE if name is None else super().truth(self._special(value, name))


def is_generated_init(f: FunctionType, args: Sequence[Any]) -> bool:
    """Tell a call of the constructor that `dataclasses` wrote for its first argument."""
    if not (is_generated(f) and args and is_instance(args[0])):
        return False
    found = map(vars, args[0].cls.__mro__)
    return any(own.get("__init__") is f and "__dataclass_fields__" in own for own in found)


def _has_attribute(owner: Container, name: str) -> bool:
    if isinstance(owner.items.get(name), Maybe | Conflict):
        raise NotConstant(f"`{name}` is assigned on only some paths")
    found = inspect.getattr_static(owner.cls, name, MISSING)
    if name in owner.items or isinstance(found, FunctionType):
        return True
    is_unset = found is MISSING or isinstance(found, MemberDescriptorType)
    if not is_unset or hasattr(owner.cls, "__getattr__") or _is_private(name):
        raise Declined(f"whether {describe(owner)} has `{name}` is left to its class")
    return False


def _is_placeholder(value: Any) -> bool:
    """Tell the default of an argument whose field has a factory."""
    return isinstance(value, Outside) and type(value.example).__module__ == "dataclasses"


def _is_private(name: str) -> bool:
    """Python puts the class's name before such a name, and the syntax tree does not show that."""
    return name.startswith("__")


def _can_follow(cls: Any) -> bool:
    if issubclass(cls, tuple):
        return is_generated(cls.__new__) and cls.__init__ is object.__init__
    is_plain = cls.__new__ is object.__new__ and cls.__getattribute__ is object.__getattribute__
    return is_plain and not hasattr(cls, "__del__") and not inspect.isabstract(cls)


def _class_of(value: Any) -> type | None:
    """That of an object which is no number, array or collection."""
    if isinstance(value, Outside):
        cls: Any = type(value.example)
        is_ordinary = cls.__new__ is object.__new__ or is_functor(cls)
        return cls if is_ordinary and not _is_library(value) else None
    return value.cls if is_instance(value) else None


def _is_library(value: Any) -> bool:
    module = type(value.example).__module__ if isinstance(value, Outside) else ""
    return module.partition(".")[0] in ("numpy", "scipy")


def _handed_over(left: Any, cls: type, name: str) -> Any:
    """The operand that a reflected method is given. NumPy's values do not simply give way."""
    if not isinstance(left, Numeric) or getattr(cls, "__array_ufunc__", MISSING) is None:
        return left
    if isinstance(left, Number) and left.scalar_type is ScalarType.PYTHON:
        return left
    is_wide = isinstance(left, Number) and left.dtype in (code.F64, code.INT)
    if not is_wide or name in _REFLECTED or any(hasattr(cls, hook) for hook in _OF_AN_ARRAY):
        raise Declined(f"arithmetic between NumPy's values and a {cls.__name__} is not compiled")
    return memory.strong(left, ScalarType.PYTHON)
