"""What every loss does with its arguments: convert them, check them, and reduce the result."""

from typing import Any, Literal

import numpy as np

from plait import devices, functors, rules
from plait.rules.engine import as_array, inspection

from .._errors import RangeError, ShapeError
from .._inputs import beside
from .._plain import as_plain, is_foreign
from .._types import Array

Reduction = Literal["mean", "sum", "none"]

ROUNDING = 1e-2  # How far outside [0, 1] a probability may stray, even in half precision.


def as_prediction(x: Any) -> Array:
    """Give a prediction as an array of floats, or of complex numbers."""
    if _is_float_array(x):
        return x
    x = as_plain(x)
    if not hasattr(x, "dtype"):
        x = as_array(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


@inspection
def _is_float_array(x: Any) -> bool:
    return functors.is_array(x) and not is_foreign(x) and x.dtype.kind == "f"


def as_operand(prediction: Array, x: Any) -> Array:
    """Give a target or weight as an array on the prediction's device. An array is not moved."""
    if is_foreign(x):  # Made dense, a sparse target is no larger than the prediction.
        return beside(x.toarray() if functors.is_sparse(x) else as_plain(x), prediction)
    if hasattr(x, "dtype"):
        if x.__class__ is not prediction.__class__ and x.shape:
            _check_devices(prediction, x)
        return x
    return beside(as_array(x), prediction)


def _check_devices(prediction: Array, x: Array) -> None:
    if devices.device_of(x) != devices.device_of(prediction):
        arrays = {"the prediction": prediction, "the target or weight": x}
        raise devices.extend.mixed_devices_error("A loss", arrays)


def as_float_operand(prediction: Array, x: Any) -> Array:
    """Give `as_operand` in the prediction's precision, so that float32 stays float32."""
    x, dtype = as_operand(prediction, x), prediction.dtype
    if x.dtype.kind == "c":
        dtype = np.promote_types(dtype, np.complex64)
    return x if x.dtype == dtype else x.astype(dtype)


def pair(loss: str, prediction: Any, target: Any) -> tuple[Array, Array]:
    """Give a prediction and a target of one shape and dtype. A Python number fits any shape."""
    prediction = as_prediction(prediction)
    is_number = type(target) in (int, float, bool)
    target = as_float_operand(prediction, target)
    if target.shape != prediction.shape and not is_number:
        raise ShapeError(
            f"{loss} needs a prediction and a target of the same shape, and got {prediction.shape} "
            f"and {target.shape}. It does not broadcast, which would compare the wrong elements: "
            "reshape one of them."
        )
    return prediction, target


def binary_pair(loss: str, prediction: Any, target: Any) -> tuple[Array, Array]:
    """Give `pair`, having checked that a target of integers holds only 0 and 1."""
    prediction = as_prediction(prediction)
    given = as_operand(prediction, target)
    if given.dtype.kind in "iu":
        check_labels(loss, given, 2)
    return pair(loss, prediction, target)


def categorical_pair(loss: str, prediction: Any, target: Any) -> tuple[Array, Array]:
    """Give the prediction, and either integer labels or float targets that fit it."""
    prediction = as_prediction(prediction)
    target = as_operand(prediction, target)
    are_labels = target.dtype.kind in "iu"
    shape = prediction.shape
    if not shape or target.shape != (shape[:-1] if are_labels else shape):
        raise ShapeError(
            f"{loss} got a prediction of shape {shape}, with its classes on the last axis, and a "
            f"target of shape {target.shape} and dtype {target.dtype}. Give integer labels of "
            f"shape {shape[:-1]}, or float targets of shape {shape}."
        )
    return prediction, target if are_labels else as_float_operand(prediction, target)


@rules.non_differentiable
def check_labels(loss: str, labels: Array, classes: int) -> None:
    """Raise unless every label is a class: NumPy would wrap a negative one, and CuPy any."""
    if labels.size:
        unsigned = labels.astype(np.int64, order="C").view(np.uint64)  # Negatives become huge.
        devices.extend.require(
            unsigned.max() < classes, lambda: _label_error(loss, unsigned, classes)
        )


def _label_error(loss: str, unsigned: Array, classes: int) -> RangeError:
    unsigned = np.atleast_1d(devices.cpu(unsigned))
    place = np.argwhere(unsigned >= classes)[0].tolist()
    return RangeError(
        f"{loss} got the label {unsigned.view(np.int64)[tuple(place)]} at target{place}, which is "
        f"out of range for {classes} classes. Number the classes from 0 to {classes - 1}."
    )


def as_probabilities(loss: str, prediction: Array) -> Array:
    """Refuse logits given in place of probabilities, and bring back what rounding took too far."""
    return within_unit_range(prediction) if _has_strayed(loss, prediction) else prediction


def within_unit_range(prediction: Array) -> Array:
    """Clip to ``[0, 1]``, and keep the whole slope at either end."""
    return np.where(prediction < 0, 0, np.where(prediction > 1, 1, prediction))


@rules.non_differentiable
def _has_strayed(loss: str, prediction: Array) -> bool:
    """On a device the answer is always yes, since to clip is cheaper than to wait."""
    is_on_host = type(prediction) is np.ndarray
    if not prediction.size or (not is_on_host and devices.device_of(prediction) == "cpu"):
        return False
    low, high = prediction.min(), prediction.max()
    devices.extend.require(
        ~((low < -ROUNDING) | (high > 1 + ROUNDING)),  # NaN is left to show in the loss.
        lambda: ValueError(
            f"{loss} takes probabilities, and got values from {low:.3g} to {high:.3g}. For "
            "logits, use logit_cross_entropy or logit_binary_cross_entropy, or apply softmax "
            "or sigmoid first."
        ),
    )
    return not is_on_host or bool(low < 0 or high > 1)


def checked_smoothing(loss: str, smoothing: float) -> float:
    """Give a label smoothing as a Python float, which does not widen float32."""
    if not 0 <= smoothing <= 1:
        raise ValueError(f"{loss} needs a label_smoothing between 0 and 1, and got {smoothing}.")
    return float(smoothing)


def reduce(losses: Array, reduction: Reduction) -> Array:
    """Give the mean of the losses, their sum, or all of them."""
    if reduction == "mean":
        return np.mean(losses)
    if reduction == "sum":
        return np.sum(losses)
    if reduction == "none":
        return losses
    raise ValueError(f"The reduction must be 'mean', 'sum' or 'none', and got {reduction!r}.")
