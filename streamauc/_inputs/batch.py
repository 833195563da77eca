"""Turns the arguments of a binary `update` into checked rows."""

import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from streamauc._arrays import Array, Bools, Floats
from streamauc._buckets.rows import Rows
from streamauc._inputs.columns import PIECE, Column, check_shapes, if_short_tensor
from streamauc._inputs.labels import BinaryLabels, Label, equal
from streamauc._inputs.numbers import Place, as_scores, as_weights

_Piece = TypeVar("_Piece")

_SCORE_TYPES = (np.dtype(np.float32), np.dtype(np.float64))
_ONE = np.array(1, np.int8)


def in_pieces(size: int, step: int, read: Callable[[Place], _Piece]) -> Iterable[_Piece]:
    """Check all of a batch by reading it `step` rows at a time, and only then give the pieces."""
    if size <= step:
        return (read(Place()),)
    # Read twice rather than keep what the first reading converted.
    starts = range(0, size, step)
    for start in starts:
        read(Place(start, whole=False))
    return (read(Place(start)) for start in starts)


def weights_for(truth: Column, sample_weight: Any) -> Column | None:
    if sample_weight is None:
        return None
    weights = Column(sample_weight, "sample_weight")
    check_shapes(truth, weights)
    return weights


def drop_rows(
    place: Place, ignored: Bools | None, weights: Column | None, step: int = PIECE
) -> Floats | None:
    """Drop ignored rows and those of weight 0 unread, as they are often padding.

    Return the weights of the rest.
    """
    if ignored is not None and ignored.any():
        place.narrow(~ignored)
    if weights is None:
        return None
    w = as_weights(place.keep(weights.piece(place.start, step)), place)
    if not (counted := w > 0).all():
        place.narrow(counted)
        w = w[counted]
    return w


def ignored_in(values: Array, ignore_label: Label | None) -> Bools | None:
    return None if ignore_label is None else equal(values, ignore_label)


class BinaryBatch:
    """The arguments of one `update`. Its rows may share memory with them."""

    def __init__(self, labels: BinaryLabels, y_true: Any, y_score: Any, sample_weight: Any) -> None:
        #: The labels as they stand after the pieces read so far.
        self.labels = labels
        self.truth, self._scores = Column(y_true, "y_true"), Column(y_score, "y_score")
        check_shapes(self.truth, self._scores)
        self._weights = weights_for(self.truth, sample_weight)

    def pieces(self) -> Iterable[Rows]:
        return in_pieces(self.truth.size, PIECE, self.read)

    def read(self, place: Place) -> Rows:
        y = self.truth.piece(place.start)
        w = drop_rows(place, ignored_in(y, self.labels.ignore_label), self._weights)
        positive, self.labels = self.labels.split(place.keep(y), place)
        return Rows(as_scores(place.keep(self._scores.piece(place.start)), place), positive, w)


def usual_rows(labels: BinaryLabels, y: Any, s: Any) -> Rows | None:
    """Accept short vectors of 0/1 labels and float scores, in a third of `BinaryBatch`'s time.

    This only ever says yes. Anything else, and every error, is left to `BinaryBatch`.
    """
    if labels.negative != 0 or labels.pos_label not in (None, 1):
        return None
    if type(y) is not np.ndarray or type(s) is not np.ndarray:
        y, s = if_short_tensor(y), if_short_tensor(s)
        if type(y) is not np.ndarray or type(s) is not np.ndarray:
            return None
    if not (y.ndim == s.ndim == 1 and 0 < len(y) == len(s) <= PIECE):
        return None
    if y.dtype.kind not in "biuf" or s.dtype not in _SCORE_TYPES:
        return None
    positive = y == _ONE
    # argmin finds a NaN if there is one.
    if np.count_nonzero(positive) != np.count_nonzero(y) or math.isnan(s.item(s.argmin())):
        return None
    return Rows(s, positive)
