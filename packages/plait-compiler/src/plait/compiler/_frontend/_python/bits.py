"""The stream of random bits behind a `np.random.Generator`.

A generator's state is given to a program as arrays that view its memory. So it is treated as any
array that is written to: the run works on a copy, which is stored only if the run finishes. NumPy's
own samplers take the bits, so the numbers are NumPy's.
"""

import ctypes
import functools
import itertools
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _ir as code
from ..._ir import INT, Atom, DType
from ..._ir import statements as ir
from ..._ir.declined import Declined
from .._numpy import memory
from .._numpy.values import DTYPES, Array, Computed, Numeric, ScalarType
from . import effects
from .effects import Kept, kept

# The words of the record that a sampler is given: the 256 bits of a PCG generator, the address of
# those, 32 bits that are left from an earlier draw, and the `bitgen_t` of NumPy's C interface.
_CORE, _ADDRESS, _SPARE, _BITGEN, _WORDS = 0, 4, 5, 6, 11
_KINDS: tuple[Any, ...] = (np.random.PCG64, np.random.PCG64DXSM)

Words = NDArray[np.int64]


def _view(address: int, count: int, owner: object) -> Words:
    words: Any = (ctypes.c_int64 * count).from_address(address)
    words.owner = owner
    return np.frombuffer(words, np.int64)


def state_of(bits: Any) -> tuple[Words, Words]:
    """Views of a bit generator's 256 bits, and of the word that holds its spare ones."""
    header = _view(bits.ctypes.state_address, 2, bits)
    return _view(int(header[0]), _ADDRESS, bits), header[1:]


def is_known(bits: Any) -> bool:
    """Tell a bit generator whose whole state `state_of` finds."""
    has_wide_addresses = ctypes.sizeof(ctypes.c_void_p) == INT.itemsize
    return has_wide_addresses and any(_can_copy(kind) and type(bits) is kind for kind in _KINDS)


@functools.cache
def _can_copy(kind: Callable[[int], Any]) -> bool:
    source, target = kind(1), kind(2)
    np.random.Generator(source).random(dtype=np.float32)
    for new, old in zip(state_of(source), state_of(target), strict=True):
        old[:] = new
    return bool(source.state == target.state)


@functools.cache
def _sampler(name: str) -> ir.Foreign | None:
    """A function that NumPy offers to C. Its builds for some systems do not export them."""
    library = ctypes.CDLL(sys.modules[np.random.Generator.random.__module__].__file__)
    if (function := getattr(library, name, None)) is None:
        return None
    return ir.Foreign(name, ctypes.cast(function, ctypes.c_void_p).value or 0)


class Bits(Computed):
    """A generator, as a program holds it."""

    description = "a random generator"

    def __init__(self, kind: type, core: Array, spare: Array) -> None:
        self._kind, self._record = kind, memory.allocate([code.const(_WORDS)], INT)
        self._words = [(core.element(code.const(at)), _CORE + at) for at in range(_ADDRESS)]
        self._words.append((spare.element(code.ZERO), _SPARE))
        self._call_back("make a generator", (), self._link)

    @classmethod
    def seeded(cls, seed: Any) -> "Bits":
        """Do as `np.random.default_rng` does."""

        def sow(_: effects.Run, record: Words, seed: Any) -> Sequence[int]:
            record[:_ADDRESS], record[_SPARE : _SPARE + 1] = state_of(np.random.PCG64(seed))
            return ()

        bits = cls(np.random.PCG64, *[memory.filled([code.const(n)], INT) for n in (_ADDRESS, 1)])
        bits._call_back("seed a generator", (seed,), sow)
        bits._store()
        return bits

    def _link(self, _: effects.Run, record: Words) -> Sequence[int]:
        model, start = _idle(self._kind)[0].bit_generator, record.ctypes.data
        record[_BITGEN:] = _view(model.ctypes.bit_generator.value, _WORDS - _BITGEN, model)
        record[_ADDRESS], record[_BITGEN] = start, start + _ADDRESS * INT.itemsize
        return ()

    def _call_back(
        self, name: str, args: Any, action: Callable[..., Sequence[int]], *results: Atom
    ) -> None:
        given = Kept(lambda *parts: parts, (self._record, *map(kept, args)))
        written = (self._record.pointer,)
        effects.call_back(name, given, lambda run, x: action(run, *x), results, written)

    def _load(self) -> None:
        for word, at in self._words:
            code.write(self._record.element(code.const(at)), code.read(word), overwrites=True)

    def _store(self) -> None:
        for word, at in self._words:
            code.write(word, code.read(self._record.element(code.const(at))), overwrites=True)

    def sampled(
        self, name: str, shape: Sequence[Atom], dtype: DType, bounds: Sequence[Atom] = ()
    ) -> Array | None:
        """Fill an array by one of NumPy's samplers, without calling Python, if it is exported."""
        if (sampler := _sampler(name)) is None:
            return None
        result = memory.allocate(shape, dtype)
        with code.untracked():
            self._load()
            source = self._record.element(code.const(_BITGEN))
            is_masked = [code.ZERO] if bounds else []  # Only the legacy generator masks.
            settings = *bounds, code.product(shape), *is_masked
            args: tuple[Atom | ir.View, ...] = (source, *settings, result.element())
            code.emit(ir.Call(sampler, args, (self._record.pointer, result.pointer)))
            self._store()
        return result

    def drawn(self, method: str, /, *args: Any, like: Any = None, **kwargs: Any) -> Numeric:
        """Call a method in Python. Without ``like``, the result's type is found by trial."""
        if "out" in kwargs:
            raise Declined("a draw with `out` is outside the native subset")
        names, kind = [*kwargs], self._kind

        def call(generator: Any, args: Any, values: Any) -> Any:
            named = dict(zip(names, values, strict=True))
            return getattr(generator, method)(*args, **named)

        def draw(run: effects.Run, record: Words, *given: Any) -> Sequence[int]:
            generator, core, spare = _idle(kind)
            core[:], spare[:] = record[:_ADDRESS], record[_SPARE]
            result = np.asarray(call(generator, *given))
            if (result.dtype, result.ndim) != (example.dtype, example.ndim):
                raise TypeError(f"{method} gave another type of result than was foreseen.")
            record[:_ADDRESS], record[_SPARE : _SPARE + 1] = core, spare
            run.kept.append(result)
            return result.shape

        def store(run: effects.Run, target: NDArray[Any]) -> Sequence[int]:
            target[...] = run.kept.pop()
            return ()

        given = (*args,), (*kwargs.values(),)
        first = _example(lambda x: call(_idle(kind)[0], *x), kept(given)) if like is None else like
        example = np.asarray(first)
        if example.dtype not in DTYPES:
            raise Declined(f"this draw gives numbers of type {example.dtype}")
        shape = [code.natural() for _ in example.shape]
        with code.untracked():
            self._load()
            self._call_back(method, given, draw, *shape)
            self._store()
            result = memory.allocate(shape, example.dtype)
            effects.call_back(method, Kept(lambda x: x, (result,)), store, (), (result.pointer,))
        if isinstance(first, np.ndarray):
            return memory.strong(memory.loaded(result), ScalarType.BOXED)
        is_numpy = isinstance(first, np.generic)
        return memory.strong(
            memory.loaded(result), ScalarType.NUMPY if is_numpy else ScalarType.PYTHON
        )


def _example(call: Callable[[Any], Any], given: Kept) -> Any:
    """What a draw gives for parameters of these types, with any values that it accepts."""
    for integers in (itertools.repeat(2), itertools.count(1), itertools.count(64, -1)):
        with suppress(ValueError):
            return call(given.sample(0.5, integers))
    raise Declined("the type of this draw cannot be foreseen")


_own = threading.local()


def _idle(kind: type) -> Any:
    """A generator for this thread to put any state in, and views of that. A new one is slow."""
    if (found := vars(_own).get(kind.__name__)) is None:
        bits = kind(0)
        found = vars(_own)[kind.__name__] = np.random.Generator(bits), *state_of(bits)
    return found
