"""Numbers that leave as text or in a file. They carry no gradient, so must not be read back.

Nothing ties a text to the value that it was made from, so such a number is known by its digits.
"""

import ast
import decimal
import fractions
import itertools
import json
import math
import pprint
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from plait.rules import GradientError
from plait.rules.engine import user_line

from .._record._reach import involves_active
from .._record._tape import state
from .._record._values import SCALARS

Function = Callable[..., Any]

_NUMERAL = re.compile(r"\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+")
_INTEGER = re.compile(r"\A\s*-?(\d+)\s*\Z")  # Only alone, or a count would pass for a value.
_SAMPLE = 1000  # The first so many numbers of a large array are enough to know it by.

_FORMATTERS = (
    *(np.array2string, np.array_repr, np.array_str, pprint.pformat),
    *(np.format_float_positional, np.format_float_scientific),
)
_SAVERS = (np.save, np.savetxt, np.savez, np.savez_compressed)
_PARSERS = (
    *(np.array, np.asarray, np.float32, np.float64, decimal.Decimal, fractions.Fraction.__new__),
    *(json.loads, ast.literal_eval),
)
_LOADERS = (
    *(np.load, np.loadtxt, np.genfromtxt, np.fromfile, np.fromstring, json.load),
    np.lib.npyio.NpzFile.__getitem__,
)


def note_exported(exported: Any) -> None:
    """Remember the numbers in a text or array that was made from active values."""
    state.tape.exported.update(itertools.islice(_numbers_in(exported), _SAMPLE))


def check_not_read_back(source: Any, *, only_text: bool = True) -> None:
    """Raise if the numbers in some text, or else in some data, were exported from active values."""
    exported = state.tape.exported
    if not exported:
        return
    numbers = list(itertools.islice(_numbers_in(source, only_text=only_text), _SAMPLE))
    known = [number for number in numbers if number in exported]
    # Among others, one with few digits may be there by chance.
    if known and (len(known) == len(numbers) or any(float(f"{n:.7g}") != n for n in known)):
        raise GradientError(
            f"{user_line()} reads back {known[0]}, which was a value that needs a gradient before "
            "it became text or a file. Use the value itself, or write out stop_gradient(value)."
        )


def _numbers_in(value: Any, *, only_text: bool = False) -> Iterator[float]:
    """The magnitude of each finite number in a text or an array, or in containers of them."""
    if isinstance(value, str | bytes):
        text = value if isinstance(value, str) else value.decode("latin-1")
        yield from map(float, _NUMERAL.findall(text) or _INTEGER.findall(text))
    elif isinstance(value, float | np.floating):
        if not only_text and math.isfinite(value):
            yield abs(float(value))
    else:
        for part in _parts_of(value, only_text):
            yield from _numbers_in(part, only_text=only_text)


def _parts_of(value: Any, only_text: bool) -> list[Any]:
    if isinstance(value, np.ndarray) and value.dtype.kind in ("SU" if only_text else "SUf"):
        return [*np.asarray(value).flat[:_SAMPLE]]
    if type(value) is dict:
        return [*itertools.islice(value.values(), _SAMPLE)]
    if type(value) not in (list, tuple) or (only_text and SCALARS.issuperset(map(type, value))):
        return []
    return [*value[:_SAMPLE]]


def _formatting(call: Function) -> Function:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        text = call(*args, **kwargs)
        if involves_active((*args, *kwargs.values())):
            note_exported(text)
        return text

    return stand_in


def _saving(call: Function) -> Function:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        for value in (*args, *kwargs.values()):
            if involves_active((value,)):
                note_exported(value)
        return call(*args, **kwargs)

    return stand_in


def _parsing(call: Function) -> Function:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        check_not_read_back(args)
        return call(*args, **kwargs)

    return stand_in


def _loading(call: Function) -> Function:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        data = call(*args, **kwargs)
        check_not_read_back(data, only_text=False)
        return data

    return stand_in


_GUARDS: dict[Any, Function] = {
    **dict.fromkeys(_FORMATTERS, _formatting),
    **dict.fromkeys(_SAVERS, _saving),
    **dict.fromkeys(_PARSERS, _parsing),
    **dict.fromkeys(_LOADERS, _loading),
}


def guarded(f: Any, handler: Function) -> Function:
    """The handler of a function, with a check around it if that function writes or reads text."""
    return _GUARDS[f](handler) if f in _GUARDS else handler
