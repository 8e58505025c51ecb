"""Values from outside the function: arguments, closures, globals, and what they hold.

Nothing is frozen. As each is first met, a line of Python is noted that will fetch it again at every
call, with a guard on all that the compiled code assumes. A user's names and values reach those
lines only through a table of constants.
"""

import dataclasses
import functools
import inspect
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from plait import ad, functors, rules
from plait.ad.engine import Transformed
from plait.rules.context import in_machine_code

from ... import _ir as code
from ..._ir import BOOL, F64, INT, Atom
from ..._ir.declined import Declined
from ..._ir.statements import Input
from .._complex.values import COMPLEX_DTYPES, Complex, as_pairs, from_pairs, separated
from .._numpy import memory
from .._numpy.values import DTYPES, Array, Number, ScalarType, lowering_for
from . import bits
from .heap import OUTSIDE
from .objects import (
    IMMUTABLE_TYPE,
    LONGEST_UNROLLED,
    Bound,
    Container,
    Outside,
    Path,
    Rows,
    check_as_tuple,
    is_functor,
    new_tuple,
)
from .plain_data import is_collection, is_member, is_record, owns

_PYTHON_NUMBERS = {float: F64, int: INT, bool: BOOL}
_LAYERS = ("plait.nn._", "plait.nn.losses.")
_FIXED = (type, ModuleType, np.ufunc, BuiltinFunctionType, type(None), type(Ellipsis))
_INTERPRETED = (
    *(rules.within_gradient, in_machine_code, dataclasses.replace),
    *(ad.grad, ad.value_and_grad, ad.jacobian, ad.hessian, ad.jvp, ad.hvp, ad.vmap),
    *(functors.fmap_trainables, functors.trainables),
)


@dataclasses.dataclass
class Fetched:
    """An input of the program, the Python that gives it, and the trainable leaf that it is.

    Attributes:
        gradient: For an array, Python for the leaf's gradient, around that of the input.
    """

    input: Input
    text: str
    leaf: Hashable | None
    value: Any
    gradient: str = "{}"


class Inputs:
    """The inputs of a program, and the Python that fetches and checks them.

    Attributes:
        leaves: For each path to a trainable leaf, a key that is the same for tied ones.
        names: The variable for each place in a differentiated argument that has been fetched.
    """

    def __init__(self, leaves: dict[Path, Hashable], *, pins_settings: bool = False) -> None:
        self.leaves, self._pins_settings = leaves, pins_settings
        self.lines: list[str] = []
        self.constants: dict[str, Any] = {}
        self._names: dict[int, str] = {}  # Of the constants, by identity.
        self.fetched: list[Fetched] = []
        self.names: dict[Path, str] = {}
        self._values: dict[Hashable, Any] = {}
        self._modules: dict[int, str] = {}
        self._guards: set[str] = set()
        self._holders: set[int] = set()  # The values whose contents are now being loaded.
        self._watched: set[type] = set()
        self._generators: dict[int, tuple[str, bits.Bits]] = {}
        self._arrays: dict[str, Any] = {}  # Those that do not train, by their variables.

    def constant(self, value: Any) -> str:
        """The name by which the fetching code knows an object."""
        name = self._names.setdefault(id(value), f"k{len(self.constants)}")
        self.constants[name] = value
        return name

    def refuse_if(self, condition: str) -> None:
        if condition not in self._guards:
            self._guards.add(condition)
            self.lines.append(f"if {condition}: return NotImplemented")

    def keep_equal(self, text: str, keys: tuple[Any, ...]) -> None:
        """Tie the rule to a tuple of values. ``==`` alone would take 1 for True, or for 1.0."""
        if not all(type(key) is str for key in keys):
            text, keys = f"{self.constant(_exactly)}({text})", _exactly(keys)
        self.refuse_if(f"{text} != {self.constant(keys)}")

    @contextmanager
    def pinning(self) -> Iterator[None]:
        """Tie the rule to the value of each flag and small integer that is first loaded here."""
        was_pinning, self._pins_settings = self._pins_settings, True
        try:
            yield
        finally:
            self._pins_settings = was_pinning

    def watch(self, cls: type) -> None:
        """Tie the rule to what a class inherits, and to the name and type of each attribute.

        That settles which hooks Python runs, and what is a method or a property. The attributes'
        values are fetched where they are used, so they may change.
        """
        changeable = [base for base in cls.__mro__ if not base.__flags__ & IMMUTABLE_TYPE]
        if not changeable or cls in self._watched:
            return
        self._watched.add(cls)
        self.refuse_if(f"{self.constant(cls)}.__mro__ is not {self.constant(cls.__mro__)}")
        for found in map(vars, changeable):
            outline = self.constant([*found, *map(type, found.values())])
            live, values = self.constant(found.keys()), self.constant(found.values())
            self.refuse_if(f"[*{live}, *map(type, {values})] != {outline}")

    def load(self, text: str, example: Any, path: Path = None) -> Any:
        """The value that an expression gives, judging its type by what it gives now."""
        if text not in self._values:
            if id(example) in self._holders:
                raise Declined(f"a {type(example).__name__} holds itself")
            self._holders.add(id(example))
            name = self.names[path] = f"v{len(self.lines)}"
            self.lines.append(f"{name} = {text}")
            try:
                with code.outermost():
                    self._values[text] = self._classify(Outside(example, name, path))
            finally:
                self._holders.remove(id(example))
        return self._values[text]

    def _classify(self, found: Outside) -> Any:
        example, name, cls = found.example, found.name, type(found.example)
        if isinstance(example, _FIXED) or is_member(example) or _is_known_function(example):
            if isinstance(getattr(example, "__self__", None), np.ufunc):  # Made anew each time.
                self.refuse_if(f"{name} != {self.constant(example)}")
            else:
                self.refuse_if(f"{name} is not {self.constant(example)}")
            if is_member(example):
                self.watch(cls)
            return example
        self.refuse_if(f"type({name}) is not {self.constant(cls)}")
        self.watch(cls)
        is_setting = self._pins_settings and cls in (int, bool) and abs(example) <= LONGEST_UNROLLED
        if is_setting or cls is str or isinstance(example, np.dtype):
            self.refuse_if(f"{name} != {self.constant(example)}")
            return example
        if cls in _PYTHON_NUMBERS or (isinstance(example, np.generic) and example.dtype in DTYPES):
            return self._number(found)
        if cls in (complex, np.complex64, np.complex128) or (
            cls is np.ndarray and example.dtype in COMPLEX_DTYPES
        ):
            return self._complex(found)
        if cls is np.ndarray:
            return self._array(found)
        if cls is np.memmap and found.path is None:
            return self._mapped_file(found)
        if cls is np.random.Generator and bits.is_known(example.bit_generator):
            return self._bits(found)
        if cls is MethodType:
            return Bound(self.member(found, "__func__"), (self.member(found, "__self__"),))
        if cls is Transformed and example.kind != "checkpoint":
            kind, f, settings = (self.member(found, x) for x in ("kind", "function", "settings"))
            return Bound(f"ad.{kind}", (f, *settings))
        if isinstance(example, functools.partial) and cls.__call__ is functools.partial.__call__:
            keywords = self.member(found, "keywords").items
            return Bound(self.member(found, "func"), self.member(found, "args"), keywords)
        if cls is slice:
            return slice(*[self.member(found, part) for part in ("start", "stop", "step")])
        if cls is list and found.path is None and (rows := self._rows(found)) is not None:
            return rows
        return self._container(found)

    def _register(self, found: Outside, given: Input, text: str, value: Any) -> Any:
        leaf = self.leaves.get(found.path)
        given.is_trainable = leaf is not None
        if given.is_trainable and given.shape:
            given.gradient = given.atom.derivative()
        if leaf is None or leaf not in self._values:
            self.fetched.append(Fetched(given, text, leaf, value))
        return value if leaf is None else self._values.setdefault(leaf, value)

    def _number(self, found: Outside) -> Any:
        example, text = found.example, found.name
        if type(example) in _PYTHON_NUMBERS:
            value = Number(Atom(_PYTHON_NUMBERS[type(example)]), ScalarType.PYTHON)
        else:
            is_boxed = isinstance(example, np.ndarray)
            value = Number(Atom(example.dtype), ScalarType.BOXED if is_boxed else ScalarType.NUMPY)
            text = f"{text}.item()" if is_boxed or example.dtype == BOOL else text
        if type(example) is int:
            if abs(example) >= 2**62:
                raise Declined("an integer is too large for 64 bits")
            self.refuse_if(f"not {-(2**62)} < {text} < {2**62}")
            value.atom.example = example

        def pin() -> Any:
            pinned = np.asarray(example).item()
            if isinstance(pinned, float):
                self.keep_equal(f"(float({text}),)", (pinned,))
            else:
                self.refuse_if(f"{text} != {self.constant(pinned)}")
            return pinned

        value.pin = None if found.path in self.leaves else pin
        return self._register(found, Input(value.atom), text, value)

    def _array(self, found: Outside) -> Any:
        example, name = found.example, found.name
        self.refuse_if(f"{name}.dtype != {self.constant(example.dtype)}")
        self.refuse_if(f"{name}.ndim != {example.ndim}")
        if example.dtype not in DTYPES:
            return found
        if found.path not in self.leaves:
            self._arrays[name] = example
        if not example.ndim:
            return self._number(found)
        given = Input(Atom(example.dtype, is_pointer=True), tuple(map(code.natural, example.shape)))
        return self._register(found, given, name, memory.contiguous(given.atom, given.shape))

    def _complex(self, found: Outside) -> Complex:
        """The program is given real pairs, and takes them apart as it starts."""
        example, name, count = found.example, found.name, len(self.fetched)
        if type(example) is np.ndarray:  # A real array would pass for pairs, of one number each.
            self.refuse_if(f"{name}.dtype != {self.constant(example.dtype)}")
        pairs = self.load(f"{self.constant(as_pairs)}({name})", as_pairs(example), found.path)
        self.names[found.path] = name
        scalar_types = {complex: ScalarType.PYTHON, np.ndarray: ScalarType.BOXED}
        scalar_type = scalar_types.get(type(example), ScalarType.NUMPY)
        for fetched in self.fetched[count:]:
            fetched.gradient = f"{self.constant(from_pairs)}({{}}, {self.constant(scalar_type)})"
        if pairs.pointer not in self._values:
            state = code.builder()
            was_tracking, state.is_tracking = state.is_tracking, True
            value = self._values[pairs.pointer] = separated(pairs, scalar_type)
            state.is_tracking = was_tracking
            for part in value.parts if value.ndim and found.path not in self.leaves else ():
                memory.freeze(
                    memory.in_memory(part), "a complex array of the caller's is written to"
                )
        return self._values[pairs.pointer]  # type: ignore[no-any-return]

    def _mapped_file(self, found: Outside) -> Any:
        """A write would copy the whole file, so it is left to the general tier."""
        array = self.load(f"{self.constant(np.asarray)}({found.name})", np.asarray(found.example))
        return dataclasses.replace(array, is_read_only=True) if isinstance(array, Array) else found

    def _bits(self, found: Outside) -> bits.Bits:
        """Generators that share their bits now must always do so. Others are checked as arrays."""
        source, text = found.example.bit_generator, f"{found.name}.bit_generator"
        if id(source) in self._generators:
            first, shared = self._generators[id(source)]
            self.refuse_if(f"{text} is not {first}")
            return shared
        self.refuse_if(f"type({text}) is not {self.constant(type(source))}")
        state = self.load(f"{self.constant(bits.state_of)}({text})", bits.state_of(source))
        self._generators[id(source)] = text, (made := bits.Bits(type(source), *state))
        return made

    def keep_apart(self, written: Fetched) -> None:
        """An array of rank 0 is read once, so it must be no view of one that is written to."""
        for name, example in self._arrays.items():
            if example.ndim:
                continue
            if np.may_share_memory(example, self._arrays[written.text]):
                raise Declined("an array is written to, and a view of it of rank 0 is read")
            self.refuse_if(f"{self.constant(np.may_share_memory)}({name}, {written.text})")

    def keep_untied(self, atoms: set[Atom]) -> None:
        """Two inputs may be one array, though the program is given a number or a copy for each."""
        texts = [x.text.removesuffix(".item()") for x in self.fetched if x.input.atom in atoms]
        names = [name for name in texts if name in self._arrays]
        if len({id(self._arrays[name]) for name in names}) < len(names):
            raise Declined("an argument that is differentiated holds one array twice")
        if len(names) > 1:
            identities = ", ".join(f"id({name})" for name in names)
            self.refuse_if(f"len({{{identities}}}) != {len(names)}")

    def keep_contiguous(self, written: Fetched) -> None:
        """A write goes through `ravel` to its operand only if that has no gaps."""
        if not self._arrays[written.text].flags.c_contiguous:
            raise Declined("a strided array is written to, of which `ravel` may have made a copy")
        self.refuse_if(f"not {written.text}.flags.c_contiguous")

    def _rows(self, found: Outside) -> Rows | None:
        """A list of numbers is data, whose length may change. A few integers may be a shape."""
        types = set(map(type, found.example))
        are_indices = types in ({int}, {np.int64}) and len(found.example) > 8
        if types not in ({float}, {np.float64}) and not are_indices:
            return None
        self.refuse_if(f"set(map(type, {found.name})) != {self.constant(types)}")
        text = f"{self.constant(np.array)}({found.name})"
        array = self.load(text, np.array(found.example))
        if not isinstance(array, Array):
            return None
        scalar_type = ScalarType.PYTHON if types <= {float, int} else ScalarType.NUMPY
        return Rows(array, array.shape[0], scalar_type, OUTSIDE)

    def _container(self, found: Outside) -> Any:
        example, name, cls = found.example, found.name, type(found.example)
        if is_record(example):
            return self._attributes(found)
        if is_functor(cls):  # Most code reads few of a model's attributes.
            return dataclasses.replace(found, opened=lambda: self._attributes(found))
        if not is_collection(example) or len(example) > LONGEST_UNROLLED:
            return found
        if cls is dict:
            self.keep_equal(f"tuple({name})", tuple(example))
            return Container(dict, {key: self.item(found, key) for key in example}, OUTSIDE)
        check_as_tuple(example, ("__len__", "__getitem__"))
        self.refuse_if(f"len({name}) != {len(example)}")
        items = [
            self.load(f"{name}[{at}]", example[at], _below(found.path, key))
            for at, key in enumerate(getattr(cls, "_fields", range(len(example))))
        ]
        return (
            Container(list, dict(enumerate(items)), OUTSIDE)
            if cls is list
            else new_tuple(cls, items)
        )

    def _attributes(self, found: Outside) -> Container:
        names = tuple(vars(found.example))
        if not all(owns(found.example, name) for name in names):
            raise Declined(f"reading the attributes of {found.description} runs its code")
        self.refuse_if(f"tuple(vars({found.name})) != {self.constant(names)}")
        items = {name: self.member(found, name) for name in names}
        return Container(type(found.example), items, OUTSIDE)

    def item(self, found: Outside, key: Any) -> Any:
        text = f"{found.name}[{self.constant(key)}]"
        return self.load(text, found.example[key], _below(found.path, key))

    def member(self, found: Outside, name: str) -> Any:
        """An attribute whose reading runs no code of the user's."""
        text = f"getattr({found.name}, {self.constant(name)})"
        return self.load(text, getattr(found.example, name), _below(found.path, name))

    def fixed(self, example: Any) -> Outside:
        """A module, class or function that is already guarded."""
        return Outside(example, self.constant(example))

    def variable(self, function: Outside, name: str) -> Any:
        """A variable of a function's closure or module, or a builtin."""
        f, key = function.example, self.constant(name)
        if name in f.__code__.co_freevars:
            at = f.__code__.co_freevars.index(name)
            try:
                example = f.__closure__[at].cell_contents
            except ValueError:
                raise Declined(f"the variable {name!r} has no value") from None
            return self.load(f"{function.name}.__closure__[{at}].cell_contents", example)
        if name in f.__globals__:
            first = self._modules.setdefault(id(f.__globals__), function.name)
            if first != function.name:  # So that an array which both use is one input.
                self.refuse_if(f"{function.name}.__globals__ is not {first}.__globals__")
            return self.load(f"{first}.__globals__[{key}]", f.__globals__[name])
        if name not in f.__builtins__:
            raise Declined(f"the name {name!r} is not defined")
        self.refuse_if(f"{key} in {function.name}.__globals__")
        return f.__builtins__[name]


def _below(path: Path, key: Hashable) -> Path:
    return None if path is None else (*path, key)


def _exactly(value: Any) -> tuple[Any, ...]:
    """Something that differs for values of two types, and for zeros of two signs."""
    if isinstance(value, tuple):
        return type(value), *map(_exactly, value)
    return type(value), repr(value) if isinstance(value, float | complex | np.inexact) else value


def _is_known_function(example: Any) -> bool:
    if not callable(example):
        return False
    if any(example is f for f in _INTERPRETED) or is_of_the_layers(example):
        return True
    if example is np.random.default_rng or rules.rule_for(example) is not None:
        return True
    is_routine = inspect.isroutine(example) and not isinstance(example, MethodType)
    return is_routine and lowering_for(example) is not None


def is_of_the_layers(f: Any) -> bool:
    """Tell a function or a method of `plait.nn` that holds nothing of the user's."""
    if type(f) is not FunctionType or not str(f.__globals__.get("__name__")).startswith(_LAYERS):
        return False
    return f.__code__.co_freevars in ((), ("__class__",))
