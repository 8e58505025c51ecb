"""The methods of lists and dicts."""

from collections.abc import Callable
from typing import Any

from ..._ir.declined import Declined, NotConstant
from .._numpy.values import constant, describe
from . import sequences
from .heap import CONTENTS, made_here
from .objects import Container, is_list, new_list, storable, with_item


def as_dict(value: Any) -> Container:
    if not isinstance(value, Container) or value.cls is not dict:
        raise Declined(f"{describe(value)} is used as a dict")
    return value


def append(items: Any, value: Any, /) -> None:
    if not is_list(items):
        raise NotConstant(f"{describe(items)} is used as a list")
    items.become(sequences.appended(items, storable(value)))


def update(found: Any, more: Container, /) -> None:
    found.become(Container(dict, as_dict(found).items | more.items, CONTENTS))


def _get(found: Any, key: Any, default: Any = None, /) -> Any:
    return as_dict(found).items.get(constant(key), default)


def _setdefault(found: Any, key: Any, default: Any = None, /) -> Any:
    if constant(key) not in as_dict(found).items:
        found.become(with_item(found, constant(key), storable(default)))
    return _get(found, key)


def _copy(owner: Any, /) -> Any:
    if is_list(owner):
        return sequences.item_of(owner, slice(None))
    return Container(dict, dict(as_dict(owner).items), made_here())


def _on_items(name: str) -> Callable[..., Any]:
    """A method that only moves items, and so can be run now. Its first argument is a place."""

    def method(owner: Any, /, *args: Any) -> Any:
        if not isinstance(owner, Container):
            raise NotConstant(f"`{name}` is called on a list whose length is not known")
        items: Any = [*owner.items.values()] if owner.cls is list else dict(owner.items)
        result = getattr(items, name)(*map(constant, args[:1]), *map(storable, args[1:]))
        owner.become(new_list(items) if owner.cls is list else Container(dict, items, CONTENTS))
        return result

    return method


def _index(owner: Any, item: Any, /) -> int:
    """Only for a list of names, such as those of a model's variables."""
    names = sequences.unpacked(owner)
    if not all(type(name) is str for name in (item, *names)):
        raise NotConstant("`index` is compiled for a list of strings that are known")
    return names.index(item)


def _clear(owner: Any, /) -> None:
    owner.become(Container(list if is_list(owner) else dict, {}, CONTENTS))


METHODS: dict[str, Callable[..., Any]] = {
    "append": append,
    "clear": _clear,
    "copy": _copy,
    "get": _get,
    "index": _index,
    "insert": _on_items("insert"),
    "pop": _on_items("pop"),
    "reverse": _on_items("reverse"),
    "setdefault": _setdefault,
}
