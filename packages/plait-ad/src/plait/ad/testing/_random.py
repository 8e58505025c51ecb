"""Random programs of views, writes, broadcasting and fancy indices."""

from collections.abc import Callable
from typing import Any

import numpy as np

# An action, the positions of its two operands among the arrays so far, and its setting.
Step = tuple[str, int, int, Any]

_ACTIONS = (
    *("slice", "slice", "transpose", "reshape", "gather", "sine", "product", "copy"),
    *("write", "write", "write constant", "scale", "add", "add at", "out"),
)


def random_program(seed: int, length: int = 14) -> tuple[Callable[[Any], Any], Any]:
    """Give a smooth scalar function of one array, and a point at which to differentiate it.

    >>> f, x = random_program(0)
    >>> np.shape(f(x.copy()))
    ()
    """
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, [(6,), (2, 3), (3, 2, 2)][rng.integers(3)])
    arrays, steps = [x.copy()], list[Step]()
    while len(steps) < length:
        action = _ACTIONS[rng.integers(len(_ACTIONS))]
        first, second = rng.integers(len(arrays), size=2).tolist()
        step = action, first, second, _setting(action, arrays[first], rng)
        try:
            _take(step, arrays)
        except (ValueError, TypeError):  # The shapes do not fit together.
            continue
        steps.append(step)

    def program(x: Any) -> Any:
        arrays, total = [x], 0.0
        for step in steps:
            _take(step, arrays)
            total = total + _weighed(arrays[step[1]])
        for array in arrays:
            total = total + _weighed(array)
        return total

    return program, x


def _weighed(array: Any) -> Any:
    return np.sum(np.sin(array) * np.cos(np.arange(array.size)).reshape(array.shape))


def _setting(action: str, array: Any, rng: np.random.Generator) -> Any:
    if action == "transpose":
        return tuple(rng.permutation(array.ndim).tolist())
    if action == "reshape":
        return [(-1,), (2, -1), (-1, 1), (3, -1)][rng.integers(4)]
    if action in ("gather", "add at") or (action == "write" and rng.random() < 0.4):
        if rng.random() < 0.3:
            return rng.random(array.shape) < 0.5
        return rng.integers(-len(array), len(array), 3) if len(array) else ...
    index: list[Any] = []
    for size in array.shape:
        start, stride = int(rng.integers(max(size - 1, 1))), int(rng.choice([1, 1, 2, -1]))
        index.append(start if size and rng.random() < 0.3 else slice(start, None, stride))
    keeps_an_axis = any(isinstance(part, slice) for part in index)
    return (*index, None) if action == "slice" and not keeps_an_axis else tuple(index)


def _take(step: Step, arrays: list[Any]) -> None:
    action, first, second, setting = step
    a, b = arrays[first], arrays[second]
    if action in ("slice", "gather"):
        arrays.append(a[setting])
    elif action == "transpose":
        arrays.append(a.transpose(setting))
    elif action == "reshape":
        arrays.append(a.reshape(setting))
    elif action == "sine":
        arrays.append(np.sin(a))
    elif action == "product":
        arrays.append(a * np.cos(b))
    elif action == "copy":
        arrays.append(a.copy())
    elif action == "write":
        if np.ndim(a[setting]) == 0:  # Only some versions of NumPy refuse an array of one number.
            raise ValueError("An array does not fit in one element.")
        a[setting] = b if np.shape(a[setting]) == b.shape else np.tanh(b)
    elif action == "write constant":
        a[setting] = 0.5
    elif action == "scale":
        a[setting] *= np.cos(np.sum(b))
    elif action == "add":
        a += b
    elif action == "add at":
        np.add.at(a, setting, np.tanh(b))
    else:
        np.sin(b, out=a)
