"""What the compiler takes in place of the parts of layers and losses that it cannot follow.

The rest of their source is compiled as it stands. A check only has to stop the run, since the
general tier then makes the call and words the error. The primitives whose kernels plain loops
cannot match, such as convolution, have their forms in `_native_kernels`.
"""

from typing import Any

import numpy as np

from plait import devices, functors, rules
from plait.rules import native
from plait.rules.context import mapping
from plait.rules.native import native_form

from . import _arrays, _attending, _errors, _inputs, _modes
from ._activations._fused import _NAMES, fused_name, identity
from ._kernels import _normalisation as norm_kernels
from ._layers import _batch_norm, _recurrence, _weight_norm
from ._layers._branching import _check_broadcast
from ._layers._dense import _name_if_ready
from ._layers._dropout import _mask_for
from ._module import Module
from ._ops import _dense, _embedding, _normalisation, _residual
from ._types import Array
from .losses import _arguments, _binary, _fused

_PER_ELEMENT = 32  # A pass over an array takes about as long as so many multiplications for each.
_ACTIVATIONS = {"identity": identity} | {name: f for f, name in _NAMES.items()}


@native_form(functors.is_array)
def _is_array(x: Any) -> bool:
    return isinstance(x, np.ndarray)


@native_form(functors.is_sparse)
def _is_sparse(x: Any) -> bool:
    np.ndim(x)  # It declines all but numbers, arrays and lists of them.
    return False


@native_form(_inputs.is_ready)
def _is_ready(x: Any, parameter: Array | None, size: int | None = None) -> bool:
    if parameter is not None or size is not None:
        return False  # The longer way gives the same, and costs nothing in machine code.
    return isinstance(x, np.ndarray) and x.dtype.kind == "f"


@native_form(_arrays.is_bfloat16)
@native_form(_arrays._is_half)
def _is_narrow(x: Array) -> bool:
    return x.dtype.itemsize == 2 and x.dtype.kind not in "iu"


@native_form(_name_if_ready)
def _never_ready(*_: Any) -> None:
    """The longer way costs nothing in machine code."""


@native_form(fused_name)
def _fused_name(f: Any) -> str | None:
    for name, known in _ACTIVATIONS.items():
        if native.is_same_function(f, known):
            return name
    return "tanh" if native.is_same_function(f, np.tanh) else None


@native_form(_inputs._check_devices)
@native_form(_arguments._check_devices)
@native_form(_inputs._warn_once)
@native_form(_check_broadcast)
def _nothing(*_: Any) -> None:
    """Machine code is on the CPU, checks its own broadcasts, and gives no warning of this."""


@native_form(_inputs.beside)
def _beside(constant: Array, like: Array) -> Array:
    return constant


@native_form(_inputs.range_beside)
def _range_beside(size: int, like: Array) -> Array:
    return np.arange(size)


@native_form(devices.extend.require)
def _require(condition: Any, error: Any) -> None:
    if not condition:
        raise ValueError


@native_form(_errors.require_of_layer)
def _require_of_layer(layer: Any, condition: Any, error: Any) -> None:
    _require(condition, error)


@native_form(_inputs._check_range)
def _check_range(layer: Any, indices: Array, name: str, stop: int) -> None:
    if np.any((indices < 0) | (indices >= stop)):
        raise IndexError


@native_form(_arguments.check_labels)
def _check_labels(loss: str, labels: Array, classes: int) -> None:
    _check_range(loss, labels, "labels", classes)


@native_form(_binary._check_signs)
def _check_signs(loss: str, labels: Array) -> None:
    if np.any(np.abs(labels) != 1):
        raise ValueError


@native_form(_arguments.as_probabilities)
def _as_probabilities(loss: str, prediction: Array) -> Array:
    if np.any((prediction < -_arguments.ROUNDING) | (prediction > 1 + _arguments.ROUNDING)):
        raise ValueError
    return _arguments.within_unit_range(prediction)


@native_form(_modes.is_training)
def _is_training(layer: Module) -> bool:
    if not isinstance(layer, Module):
        raise TypeError
    name = layer._mode or rules.once(lambda: native.assumed(_modes.mode_of_block))
    if name is not None or not rules.within_gradient():
        return name == "train"
    if not native.is_in_training_model(layer):
        native.decline("a layer that may be in a teacher needs nn.trainmode or nn.testmode")
    return True


@native_form(_mask_for)
def _mask(x: Array, shape: tuple[int, ...], p: float, rng: np.random.Generator) -> Array:
    return rng.random(shape, np.float32) >= p


@native_form(_arrays.sums)
def _sums(x: Array, axis: int | tuple[int, ...] | None) -> Array:
    return np.sum(x, axis=axis, keepdims=True)  # The compiler's own long sums do not drift.


@native_form(_batch_norm.BatchNorm._refuse_vmap)
def _refuse_vmap(layer: Module) -> None:
    if native.is_mapped() or native.assumed(_is_in_a_loop_of_vmap):
        native.decline("BatchNorm would update its running statistics inside vmap")


def _is_in_a_loop_of_vmap() -> bool:
    return mapping.get()


@native_form(_batch_norm._write_together)
def _write_together(writes: list[tuple[Array, Array]]) -> None:
    _batch_norm._write(writes)  # The caller's arrays change only once the whole run has ended.


@native_form(_recurrence._constant_zeros)
def _constant_zeros(like: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    return np.zeros(shape, dtype)


@native_form(_weight_norm._replacing)
def _replacing(layer: Any, old: Array, new: Array) -> Any:
    return native.replacing(layer, old, new)


@native_form(_attending._holds_flags)
def _holds_flags(mask: Array) -> Any:
    return np.any(mask == 1) and np.all((mask == 1) | (mask == 0))


@native_form(_attending._after_cache)
def _after_cache(mask: Array | None, past: int, q: Array, k: Array) -> tuple[Array, bool]:
    return _attending._without_future(mask, past, q, k), False


@native_form(_residual.add_residual)
def _add_residual(x: Array, branch: Array) -> Array:
    return x + branch


@native_form(_dense.dense)
def _affine(x: Array, weight: Array, bias: Array | None, activation: str) -> Array:
    native.in_place_of_kernel(x.size * weight.shape[1])
    return activated(_arrays.times_matrix(x, weight), bias, activation)


def activated(product: Array, bias: Array | None, activation: str) -> Array:
    """Finish a product as the kernels do."""
    return _ACTIVATIONS[activation](product if bias is None else product + bias)


@native_form(_dense.dense_transposed)
def _transposed(x: Array, weight: Array) -> Array:
    return _affine(x, weight.T, None, "identity")


@native_form(_normalisation.layer_norm)
def _layer_norm(x: Array, scale: Array, bias: Array | None, eps: float, centre: bool) -> Array:
    native.in_place_of_kernel(_PER_ELEMENT * x.size)
    scaled = norm_kernels.standardised(x, eps, centre)[0] * scale
    return _arrays.narrowed(scaled if bias is None else scaled + bias, x)


@native_form(_embedding.lookup)
def _lookup(table: Array, ids: Array) -> Array:
    native.in_place_of_kernel(_PER_ELEMENT * ids.size * table.shape[1])
    return np.take(table, ids, axis=0)


@native_form(_fused.label_losses)
def _label_losses(logits: Array, labels: Array) -> Array:
    native.in_place_of_kernel(_PER_ELEMENT * logits.size)
    peak = rules.stop_gradient(np.max(logits, axis=-1, keepdims=True))
    if not np.all(np.isfinite(peak)):
        raise FloatingPointError
    chosen = np.take_along_axis(logits, labels[..., None], axis=-1) - peak
    return np.log(np.sum(np.exp(logits - peak), axis=-1)) - chosen[..., 0]


@native_form(_fused.mean_label_loss)
def _mean_label_loss(logits: Array, labels: Array) -> Array:
    logits, labels = _arguments.categorical_pair("logit_cross_entropy", logits, labels)
    _check_labels("logit_cross_entropy", labels, logits.shape[-1])
    return np.mean(_label_losses(logits, labels))
