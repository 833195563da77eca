"""Turns the arguments of a binary `update` into checked rows."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamauc._buckets.rows import Rows
from streamauc._inputs.columns import PIECE, Column, check_shapes, if_short_tensor
from streamauc._inputs.labels import BinaryLabels, equal
from streamauc._inputs.numbers import Place, as_scores, as_weights

_SCORE_TYPES = (np.dtype(np.float32), np.dtype(np.float64))
_ONE = np.array(1, np.int8)


def read_batch(
    labels: BinaryLabels, y_true: Any, y_score: Any, sample_weight: Any
) -> tuple[Iterable[Rows], BinaryLabels]:
    """Check a whole batch, then return its rows in pieces, and the labels as they now stand.

    The rows may share memory with the arguments.
    """
    truth, scores = Column(y_true, "y_true"), Column(y_score, "y_score")
    check_shapes(truth, scores)
    weights = None
    if sample_weight is not None:
        weights = Column(sample_weight, "sample_weight")
        check_shapes(truth, weights)

    if truth.size <= PIECE:
        rows, labels = _read_piece(labels, truth, scores, weights, Place())
        return (rows,), labels

    # Read twice rather than keep what the first reading converted.
    starts = range(0, truth.size, PIECE)
    for start in starts:
        _, labels = _read_piece(labels, truth, scores, weights, Place(start, whole=False))
    return (_read_piece(labels, truth, scores, weights, Place(s))[0] for s in starts), labels


def usual_rows(labels: BinaryLabels, y: Any, s: Any) -> Rows | None:
    """Accept short vectors of 0/1 labels and float scores, in a third of `read_batch`'s time.

    This only ever says yes. Anything else, and every error, is left to `read_batch`.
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


def _read_piece(
    labels: BinaryLabels, truth: Column, scores: Column, weights: Column | None, place: Place
) -> tuple[Rows, BinaryLabels]:
    """Drop ignored rows and those of weight 0 unread, as they are often padding; check the rest."""
    y, s = truth.piece(place.start), scores.piece(place.start)
    w = None if weights is None else weights.piece(place.start)

    if labels.ignore_label is not None and (ignored := equal(y, labels.ignore_label)).any():
        place.kept = kept = (~ignored).nonzero()[0]
        y, s, w = y[kept], s[kept], None if w is None else w[kept]
    if w is not None:
        w = as_weights(w, place)
        if not (counted := w > 0).all():
            kept = np.flatnonzero(counted)
            place.kept = kept if place.kept is None else place.kept[kept]
            y, s, w = y[kept], s[kept], w[kept]

    positive, labels = labels.split(y, place)
    return Rows(as_scores(s, place), positive, w), labels
