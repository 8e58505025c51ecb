"""Strings, and what reports them: `print`, `logging` and `warnings.warn`."""

import ast
import functools
import itertools
import logging
import math
import operator
import sys
import warnings
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from ..._ir.declined import Declined
from .._numpy.values import constant, describe
from . import effects
from .composites import PlaitScope
from .effects import Effect, Kept, kept
from .heap import MISSING
from .instances import Instances
from .library import checked
from .objects import Bound, Frame, Outside, Text

_LEVELS = {
    name: getattr(logging, name.upper())
    for name in ("debug", "info", "warning", "error", "critical")
}
_LOGGING = {
    getattr(owner, name): name for owner in (logging, logging.Logger) for name in (*_LEVELS, "log")
}
_CONVERSIONS: dict[int, Callable[[Any], Any]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def is_report(f: FunctionType) -> bool:
    return f in _LOGGING or f is logging.Logger.isEnabledFor or f is logging.getLogger


class Reporting(Instances):
    """Records reports, to be made as if from the user's own lines."""

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return _text(lambda *parts: "".join(parts), *map(self.visit, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> Any:
        value, convert = self.visit(node.value), _CONVERSIONS.get(node.conversion, lambda x: x)
        spec = "" if node.format_spec is None else self.visit(node.format_spec)
        return _text(lambda value, spec: format(convert(value), spec), value, spec)

    def operate(self, f: Callable[..., Any], *args: Any) -> Any:
        if f in (operator.mod, operator.add, operator.mul) and isinstance(args[0], str | Text):
            return _text(f, *args)
        return super().operate(f, *args)

    def attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, str | Text) and name in ("format", "join"):
            return Bound(getattr(str, name), (value,))
        return super().attribute(value, name)

    def call_on_text(self, f: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call a builtin that makes or reports a string, or give `MISSING`."""
        if f is print:
            return checked(f, self._print, args, kwargs)
        if f is warnings.warn:
            return checked(f, self._warn, args, kwargs)
        if f in (str, repr, format, str.format, str.join):
            count, names = len(args), [*kwargs]

            def make(*parts: Any) -> Any:
                return f(*parts[:count], **dict(zip(names, parts[count:], strict=True)))

            return _text(make, *map(self.listed, args), *kwargs.values())
        return MISSING

    def _print(
        self, *values: Any, sep: Any = None, end: Any = None, file: Any = None, flush: Any = False
    ) -> None:
        stream, flush = "stdout" if file is None else self._name_of_stream(file), constant(flush)

        def effect(text: str) -> Effect:
            return lambda: print(text, end="", file=getattr(sys, stream), flush=flush)

        sep, end = " " if sep is None else sep, "\n" if end is None else end
        text = _text(lambda sep, end, *parts: sep.join(map(str, parts)) + end, sep, end, *values)
        effects.record("print", kept(text), effect)

    def _name_of_stream(self, file: Any) -> str:
        for name in ("stdout", "stderr"):
            if isinstance(file, Outside) and file.example is getattr(sys, name):
                self.inputs.refuse_if(f"{file.name} is not {self.inputs.constant(sys)}.{name}")
                return name
        raise Declined(f"printing to {describe(file)} is outside the native subset")

    def _warn(self, message: Any, category: Any = None, stacklevel: Any = 1) -> None:
        level, category = max(constant(stacklevel), 1), category or UserWarning
        if not (isinstance(message, str | Text) and issubclass(category, Warning)):
            raise Declined("warnings.warn is compiled only for a string and a class of warning")
        callers = self._callers(level)
        blamed = callers[-1]
        module, line = blamed.__globals__.get("__name__"), blamed.__code__.co_firstlineno
        place = (module, line) if len(callers) == level else ()

        def effect(text: str) -> Effect:
            if effects.may_be_error(category, text, *place):
                raise category(text)  # The run stops, and the general tier raises it in its place.
            return _from(callers, warnings.warn, text, category, level)

        effects.record("warnings.warn", kept(message), effect)

    def report(self, found: Outside, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call one of the functions of `logging`. One that is disabled writes nothing at all."""
        f, inputs = found.example, self.inputs
        inputs.refuse_if(f"{found.name} is not {inputs.constant(f)}")
        if f is logging.getLogger and all(isinstance(name, str) for name in args) and not kwargs:
            return inputs.load(f"{found.name}(*{inputs.constant(args)})", f(*args))
        is_method = f.__qualname__.startswith("Logger.")
        logger, given = (self._logger(args[0]), args[1:]) if is_method else (logging.root, args)
        name = _LOGGING.get(f)
        level = _LEVELS[name] if name in _LEVELS else constant(given[0])
        # The module's own functions give the root a handler if it has none, whatever the level.
        is_enabled = functools.partial(_is_enabled, logger, level, needs_handler=not is_method)
        inputs.refuse_if(f"{inputs.constant(is_enabled)}() is not {is_enabled()}")
        if name is None:
            return is_enabled()
        if kwargs.keys() - {"stacklevel", "extra"} or len(given) <= (name == "log"):
            raise Declined(f"this call of logging's {name} is outside the native subset")
        if is_enabled():
            callers = self._callers(constant(kwargs.get("stacklevel", 1)))
            log, names = getattr(logger, name) if is_method else f, [*kwargs]

            def effect(values: Any) -> Effect:
                return _from(callers, log, *values[0], **dict(zip(names, values[1], strict=True)))

            effects.record(f"logging.{name}", kept(((*given,), (*kwargs.values(),))), effect)
        return None

    def _logger(self, found: Any) -> logging.Logger:
        logger = found.example if isinstance(found, Outside) else None
        if type(logger) not in (logging.Logger, logging.RootLogger):
            raise Declined(f"{describe(found)} is not one of the loggers that `logging` makes")
        self.inputs.refuse_if(f"{found.name} is not {self.inputs.constant(logger)}")
        return logger  # type: ignore[return-value]

    def _callers(self, count: int) -> list[Any]:
        """Stand-ins for the innermost of the user's frames, from the inside out."""
        frames = [f for f in self.frames if isinstance(f.node, ast.FunctionDef | ast.Lambda)]
        lines = {frame: frame.line for frame in frames}
        for frame in self.frames:  # A comprehension runs the lines of the function that holds it.
            if isinstance(frame.node, ast.ListComp | ast.GeneratorExp | ast.DictComp):
                lines[_function_of(frame)] = frame.line
        return [
            effects.stand_in(
                frame.filename,
                getattr(frame.node, "name", "<lambda>"),
                lines[frame],
                self._module(frame),
            )
            for frame in frames[::-1][: max(count, 1)]
        ]

    def _module(self, frame: Frame) -> dict[str, Any]:
        if isinstance(frame.parent, Frame):
            return self._module(frame.parent)
        if isinstance(frame.parent, PlaitScope) or not frame.parent.name:
            raise Declined("a report is put down to a line inside a library")
        module: dict[str, Any] = frame.parent.example.__globals__
        self.inputs.refuse_if(
            f"{frame.parent.name}.__globals__ is not {self.inputs.constant(module)}"
        )
        return module


def _function_of(frame: Any) -> Frame:
    while not isinstance(frame.node, ast.FunctionDef | ast.Lambda):
        frame = frame.parent
    return frame  # type: ignore[no-any-return]


def _is_enabled(logger: logging.Logger, level: int, *, needs_handler: bool) -> bool:
    return bool(logger.isEnabledFor(level) or (needs_handler and not logger.handlers))


def _from(callers: list[Any], f: Callable[..., object], *args: Any, **kwargs: Any) -> Effect:
    effect = functools.partial(f, *args, **kwargs)
    for caller in callers:
        effect = functools.partial(caller, effect)
    return effect


def _text(make: Callable[..., Any], *parts: Any) -> str | Text:
    """A string made from values. Python makes it, and may fail to, even if nothing reads it."""
    whole = Kept(make, tuple(map(kept, parts)))
    sample = whole.sample(1.0, itertools.repeat(1))
    if not isinstance(sample, str):
        raise Declined("this operation on a string is outside the native subset")
    if not [*whole.leaves()]:
        return sample
    try:
        whole.sample(math.nan, itertools.repeat(-1))
    except (ValueError, OverflowError):
        effects.record("format", whole, lambda _: None)
    return Text(make, whole.parts)
