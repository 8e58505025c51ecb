"""Numbers that leave as text or in a file. They carry no gradient, so must not be read back.

Nothing ties a text to the value that it was made from, so such a number is known by its digits.
"""

import ast
import collections
import decimal
import fractions
import gc
import itertools
import json
import math
import pprint
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from plait.rules import GradientError
from plait.rules.engine import user_line

from .._record._reach import involves_active
from .._record._tape import state
from .._record._values import SCALARS, is_container, is_inexact

Function = Callable[..., Any]
_Number = str | float

_NUMERAL = re.compile(r"\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+")
_INTEGER = re.compile(r"\A\s*-?(\d+)\s*\Z")  # Only alone, or a count would pass for a value.
_SAMPLE = 1000  # The first so many numbers of a large array are enough to know it by.
_DIGITS = 6

_FORMATTERS = (
    *(np.array2string, np.array_repr, np.array_str, pprint.pformat),
    *(np.format_float_positional, np.format_float_scientific),
)
_SAVERS = (np.save, np.savetxt, np.savez, np.savez_compressed)
_PARSERS = (
    *(np.float32, np.float64, decimal.Decimal, fractions.Fraction.__new__),
    *(json.loads, ast.literal_eval),
)
_LOADERS = (
    *(np.load, np.loadtxt, np.genfromtxt, np.fromfile, np.fromstring, json.load),
    np.lib.npyio.NpzFile.__getitem__,
)


def note_shown(text: Any, values: Iterable[Any]) -> None:
    """Remember the numerals in a text, or an array of texts, that stand for active ``values``.

    The other short ones are constants, or are rounded so far that their gradient is truly zero.
    """
    numerals = _sample(_numbers_in(text, only_text=True))
    if not all(map(_is_long, numerals)):
        active = {f"{number:.{_DIGITS}g}" for number in _sample(_active_numbers(values))}
        numerals = [n for n in numerals if _is_long(n) or f"{float(n):.{_DIGITS}g}" in active]
    state.tape.exported.update(numerals, map(float, numerals))


def check_not_read_back(source: Any, *, only_text: bool = True) -> None:
    """Raise if the numbers in some text, or else in some data, were exported from active values."""
    exported = state.tape.exported
    if not exported:
        return
    numbers = _sample(_numbers_in(source, only_text=only_text))
    # A short numeral must be spelt as it was written, or "0.500" would forbid a setting of "0.5".
    known = [n for n in numbers if n in exported or (_is_long(n) and float(n) in exported)]
    # Among others, one with few digits may be there by chance.
    if known and (len(known) == len(numbers) or any(_is_long(float(n)) for n in known)):
        raise GradientError(
            f"{user_line()} reads back {known[0]}, which was a value that needs a gradient before "
            "it became text or a file. Use the value itself. If it is meant as a constant, or the "
            "two are equal by chance, write out stop_gradient(value)."
        )


def _sample(numbers: Iterator[_Number]) -> list[_Number]:
    return list(itertools.islice(numbers, _SAMPLE))


def _is_long(number: _Number) -> bool:
    """Tell whether a number has too many digits to be met again by chance."""
    if isinstance(number, float):
        return float(f"{number:.{_DIGITS}g}") != number
    return len(number.partition("e")[0].replace(".", "").lstrip("0")) > _DIGITS


def _active_numbers(values: Iterable[Any]) -> Iterator[_Number]:
    pending, seen = collections.deque(values), set()
    while pending:
        value = pending.popleft()
        if is_inexact(value) and involves_active((value,)):
            yield from _numbers_in(value)
        elif is_container(value) and id(value) not in seen:
            seen.add(id(value))
            pending.extend(gc.get_referents(value))  # Its items, with no method of the user's run.


def _numbers_in(value: Any, *, only_text: bool = False) -> Iterator[_Number]:
    """Each numeral in a text, or finite magnitude in an array, or in containers of them."""
    if isinstance(value, str | bytes):
        text = value if isinstance(value, str) else value.decode("latin-1")
        yield from _NUMERAL.findall(text) or _INTEGER.findall(text)
    elif isinstance(value, float | np.floating):
        if not only_text and math.isfinite(value):
            yield abs(float(value))
    else:
        for part in _parts_of(value, only_text):
            yield from _numbers_in(part, only_text=only_text)


def _parts_of(value: Any, only_text: bool) -> list[Any]:
    if isinstance(value, complex | np.complexfloating):
        return [value.real, value.imag]
    if isinstance(value, np.ndarray) and value.dtype.kind in ("SU" if only_text else "SUfc"):
        return [*np.asarray(value).flat[:_SAMPLE]]
    if type(value) is dict:
        return [*itertools.islice(value.values(), _SAMPLE)]
    if type(value) not in (list, tuple) or (only_text and SCALARS.issuperset(map(type, value))):
        return []
    return [*value[:_SAMPLE]]


def _formatting(call: Function) -> Function:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        text = call(*args, **kwargs)
        if involves_active(values := (*args, *kwargs.values())):
            note_shown(text, values)
        return text

    return stand_in


def _saving(call: Function) -> Function:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        for value in (*args, *kwargs.values()):
            if involves_active((value,)):
                state.tape.exported.update(_sample(_numbers_in(value)))
        return call(*args, **kwargs)

    return stand_in


def _parsing(call: Function) -> Function:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        check_not_read_back(args)
        return call(*args, **kwargs)

    return stand_in


def _converting(call: Function) -> Function:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        array = call(*args, **kwargs)
        # With no dtype, text stays text.
        if (len(args) > 1 or "dtype" in kwargs) and array.dtype.kind in "fc":
            check_not_read_back(args)
        return array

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
    **dict.fromkeys((np.array, np.asarray), _converting),
    **dict.fromkeys(_LOADERS, _loading),
}


def guarded(f: Any, handler: Function) -> Function:
    """The handler of a function, with a check around it if that function writes or reads text."""
    return _GUARDS[f](handler) if f in _GUARDS else handler
