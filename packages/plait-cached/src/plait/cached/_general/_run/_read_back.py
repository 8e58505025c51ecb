"""Numbers that leave as text or in a file. They carry no gradient, so must not be read back.

Text that is made from an active value is marked, and so is any string or file that it goes on to.
A function that parses a number from one of those is refused.
"""

import ast
import decimal
import fractions
import json
import logging
import numbers
import os
import pprint
import shutil
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from plait.functors.origins import home_of, package_of
from plait.rules import GradientError
from plait.rules.engine import is_table, user_line

from .._record._exports import Exports, files_in, parts_of
from .._record._reach import involves_active
from .._record._tape import state
from .._record._values import is_container, is_inexact

Function = Callable[..., Any]
T = TypeVar("T")

_FORMATTERS = (
    *(np.array2string, np.array_repr, np.array_str, pprint.pformat),
    *(np.format_float_positional, np.format_float_scientific),
)
_SAVERS = {  # Each with the suffix that it gives a path that lacks it.
    np.save: ".npy",
    np.savez: ".npz",
    np.savez_compressed: ".npz",
    **dict.fromkeys((np.savetxt, Path.write_text, Path.write_bytes), ""),
}
_COPIERS = (shutil.copy, shutil.copy2, shutil.copyfile)
_LOGGERS = tuple(
    getattr(owner, level)
    for owner in (logging, logging.Logger)
    for level in ("debug", "info", "warning", "error", "critical", "log")
)
_PARSERS = (
    *(np.float16, np.float32, np.float64, np.longdouble, np.complex64, np.complex128),
    *(np.array, np.asarray, np.fromstring, np.frombuffer),
    *(decimal.Decimal, fractions.Fraction.__new__, json.loads, ast.literal_eval),
)
_LOADERS = (
    *(np.load, np.loadtxt, np.genfromtxt, np.fromfile, np.lib.npyio.NpzFile.__getitem__),
    *(json.load, Path.read_text, Path.read_bytes),
)


def noted(text: T, values: Sequence[Any]) -> T:
    """Give back the text of some values, marked if it shows an active number or marked text."""
    if _shows_export(values):
        text = state.tape.start_exports().mark(text, parts_of(values))
    return text


def passed_on(result: T, *sources: Any) -> T:
    """Give back the result of an operation on text, marked if one of its sources is."""
    exports = state.tape.exports
    return result if exports is None else exports.passed_on(result, sources)


def call_underived(f: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a function that gets no active value, and may get the text of one."""
    exports = state.tape.exports
    return f(*args, **kwargs) if exports is None else exports.call(f, args, kwargs)


def note_written(streams: Iterable[Any], values: Sequence[Any]) -> None:
    """Mark the files behind some streams, if the text of these values would be marked."""
    if _shows_export(values):
        for files in filter(None, map(files_in, streams)):
            state.tape.start_exports().mark_files(files)


def check_not_read_back(text: Any) -> None:
    """Raise if a text that is being parsed, or one in a container, is marked."""
    if _is_marked([text]):
        raise _refusal()


def _refusal() -> GradientError:
    return GradientError(
        f"{user_line()} reads back a number from a string or file into which a value that needs a "
        "gradient was written. Use the value itself. If it is meant as a constant, write out "
        "stop_gradient(value)."
    )


def _is_marked(values: Sequence[Any]) -> bool:
    exports = state.tape.exports
    return exports is not None and any(map(exports.carries, parts_of(values)))


def _shows_export(values: Sequence[Any]) -> bool:
    shown = [
        value for value in values if is_inexact(value) or is_container(value) or is_table(value)
    ]
    return involves_active(shown) or _is_marked(values)


def _is_path(file: Any) -> bool:
    return isinstance(file, str | bytes | os.PathLike)


def _has_marked_contents(exports: Exports, source: Any) -> bool:
    """A path is judged by its file, since a file may be named after a value that is not in it."""
    if _is_path(source):
        return exports.is_on_disk(source)
    return any(map(exports.carries, files_in(source) or parts_of([source])))


def _holds_a_number(result: Any) -> bool:
    if isinstance(result, np.ndarray):
        return result.dtype.kind in "fcV"
    if type(result) in (list, tuple, dict):
        return any(map(_holds_a_number, result.values() if type(result) is dict else result))
    return isinstance(result, numbers.Number) or is_table(result)


def _formatting(call: Function) -> Function:
    return lambda *args, **kwargs: noted(call(*args, **kwargs), (*args, *kwargs.values()))


def _following(call: Function) -> Function:
    return lambda *args, **kwargs: passed_on(call(*args, **kwargs), *args, *kwargs.values())


def _saving(call: Function, suffix: str) -> Function:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        result = call(*args, **kwargs)
        file, values = _split_off_file(args, kwargs)
        if not _is_path(file):
            note_written([file], values)
        elif (is_marked := _shows_export(values)) or state.tape.exports is not None:
            path = os.fsdecode(file).removesuffix(suffix) + suffix
            state.tape.start_exports().set_on_disk(path, is_marked)
        return result

    return stand_in


def _saving_a_table(call: Function) -> Function:
    def stand_in(table: Any, path_or_buf: Any = None, *args: Any, **kwargs: Any) -> Any:
        if path_or_buf is None:
            return noted(call(table, None, *args, **kwargs), (table,))
        return _saving(lambda file, _: call(table, file, *args, **kwargs), "")(path_or_buf, table)

    return stand_in


def _copying(call: Function) -> Function:
    def stand_in(src: Any, *args: Any, **kwargs: Any) -> Any:
        copy = call(src, *args, **kwargs)
        if (exports := state.tape.exports) is not None:
            exports.set_on_disk(copy, exports.is_on_disk(src))
        return copy

    return stand_in


def _logging(call: Function) -> Function:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        result = call(*args, **kwargs)
        logger = args[0] if args and isinstance(args[0], logging.Logger) else logging.root
        note_written(_streams_of(logger), args)
        return result

    return stand_in


def _streams_of(logger: logging.Logger | None) -> Iterable[Any]:
    while logger is not None:
        yield from (getattr(handler, "stream", None) for handler in logger.handlers)
        logger = logger.parent


def _parsing(call: Function) -> Function:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        result = call(*args, **kwargs)
        if state.tape.exports is not None and _holds_a_number(result):
            check_not_read_back((args, kwargs))
        return result

    return stand_in


def _loading(call: Function) -> Function:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        exports, (source, _) = state.tape.exports, _split_off_file(args, kwargs)
        if exports is None or not _has_marked_contents(exports, source):
            return call(*args, **kwargs)
        result = call(*args, **kwargs)
        if _holds_a_number(result):
            raise _refusal()
        return exports.mark(result)

    return stand_in


def _split_off_file(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, list[Any]]:
    if args:
        return args[0], [*args[1:], *kwargs.values()]
    name = next(
        (name for name in ("file", "filepath_or_buffer", "fname", "fp") if name in kwargs), ""
    )
    return kwargs.get(name), [value for key, value in kwargs.items() if key != name]


_GUARDS: dict[Any, Function] = {
    **dict.fromkeys(_FORMATTERS, _formatting),
    **{f: partial(_saving, suffix=suffix) for f, suffix in _SAVERS.items()},
    **dict.fromkeys(_COPIERS, _copying),
    **dict.fromkeys(_LOGGERS, _logging),
    **dict.fromkeys(_PARSERS, _parsing),
    **dict.fromkeys(_LOADERS, _loading),
}


_GUARDS_IN_PANDAS: dict[str, Function] = {
    "NDFrame.to_csv": _saving_a_table,
    **dict.fromkeys(["read_csv", "read_fwf", "read_table"], _loading),
}


def guarded(f: Any, handler: Function) -> Function:
    """The handler of a function, with a check around it if that function writes or reads text."""
    if f in _GUARDS:
        return _GUARDS[f](handler)  # type: ignore[no-any-return]
    if type(f) is FunctionType and package_of(home_of(f)) == "pandas":
        guard = _GUARDS_IN_PANDAS.get(f.__qualname__)
        return handler if guard is None else guard(handler)
    is_for_text = getattr(f, "__objclass__", None) is str or getattr(f, "__module__", None) == "re"
    return _following(handler) if is_for_text else handler
