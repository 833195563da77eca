"""Checks many staged batches at once on their device, and sends the host only a few facts.

These checks are a fast path, and give no errors. They fail every bad batch and some unusual ones,
which leaves those to the full checks on the host.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamauc._accumulators.device import transfer
from streamauc._accumulators.device.rows import DeviceRows
from streamauc._inputs.batch import Batch, BatchContext
from streamauc._inputs.columns import MAX_INTEGER, Column, on_device
from streamauc._inputs.labels import BinaryLabels

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_NUMBERS = (*_FLOATS, *_INTEGERS, torch.bool)
_HOST_INTEGERS = (np.uint8, np.int8, np.int16, np.int32, np.int64)
_HOST_NUMBERS = (*_HOST_INTEGERS, np.bool_, np.float32, np.float64)
_INT64 = torch.iinfo(torch.int64)
#: No label that came as a float, and has passed the checks, is this large.
_NULL_LABEL = 1 << 32
#: Only the host can keep the squares of smaller weights.
_LEAST_WEIGHT = 1e-100

#: What the host must learn of some batches, as whole numbers by name.
Facts = Mapping[str, int]


class CheckedRows(NamedTuple):
    """The rows of some batches, and what the device has found out about them."""

    rows: DeviceRows
    #: Which rows count. The others are ignored or weigh 0, and may hold anything.
    is_kept: Tensor
    #: Tensors of one value each, which become the `Facts`.
    facts: dict[str, Tensor]


# What the host can tell at once


def is_usual(batch: Batch) -> bool:
    """Say whether a batch's types, shapes and settings are ones that the device can check."""
    device = batch.scores.flat.device
    if isinstance(batch.times, Column) or batch.may_have_two_columns:
        return False
    # Weights are summed in float64.
    if batch.weights is not None and device.type in transfer.WITHOUT_FLOAT64:
        return False
    return (
        has_floats(batch.scores)
        and all(_has_numbers(column, device) for column in batch.columns())
        and all(label is None or fits_int64(label) for label in batch.settings.ignored)
    )


def has_floats(column: Column) -> bool:
    """Say whether this is a tensor of floats on a device."""
    return on_device(column.flat) and column.flat.dtype in _FLOATS


def has_integers(column: Column) -> bool:
    """Say whether this holds integers that int64 can hold too."""
    return column.flat.dtype in (_INTEGERS if on_device(column.flat) else _HOST_INTEGERS)


def _has_numbers(column: Column, device: torch.device) -> bool:
    """Say whether this holds plain numbers, which are on this device or can be sent there."""
    if on_device(column.flat):
        return column.flat.device == device and column.flat.dtype in _NUMBERS
    if column.flat.dtype == np.float64 and device.type in transfer.WITHOUT_FLOAT64:
        return False
    return column.flat.dtype in _HOST_NUMBERS


def fits_int64(label: float | str) -> bool:
    """Say whether a tensor of int64 can be compared with this label."""
    return isinstance(label, int) and _INT64.min < label < _INT64.max


# What the device works out


class Checks:
    """Joins the arguments of batches that share their types, and gathers the tests of them."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self.batches = batches
        self.device: torch.device = batches[0].scores.flat.device
        self.facts = {"is_good": torch.ones((), dtype=torch.bool, device=self.device)}
        #: Whether `labels` may have given `_NULL_LABEL` for a NaN.
        self._has_null_labels = False

    def require(self, is_fine: Tensor) -> None:
        """Fail the batches unless all of these are true."""
        self.facts["is_good"] = self.facts["is_good"] & is_fine.all()

    def joined(self, columns: Sequence[Column]) -> Tensor:
        """Join one argument of each batch into a flat tensor on the device."""
        parts = [column.flat for column in columns]
        if not on_device(parts[0]):
            return transfer.upload(np.concatenate(parts), self.device)
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def scores(self, columns: Sequence[Column] | None = None) -> Tensor:
        """Return the flat scores, or these other columns, as float32 or float64."""
        scores = self.joined(columns or [batch.scores for batch in self.batches])
        if self.device.type in transfer.WITHOUT_SUBNORMALS:
            self.require(~_are_subnormal(scores))
        return scores if scores.dtype == torch.float64 else scores.float()

    def labels(self) -> Tensor:
        """Return the flat labels as int64. An ignored NaN becomes `_NULL_LABEL`."""
        labels = self.joined([batch.truth for batch in self.batches])
        if not labels.is_floating_point():
            return labels.long()
        is_whole = (labels == labels.trunc()) & (labels.float().abs() < 2**31)
        if None not in self.batches[0].settings.ignored:
            self.require(is_whole)
            return labels.long()
        is_null = labels.isnan()
        self.require(is_whole | is_null)
        self._has_null_labels = True
        return labels.long().masked_fill(is_null, _NULL_LABEL)

    def are_counted(self, labels: Tensor) -> Tensor:
        """Say which labels are not ignored."""
        is_counted = torch.ones_like(labels, dtype=torch.bool)
        for label in self.batches[0].settings.ignored:
            if label is not None:
                is_counted &= labels != label
            elif self._has_null_labels:
                is_counted &= labels != _NULL_LABEL
        return is_counted

    def weights(self, is_counted: Tensor) -> tuple[Tensor | None, Tensor]:
        """Return any weights as float64, and which of these rows are left by them."""
        columns = [batch.weights for batch in self.batches if batch.weights is not None]
        if not columns:
            return None, is_counted
        weights = self.joined(columns).double()
        is_kept = is_counted & (weights != 0)
        self.require(((weights >= _LEAST_WEIGHT) & (weights < MAX_INTEGER)) | ~is_kept)
        return weights, is_kept

    def positives(self, labels: Tensor, is_kept: Tensor) -> Tensor:
        """Say which labels are positive, and note the range of the others for `meet_labels`."""
        is_positive = labels == int(self.batches[0].settings.labels.positive)
        is_no_other = is_positive | ~is_kept
        self.facts["has_others"] = ~is_no_other.all()
        self.facts["least_other"] = labels.masked_fill(is_no_other, _INT64.max).min()
        self.facts["greatest_other"] = labels.masked_fill(is_no_other, _INT64.min).max()
        return is_positive

    def result(self, rows: DeviceRows, is_kept: Tensor) -> CheckedRows:
        """Refuse NaN in the rows that count, and return the rows with all that was found."""
        has_nan = rows.scores.isnan().reshape(len(rows), -1).any(dim=1)
        self.require(~(has_nan & is_kept))
        return CheckedRows(rows, is_kept, self.facts | {"kept_rows": is_kept.sum()})


def _are_subnormal(scores: Tensor) -> Tensor:
    """Look at the scores' bits, since on such a device no comparison would see a subnormal."""
    integer = {2: torch.int16, 4: torch.int32, 8: torch.int64}[scores.element_size()]
    # The least normal float has a 1 just above the bits of its fraction.
    least_normal = round(1 / torch.finfo(scores.dtype).eps)
    # The mask clears the sign bit. The bits that are left rise with the float's magnitude.
    magnitudes = scores.view(integer) & torch.iinfo(integer).max
    return (magnitudes > 0) & (magnitudes < least_normal)


# What the host makes of the facts


def meet_labels(context: BatchContext, facts: Facts) -> BatchContext | None:
    """Return the context with the negative label filled in, or None if there is a third label."""
    if not facts["has_others"]:
        return context
    labels: BinaryLabels = context.labels
    # All others are the negative label if the least and the greatest are. The error's text is
    # never shown, so its subject is left empty.
    try:
        labels = labels.meeting(facts["least_other"], "")
        labels = labels.meeting(facts["greatest_other"], "")
    except ValueError:
        return None
    return context._replace(labels=labels)
