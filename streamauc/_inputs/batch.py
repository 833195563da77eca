"""Turns the arguments of a binary `update` into checked rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamauc._buckets.table import Rows
from streamauc._inputs.columns import PIECE, Column, check_shapes
from streamauc._inputs.labels import BinaryLabels, equal
from streamauc._inputs.numbers import Place, as_scores, as_weights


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
