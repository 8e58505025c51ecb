"""How the Python functions of each module are treated."""

import enum
import functools
from collections.abc import Iterable
from types import FunctionType
from typing import Any

import numpy as np

from plait import ad, devices, functors, rules
from plait.ad import engine as ad_engine
from plait.functors.origins import home_of, is_library, is_plaits
from plait.rules import engine as rules_engine
from plait.rules.arrays import is_basic_index


class Treatment(enum.Enum):
    DERIVE = "always derived"
    LIBRARY = "derived when its arguments lead to an active value, or to the user's code"
    OPAQUE = "refused an active value, as compiled code is"
    LEAVE = "run as it is, since it computes nothing that a gradient could flow through"


_ANOTHER_THREAD = (
    "Cached cannot follow a value into another thread or process. Do the work in this thread or "
    "with a ThreadPoolExecutor, or wrap the value in stop_gradient."
)
_TEXT = "No gradient flows through text or bytes. Wrap the value in stop_gradient."

# The packages that are opaque, and what to do about it.
_OPAQUE = {
    **dict.fromkeys(["asyncio", "multiprocessing", "queue", "subprocess"], _ANOTHER_THREAD),
    **dict.fromkeys(["concurrent.futures.process", "threading"], _ANOTHER_THREAD),
    **dict.fromkeys(["json", "pickle", "shelve"], _TEXT),
    "numba": "It runs as machine code. Give it a rule with @plait.rules.rrule.",
    "plait.tracker": "Engines do not nest in each other: use the same backend throughout.",
}
_ADVICE = {
    **_OPAQUE,
    "pandas": "This part of pandas cannot be followed. Do it on float columns, or in NumPy.",
}
_PRINTING = np.set_printoptions.__globals__["__name__"]  # NumPy's module has no public name.
_LEFT = (
    *("logging", "pprint", "traceback", "warnings", _PRINTING),  # They make text.
    *("numpy.testing", "_pytest.python_api"),  # They compare.
    *("importlib", "abc", "re"),
    *("plait.cached", "plait.functors", "plait.rules._source"),
)
_HERE = __package__.rpartition(".")[0]
_DERIVED = [
    f"{_HERE}.{name}"
    for name in (
        "_record._backward",
        "_record._crossing",
        "_record._forward",
        "_substitutes",
        "_stand_ins._draws",
    )
]

_MAPS = (functors.fmap, functors.fmap_with_path, functors.fmapstructure)
_QUESTIONS = (
    *(devices.device_of, devices.unwrap, rules.rule_for, rules.within_gradient),
    *(rules_engine.is_active, is_basic_index, rules_engine.level_of),
    *(rules_engine.name_of, rules_engine.user_line),
    *(ad_engine.resolve_backend, ad_engine.warn_unused),
)
_DEFINITIONS = (rules.primitive, rules.rrule, rules.scalar_rule, rules.composite)
_TRANSFORMS = (ad.grad, ad.value_and_grad)  # Each only makes a function, derived in its turn.
_BY_FUNCTION: dict[Any, Treatment] = {
    **dict.fromkeys(_MAPS, Treatment.DERIVE),
    **dict.fromkeys((*_QUESTIONS, *_DEFINITIONS, *_TRANSFORMS), Treatment.LEAVE),
}


def treatment_of(f: FunctionType) -> Treatment:
    """How a Python function that has no rule is to be called."""
    treatment = Treatment.LEAVE if rules_engine.is_inspection(f) else _BY_FUNCTION.get(f)
    if treatment is None:
        module = home_of(f)
        treatment = _of_module(module)
        if treatment is Treatment.LEAVE and f.__closure__ and not is_plaits(module):
            return Treatment.LIBRARY  # It may be a decorator's wrapper around the user's function.
    return treatment


def advice_for(module: str) -> str | None:
    """What to do when a module's code is refused an active value, if a rule is not the answer."""
    package = _within(module, _ADVICE)
    return package and _ADVICE[package]


def _within(module: str, packages: Iterable[str]) -> str | None:
    """The first of some packages that a module is, or is inside."""
    return next((name for name in packages if f"{module}.".startswith(f"{name}.")), None)


@functools.lru_cache(maxsize=4096)
def _of_module(module: str) -> Treatment:
    if module in _DERIVED or not (
        is_library(module) or is_plaits(module) or module == "_pytest.python_api"
    ):
        return Treatment.DERIVE
    if _within(module, _LEFT):
        return Treatment.LEAVE
    if _within(module, _OPAQUE):
        return Treatment.OPAQUE
    return Treatment.LIBRARY if is_library(module) else Treatment.DERIVE
