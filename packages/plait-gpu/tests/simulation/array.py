"""An array that is as hard to please as CuPy's, and that computes with NumPy.

Which functions, methods and keywords exist is read from the installed CuPy. Its other ways are
written out here: it will not mix with host arrays, its reductions give arrays, and indices wrap.
"""

import collections
import functools
import inspect
import operator
import sys
from types import SimpleNamespace

import cupy
import numpy as np

# How often a card would have made the host wait, and how many of those waits fetched an array.
traffic = collections.Counter()

# The shape of each array that the host has sent.
uploads = []

# The size of their result, or their own checks, depend on the data.
WAITING = {"nonzero", "flatnonzero", "argwhere", "unique", "compress", "extract", "bincount"}
WAITING |= {"trim_zeros", "histogram", "choose", "delete", "shares_memory"}
TAKING_ANYTHING = {"result_type", "may_share_memory", "array", "asarray"}
TAKING_HOST_INDICES = {"take", "delete", "compress", "put", "pad", "split", "array_split"}
TAKING_SEQUENCES = {"concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"}
TAKING_TWO_ARRAYS = {"dot", "inner", "vdot", "tensordot", "solve", "searchsorted", "convolve"}
TAKING_NUMBER_FIRST = {"arange", "zeros", "empty", "linspace", "einsum", "tri", "identity"}
GIVING_HOST_VALUES = {"shape", "ndim", "size", "iscomplexobj", "isrealobj", "may_share_memory"}
METHODS = """all any argmax argmin argpartition argsort astype choose clip compress conj conjugate
    copy cumprod cumsum diagonal dot fill flatten max mean min nonzero partition prod put ravel
    repeat reshape round searchsorted sort squeeze std sum swapaxes take trace transpose var view"""
OPERATORS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.true_divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}


class StrictArray:
    __slots__ = ("__weakref__", "_array", "_base")
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, array, base=None):
        self._array, self._base = array, base

    @property
    def base(self):
        return self._base

    @property
    def data(self):
        return SimpleNamespace(ptr=self._array.__array_interface__["data"][0], device_id=0)

    @property
    def flags(self):
        names = "c_contiguous", "f_contiguous", "fnc", "forc", "owndata"
        return SimpleNamespace(**{name: getattr(self._array.flags, name) for name in names})

    def get(self):
        traffic.update(["waits", "copies"])
        return self._array.copy()

    def tolist(self):
        return self.get().tolist()

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __repr__(self):
        return f"strict({self._array!r})"

    def __reduce__(self):
        return StrictArray, (self.get(),)

    def __deepcopy__(self, _=None):
        return self.copy()

    __copy__ = __deepcopy__

    def __len__(self):
        return len(self._array)

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index):
        index = self._index(index)
        if any(np.ndim(part) and part.dtype == bool for part in index):
            traffic["waits"] += 1
        return wrap(self._array[index], [self])

    def __setitem__(self, index, value):
        if not is_strict(value) and np.ndim(value):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        self._array[self._index(index)] = host_view(value)

    def _index(self, index):
        parts = list(host_view(index if isinstance(index, tuple) else (index,)))
        if not any(part is ... for part in parts):
            parts.append(...)  # So that one element is a view too.
        parts = [np.array(part) if isinstance(part, list | tuple) else part for part in parts]
        widths = [width_of(part) for part in parts]
        axis = 0
        for at, part in enumerate(parts):
            if isinstance(part, np.ndarray) and (part.dtype.kind in "iu" or not part.size):
                parts[at] = np.asarray(part.astype(np.intp) % max(self.shape[axis], 1))
            axis += self.ndim - sum(widths) if part is ... else widths[at]
        return tuple(parts)

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        operands = (*inputs, *kwargs.get("out", ()))
        if any(map(is_foreign, operands)) or not hasattr(cupy, ufunc.__name__):
            return NotImplemented
        if unknown := set(kwargs) - {"out", "dtype", "casting", "axis", "keepdims"}:
            raise TypeError(f"Wrong arguments {unknown}")
        if method in ("reduce", "accumulate", "reduceat") and ufunc not in (np.add, np.multiply):
            raise NotImplementedError(f"cupy_{ufunc.__name__}.{method} is not supported yet")
        if method == "at":
            target, index, *operands = inputs
            if not is_strict(target):
                raise TypeError(f"Unsupported type {type(target)}")
            if target.dtype.kind not in "fiu":
                raise TypeError("cupy.add.at only supports integers and floats")
            inputs = target, target._index(index), *operands
        elif method == "reduceat":
            operands = inputs[:1]
        for operand in operands:
            if not (is_strict(operand) or np.isscalar(operand)):
                raise TypeError(f"Unsupported type {type(operand)}")
        with np.errstate(all="ignore"):
            result = getattr(ufunc, method)(*host_view(inputs), **host_view(kwargs))
        return wrap(result, arrays_in((inputs, kwargs)))

    def __array_function__(self, f, types, args, kwargs):
        module = functools.reduce(getattr_or_none, f.__module__.split(".")[1:], cupy)
        twin = getattr(module, f.__name__, None)
        if twin is None or not all(issubclass(cls, StrictArray | np.ndarray) for cls in types):
            return NotImplemented
        return call(f, twin, args, kwargs)


def getattr_or_none(module, name):
    return getattr(module, name, None)


def width_of(part):
    """The number of axes that one part of an index uses up."""
    if part is None or part is ... or isinstance(part, bool):
        return 0
    return part.ndim if isinstance(part, np.ndarray) and part.dtype == bool else 1


def is_strict(x):
    """Like CuPy's compiled code, go by the real type: a tracked array can pass ``isinstance``."""
    return type(x) is StrictArray


def is_foreign(x):
    return hasattr(type(x), "__array_ufunc__") and not issubclass(type(x), StrictArray | np.ndarray)


@functools.cache
def signature_of(twin):
    try:
        return inspect.signature(twin)
    except ValueError:
        return inspect.signature(lambda *args, **kwargs: None)


def call(f, twin, args, kwargs):
    """Call a function or method of NumPy's, if its twin in CuPy would accept the arguments."""
    name = f.__name__
    signature_of(twin).bind(*args, **kwargs)
    check_arguments(name, args, kwargs)
    traffic["waits"] += name in WAITING
    given = arrays_in((args, kwargs))
    if name.endswith("_like") and kwargs.get("shape") == ():
        kwargs = {**kwargs, "shape": None}  # CuPy tests the shape's truth.
    if name == "take":
        kwargs = {**kwargs, "mode": "wrap"}
    with np.errstate(all="ignore"):
        result = f(*host_view(args), **host_view(kwargs))
    if name.startswith("empty") and "float" in result.dtype.name:
        result[...] = np.nan
    return result if name in GIVING_HOST_VALUES else wrap(result, given)


def check_arguments(name, args, kwargs):
    if kwargs.get("subok") is not None:
        raise TypeError("subok is not supported yet")
    if name in TAKING_ANYTHING:
        return
    if name in TAKING_SEQUENCES or (name == "histogramdd" and type(args[0]) is list):
        required = args[0]
    elif name == "where" and isinstance(args[0], np.generic):
        required = []
    else:
        required = args[: 2 if name in TAKING_TWO_ARRAYS else name not in TAKING_NUMBER_FIRST]
    others = [] if name in TAKING_HOST_INDICES else leaves_in((args, kwargs))
    wrong = [x for x in required if not is_strict(x)]
    wrong += [x for x in others if isinstance(x, np.ndarray)]
    if wrong:
        raise TypeError(f"Unsupported type {type(wrong[0])} in {name}")


def leaves_in(tree):
    if isinstance(tree, dict | list | tuple):
        children = tree.values() if isinstance(tree, dict) else tree
        return [leaf for child in children for leaf in leaves_in(child)]
    return [tree]


def arrays_in(tree):
    return [leaf for leaf in leaves_in(tree) if is_strict(leaf)]


def host_view(tree):
    """Look at the memory of the arrays in a tree, as only the simulation may."""
    if isinstance(tree, dict):
        return {key: host_view(child) for key, child in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)(map(host_view, tree))
    return tree._array if is_strict(tree) else tree


def wrap(result, given):
    """Put a result on the device. As in CuPy, the base of a view is the owner of its memory."""
    if isinstance(result, list | tuple):
        parts = [wrap(part, given) for part in result]
        return type(result)(*parts) if hasattr(result, "_fields") else type(result)(parts)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    result = np.asarray(result)
    for x in given:
        if result is x._array:
            return x
    for x in given:
        if root_of(result) is root_of(x._array):
            return StrictArray(result, x if x.base is None else x.base)
    return StrictArray(result if result.base is None else result.copy(order="K"))


def root_of(array):
    while getattr(array, "base", None) is not None:
        array = array.base
    return array


def named(name, f):
    f.__name__ = name
    return f


def method(name):
    f, twin = getattr(np.ndarray, name), getattr(cupy.ndarray, name)
    return named(name, lambda *args, **kwargs: call(f, twin, args, kwargs))


def waiting(convert):
    def wait(self, *args):
        traffic["waits"] += 1
        return convert(self._array, *args)

    return named(convert.__name__, wait)


def in_place(ufunc):
    def update(self, other):
        if hasattr(other, "__cupy_override_elementwise_kernel__"):
            kernel = getattr(cupy, ufunc.__name__)
            return other.__cupy_override_elementwise_kernel__(kernel, self, other, self)
        return ufunc(self, other, out=self)

    return update


def members():
    for name in ("shape", "dtype", "ndim", "size", "strides", "itemsize", "nbytes"):
        yield name, property(operator.attrgetter(f"_array.{name}"))
    for name in ("T", "mT", "real", "imag"):
        yield name, property(lambda x, name=name: wrap(getattr(x._array, name), [x]))
    for name in METHODS.split():
        yield name, method(name)
    for convert in (bool, int, float, complex, format):
        yield f"__{convert.__name__}__", waiting(convert)
    yield "item", waiting(np.ndarray.item)
    for name, ufunc in (OPERATORS | COMPARISONS | UNARY).items():
        yield f"__{name}__", lambda *operands, ufunc=ufunc: ufunc(*operands)
    for name, ufunc in OPERATORS.items():
        yield f"__r{name}__", lambda x, other, ufunc=ufunc: ufunc(other, x)
        yield f"__i{name}__", in_place(ufunc)


for _name, _member in members():
    setattr(StrictArray, _name, _member)


class StrictDevice:
    """Takes the place of the adapter."""

    def owns(self, x):
        return is_strict(x)

    def check(self):
        """It is always there."""

    def from_host(self, x):
        uploads.append(x.shape)
        # As bytes, so that Cached cannot follow the values, any more than it can into CuPy.
        return StrictArray(np.ndarray(x.shape, x.dtype, bytearray(x.tobytes())).copy())

    def to_host(self, x):
        return x.get()


# plait tells the user's lines from a library's by the name of their module.
sys.modules["cupy.simulated"] = sys.modules[__name__]
__name__ = "cupy.simulated"
