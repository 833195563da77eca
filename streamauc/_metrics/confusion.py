"""Confusion counts at a threshold, and the rates that follow from them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from streamauc._arrays import Array, Floats, Ints
from streamauc._metrics import overlap
from streamauc._metrics.bounds import plain, running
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
        fn: The positives that are not.
        tn: The negatives that are not.
        threshold: The threshold that was asked for; NaN for hard labels.
        effective_threshold: The one that gives these counts: another if `threshold` cuts a bucket.
            Where adaptive buckets overlap, it gives them only nearly.
        exact: Whether these are the counts at `threshold` itself.
        RATES: The names of the rates.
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
            np.array_equal(getattr(self, f.name), getattr(other, f.name), equal_nan=True)
            for f in fields(self)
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
        """Matthews' correlation coefficient."""
        # Written in rates, since the usual product of four sums overflows.
        npv, share = self._share(self.tn, self.fn), self._share
        right = self.precision * self.recall * self.specificity * npv
        wrong = (
            share(self.fp, self.tp) * share(self.fn, self.tp) * self.fpr * share(self.fn, self.tn)
        )
        mcc: _Number = right**0.5 - wrong**0.5
        return mcc

    def _share(self, part: _Number, rest: _Number) -> _Number:
        with np.errstate(invalid="ignore", divide="ignore"):
            share: _Number = plain(np.divide(part, part + rest))
        return share


def side_by_side(parts: Iterable[Confusion[Any]]) -> Confusion[Array]:
    """Make one `Confusion` of arrays from several of single values."""
    rows = ([getattr(part, field.name) for field in fields(part)] for part in parts)
    return Confusion(*map(np.array, zip(*rows, strict=True)))


def edges_around(table: Table, thresholds: Floats) -> tuple[Ints, Ints]:
    """Return how many buckets start below each threshold, and how many end below it.

    They differ where a threshold cuts a bucket.
    """
    ends = table.lo, overlap.by_highest(table).hi
    return np.asarray(ends[0].searchsorted(thresholds)), np.asarray(
        ends[1].searchsorted(thresholds)
    )


def confusion(table: Table, thresholds: Floats) -> Confusion[Any]:
    """The counts at each threshold, or at the nearer edge of the bucket that it cuts."""
    if table.overlaps:
        fewest, most = confusion_bounds(table, thresholds)
        near = confusion(overlap.likely(table), thresholds)
        tp, fp = np.clip((near.tp, near.fp), (fewest.tp, fewest.fp), (most.tp, most.fp))
        fn, tn = np.clip((near.fn, near.tn), (most.fn, most.tn), (fewest.fn, fewest.tn))
        return replace(
            near, tp=plain(tp), fp=plain(fp), fn=plain(fn), tn=plain(tn), exact=most.exact
        )
    sure, maybe = edges_around(table, thresholds)
    cut = sure != maybe
    first, edges = sure.copy(), _edges(table)
    inside, below, above = thresholds[cut], maybe[cut], sure[cut]
    with np.errstate(over="ignore"):
        first[cut] = np.where(inside - edges[below] <= edges[above] - inside, below, above)
    return _from_bucket(table, first, thresholds, cut, 0.0)


def confusion_bounds(table: Table, thresholds: Floats) -> tuple[Confusion[Any], Confusion[Any]]:
    """The counts with the fewest and with the most rows that each threshold can flag."""
    sure, maybe = edges_around(table, thresholds)
    cut = sure != maybe
    slack = 2 * table.rounding
    return (
        _from_bucket(table, sure, thresholds, cut, -slack),
        _from_bucket(overlap.by_highest(table), maybe, thresholds, cut, slack),
    )


def _edges(table: Table) -> Floats:
    """The threshold that flags from each bucket up, and then one that flags none."""
    with np.errstate(over="ignore", under="ignore"):
        return np.append(table.lo, np.nextafter(table.hi.max(initial=-np.inf), np.inf))


def _from_bucket(
    table: Table, first: Ints, thresholds: Floats, cut: Array, slack: float
) -> Confusion[Any]:
    """Flag the buckets from `first` up, and move a share `slack` of each count towards flagged."""
    fp, tp = (running(counts[::-1])[len(table) - first] for counts in table.counts)
    tn, fn = (running(counts)[first] for counts in table.counts)
    if slack:
        fp, tp = (x * max(1 + slack, 0) for x in (fp, tp))
        tn, fn = (x * max(1 - slack, 0) for x in (tn, fn))
    effective = thresholds.copy()
    effective[cut] = _edges(table)[first[cut]]
    return Confusion(*map(plain, (tp, fp, fn, tn, thresholds, effective, ~cut)))
