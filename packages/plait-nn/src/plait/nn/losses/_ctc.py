"""Connectionist temporal classification: a loss for sequences whose alignment is not known."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plait import devices, functors, rules

from .._errors import ShapeError
from .._inputs import beside
from .._plain import as_plain
from .._softmax import log_softmax, logsumexp
from .._types import Array
from ._arguments import Reduction, as_prediction, check_labels, reduce


class _Lattice(NamedTuple):
    """The states that an alignment passes through: each label, with a blank on either side."""

    symbols: Array  # (batch, states): the class that each state emits.
    start: Array  # (batch, states): the log-probability of each state before the first frame.
    skip_cost: Array  # (batch, states): 0 where the blank before a state may be left out, or -inf.
    is_final: Array  # (batch, states)
    is_frame: Array  # (batch, time, 1): false in the padding.
    label_counts: Array  # (batch,), at least 1.


def ctc(
    prediction: Array,
    target: Array | Sequence[Sequence[int]],
    *,
    lengths: Array | None = None,
    target_lengths: Array | None = None,
    blank: int = 0,
    zero_infinity: bool = False,
    reduction: Reduction = "mean",
) -> Array:
    """Give minus the log-probability of each label sequence, summed over all its alignments.

    Args:
        prediction: Logits of shape ``(batch, time, classes)``.
        target: Integer labels: a list of sequences, or a padded array ``(batch, longest)``.
        lengths: How many frames of each example are real. By default, all.
        target_lengths: How many labels of each example are real. By default, all.
        blank: The class that stands for no label.
        zero_infinity: Give 0, not infinity, for labels that cannot fit in their frames. Either
            way such an example has no gradient.
        reduction: ``"none"`` gives shape ``(batch,)``, and ``"sum"`` its sum. As in PyTorch,
            ``"mean"`` first divides each loss by its number of labels.

    Of the four ways to fill two frames with a blank or a 1, three spell ``[1]``:

    >>> round(float(np.exp(-ctc(np.zeros((1, 2, 2)), [[1]]))), 6)
    0.75
    """
    logits = as_prediction(prediction)
    lengths, target_lengths = as_plain(lengths), as_plain(target_lengths)
    target = as_plain(target) if getattr(target, "ndim", None) == 2 else target
    lattice = _build_lattice(logits, target, lengths, target_lengths, blank)
    scores = log_softmax(np.where(lattice.is_frame, logits, 0))
    emissions = np.take_along_axis(scores, lattice.symbols[:, None, :], axis=-1)

    alpha = lattice.start
    nowhere = np.full_like(alpha, -np.inf, shape=(len(alpha), 2))
    for frame in range(logits.shape[1]):
        earlier = np.concatenate([nowhere, alpha], axis=1)
        ways_in = np.stack([alpha, earlier[:, 1:-1], earlier[:, :-2] + lattice.skip_cost])
        arrived = logsumexp(ways_in, 0) + emissions[:, frame]
        alpha = np.where(lattice.is_frame[:, frame], arrived, alpha)

    losses = 0 - logsumexp(np.where(lattice.is_final, alpha, -np.inf), -1)
    losses = np.where(losses == np.inf, 0 if zero_infinity else np.inf, losses)
    return reduce(losses / lattice.label_counts if reduction == "mean" else losses, reduction)


@rules.non_differentiable
def _build_lattice(
    logits: Array, target: Any, lengths: Any, target_lengths: Any, blank: int
) -> _Lattice:
    """Work on the device of the logits, and leave the checks there, so that nothing waits."""
    if logits.ndim != 3 or len(target) != len(logits) or any(np.ndim(row) != 1 for row in target):
        raise ShapeError(
            f"ctc needs logits of shape (batch, time, classes) and one sequence of labels for each "
            f"example, and got shape {logits.shape} and a target of length {len(target)}."
        )
    batch, time, classes = logits.shape
    if not 0 <= blank < classes:
        raise ValueError(f"ctc got blank={blank}, which is out of range for {classes} classes.")
    labels, available = _padded(target)
    lengths = _checked_lengths("lengths", lengths, beside(np.full(batch, time), logits))
    counts = _checked_lengths("target_lengths", target_lengths, beside(available, logits))
    labels = _checked_labels(beside(labels, logits), counts, blank, classes)

    symbols = np.full_like(labels, blank, shape=(batch, 2 * labels.shape[1] + 1))
    symbols[:, 1::2] = labels
    states, last = np.arange(symbols.shape[1], like=symbols), 2 * counts[:, None]
    can_skip = symbols != np.roll(symbols, 2, axis=1)
    return _Lattice(
        symbols=symbols,
        start=np.tile(np.where(states == 0, 0, -np.inf), (batch, 1)).astype(logits.dtype),
        skip_cost=np.where(can_skip, 0, -np.inf).astype(logits.dtype),
        is_final=(states == last) | (states == last - 1),
        is_frame=(np.arange(time, like=lengths) < lengths[:, None])[..., None],
        label_counts=np.maximum(counts, 1).astype(logits.dtype),
    )


def _padded(target: Any) -> tuple[Array, Array]:
    """Give the labels as one array ``(batch, longest)``, and the length of each sequence."""
    is_padded = functors.is_array(target) and target.ndim == 2
    rows = [target] if is_padded else [np.asarray(devices.cpu(row)) for row in target]
    for row in rows:
        if row.size and row.dtype.kind not in "iu":
            raise ValueError(f"ctc needs integer labels, and got {row.dtype}.")
    if is_padded:
        return target.astype(np.int64), np.full(len(target), target.shape[1])
    lengths = np.array([len(row) for row in rows], dtype=int)
    labels = np.zeros((len(rows), lengths.max(initial=0)), np.int64)
    for padded, row in zip(labels, rows, strict=True):
        padded[: len(row)] = row
    return labels, lengths


def _checked_lengths(name: str, given: Any, limits: Array) -> Array:
    if given is None:
        return limits
    given = beside(given if functors.is_array(given) else np.asarray(given), limits)
    if given.shape != limits.shape or given.dtype.kind not in "iu":
        raise ShapeError(
            f"ctc needs {name} to hold one integer for each of {len(limits)} examples, and got "
            f"shape {given.shape} and dtype {given.dtype}."
        )
    lengths = given.astype(np.int64)
    fits = (lengths >= 0) & (lengths <= limits)

    def error() -> ValueError:
        at = int(np.argmin(fits))
        return ValueError(
            f"ctc got {name}[{at}] = {int(lengths[at])}, outside 0 to {int(limits[at])}."
        )

    devices.extend.require(np.all(fits), error)
    return lengths


def _checked_labels(labels: Array, counts: Array, blank: int, classes: int) -> Array:
    """Give the labels with blanks for their padding, which may have held anything."""
    if isinstance(counts, np.ndarray):  # On the host it is free to ask how many are needed.
        labels = labels[:, : counts.max(initial=0)]
    is_label = np.arange(labels.shape[1], like=labels) < counts[:, None]
    has_blank = np.any(is_label & (labels == blank), axis=1)
    devices.extend.require(
        ~np.any(has_blank),
        lambda: ValueError(
            f"ctc needs labels other than the blank, {blank}, and got it in "
            f"target[{int(np.argmax(has_blank))}]. If it is padding, pass target_lengths."
        ),
    )
    labels = np.where(is_label, labels, blank)
    check_labels("ctc", labels, classes)
    return labels % classes  # Safe to index with, while a device has yet to answer the check.
