"""Binding a call to a rule's parameters."""

import inspect
from typing import Any

from ._types import Array, Function

_Parameter = inspect.Parameter


class Signature:
    """The parameters of a rule's body, in the form that binds a call fastest."""

    def __init__(self, body: Function) -> None:
        self._signature = inspect.signature(body)
        parameters = self._signature.parameters.values()
        positional = [p for p in parameters if p.kind <= _Parameter.POSITIONAL_OR_KEYWORD]
        self.names = [p.name for p in positional]
        self.defaults = [p.default for p in positional]
        self.required = sum(default is _Parameter.empty for default in self.defaults)
        only_positional = sum(p.kind is _Parameter.POSITIONAL_ONLY for p in positional)
        self.unnamed = max(self.required, only_positional)  # How many are never passed by name.
        self.arrays = [at for at, p in enumerate(positional) if p.annotation is Array]
        self.is_variadic = any(p.kind is _Parameter.VAR_POSITIONAL for p in parameters)
        self.takes_any_keyword = any(p.kind is _Parameter.VAR_KEYWORD for p in parameters)
        self.keywords = frozenset(p.name for p in parameters if p.kind is _Parameter.KEYWORD_ONLY)
        self._ends = {name: at + 1 for at, name in enumerate(self.names)}
        self.out_position = self.names.index("out") if "out" in self.names else None

    def bind(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Pass by position every given argument that can be, or raise a TypeError."""
        if len(args) > len(self.names) and not self.is_variadic:
            raise TypeError(f"it takes at most {len(self.names)} positional arguments")
        if kwargs and not self.keywords.issuperset(kwargs):
            kwargs = dict(kwargs)
            end = max([self._ends.get(name, 0) for name in kwargs])
            rest = zip(self.names[len(args) : end], self.defaults[len(args) : end], strict=True)
            args = (*args, *[kwargs.pop(name, default) for name, default in rest])
            for name in kwargs:
                if name in self.names:
                    raise TypeError(f"the argument {name!r} is given twice")
                if name not in self.keywords and not self.takes_any_keyword:
                    raise TypeError(f"it has no argument {name!r}")
        for at in range(self.required):
            if at >= len(args) or args[at] is _Parameter.empty:
                raise TypeError(f"the argument {self.names[at]!r} is missing")
        return args, kwargs
