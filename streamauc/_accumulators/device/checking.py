"""Checks staged batches on their device, all at once.

These checks are a fast path, and never raise. They return None for anything unusual and for every
bad batch, which leaves it to the full checks on the host.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from streamauc._inputs import scales
from streamauc._inputs.batch import Batch
from streamauc._inputs.columns import MAX_INTEGER, ROUNDING, on_device
from streamauc._inputs.labels import BinaryLabels, Label
from streamauc._sketch.rows import Rows

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_NUMBERS = (*_FLOATS, torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
#: These devices treat subnormal numbers as 0.
WITHOUT_SUBNORMALS = ("mps",)
_INTEGERS_BY_SIZE = {2: torch.int16, 4: torch.int32, 8: torch.int64}


class DeviceRows(NamedTuple):
    """The same as `Rows`, in tensors."""

    scores: Tensor
    truth: Tensor
    weights: Tensor | None

    def take(self, which: Tensor | slice) -> "DeviceRows":
        """Return some of the rows."""
        weights = None if self.weights is None else self.weights[which]
        return DeviceRows(self.scores[which], self.truth[which], weights)

    def on_host(self) -> Rows:
        """Copy the rows to the host."""
        weights = None if self.weights is None else self.weights.numpy(force=True)
        return Rows(self.scores.numpy(force=True), self.truth.numpy(force=True), weights)


def joined(batches: Sequence[Batch], width: int) -> DeviceRows | None:
    """Join batches that share their types and devices, and leave out the rows that do not count.

    Returns:
        Scores of shape (rows, width), int64 labels and float64 weights; or None.
    """
    if not _are_usual(batches, width):
        return None
    all_labels, all_scores, all_weights = zip(*(batch.flat() for batch in batches), strict=True)
    labels = torch.cat(all_labels)
    scores = torch.cat(all_scores)
    weights = None if all_weights[0] is None else torch.cat(all_weights).double()

    if labels.is_floating_point() and not _are_small_integers(labels):
        return None
    if scores.device.type in WITHOUT_SUBNORMALS and _has_subnormals(scores):
        return None
    if weights is not None and not ((weights >= 0) & (weights < MAX_INTEGER)).all():
        return None
    if scores.dtype != torch.float64:
        scores = scores.float()
    rows = DeviceRows(scores.reshape(-1, width), labels.long(), weights)

    is_kept = torch.ones_like(rows.truth, dtype=torch.bool) if weights is None else weights > 0
    for label in batches[0].settings.ignored:
        is_kept &= rows.truth.ne(int(label))
    if not is_kept.all():
        rows = rows.take(is_kept)
    return None if rows.scores.isnan().any() else rows


def _are_usual(batches: Sequence[Batch], width: int) -> bool:
    """Say whether the batches' types and shapes are ones that the device can check."""
    labels, scores, weights = batches[0].flat()
    tensors = (labels, scores) if weights is None else (labels, scores, weights)
    if not all(on_device(tensor) and tensor.device == scores.device for tensor in tensors):
        return False
    if scores.dtype not in _FLOATS or not all(tensor.dtype in _NUMBERS for tensor in tensors):
        return False
    # Weights are summed in float64, which Apple's devices lack.
    if weights is not None and scores.device.type == "mps":
        return False
    if not all(_fits_int64(label) for label in batches[0].settings.ignored):
        return False
    if any(batch.may_have_two_columns for batch in batches):
        return False
    return all(batch.truth.size * width == batch.scores.size for batch in batches)


def _are_small_integers(labels: Tensor) -> bool:
    return bool(((labels == labels.trunc()) & (labels.float().abs() < 2**31)).all())


def binary(rows: DeviceRows, labels: BinaryLabels) -> tuple[DeviceRows, BinaryLabels] | None:
    """Return the rows with bools as their truth, and the labels with the negative one filled in."""
    if not _fits_int64(labels.positive):
        return None
    is_positive = rows.truth.eq(int(labels.positive))
    others = rows.truth[~is_positive]
    if len(others):
        # All others are the negative label if the least and the greatest are. The error's text is
        # never shown, so its subject is left empty.
        try:
            labels = labels.meeting(int(others.min()), "")
            labels = labels.meeting(int(others.max()), "")
        except ValueError:
            return None
    return DeviceRows(rows.scores[:, 0], is_positive, rows.weights), labels


def class_numbers(rows: DeviceRows, classes: tuple[Label, ...]) -> Tensor | None:
    """Return each row's class as the number of its column."""
    if not all(_fits_int64(label) for label in classes):
        return None
    known, columns = torch.tensor(classes, device=rows.truth.device).sort()
    places = torch.searchsorted(known, rows.truth).clamp_(max=len(classes) - 1)
    return columns[places] if (known[places] == rows.truth).all() else None


def on_scale(rows: DeviceRows, before: str | None) -> bool:
    """Say whether the scores are all probabilities or all their logs, like any earlier rows."""
    scores = rows.scores
    if ((scores >= -ROUNDING) & (scores <= 1 + ROUNDING)).all():
        return before != scales.LOG_PROBABILITIES
    errors = (scores.exp().sum(dim=1) - 1).abs()
    # A device sums differently, so the host judges the rows that come near the limit.
    limit = 0.99 * scales.log_tolerance(scores.shape[1])
    return before != scales.PROBABILITIES and bool((errors <= limit).all())


def ranks_of(truth: Tensor, scores: Tensor) -> Tensor:
    """Count the columns that rank above each row's class. Of tied scores, the earlier is above."""
    true_scores = scores.gather(1, truth[:, None])
    is_earlier = torch.arange(scores.shape[1], device=scores.device) < truth[:, None]
    return ((scores > true_scores) | ((scores == true_scores) & is_earlier)).sum(dim=1)


def _has_subnormals(scores: Tensor) -> bool:
    """Look at the scores' bits, since on such a device no comparison would see a subnormal."""
    integer = _INTEGERS_BY_SIZE[scores.element_size()]
    least_normal = torch.tensor(torch.finfo(scores.dtype).tiny, dtype=scores.dtype)
    # The mask clears the sign bit. The bits that are left rise with the float's magnitude.
    magnitudes = scores.view(integer) & torch.iinfo(integer).max
    return bool(((magnitudes > 0) & (magnitudes < least_normal.view(integer).item())).any())


def _fits_int64(label: float | str) -> bool:
    return isinstance(label, int) and abs(label) < 1 << 63
