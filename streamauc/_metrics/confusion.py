"""Confusion counts, and the rates that follow from them.

A row is flagged if its score is at least the threshold. The counts are exact at the edges of
buckets. A threshold that lies among the scores of one bucket is said to cut it. `confusion` then
moves the threshold to the nearer edge, and `confusion_bounds` gives the counts at both edges.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from streamauc._arrays import Array, Bools, Floats, Ints
from streamauc._metrics import overlap
from streamauc._metrics.bounds import number_if_single, running_sums
from streamauc._sketch.class_pairs import ClassPairs
from streamauc._sketch.table import Table

_Number = TypeVar("_Number", float, Array)


@dataclass(frozen=True, eq=False)
class Confusion(Generic[_Number]):
    """The outcome of flagging the rows with `score >= effective_threshold`.

    Counts are integers, or sums of weights. For an array of thresholds, each field is an array of
    the same shape. A rate whose denominator is 0 is NaN.

    Attributes:
        tp: The positives that are flagged.
        fp: The negatives that are flagged.
        fn: The positives that are not flagged.
        tn: The negatives that are not flagged.
        threshold: The threshold that was asked for; NaN for hard labels.
        effective_threshold: The threshold that gives these counts. It differs from `threshold` if
            that cuts a bucket. Where adaptive buckets overlap, it gives the counts only nearly.
        exact: Whether these are the counts at `threshold` itself.
        RATES: The names of the rates that a summary has.
    """

    RATES: ClassVar = ("precision", "recall", "fpr", "specificity", "accuracy", "f1", "mcc")

    tp: _Number
    fp: _Number
    fn: _Number
    tn: _Number
    threshold: _Number
    effective_threshold: _Number
    exact: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Confusion):
            return NotImplemented
        return all(
            np.array_equal(getattr(self, field.name), getattr(other, field.name), equal_nan=True)
            for field in fields(self)
        )

    @property
    def precision(self) -> _Number:
        """TP / (TP + FP)."""
        return self._share(self.tp, self.fp)

    @property
    def recall(self) -> _Number:
        """TP / (TP + FN), the true positive rate."""
        return self._share(self.tp, self.fn)

    @property
    def fpr(self) -> _Number:
        """FP / (FP + TN), the false positive rate."""
        return self._share(self.fp, self.tn)

    @property
    def specificity(self) -> _Number:
        """TN / (TN + FP)."""
        return self._share(self.tn, self.fp)

    @property
    def accuracy(self) -> _Number:
        """(TP + TN) / all."""
        return self._share(self.tp + self.tn, self.fp + self.fn)

    @property
    def f1(self) -> _Number:
        """2 TP / (2 TP + FP + FN)."""
        return self._share(2.0 * self.tp, self.fp + self.fn)

    @property
    def mcc(self) -> _Number:
        """Matthews' correlation coefficient (Matthews, 1975)."""
        # It is written in rates, since the usual product of four sums overflows.
        negative_predictive_value = self._share(self.tn, self.fn)
        false_discovery_rate = self._share(self.fp, self.tp)
        false_negative_rate = self._share(self.fn, self.tp)
        false_omission_rate = self._share(self.fn, self.tn)
        right = self.precision * self.recall * self.specificity * negative_predictive_value
        wrong = false_discovery_rate * false_negative_rate * self.fpr * false_omission_rate
        mcc: _Number = right**0.5 - wrong**0.5
        return mcc

    @property
    def flagged(self) -> _Number:
        """(TP + FP) / all, which a fairness review calls the selection rate."""
        return self._share(self.tp + self.fp, self.fn + self.tn)

    def _share(self, part: _Number, rest: _Number) -> _Number:
        """Return part / (part + rest), which is NaN if both are 0."""
        with np.errstate(invalid="ignore", divide="ignore"):
            share: _Number = number_if_single(np.divide(part, part + rest))
        return share


def side_by_side(parts: Iterable[Confusion[Any]]) -> Confusion[Array]:
    """Make one `Confusion` of arrays from several of single values."""
    parts = list(parts)
    arrays = {}
    for field in fields(Confusion):
        arrays[field.name] = np.array([getattr(part, field.name) for part in parts])
    return Confusion(**arrays)


# At a threshold


def confusion(table: Table, thresholds: Floats) -> Confusion[Any]:
    """Return the counts at each threshold, or at the nearer edge of the bucket that it cuts."""
    if table.overlaps:
        return _of_overlapping(table, thresholds)
    started, ended = edges_around(table, thresholds)
    cuts = started != ended
    edges = _edges(table)
    inside = thresholds[cuts]
    below = ended[cuts]
    above = started[cuts]
    with np.errstate(over="ignore"):
        is_nearer_below = inside - edges[below] <= edges[above] - inside
    first_flagged = started.copy()
    first_flagged[cuts] = np.where(is_nearer_below, below, above)
    return _flagging_from(table, first_flagged, thresholds, cuts, margin=0.0)


def confusion_bounds(table: Table, thresholds: Floats) -> tuple[Confusion[Any], Confusion[Any]]:
    """Return the counts with the fewest, and with the most, rows that each threshold can flag."""
    started, ended = edges_around(table, thresholds)
    cuts = started != ended
    margin = 2 * table.rounding
    fewest = _flagging_from(table, started, thresholds, cuts, -margin)
    most = _flagging_from(overlap.by_highest(table), ended, thresholds, cuts, margin)
    return fewest, most


def edges_around(table: Table, thresholds: Floats) -> tuple[Ints, Ints]:
    """Return how many buckets start below each threshold, and how many end below it.

    The two differ where a threshold cuts a bucket.
    """
    started = table.lo.searchsorted(thresholds)
    ended = overlap.by_highest(table).hi.searchsorted(thresholds)
    return np.asarray(started), np.asarray(ended)


def _of_overlapping(table: Table, thresholds: Floats) -> Confusion[Any]:
    """Estimate the counts from `overlap.likely`, and keep them within their bounds."""
    fewest, most = confusion_bounds(table, thresholds)
    likely = confusion(overlap.likely(table), thresholds)
    return replace(
        likely,
        tp=number_if_single(np.clip(likely.tp, fewest.tp, most.tp)),
        fp=number_if_single(np.clip(likely.fp, fewest.fp, most.fp)),
        fn=number_if_single(np.clip(likely.fn, most.fn, fewest.fn)),
        tn=number_if_single(np.clip(likely.tn, most.tn, fewest.tn)),
        exact=most.exact,
    )


def _edges(table: Table) -> Floats:
    """Return the threshold that flags from each bucket up, and then one that flags nothing."""
    with np.errstate(over="ignore", under="ignore"):
        past_the_top = np.nextafter(table.hi.max(initial=-np.inf), np.inf)
    return np.append(table.lo, past_the_top)


def _flagging_from(
    table: Table, first_flagged: Ints, thresholds: Floats, cuts: Bools, margin: float
) -> Confusion[Any]:
    """Return the counts when the buckets from `first_flagged` up are flagged.

    `cuts` marks the thresholds that cut a bucket. To allow for rounding, the flagged counts grow by
    the share `margin`, which may be negative, and the others shrink by it.
    """
    buckets_flagged = len(table) - first_flagged
    tp = running_sums(table.pos[::-1])[buckets_flagged]
    fp = running_sums(table.neg[::-1])[buckets_flagged]
    fn = running_sums(table.pos)[first_flagged]
    tn = running_sums(table.neg)[first_flagged]
    if margin:
        tp = tp * max(1 + margin, 0)
        fp = fp * max(1 + margin, 0)
        fn = fn * max(1 - margin, 0)
        tn = tn * max(1 - margin, 0)
    effective = thresholds.copy()
    effective[cuts] = _edges(table)[first_flagged[cuts]]
    return Confusion(*map(number_if_single, (tp, fp, fn, tn, thresholds, effective, ~cuts)))


# For predicted classes


def per_class(pairs: ClassPairs, classes: int) -> Confusion[Array]:
    """Return each class's counts against the rest, from counts of (true, predicted) classes."""
    true, predicted, counts = pairs
    right = true == predicted
    tp, fp, fn = np.zeros((3, classes), counts.dtype)
    tp[true[right]] = counts[right]
    np.add.at(fp, predicted[~right], counts[~right])
    np.add.at(fn, true[~right], counts[~right])

    total = counts.sum()
    tn = total - (tp + fp + fn)
    # With weights, that subtraction can round a small `tn` away. So where `tn` is under half of the
    # total, which can hold for at most three classes, it is summed directly.
    for number in np.flatnonzero(2 * tn < total):
        tn[number] = counts[(true != number) & (predicted != number)].sum()
    return Confusion(
        tp=tp,
        fp=fp,
        fn=fn,
        tn=tn,
        threshold=np.full(classes, math.nan),
        effective_threshold=np.full(classes, math.nan),
        exact=np.ones(classes, bool),
    )
