"""The kinds of node: how each one lists its children, and is rebuilt around new ones."""

import dataclasses
import functools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Sequence
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, TypeVar, overload

from ._leaves import SORTS, SPARSE
from ._tables import ClassTable

Keys = Sequence[Hashable]
Class = TypeVar("Class", bound=type)

_MARK = "__plait_functor__"


class Kind:
    """How the instances of one class behave as nodes."""

    has_identity = True  # Meeting one object twice means that it is shared.
    is_mutable = True
    trains_floats = True
    trainable: tuple[str, ...] | None = None

    def __init__(self, cls: type[Any]) -> None:
        self.cls = cls
        self.outlines: tuple[Any, ...] = ()  # Of the trees that have such a root.
        self.walks = 0  # Of those that fitted no outline.
        self.slots = {
            name: member
            for base in reversed(cls.__mro__)
            if "__slots__" in vars(base)
            for name, member in vars(base).items()
            if isinstance(member, MemberDescriptorType)
        }
        self.has_dict = cls.__dictoffset__ != 0
        self.may_have_extras = self.has_dict or bool(self.slots)
        self.cached_properties = [
            name
            for base in cls.__mro__
            for name, member in vars(base).items()
            if isinstance(member, functools.cached_property)
        ]

    def children(self, node: Any) -> tuple[Keys, Sequence[Any]]:
        raise NotImplementedError

    def rebuild(self, node: Any, keys: Keys, children: list[Any]) -> Any:
        raise NotImplementedError

    def assign(self, node: Any, key: Any, value: Any) -> None:
        node[key] = value

    def attributes(self, node: Any) -> dict[str, Any]:
        found = dict(vars(node)) if self.has_dict and vars(node) is not node else {}
        for name, member in self.slots.items():
            if hasattr(node, name):
                found[name] = member.__get__(node)
        return found

    def extras(self, node: Any) -> dict[str, Any]:
        """The attributes that are not children. A rebuilt node shares them with the original."""
        return self.attributes(node)

    def _restore(self, new: Any, attributes: dict[Any, Any]) -> Any:
        for name, member in self.slots.items():
            if name in attributes:
                member.__set__(new, attributes.pop(name))
        if attributes:
            vars(new).update(attributes)
        return new


class TupleKind(Kind):
    has_identity = False  # Python interns equal constant tuples.
    is_mutable = False

    def children(self, node: Any) -> tuple[Keys, Sequence[Any]]:
        return getattr(node, "_fields", None) or range(len(node)), node

    def rebuild(self, node: Any, keys: Keys, children: list[Any]) -> Any:
        new = tuple.__new__(self.cls, children)
        return self._restore(new, self.extras(node)) if self.may_have_extras else new


class ListKind(Kind):
    def children(self, node: Any) -> tuple[Keys, Sequence[Any]]:
        return range(len(node)), node

    def rebuild(self, node: Any, keys: Keys, children: list[Any]) -> Any:
        if self.cls is list:
            return children
        new = list.__new__(self.cls)
        list.extend(new, children)
        return self._restore(new, self.extras(node))


class DictKind(Kind):
    def children(self, node: Any) -> tuple[Keys, Sequence[Any]]:
        return tuple(node), tuple(node.values())

    def rebuild(self, node: Any, keys: Keys, children: list[Any]) -> Any:
        if self.cls is dict:
            return dict(zip(keys, children, strict=True))
        base: Any = OrderedDict if isinstance(node, OrderedDict) else dict
        new = base.__new__(self.cls)
        for key, child in zip(keys, children, strict=True):
            base.__setitem__(new, key, child)
        if isinstance(node, defaultdict):
            new.default_factory = node.default_factory
        if self.has_dict and vars(node) is node:  # The attribute-dict idiom: self.__dict__ = self.
            object.__setattr__(new, "__dict__", new)
        return self._restore(new, self.extras(node))


class ObjectKind(Kind):
    """Every attribute is a child."""

    def __init__(self, cls: type[Any]) -> None:
        super().__init__(cls)
        self.may_have_extras = False
        self.trains_floats = getattr(cls, _MARK, True)
        self.is_mutable = not getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
        self.base: Any = SimpleNamespace if issubclass(cls, SimpleNamespace) else object

    def children(self, node: Any) -> tuple[Keys, Sequence[Any]]:
        attributes = self.attributes(node) if self.slots else getattr(node, "__dict__", {})
        return tuple(attributes), tuple(attributes.values())

    def rebuild(self, node: Any, keys: Keys, children: list[Any]) -> Any:
        if self.has_dict and not (self.slots or self.may_have_extras):
            new = self.base.__new__(self.cls)
            new.__dict__.update(zip(keys, children))  # noqa: B905  (strict doubles its cost)
            return new
        attributes: dict[Any, Any] = dict(zip(keys, children, strict=True))
        if self.may_have_extras:
            attributes.update(self.extras(node))
        return self._restore(self.base.__new__(self.cls), attributes)

    def assign(self, node: Any, key: Any, value: Any) -> None:
        setattr(node, key, value)


class DataclassKind(ObjectKind):
    """Only the fields are children."""

    def __init__(self, cls: type[Any]) -> None:
        super().__init__(cls)
        self.may_have_extras = True
        self.fields = tuple(field.name for field in dataclasses.fields(cls))

    def children(self, node: Any) -> tuple[Keys, Sequence[Any]]:
        keys = tuple([name for name in self.fields if hasattr(node, name)])
        return keys, [getattr(node, name) for name in keys]

    def extras(self, node: Any) -> dict[str, Any]:
        return {k: v for k, v in self.attributes(node).items() if k not in self.fields}


def _kind_of(cls: type) -> Kind | None:
    """Give None for a class of leaves."""
    kind: Kind | None = None
    if SORTS[cls] == SPARSE:  # A dok_matrix is a dict too.
        return None
    if issubclass(cls, dict):
        kind = DictKind(cls)
    elif issubclass(cls, list):
        kind = ListKind(cls)
    elif issubclass(cls, tuple):
        # Structure sequences, such as os.stat_result, cannot be made by tuple.__new__.
        kind = None if hasattr(cls, "n_sequence_fields") else TupleKind(cls)
    elif is_marked(cls) or issubclass(cls, SimpleNamespace):
        kind = ObjectKind(cls)
    elif dataclasses.is_dataclass(cls):
        kind = DataclassKind(cls)
    names = getattr(cls, "trainable", None)
    if kind is not None and isinstance(names, str | tuple | list | set | frozenset):
        kind.trainable = (names,) if isinstance(names, str) else tuple(names)
    return kind


KINDS = ClassTable(_kind_of)


def is_marked(cls: type) -> bool:
    return hasattr(cls, _MARK)


@overload
def functor(cls: Class, /) -> Class: ...
@overload
def functor(*, train_floats: bool = True) -> Callable[[Class], Class]: ...
def functor(cls: Any = None, /, *, train_floats: bool = True) -> Any:
    """Make a class, and its subclasses, nodes whose children are their attributes.

    A class attribute ``trainable`` lists the attributes that may train; without it, all may.
    With ``train_floats=False``, Python floats anywhere below the node are settings, unless a
    ``trainable`` lists them.

    >>> from plait.functors import trainables
    >>> @functor
    ... class Line:
    ...     trainable = ("slope",)
    ...     def __init__(self, slope, offset):
    ...         self.slope, self.offset = slope, offset
    >>> trainables(Line(2.0, 1.0))
    [2.0]
    """

    def mark(cls: Class) -> Class:
        if not isinstance(cls, type):
            raise TypeError(f"@functor marks a class, and got {cls!r}. Apply it to the class.")
        setattr(cls, _MARK, train_floats)
        KINDS.clear()
        return cls

    return mark if cls is None else mark(cls)
