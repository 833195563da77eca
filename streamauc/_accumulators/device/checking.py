"""Checks staged batches on their device, all at once.

This only ever says yes. Anything unusual, and every error, is left to the host's checks.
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
#: These devices take subnormal numbers for 0.
FLUSHING = ("mps",)


class DeviceRows(NamedTuple):
    """As `Rows`, in tensors."""

    scores: Tensor
    truth: Tensor
    weights: Tensor | None

    def take(self, which: Tensor | slice) -> "DeviceRows":
        weights = None if self.weights is None else self.weights[which]
        return DeviceRows(self.scores[which], self.truth[which], weights)

    def on_host(self) -> Rows:
        weights = None if self.weights is None else self.weights.numpy(force=True)
        return Rows(self.scores.numpy(force=True), self.truth.numpy(force=True), weights)


def joined(batches: Sequence[Batch], width: int) -> DeviceRows | None:
    """The rows that count: scores of shape (rows, columns), int64 labels, and float64 weights.

    The batches must share their types and devices.
    """
    flats = [batch.flat() for batch in batches]
    (y, s, w), ignored = flats[0], batches[0].settings.ignored
    given = (y, s) if w is None else (y, s, w)
    if not (
        all(on_device(part) and part.device == s.device for part in given)
        and all(part.dtype in _NUMBERS for part in given)
        and s.dtype in _FLOATS
        and (w is None or s.device.type != "mps")  # which has no float64
        and all(map(_fits, ignored))
        and not any(batch.may_have_two_columns for batch in batches)
        and all(batch.truth.size * width == batch.scores.size for batch in batches)
    ):
        return None
    y, s, *rest = (torch.cat([flat[i] for flat in flats]) for i in range(len(given)))
    if y.is_floating_point() and not ((y == y.trunc()) & (y.float().abs() < 2**31)).all():
        return None
    if s.device.type in FLUSHING and _has_subnormals(s):
        return None
    y, s = y.long(), (s if s.dtype == torch.float64 else s.float()).reshape(-1, width)
    kept = y.eq(y)
    for label in ignored:
        kept &= y.ne(int(label))
    if rest:
        w = rest[0].double()
        if not ((w >= 0) & (w < MAX_INTEGER)).all():
            return None
        kept &= w > 0
    if not kept.all():
        y, s, w = y[kept], s[kept], None if w is None else w[kept]
    return None if s.isnan().any() else DeviceRows(s, y, w)


def binary(rows: DeviceRows, labels: BinaryLabels) -> tuple[DeviceRows, BinaryLabels] | None:
    """Also return the labels with the negative one filled in."""
    if not _fits(labels.positive):
        return None
    positive = rows.truth.eq(int(labels.positive))
    others = rows.truth[~positive]
    if len(others):
        try:
            for label in (others.min(), others.max()):
                labels = labels.meeting(int(label), "")
        except ValueError:
            return None
    return DeviceRows(rows.scores[:, 0], positive, rows.weights), labels


def class_numbers(rows: DeviceRows, classes: tuple[Label, ...]) -> Tensor | None:
    """Each row's class, as a column number."""
    if not all(map(_fits, classes)):
        return None
    known, columns = torch.tensor(classes, device=rows.truth.device).sort()
    places = torch.searchsorted(known, rows.truth).clamp_(max=len(classes) - 1)
    return columns[places] if (known[places] == rows.truth).all() else None


def on_scale(rows: DeviceRows, before: str | None) -> bool:
    """Whether the scores are all probabilities, or all their logs, like any rows before them."""
    scores = rows.scores
    if ((scores >= -ROUNDING) & (scores <= 1 + ROUNDING)).all():
        return before != scales.LOG_PROBABILITIES
    errors = (scores.exp().sum(dim=1) - 1).abs()
    # A device sums differently, so the host judges the rows that come near the limit.
    limit = 0.99 * scales.log_tolerance(scores.shape[1])
    return before != scales.PROBABILITIES and bool((errors <= limit).all())


def ranks_of(truth: Tensor, scores: Tensor) -> Tensor:
    """How many columns come before each row's class. Of tied scores, the earlier column does."""
    own = scores.gather(1, truth[:, None])
    earlier = torch.arange(scores.shape[1], device=scores.device) < truth[:, None]
    return ((scores > own) | ((scores == own) & earlier)).sum(dim=1)


def _has_subnormals(scores: Tensor) -> bool:
    """Told by the bits, as no comparison would see them."""
    whole = {2: torch.int16, 4: torch.int32, 8: torch.int64}[scores.element_size()]
    least = torch.tensor(torch.finfo(scores.dtype).tiny, dtype=scores.dtype).view(whole).item()
    sizes = scores.view(whole) & torch.iinfo(whole).max
    return bool(((sizes > 0) & (sizes < least)).any())


def _fits(label: float | str) -> bool:
    return isinstance(label, int) and abs(label) < 1 << 63
